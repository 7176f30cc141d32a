"""The inputs that `--verify` makes up are valid for TensorFlow, and reach what the model does with them."""

import numpy as np
import pytest
import tensorflow as tf

import regraft
from regraft.optimizer.interface.preserve import resolve
from regraft.optimizer.verify import plan_trials
from support.commands import regraft as command
from support.graphs import v1

WORDS = ["pear", "plum", "fig"]
WEIGHTS = np.arange(1, 101, dtype=np.float32).reshape(50, 2)


def trials_of(module, fetches=()):
    trials = plan_trials(module, resolve(module, fetches), None)
    assert len(trials) == 2
    return trials


def outputs(trials):
    return np.concatenate([array.ravel() for trial in trials for array in trial.results.values()])


def table(keys=WORDS):
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, tf.constant([10, 20, 30])), -1)


def sparse_product():
    return tf.sparse.sparse_dense_matmul(v1.sparse_placeholder(tf.float32), WEIGHTS)


def sparse_to_dense():
    return tf.sparse.to_dense(v1.sparse_placeholder(tf.float32, [None, 3, 5]))


def sparse_embedding():
    return tf.nn.safe_embedding_lookup_sparse(WEIGHTS, v1.sparse_placeholder(tf.int64, [None, None]))


def ragged_to_dense():
    return v1.ragged.placeholder(tf.float32, 2, []).to_tensor()


def ragged_sum():
    return tf.reduce_sum(v1.ragged.placeholder(tf.float32, 1, [3]), axis=1)


def example():
    features = {
        "dense": tf.io.FixedLenFeature([2, 3], tf.float32),
        "ids": tf.io.VarLenFeature(tf.int64),
        "ragged": tf.io.RaggedFeature(tf.float32),
        "steps": tf.io.FixedLenSequenceFeature([2], tf.float32, allow_missing=True),
    }
    found = tf.io.parse_example(v1.placeholder(tf.string, [None]), features)
    parts = [found["dense"], tf.gather(WEIGHTS, found["ids"].values), found["ragged"].values, found["steps"]]
    return tf.stack([tf.reduce_mean(part) for part in parts])  # NaN for a feature that is missing


def sequence_example():
    context, lists = tf.io.parse_single_sequence_example(
        v1.placeholder(tf.string, []),
        {"length": tf.io.FixedLenFeature([], tf.float32)},
        {"frames": tf.io.FixedLenSequenceFeature([3], tf.float32), "tags": tf.io.VarLenFeature(tf.float32)},
    )
    return lists["frames"] * context["length"] * tf.reduce_mean(lists["tags"].values)


def csv():
    return tf.stack(tf.io.decode_csv(v1.placeholder(tf.string, [None]), [[0.0]] * 3, field_delim=";"))


@pytest.mark.parametrize(
    "build",
    [sparse_product, sparse_to_dense, sparse_embedding, ragged_to_dense, ragged_sum, example, sequence_example, csv],
)
def test_tensorflow_takes_the_inputs_and_the_results_vary(build):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        y = tf.identity(build(), name="y")
        trials = trials_of(regraft.load(graph.as_graph_def()), ["y"])
        values = np.concatenate([session.run(y, dict(trial.feeds)).ravel() for trial in trials])
    assert np.isfinite(values).all()
    assert len(set(values)) > 2


def test_inputs_are_followed_into_the_functions_of_a_saved_model(tmp_path):
    model = tf.Module()
    model.words, model.codes, model.weights = table(), table([7001, 7002, 7003]), tf.Variable(WEIGHTS)
    word = {"word": tf.io.FixedLenFeature([8], tf.string)}
    steps = {
        "words": (model.words.lookup, tf.TensorSpec([None, 8], tf.string)),
        "codes": (model.codes.lookup, tf.TensorSpec([None, 8], tf.int32)),
        "examples": (lambda x: model.words[tf.io.parse_example(x, word)["word"]], tf.TensorSpec([None], tf.string)),
        "ids": (lambda x: tf.gather(model.weights, x), tf.TensorSpec([None, 8], tf.int32)),
        "sparse": (tf.sparse.to_dense, tf.SparseTensorSpec([None, 4], tf.float32)),
        "ragged": (lambda x: tf.reduce_sum(x, 1), tf.RaggedTensorSpec([None, None], tf.float32)),
    }
    signatures = {
        key: tf.function(lambda x, step=step: {"y": step(x)}, input_signature=[spec], autograph=False)
        for key, (step, spec) in steps.items()
    }
    tf.saved_model.save(model, str(tmp_path), signatures)
    seen = {key: trials_of(regraft.load(tmp_path, signature=key)) for key in steps}
    for key in ("words", "codes", "examples"):
        assert set(outputs(seen[key])) == {-1, 10, 20, 30}
    assert outputs(seen["ids"]).max() > 80
    assert np.count_nonzero(outputs(seen["sparse"])) == 12
    for trial in seen["ragged"]:
        values, splits = sorted(trial.feeds.values(), key=len)
        assert len(set(tf.RaggedTensor.from_row_splits(values, splits).row_lengths().numpy())) > 1


@pytest.mark.parametrize(("checkpoint", "output"), [(True, "out"), (True, "out.meta"), (False, "out.meta")])
def test_the_initializers_that_a_meta_graph_lists_are_run(tmp_path, checkpoint, output):
    with tf.Graph().as_default(), v1.Session() as session:
        found = tf.cast(table().lookup(v1.placeholder(tf.string, [None, 4], "x")), tf.float32)
        local = v1.Variable(3.0, collections=[v1.GraphKeys.LOCAL_VARIABLES])
        tf.add(found * v1.Variable(2.0), local, name="y")
        session.run(v1.global_variables_initializer())
        if checkpoint:
            v1.train.Saver().save(session, str(tmp_path / "model"))
        else:
            v1.train.export_meta_graph(str(tmp_path / "model.meta"))
    assert {23, 43, 63} <= set(outputs(trials_of(regraft.load(tmp_path / "model.meta"), ["y"])))
    outcome = command("optimize", tmp_path / "model.meta", "--fetch", "y", "--verify", "-o", tmp_path / output)
    assert "Verified" in outcome.out, outcome


def test_a_loop_that_shrinks_by_a_factor_gets_one_with_which_it_ends():
    with tf.Graph().as_default() as graph:
        factor = v1.placeholder(tf.float32, [], "factor")
        [size] = tf.while_loop(lambda size: size > 1, lambda size: [size * factor], [9.0], maximum_iterations=50)
        tf.nn.relu(-tf.abs(size), name="y")  # it shows nothing, so every style is tried
    module = regraft.load(graph.as_graph_def())
    factors = [trial.feeds["factor:0"] for trial in plan_trials(module, resolve(module, ["y"]), None)]
    assert len(factors) > 2
    assert 0 < min(factors) <= max(factors) < 1
