"""`optimize` under a budget, on training steps. TensorFlow judges the values and the peak."""

import functools
import json

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import control_flow_util

import regraft
import regraft.analysis
from support import commands
from support.graphs import assert_close, graph_def, run_tensorflow
from support.memory_graphs import built, tensorflow_peak, traced_peak

v1 = tf.compat.v1
STRICT = regraft.Config(fail_on_optimizer_errors=True)
WIDTH, LAYERS = 32, 10
FEEDS = {"x": np.random.default_rng(0).normal(size=(1024, WIDTH)).astype(np.float32)}
STEP = {"fetches": ["loss"], "targets": ["train"]}


def gated(h, w, _):
    product = tf.matmul(h, w)
    return h + 0.3 * product * tf.sigmoid(product)


def gelu(h, w, _):
    """TensorFlow's optimizer would regroup these products."""
    x = tf.matmul(h, w)
    return h + x * (0.5 * (1.0 + tf.tanh(0.8 * (x + 0.04 * x * tf.square(x)))))


def dropped(h, w, layer):
    return h + tf.nn.dropout(tf.tanh(tf.matmul(h, w)) ** 2, 0.2, seed=layer + 1)


def reshaped(h, w, _):
    heads = tf.nn.softmax(tf.reshape(tf.matmul(h, w), [tf.shape(h)[0], 4, -1]))
    return tf.nn.elu(h + tf.reshape(tf.transpose(heads, [0, 2, 1]), [-1, WIDTH]))


def normalized(h, w, _):
    image, scale = tf.reshape(tf.matmul(h, w), [-1, 4, 2, 4]), tf.ones(4)
    return tf.nn.relu(h + tf.reshape(v1.nn.fused_batch_norm(image, scale, scale)[0], [-1, WIDTH]))


def branching(h, w, layer):
    if layer != 2:
        return gated(h, w, layer)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", False)
        return tf.cond(h[0, 0] > 0, lambda: gated(h, w, layer), lambda: tf.tanh(h))


def initial_weights():
    return np.random.default_rng(1).normal(0, WIDTH**-0.5, (LAYERS, WIDTH, WIDTH)).astype(np.float32)


@functools.cache
def training(layer, resource=True, batch=None):
    def build():
        h = v1.placeholder(tf.float32, [batch, WIDTH], "x")
        weights = [v1.Variable(start, use_resource=resource) for start in initial_weights()]
        for number, w in enumerate(weights):
            h = layer(h, w, number)
        tf.identity(h, "features")
        loss = tf.reduce_mean(
            tf.square(h - v1.placeholder_with_default(0.5, []) * v1.Variable(1.0, trainable=False, name="goal")),
            name="loss",
        )
        v1.train.GradientDescentOptimizer(0.01).minimize(loss, name="train")
        v1.global_variables_initializer()

    return built(build)


def fitted(module, share, **keywords):
    """The result under that share of the working peak, and the bytes that the share comes to."""
    found = regraft.estimate_memory(module, **STEP, inputs=FEEDS)
    allowed = int(share * found.tensorflow_peak_bytes)
    return optimized(module, found.persistent_bytes + allowed, **keywords), allowed


def optimized(module, budget, fetches="loss", **keywords):
    inputs = None if budget is None else FEEDS
    keywords = {"targets": ["train", "init"], "budget": budget, "inputs": inputs, "config": STRICT} | keywords
    return regraft.optimize(module, fetches, **keywords)


def losses(module, feeds=FEEDS):
    return run_tensorflow(module, ["loss"], feeds, ["train"], ["init"], steps=3)


def peak(module):
    return tensorflow_peak(module, ["loss"], FEEDS, ["train"], ["init"], threads=True)


