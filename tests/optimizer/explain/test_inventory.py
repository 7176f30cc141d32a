import pytest
import tensorflow as tf

import regraft
from regraft.optimizer.explain.history import History
from regraft.optimizer.explain.inventory import Inventory


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root, spec = tf.Module(), [tf.TensorSpec([None, 2], name="x")]
    root.w, root.calls, root.unused = tf.Variable([2.0, 3.0]), tf.Variable(0.0), tf.Variable(1.0)
    root.layer = tf.Module()
    root.layer.scale = tf.function(lambda x: tf.multiply(x, root.w, name="product"), spec, autograph=False)
    root.serve = tf.function(lambda x: {"y": tf.exp(root.layer.scale(x)), "z": -x}, spec, autograph=False)
    root.train = tf.function(lambda x: root.w.assign(x[0]), spec, autograph=False)
    count = tf.function(lambda: {"n": root.calls.assign_add(1.0)}, [], autograph=False)
    folder = tmp_path_factory.mktemp("inventory") / "model"
    tf.saved_model.save(root, str(folder), {"serving_default": root.serve, "count": count})
    (folder / "assets.extra").mkdir()
    (folder / "assets.extra" / "warmup").write_bytes(b"1")
    return folder


def inventory(folder, *fetches, **options):
    model = regraft.load(folder)
    result = regraft.optimize(model, fetches or None, **options)
    return Inventory(model, result, History(result.module))


def fates(items):
    return {item.name: item.fate for item in items}


def test_by_default_all_is_kept(folder):
    found = inventory(folder)
    lists = found.signatures, found.python_functions, found.variables, found.assets
    assert [len(items) for items in lists] == [2, 3, 3, 1]
    assert {item.fate for items in lists for item in items} == {"kept"}
    assert {"kept", "inlined"} <= {item.fate for item in found.graph_functions}


def test_after_freezing_it_says_what_tensorflow_finds(folder, tmp_path):
    found = inventory(folder, freeze=True, output=tmp_path / "out")
    assert fates(found.variables) == {"w": "frozen", "calls": "kept", "unused": "dropped"}
    assert fates(found.python_functions) == {"serve": "kept", "train": "dropped", "layer.scale": "dropped"}
    why = {item.name: item.why for item in (*found.variables, *found.python_functions)}
    assert "not frozen, since it" in why["calls"]
    assert "writes a variable" in why["train"]
    loaded = tf.saved_model.load(str(tmp_path / "out"))
    assert [name for name in ("w", "calls", "unused", "serve", "train") if hasattr(loaded, name)] == ["calls", "serve"]


def test_a_part_loses_outputs_signatures_and_python_functions(folder):
    found = inventory(folder, "y")
    assert fates(found.signatures) == {"count": "dropped", "serving_default": "narrowed"}
    assert set(fates(found.python_functions).values()) == {"dropped"}


def test_a_graph_def_holds_only_frozen_values(folder):
    found = inventory(folder, "y", format="GraphDef")
    assert {item.fate for item in (*found.signatures, *found.assets)} == {"dropped"}
    assert fates(found.variables) == {"w": "frozen", "calls": "dropped", "unused": "dropped"}


def test_explain_knows_python_names_and_where_each_variable_went(folder):
    model = regraft.load(folder)
    assert regraft.explain(regraft.optimize(model), "product@layer.scale").before.op == "Mul"
    result = regraft.optimize(model, freeze=True)
    [weights] = [node.name for node in model.graph.find("VarHandleOp") if node.attrs["shape"] == (2,)]
    assert "= Const([2.0,3.0])" in str(regraft.explain(result, weights)).partition("Its value went into")[2]
    gone = [node.name for node in model.graph.find("VarHandleOp") if node.attrs["shape"] == ()]
    [unused] = [name for name in gone if name not in result.module.graph]
    assert str(regraft.explain(result, unused)).endswith("Nothing stands in its place.")
