"""A small hostile file is refused, or left as it is, within a cap on memory and CPU time."""

import resource
import tracemalloc

import numpy as np
import pytest

from regraft import Error, diff, load
from regraft.graph.formats.graph_def import graph_def
from regraft.graph.proto import schema, text_format, wire
from regraft.graph.tensors import tensor as tensors
from support.commands import assert_refused, regraft, regraft_process
from support.graphs import graph_def as as_proto
from support.graphs import parse


def capped(tmp_path, content):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    (tmp_path / "in.pb").write_bytes(content.encode() if isinstance(content, str) else content)
    environment = {"OPENBLAS_NUM_THREADS": "1"}
    return regraft_process(
        "optimize", tmp_path / "in.pb", "-o", tmp_path / "out.pb", preexec_fn=cap, environment=environment
    )


def constant(tensor):
    return """
        node { name: "c" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
               attr { key: "value" value { tensor { dtype: DT_FLOAT TENSOR } } } }
        node { name: "y" op: "Neg" input: "c" attr { key: "T" value { type: DT_FLOAT } } }
    """.replace("TENSOR", tensor)


def nested_binary(depth):
    value = b""
    for _ in range(depth):
        entry = wire.field(wire.tag(1), b"f") + wire.field(wire.tag(2), value)
        value = wire.field(wire.tag(10), wire.field(wire.tag(2), entry))
    node = b"\n\x01y\x12\x0fPartitionedCall" + wire.field(
        wire.tag(5), wire.field(wire.tag(1), b"f") + wire.field(wire.tag(2), value)
    )
    empty_lists = (
        wire.field(wire.tag(5), wire.field(wire.tag(1), key) + b"\x12\x02\n\x00") for key in (b"Tin", b"Tout")
    )
    return wire.field(wire.tag(1), node + b"".join(empty_lists))


REFUSED = {
    "nested too deeply": 'node { name: "y" op: "X" ' + 'attr { key: "f" value { func { ' * 3000,
    "the limit is 100 levels": nested_binary(3000),
    "limit is 1,000,000": 'node { name: "u" op: "Unpack" attr { key: "num" value { i: 1000001 } } }',
    "have over 2,000,000": "".join(
        f'node {{ name: "u{i}" op: "Unpack" attr {{ key: "num" value {{ i: 999999 }} }} }}' for i in range(500)
    ),
    "65,536 outputs": 'node { name: "a" op: "X" } node { name: "b" op: "X" input: "a:999999999" }',
    "holds 4 bytes": constant('tensor_shape { dim { size: 100000000000 } } tensor_content: "abcd"'),
    "impossible shape": constant("tensor_shape { dim { size: 4000000000 } dim { size: 4000000000 } }"),
    "65 dimensions": constant("tensor_shape {" + "dim { size: 1 }" * 65 + "} float_val: 1"),
}


@pytest.mark.parametrize("phrase", REFUSED)
def test_past_a_limit_a_file_is_refused(tmp_path, phrase):
    assert_refused(capped(tmp_path, REFUSED[phrase]), phrase)
    assert not (tmp_path / "out.pb").exists()


def test_a_short_list_that_stands_for_too_much_is_refused_when_read(tmp_path):
    (tmp_path / "in.pbtxt").write_text(constant("tensor_shape { dim { size: 100000000000 } } float_val: [1, 2]"))
    with pytest.raises(Error, match="lists only 2 values"):
        load(tmp_path / "in.pbtxt").graph.value("c").tensor.array()


def doubling_calls(depth):
    lines = ["def f0(a: f32) {\nb = Sin(a)\nreturn b\n}"]
    lines += [f"def f{i + 1}(a: f32) {{\nb = f{i}(a)\nc = f{i}(b)\nreturn c\n}}" for i in range(depth)]
    return as_proto(parse("\n".join([*lines, f"x = Placeholder() : f32[]\ny = f{depth}(x)\ns = Shape(y)"])))


def recursion():
    graph = as_proto(
        parse(
            "def g(a: f32) {\nreturn a\n}\ndef f(a: f32) {\nb = g(a)\nreturn b\n}\nx = Placeholder() : f32[]\ny = f(x)"
        )
    )
    graph.library.function[1].node_def[0].op = "f"
    return graph