@pytest.mark.parametrize(
    ("model", "share"),
    [
        ((gated,), 0.3),
        ((gated, False), 0.3),
        ((gated, True, len(FEEDS["x"])), 0.3),
        ((dropped,), 0.3),
        ((reshaped,), 0.4),
        ((normalized,), 0.4),
        ((branching,), 0.5),
    ],
    ids=["resource variables", "reference variables", "fixed batch", "dropout", "views", "batch norms", "conditional"],
)
def test_a_step_fits_and_trains_as_before(model, share):
    module = training(*model)
    result, allowed = fitted(module, share)
    assert peak(result.module) <= allowed
    assert_close(losses(result.module), losses(module))
    assert len(result.module.graph.find("RandomUniform")) == len(module.graph.find("RandomUniform"))
    assert result.report["flops"]["after"] < 1.5 * result.report["flops"]["before"]


def test_the_result_takes_any_batch_and_survives_another_optimize():
    module, small = training(reshaped), {"x": FEEDS["x"][:3]}
    result, allowed = fitted(module, 0.4)
    assert_close(losses(result.module, small), losses(module, small))
    assert peak(optimized(result.module, None).module) <= allowed


def test_an_update_of_a_reference_variable_waits_for_each_copy_that_reads_it():
    graph = fitted(training(gated, False), 0.2)[0].module.graph
    copies = [node for node in graph.find("MatMul") if "recomputed" in node.name and not node.attrs["transpose_a"]]
    assert copies
    for copy in copies:
        variable = copy.inputs[1].node
        variable = variable.inputs[0].node if variable.inputs else variable
        [update] = [node for node in variable.consumers() if node.op == "ApplyGradientDescent"]
        assert copy in regraft.analysis.reachable([update])


def test_what_read_a_variable_before_a_write_in_the_forward_pass_is_not_computed_again():
    def overwritten(h, w, layer):
        product = tf.matmul(h, w)
        with tf.control_dependencies([product]):
            halved = w.assign(w.read_value() * 0.5)
        with tf.control_dependencies([halved]):
            return h + tf.tanh(product) * tf.sigmoid(product)

    with pytest.raises(regraft.BudgetError) as refusal:
        optimized(training(overwritten, False), 0)
    result = optimized(training(overwritten, False), refusal.value.smallest)
    names = [entry["name"] for entry in result.report["budget"]["recomputed"]]
    assert names
    assert not any(name.startswith("MatMul") for name in names)


def test_a_fetch_comes_to_need_no_update_and_no_other_variable():
    graph = fitted(training(gated), 0.3, fetches=["loss", "features"])[0].module.graph
    needed = {name: regraft.analysis.reachable([graph[name]]) for name in ("loss", "features")}
    assert not [node for node in needed["loss"] if node.op.startswith("ResourceApply")]
    assert [graph["goal"] in nodes for nodes in needed.values()] == [True, False]


def test_a_model_that_fits_is_left_as_the_default_passes_leave_it():
    result, _ = fitted(training(gated), 1.5)
    assert graph_def(result.module) == graph_def(optimized(training(gated), None).module)
    assert result.report["budget"]["recomputed"] == []


def test_a_looser_budget_costs_less():
    flops = [fitted(training(gated), share)[0].report["flops"]["after"] for share in (0.8, 0.4, 0.25)]
    assert flops[0] < flops[1] < flops[2]


def test_the_smallest_budget_works():
    module = training(gelu)
    with pytest.raises(regraft.BudgetError, match="stand in the way") as refusal:
        optimized(module, 1000)
    smallest = refusal.value.smallest
    result = optimized(module, smallest, verify=True)
    assert peak(result.module) + result.report["budget"]["persistent_bytes"] <= smallest
    assert smallest < 0.2 * result.report["peak_bytes"]["before"]
    assert_close(losses(result.module), losses(module))


def test_the_report_and_explain_tell_of_each_copy():
    result, allowed = fitted(training(gated), 0.4)
    report = result.report
    assert report["peak_bytes"]["after"] <= allowed < report["peak_bytes"]["before"]
    assert report["flops"]["after"] > report["flops"]["before"]
    entry = next(entry for entry in report["budget"]["recomputed"] if entry["name"].startswith("Sigmoid"))
    for name in (entry["name"], entry["copies"][0]):
        assert "are not held until" in str(regraft.explain(result, name))


