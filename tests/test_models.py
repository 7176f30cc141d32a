"""Whole models as users make them, optimized and run. TensorFlow with optimization off is the judge."""

import numpy as np
import pytest
import tensorflow as tf

import regraft
from support import models

v1 = tf.compat.v1
STEPS = 2


def in_tensorflow(path, model):
    """The last step's outputs."""
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        names = {}
        if path.is_dir():
            signature = v1.saved_model.load(session, ["serve"], str(path)).signature_def["serving_default"]
            names = {key: info.name for key, info in [*signature.inputs.items(), *signature.outputs.items()]}
        else:
            v1.train.import_meta_graph(str(path)).restore(session, str(path.with_suffix("")))
        feeds = {names.get(key, key): value for key, value in model.inputs.items()}
        for _ in range(STEPS):
            outputs, _ = session.run(([names.get(key, key) for key in model.fetches], model.targets), feeds)
    return outputs


def assert_agree(got, want):
    for ours, theirs in zip(got, want, strict=True):
        if np.asarray(theirs).dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, strict=True)
        else:
            assert np.asarray(ours).tolist() == np.asarray(theirs).tolist()


def optimized(module, model, out):
    config = regraft.Config(fail_on_optimizer_errors=True)
    return regraft.optimize(module, model.fetches, targets=model.targets, freeze=True, config=config, output=out)


@pytest.fixture(scope="module", params=models.ALL, ids=lambda build: build.__name__)
def model(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def expected(model):
    return in_tensorflow(model.path, model)


def test_the_optimized_model_is_smaller_right_and_final(model, expected, tmp_path):
    out = tmp_path / model.path.name
    result = optimized(regraft.load(model.path), model, out)
    assert result.report["nodes"]["after"] < result.report["nodes"]["before"]
    assert_agree(in_tensorflow(out, model), expected)
    if out.is_dir():
        loaded = tf.saved_model.load(str(out))
        for _ in range(STEPS):
            eager = loaded.signatures["serving_default"](**{key: tf.constant(x) for key, x in model.inputs.items()})
        assert_agree([eager[key].numpy() for key in model.fetches], expected)
    nodes = optimized(regraft.load(out), model, tmp_path / "again" / out.name).report["nodes"]
    assert nodes["after"] == nodes["before"]


def test_the_executor_agrees(model, expected):
    executor = regraft.Executor(regraft.load(model.path))
    for _ in range(STEPS):
        outputs = executor.run(model.fetches, model.inputs, targets=model.targets)
    assert_agree(outputs, expected)
