"""Each test changes one thing in a model's file, outside its nodes' plain attributes."""

import pytest

import regraft
from regraft.graph.proto import schema
from regraft.testing import parse

MODEL = """
    def f(a: f32) {
        r = Neg(a)
        return r
    }
    def spare(a: f32) {
        r = Abs(a)
        return r
    }
    x = Placeholder() : f32[2]
    start = NoOp()
    y = PartitionedCall(x, Tout=[f32], f=@f)
"""


@pytest.fixture
def edited(tmp_path):
    """The report on a SavedModel against its copy, once the copy's MetaGraph has been edited."""

    def compare(edit=lambda meta: None):
        for name in ("old", "new"):
            regraft.save(parse(MODEL), tmp_path / name)
        path = tmp_path / "new" / "saved_model.pb"
        saved = schema.message("SavedModel").FromString(path.read_bytes())
        edit(saved.meta_graphs[0])
        path.write_bytes(saved.SerializeToString())
        return regraft.diff(regraft.load(tmp_path / "old"), regraft.load(tmp_path / "new")).report

    return compare


def signature(meta):
    return meta.signature_def["serving_default"]


EDITS = [
    ("metadata", "producer", lambda m: setattr(m.graph_def.versions, "producer", 21)),
    ("metadata", "min_consumer", lambda m: setattr(m.graph_def.versions, "min_consumer", 9999)),
    ("metadata", "bad_consumers", lambda m: m.graph_def.versions.bad_consumers.append(7)),
    ("metadata", "tags", lambda m: m.meta_info_def.tags.append("gpu")),
    ("metadata", "init_op", lambda m: m.collection_def["legacy_init_op"].node_list.value.append("start")),
    ("metadata", "collections/train_op", lambda m: m.collection_def["train_op"].node_list.value.append("start")),
    (
        "metadata",
        "registered_gradients",
        lambda m: m.graph_def.library.registered_gradients.add(gradient_func="spare", registered_op_type="Own"),
    ),
    ("functions", "f", lambda m: setattr(m.graph_def.library.function[0].signature, "is_stateful", True)),
    ("signatures", "serving_default", lambda m: m.signature_def.clear()),
    ("signatures", "serving_default", lambda m: setattr(signature(m).defaults["x"], "dtype", 1)),
]


@pytest.mark.parametrize(("key", "name", "edit"), EDITS, ids=[name for _, name, _ in EDITS])
def test_it_is_a_difference(edited, key, name, edit):
    report = edited(edit)
    assert report["different"]
    assert [remark["name"] for remark in report[key]] == [name]
    assert list(report[key][0]) == ["name", "status", "detail", "largest_difference"]


def test_extra_assets_are_compared(edited, tmp_path):
    def add_warmup(meta):
        (tmp_path / "new" / "assets.extra").mkdir()
        (tmp_path / "new" / "assets.extra" / "warmup").write_bytes(b"1")

    assert [(a["name"], a["status"]) for a in edited(add_warmup)["assets"]] == [("assets.extra/warmup", "added")]


@pytest.mark.parametrize("numbers", [(1, 101), (90, 91)], ids=["reference", "unknown"])
def test_types_that_decode_alike_still_differ(numbers):
    nodes = ({"name": "n", "op": "Own", "attr": {"kind": {"type": number}}} for number in numbers)
    old, new = (regraft.load(schema.message("GraphDef")(node=[node])) for node in nodes)
    assert [change.attributes for change in regraft.diff(old, new).changed] == [("kind",)]


def test_a_function_that_nothing_calls_counts_only_if_it_differs(edited):
    assert edited()["nodes"] == {"before": 4, "after": 4}
    report = edited(lambda meta: setattr(meta.graph_def.library.function[1].node_def[0], "device", "/cpu:0"))
    assert (report["nodes"]["after"], [change["function"] for change in report["changed"]]) == (5, ["spare"])
