"""Where the oldest libraries that regraft takes differ from the newest. scripts/check_lowest.sh runs it on those."""

import ml_dtypes
import numpy as np
import pytest

import regraft
from regraft.graph.ops import builtin_registry
from regraft.graph.proto import schema, text_format, wire

NARROW = """
node { name: "c" op: "Const" attr { key: "dtype" value { type: %(type)d } }
       attr { key: "value" value { tensor { dtype: %(type)d tensor_shape { dim { size: 2 } } tensor_content: "\\001\\000" } } } }
node { name: "i" op: "Identity" input: "c" attr { key: "T" value { type: %(type)d } } }
node { name: "y" op: "Cast" input: "i" attr { key: "SrcT" value { type: %(type)d } } attr { key: "DstT" value { type: 1 } } }
"""  # noqa: E501


def stored(path):
    return {node.name: node for node in schema.message("GraphDef").FromString(path.read_bytes()).node}


@pytest.mark.parametrize("number", range(24, 34))
def test_a_narrow_type_passes_through_whether_or_not_ml_dtypes_has_it(tmp_path, number):
    original = text_format.parse(NARROW % {"type": number}, "GraphDef")
    result = regraft.optimize(regraft.load(original), ["c", "i"], output=tmp_path / "out.pb")
    assert stored(tmp_path / "out.pb")["c"].attr["value"] == original.node[0].attr["value"]
    assert result.html()
    regraft.optimize(regraft.load(original), "y", output=tmp_path / "cast.pb")
    assert "y" in stored(tmp_path / "cast.pb")


@pytest.mark.skipif(hasattr(ml_dtypes, "int2"), reason="this ml_dtypes has the type")
@pytest.mark.parametrize(("source", "target"), [(31, 1), (6, 31)])
def test_a_cast_is_not_folded_if_ml_dtypes_lacks_its_type(source, target):
    original = text_format.parse(NARROW % {"type": source}, "GraphDef")
    original.node[2].attr["DstT"].type = target
    assert regraft.optimize(regraft.load(original), "y").module.graph["y"].op == "Cast"


def test_a_field_of_a_later_tensorflow_is_kept_and_not_lost_in_text(tmp_path):
    node = wire.field(wire.tag(1), b"x") + wire.field(wire.tag(2), b"NoOp") + wire.field(wire.tag(99), b"later")
    module = regraft.load(wire.field(wire.tag(1), node))
    regraft.save(module, tmp_path / "out.pb")
    assert node in (tmp_path / "out.pb").read_bytes()
    with pytest.raises(regraft.Error, match="only the binary form"):
        regraft.save(module, tmp_path / "out.pbtxt")


def test_a_name_that_is_not_text_is_refused():
    with pytest.raises(regraft.Error, match="not a readable"):
        regraft.load(wire.field(wire.tag(1), wire.field(wire.tag(1), b"\x80") + wire.field(wire.tag(2), b"NoOp")))


@pytest.mark.parametrize(
    ("op", "inputs", "want"),
    [
        ("Sign", [np.complex64([3 + 4j, 0, -2j])], np.complex64([0.6 + 0.8j, 0, -1j])),
        ("PopulationCount", [np.array(-1, np.int16)], np.array(16, np.uint8)),
        ("Igamma", [np.float32([np.inf]), np.float32([np.nan])], np.float32([np.nan])),
        ("Igammac", [np.float32([np.inf]), np.float32([np.nan])], np.float32([np.nan])),
    ],
)
def test_a_function_that_the_libraries_changed_gives_tensorflows_result(op, inputs, want):
    with np.errstate(all="ignore"):
        got = np.asarray(builtin_registry()[op].kernel(*inputs))
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_allclose(got, want, rtol=1e-6)