@pytest.mark.parametrize("setting", ["RECOMPUTATION_HEURISTICS", "HEURISTICS"])
def test_the_heuristics_compute_only_cheap_ops_again(setting):
    module = training(gated)
    config = regraft.Config(memory_optimization=setting, fail_on_optimizer_errors=True)
    plain, after = optimized(module, None).module, optimized(module, None, config=config).module
    assert len(after.graph.find("MatMul")) == len(plain.graph.find("MatMul"))
    assert peak(after) < 0.85 * peak(plain)
    assert_close(losses(after), losses(module))


class Trainer(tf.Module):
    def __init__(self):
        self.weights = [tf.Variable(start) for start in initial_weights()]

    @tf.function(input_signature=[tf.TensorSpec([None, WIDTH], name="x")])
    def step(self, x):
        with tf.GradientTape() as tape:
            for w in self.weights:
                x = gated(x, w, 0)
            loss = tf.reduce_mean(x * x)
        for w, gradient in zip(self.weights, tape.gradient(loss, self.weights), strict=True):
            w.assign_sub(0.01 * gradient)
        return {"loss": loss}


def signature_peak(folder):
    config = v1.ConfigProto()
    config.session_inter_op_thread_pool.add(num_threads=8)
    with v1.Session(graph=tf.Graph(), config=config) as runner:
        signature = v1.saved_model.load(runner, ["serve"], str(folder)).signature_def["serving_default"]
        return traced_peak(runner, signature.outputs["loss"].name, {signature.inputs["x"].name: FEEDS["x"]})


def test_a_saved_tf_function_step_fits(tmp_path):
    trainer, model, out = Trainer(), tmp_path / "model", tmp_path / "out"
    tf.saved_model.save(trainer, model, signatures=trainer.step)
    np.savez(tmp_path / "in.npz", **FEEDS)
    allowed = int(0.3 * signature_peak(model))
    budget = allowed + initial_weights().nbytes
    outcome = commands.regraft("optimize", model, "-o", out, "--budget", budget, "--inputs", tmp_path / "in.npz")
    assert outcome.status == 0, outcome
    assert signature_peak(out) <= allowed
    loaded = tf.saved_model.load(out)
    for batch in (FEEDS["x"], FEEDS["x"][:5], FEEDS["x"]):
        assert_close([loaded.step(batch)["loss"].numpy()], [trainer.step(batch)["loss"].numpy()])


@pytest.fixture
def command(tmp_path):
    (tmp_path / "model.pb").write_bytes(graph_def(training(gated)).SerializeToString())
    np.savez(tmp_path / "in.npz", **FEEDS)
    step = ["--fetch", "loss", "--target", "train", "--target", "init"]
    return functools.partial(commands.regraft, "optimize", tmp_path / "model.pb", "-o", tmp_path / "out.pb", *step)


def test_a_budget_that_cannot_be_met_exits_with_1_and_writes_nothing(command, tmp_path):
    outcome = command("--budget", "1KiB", "--inputs", tmp_path / "in.npz", "--report", tmp_path / "report.json")
    assert outcome.status == 1
    assert "The smallest budget that works is" in outcome.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.npz", "model.pb"]


def test_a_shape_gives_the_sizes_too(command, tmp_path):
    assert command("--budget", "2MiB", "--feed", "x=1024,32", "--report", tmp_path / "report.json").status == 0
    budget = json.loads((tmp_path / "report.json").read_text())["budget"]
    assert budget["needed_bytes"] <= budget["bytes"] == 2 * 2**20
    assert budget["recomputed"]


@pytest.mark.parametrize(
    ("options", "phrase"), [(["--budget", "2MiB"], "needs the inputs' sizes"), (["--budget", "lots"], "is not a size")]
)
def test_a_budget_that_means_nothing_is_refused(command, options, phrase):
    commands.assert_refused(command(*options), phrase)


def test_the_budget_is_checked_even_without_its_pass(command, tmp_path):
    assert command("--budget", "2MiB", "--inputs", tmp_path / "in.npz", "--disable", "budget").status == 1
