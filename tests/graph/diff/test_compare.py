import random
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import regraft
from regraft.graph.diff import as_json
from regraft.graph.diff import compare_modules as diff
from regraft.graph.proto import schema
from regraft.graph.tensors.tensor import ArrayTensor
from regraft.testing import parse
from support.graphs import v1

FIXTURES = Path(__file__).parents[3] / "fixtures"
DEMO = FIXTURES / "demo" / "shapes.pb"
X = "x = Placeholder() : f32[2,2]\n"


def names(changes):
    return sorted(change.name for change in changes)


def renames(found):
    return {change.before.name: change.name for change in found.renamed}


def proto_of(module, folder):
    regraft.save(module, folder / "proto.pb")
    return schema.message("GraphDef").FromString((folder / "proto.pb").read_bytes())


def test_added_removed_and_changed_nodes_add_up():
    found = diff(parse(X + "a = Neg(x)\nb = Abs(a)\ny = Relu(b)"), parse(X + "c = Exp(x)\ny = Relu(c)"))
    assert (names(found.removed), names(found.added), names(found.changed)) == (["a", "b"], ["c"], ["y"])
    assert (found.nodes_before, found.nodes_after, found.renamed) == (4, 3, [])


@pytest.mark.parametrize(
    ("before", "after", "aspects", "attributes"),
    [
        ("y = Neg(x)", "y = Abs(x)", ("op",), ()),
        ("y = Sub(x, s)", "y = Sub(s, x)", ("inputs",), ()),
        ("y = Neg(s)", "y = Neg(s:1)", ("inputs",), ()),
        ("y = Neg(x)", "y = Neg(x, ^s)", ("controls",), ()),
        ("y = Neg(x)", 'y = Neg(x) on "/cpu:0"', ("device",), ()),
        ("y = MatMul(x, x)", "y = MatMul(x, x, transpose_a=true)", ("attributes",), ("transpose_a",)),
        ("y = Neg(x, _mark=1)", "y = Neg(x, _mark=true)", ("attributes",), ("_mark",)),
        ('y = Neg(x, _class=["loc:@x"])', 'y = Neg(x, _class=["loc:@s"])', ("attributes",), ("_class",)),
    ],
)
def test_each_kind_of_change_is_named(before, after, aspects, attributes):
    start = X + "s = Unpack(x, num=2)\n"
    [change] = diff(parse(start + before), parse(start + after)).changed
    assert (change.name, change.aspects, change.attributes) == ("y", aspects, attributes)


def test_spelling_is_no_difference():
    plain = b"""
        node { name: "a" op: "NoOp" } node { name: "b" op: "NoOp" }
        node { name: "c" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
               attr { key: "value" value { tensor { dtype: DT_INT32 tensor_shape { dim { size: 2 } } int_val: 1 } } } }
        node { name: "y" op: "Pack" input: ["c", "^a", "^b"]
               attr { key: "T" value { type: DT_INT32 } } attr { key: "N" value { i: 1 } } }
    """
    respelled = rb"""
        node { name: "y" op: "Pack" input: ["c:0", "^b", "^a", "^b"] attr { key: "axis" value { i: 0 } }
               attr { key: "N" value { i: 1 } } attr { key: "T" value { type: DT_INT32 } } }
        node { name: "c" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
               attr { key: "value" value { tensor { dtype: DT_INT32 tensor_shape { dim { size: 2 } }
                                                    tensor_content: "\1\0\0\0\1\0\0\0" } } } }
        node { name: "b" op: "NoOp" } node { name: "a" op: "NoOp" }
    """
    assert not diff(regraft.load(plain), regraft.load(respelled))
    assert (
        diff(regraft.load(plain), regraft.load(respelled.replace(rb'"\1', rb'"\4'))).changed[0].largest_difference == 3
    )


@pytest.mark.parametrize("copy", ["copy.pb", "copy.pbtxt", "copy.meta", "folder"])
def test_a_model_does_not_differ_from_its_copy(copy, tmp_path):
    model = regraft.load(DEMO)
    regraft.save(model, tmp_path / copy)
    assert not diff(model, model)
    assert not diff(model, regraft.load(tmp_path / copy))


@pytest.mark.parametrize("path", [DEMO, *sorted(FIXTURES.glob("traps/*/graph.pb*"))], ids=lambda p: p.parent.name)
def test_a_shuffled_copy_with_other_names_is_only_renamed(path, tmp_path):
    model = regraft.load(path)
    proto = proto_of(model, tmp_path)
    for node in proto.node:
        node.name = f"new/{node.name}"
        node.input[:] = [f"^new/{name[1:]}" if name[0] == "^" else f"new/{name}" for name in node.input]
        if "_class" in node.attr:
            places = node.attr["_class"].list.s
            places[:] = [place.replace(b"loc:@", b"loc:@new/") for place in places]
    shuffle = random.Random(0)
    proto.node.sort(key=lambda _: shuffle.random())
    found = diff(model, regraft.load(proto))
    assert (found.added, found.removed, found.changed) == ([], [], [])
    assert len(found.renamed) == len(model.graph)


