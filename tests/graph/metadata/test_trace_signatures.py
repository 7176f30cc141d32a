"""The commands know a SavedModel's functions by their Python names."""

import json

import numpy as np
import pytest
import tensorflow as tf

import regraft as api
from support.commands import assert_refused, regraft

X = np.float32([[1, 2], [3, -4]])
SPEC = tf.TensorSpec([None, 2], name="x")


class Model(tf.Module):
    def __init__(self):
        self.w, self.calls = tf.Variable([[1.0, 2.0], [3.0, 5.0]]), tf.Variable(0.0)

    @tf.function
    def __call__(self, x, training=False):
        if training:
            self.calls.assign_add(tf.reduce_sum(x))
        return tf.sin(x @ self.w * 2.0)

    @tf.function(input_signature=[SPEC])
    def embed(self, x):
        return {"size": tf.norm(x), "direction": tf.cos(x) * 1.0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("functions"), Model()
    for training in (True, False):
        model.__call__.get_concrete_function(SPEC, training)
    tf.saved_model.save(model, str(folder / "m"), signatures={})
    np.savez(folder / "in.npz", x=X)
    return folder


def test_inspect_lists_them(folder):
    functions = json.loads(regraft("inspect", folder / "m", "--json").out)["python_functions"]
    assert sorted(functions) == ["__call__", "__call__[1]", "embed"]
    assert functions["embed"]["inputs"] == {"x": {"dtype": "float32", "shape": [None, 2]}}


@pytest.mark.parametrize("name", ["__call__", "embed"])
def test_run_and_memory_take_one_for_a_signature(folder, tmp_path, name):
    model = [folder / "m", "--signature", name, "--inputs", folder / "in.npz"]
    assert regraft("run", *model, "-o", tmp_path / "out.npz").status == 0
    original = Model()
    wanted = getattr(original, name)(X)
    for key, array in (wanted if isinstance(wanted, dict) else {"output_0": wanted}).items():
        np.testing.assert_allclose(np.load(tmp_path / "out.npz")[key], array, rtol=1e-5)
    assert json.loads(regraft("memory", *model, "--json").out)["peak_bytes"] >= X.nbytes


def test_a_missing_or_wrong_name_gets_the_choices(folder):
    assert_refused(regraft("run", folder / "m"), "--signature")
    assert_refused(regraft("run", folder / "m", "--signature", "call"), "'__call__'", "'embed'")


def test_one_function_becomes_a_model_of_its_own(folder, tmp_path):
    assert regraft("optimize", folder / "m", "--signature", "__call__", "--verify", "-o", tmp_path / "o").status == 0
    result = tf.saved_model.load(str(tmp_path / "o")).signatures["__call__"](x=tf.constant(X))
    np.testing.assert_allclose(result["output_0"], Model()(X), rtol=1e-5)
    assert "python function 'embed'" in regraft("diff", folder / "m", tmp_path / "o").out


@pytest.mark.parametrize("freeze", [[], ["--freeze"]])
def test_verify_runs_every_function_that_is_kept(folder, tmp_path, freeze):
    outcome = regraft("optimize", folder / "m", *freeze, "--verify", "-o", tmp_path / "o", "--report", tmp_path / "r")
    assert "Verified" in outcome.out
    assert sorted(json.loads((tmp_path / "r").read_text())["verified"]["functions"]) == ["__call__", "embed"]
    assert "(in embed)" in regraft("diff", folder / "m", tmp_path / "o", "--all").out


@pytest.mark.parametrize(
    ("op", "wrong", "function"), [("Cos", "Sin", "embed"), ("AssignAddVariableOp", "AssignSubVariableOp", "__call__")]
)
def test_verify_sees_a_fault_in_a_function_that_no_signature_calls(folder, op, wrong, function):
    def spoil(graph):
        for node in graph.find(op):
            graph.update(node, op=wrong)

    with pytest.raises(api.VerificationError, match=f"its function {function}"):
        api.optimize(api.load(folder / "m"), plugins=[api.Pass(spoil)], verify=True)
