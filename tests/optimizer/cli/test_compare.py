"""Each run of a model starts TensorFlow, so most tests stand in for the process and only a few start it."""

import importlib.util
import json

import numpy as np
import pytest
import tensorflow as tf

import regraft as api
from regraft.optimizer.verify.in_tensorflow import comparison, process
from regraft.testing import parse
from support.commands import assert_refused, regraft

X = "x = Placeholder() : f32[?,2]\n"


@pytest.fixture
def models(tmp_path):
    def write(*sources):
        paths = [tmp_path / f"model{number}.pb" for number in range(len(sources))]
        for path, source in zip(paths, sources, strict=True):
            api.save(parse(X + source), path)
        return paths

    return write


@pytest.fixture
def executor_for_tensorflow(monkeypatch):
    def run(call, inputs):
        outputs = api.Executor(api.load(call.path)).run(call.outputs, inputs)
        return process.Run(list(outputs), 0.5, 0.25, [0.001, 0.002, 0.003], 1 << 20, "2.0")

    monkeypatch.setattr(comparison, "run", run)


def test_a_saved_model_agrees_with_its_optimized_form_on_an_op_that_regraft_cannot_run(tmp_path):
    module = tf.Module()
    module.w = tf.Variable([[4.0, 1.0], [1.0, 3.0]])
    spec = [tf.TensorSpec([None, 2], name="x")]
    serve = tf.function(lambda x: {"y": x @ tf.linalg.sqrtm(module.w), "word": tf.constant("a\0")}, spec)
    tf.saved_model.save(module, str(tmp_path / "m"), signatures=serve)
    assert_refused(regraft("optimize", tmp_path / "m", "--verify", "-o", tmp_path / "o"), "regraft compare")
    assert regraft("optimize", tmp_path / "m", "--freeze", "-o", tmp_path / "o").status == 0
    outcome = regraft("compare", tmp_path / "m", tmp_path / "o", "--rounds", 1, "--json")
    report = json.loads(outcome.out)
    assert (outcome.status, report["same"], report["outputs"]) == (0, True, ["word", "y"])
    for side in (report["before"], report["after"]):
        assert min(side["load_seconds"], side["first_call_seconds"], side["resident_bytes"]) > 0
        assert side["step_spread_seconds"][0] <= side["step_seconds"] <= side["step_spread_seconds"][1]


def test_a_crash_of_tensorflow_is_reported(models):
    outcome = regraft("compare", *models("y = Neg(x)", 'stop = Abort(error_msg="boom")\ny = Neg(x, ^stop)'))
    assert outcome.status == 1
    assert "TensorFlow crashed on it (Aborted)" in outcome.out
    assert "boom" in outcome.out


@pytest.mark.usefixtures("executor_for_tensorflow")
class TestVerdicts:
    def test_the_table(self, models):
        outcome = regraft("compare", *models("y = Mul(x, 2.0)", "y = AddV2(x, x)"))
        assert outcome.status == 0
        for part in ("Load 500 ms 500 ms", "1 ms to 3 ms overlap", "1.0 MiB", "The outputs agree"):
            assert part in " ".join(outcome.out.split())

    def test_other_values_differ_unless_the_tolerance_allows_them(self, models):
        paths = models("y = Mul(x, 2.0)", "y = Mul(x, 2.01)")
        outcome = regraft("compare", *paths)
        assert (outcome.status, "the output 'y' differs" in outcome.out) == (1, True)
        assert regraft("compare", *paths, "--rtol", 0.01).status == 0

    def test_an_input_that_only_the_first_model_has_is_fed_to_it(self, models, tmp_path):
        paths = models("k = Placeholder() : f32[]\ny = Mul(x, k)", "y = Mul(x, 3.0)")
        np.savez(tmp_path / "in.npz", k=3)
        assert regraft("compare", *paths, "--inputs", tmp_path / "in.npz").status == 0

    def test_a_random_output_is_left_out_and_named(self, models):
        noise = "noise = RandomUniform([4], dtype=f32)\n"
        outcome = regraft("compare", *models(*[noise + "y = Neg(x)"] * 2))
        assert (outcome.status, "'noise' changes from run to run" in outcome.out) == (0, True)
        assert_refused(regraft("compare", *models(noise, noise), "--fetch", "noise"), "other outputs on each run")

    def test_nothing_but_nan_proves_nothing(self, models):
        source = "a = Abs(x)\nb = Sub(-1.0, a)\ny = Log(b)"
        assert_refused(regraft("compare", *models(source, source)), "only NaNs", "--inputs")

    def test_an_output_must_be_in_both(self, models):
        paths = models("y = Neg(x)", "z = Neg(x)")
        assert_refused(regraft("compare", *paths), "--fetch")
        assert_refused(regraft("compare", *paths, "--fetch", "y"), "model1.pb has no output 'y'")


def test_without_tensorflow_one_sentence_says_so(models, monkeypatch):
    paths = models("y = Neg(x)", "y = Neg(x)")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert_refused(regraft("compare", *paths), "needs TensorFlow")