def test_the_counts_agree_with_the_optimizer():
    model = regraft.load(DEMO)
    result = regraft.optimize(model)
    found = diff(model, result.module)
    assert found.removed
    assert result.before.nodes - len(found.removed) + len(found.added) == result.after.nodes == found.nodes_after


def test_renamed_nodes_are_matched_across_a_changed_weight():
    text = "{0}x = Placeholder() : f32[2]\n{0}w = Const([1.0,{1}])\n{0}m = Mul({0}x, {0}w)\n{0}y = Relu({0}m)"
    found = diff(parse(text.format("a", 2.0)), parse(text.format("b", 2.5)))
    assert renames(found) == {"ax": "bx", "aw": "bw", "am": "bm", "ay": "by"}
    assert [(change.name, change.largest_difference) for change in found.changed] == [("bw", 0.5)]


def test_twin_branches_are_told_apart_by_their_readers():
    found = diff(parse(X + "a = Neg(x)\nb = Neg(x)\ny = Sub(a, b)"), parse(X + "d = Neg(x)\nc = Neg(x)\ny = Sub(c, d)"))
    assert (renames(found), found.changed) == ({"a": "c", "b": "d"}, [])


def test_an_equal_constant_elsewhere_is_not_a_rename():
    found = diff(parse(X + "a = Const(1.0)\ny = Mul(x, a)"), parse(X + "b = Const(1.0)\nz = Sub(x, b)"))
    assert (names(found.removed), names(found.added)) == (["a", "y"], ["b", "z"])


def test_a_long_renamed_chain_needs_no_recursion():
    def chain(prefix):
        lines = (f"{prefix}{step + 1} = Neg({prefix}{step})" for step in range(3000))
        return parse(f"{prefix}0 = Placeholder() : f32[]\n" + "\n".join(lines))

    found = diff(chain("a"), chain("b"))
    assert renames(found) == {f"a{step}": f"b{step}" for step in range(3001)}


def calling(function, op):
    return parse(
        f"def {function}(a: f32) {{\n r = {op}(a)\n return r\n}}\n{X}y = PartitionedCall(x, Tout=[f32], f=@{function})"
    )


def test_function_bodies_are_compared():
    [change] = diff(calling("f", "Neg"), calling("f", "Abs")).changed
    assert (change.function, change.name, change.aspects) == ("f", "r", ("op",))


def test_a_renamed_function_is_found_through_its_caller():
    found = diff(calling("f_12", "Neg"), calling("f_34", "Neg"))
    assert [(remark.kind, remark.name, remark.status) for remark in found.remarks] == [("function", "f_34", "renamed")]
    assert found
    assert (found.added, found.removed, found.changed) == ([], [], [])


def test_the_nodes_of_a_dropped_function_count_without_its_arguments():
    found = diff(calling("f", "Neg"), parse(X + "y = Neg(x)"))
    assert (found.nodes_before, names(found.removed), found.nodes_after) == (3, ["r"], 2)


def test_stored_variables_are_compared():
    before, after = parse(X), parse(X)
    before.checkpoint = {"w": ArrayTensor(np.array([1.0, 2.0])), "old": ArrayTensor(np.array(1))}
    after.checkpoint = {"w": ArrayTensor(np.array([1.0, 2.25]))}
    found = as_json(diff(before, after))["variables"]
    assert [(v["name"], v["status"], v["largest_difference"]) for v in found] == [
        ("old", "removed", None),
        ("w", "changed", 0.25),
    ]


def test_signatures_are_compared():
    def signed(tensor):
        module = parse(X + "y = Neg(x)")
        module.signatures = {"serve": schema.message("SignatureDef")(outputs={"out": {"name": tensor}})}
        return module

    assert not diff(signed("y"), signed("y:0"))
    [remark] = diff(signed("y"), signed("x")).remarks
    assert (remark.kind, remark.name) == ("signature", "serve")
    assert "the output 'out' was 'y'" in remark.detail


def test_a_version_1_checkpoint_does_not_differ_from_its_copy_in_version_2(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        tf.negative(v1.Variable([1.0, 2.0], name="v", use_resource=False), name="y")
        session.run(v1.global_variables_initializer())
        saver = v1.train.Saver(write_version=v1.train.SaverDef.V1)
        saver.save(session, str(tmp_path / "old"))
        meta = saver.export_meta_graph()
    [restore] = [node for node in meta.graph_def.node if node.op == "RestoreV2"]
    restore.op = "RestoreSlice"
    restore.attr["dt"].type = restore.attr["dtypes"].list.type[0]
    del restore.attr["dtypes"]
    for node in meta.graph_def.node:
        if node.name in restore.input[1:]:
            del node.attr["value"].tensor.tensor_shape.dim[:]
    old = regraft.load(meta, checkpoint=tmp_path / "old")
    regraft.save(old, tmp_path / "new.meta")
    assert not diff(old, regraft.load(tmp_path / "new.meta"))
    assert diff(old, regraft.optimize(old, "y", freeze=True).module).nodes_before == len(old.graph)