@pytest.mark.parametrize(
    "content",
    [
        constant("tensor_shape { dim { size: 100000000000000 } } float_val: 1"),
        doubling_calls(60).SerializeToString(),
        recursion().SerializeToString(),
        recursion().SerializeToString() + wire.field(wire.tag(15), b"") * 200_000,
    ],
    ids=["huge constant", "doubling calls", "recursion", "many unknown fields"],
)
def test_what_would_explode_is_left_as_it_is(tmp_path, content):
    outcome = capped(tmp_path, content)
    assert (outcome.status, outcome.err) == (0, "")
    assert (tmp_path / "out.pb").stat().st_size < 20 << 20


def test_a_short_list_that_stands_for_gigabytes_is_not_spelled_out(tmp_path):
    ops = ["Mul", "AddV2", "Sub", "RealDiv", "Maximum", "Minimum", "Pow", "MatMul", "BiasAdd"]
    lines = [f"{op}{i} = {op}({operands})" for op in ops for i, operands in enumerate(["x, c", "d, x"])]
    lines += ["p = Greater(x, c)", "s = SelectV2(p, c, x)", "m = MatMul(x, d)", "n = Neg(m)", "f = Floor(n)"]
    graph = as_proto(parse("\n".join(["x = Placeholder() : f32[?,?]", "c = Const(1.0)", "d = Const(1.0)", *lines])))
    for node, values in zip(graph.node[1:3], [[0, 1], [0, 1, 1]], strict=True):
        tensor = node.attr["value"].tensor
        tensor.ClearField("tensor_content")
        tensor.float_val[:] = values
        for _ in range(2):
            tensor.tensor_shape.dim.add(size=22_000)
    outcome = capped(tmp_path, graph.SerializeToString())
    assert (outcome.status, outcome.err) == (0, "")
    assert len(load(tmp_path / "out.pb").graph.find("Const")) == 1
    assert traced_peak(lambda: diff(load(tmp_path / "in.pb"), load(tmp_path / "out.pb"))) < 50 << 20


def traced_peak(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def weight(values):
    graph = as_proto(parse("c = Const(1.0)"))
    tensor = graph.node[0].attr["value"].tensor
    tensor.ClearField("float_val")
    tensor.ClearField("tensor_content")
    tensor.tensor_shape.dim.add(size=values.size)
    return graph, tensor


def test_a_weight_in_a_text_graph_takes_memory_in_proportion(tmp_path):
    values = np.random.default_rng(0).random(50_000, np.float32)
    graph, tensor = weight(values)
    tensor.tensor_content = values.tobytes()
    (tmp_path / "in.pbtxt").write_text(str(graph))
    assert load(tmp_path / "in.pbtxt").graph.value("c").constant.tobytes() == values.tobytes()
    assert traced_peak(lambda: load(tmp_path / "in.pbtxt")) < 40 * values.nbytes


@pytest.mark.parametrize("quote", ["'", '"'])
def test_a_long_string_keeps_its_escapes(quote):
    from google.protobuf import text_format as library

    pieces = [r"\001", r"\x41", r"\\", r"\'", r"\"", r"\U0001F600", r"\n", "7", "#", "é", "a" * 70]
    body = "".join(np.random.default_rng(0).choice(pieces, 20_000))
    text = f"s: {quote}{body}{quote} # it's {body}"
    assert text_format.parse(text, "AttrValue").s == library.Parse(text, schema.message("AttrValue")()).s


@pytest.mark.parametrize("missing", [0, 1])
def test_a_list_of_floats_is_not_parsed_at_every_look(monkeypatch, missing):
    values = np.random.default_rng(0).random(50_000, np.float32)
    values[-1] = values[-2]
    graph, tensor = weight(values)
    tensor.float_val.extend(values[: values.size - missing])
    stored = load(graph.SerializeToString()).graph.value("c").tensor
    assert stored.array().tobytes() == values.tobytes()
    assert stored.compact == bool(missing)
    monkeypatch.setattr(tensors, "_parse", None)
    assert stored.compact == bool(missing)
    assert missing or stored.array().tobytes() == values.tobytes()


def test_too_many_nodes(tmp_path, monkeypatch):
    monkeypatch.setattr(graph_def, "MAX_NODES", 1000)
    (tmp_path / "in.pb").write_bytes(b"\n\x03\n\x01a" * 1001)
    assert_refused(regraft("inspect", tmp_path / "in.pb"), "over 1,000 nodes")
