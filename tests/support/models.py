"""Small models of the kinds that people publish. Each function writes one into a folder."""

import contextlib
import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
SENTENCES = np.array([b"the cat sat", b"A dog, ran far!"], object)


class Model(NamedTuple):
    path: Path
    inputs: dict
    fetches: list
    targets: list


def numbers(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def weight(*shape):
    return v1.Variable(numbers(*shape), use_resource=False)


def spec(array, name):
    return tf.TensorSpec([None, *array.shape[1:]], array.dtype, name)


@contextlib.contextmanager
def tensorflow_1_graph():
    had_v2 = v1.control_flow_v2_enabled()
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            yield graph
    finally:
        if had_v2:
            v1.enable_control_flow_v2()


def checkpointed(x):
    """For a function that adds TensorFlow 1 nodes to `x`, and returns tensors and perhaps a step of training."""

    def decorate(build):
        @functools.wraps(build)
        def write(folder):
            with tensorflow_1_graph(), v1.Session() as session:
                v1.set_random_seed(1)
                ends = build(v1.placeholder(tf.as_dtype(x.dtype), spec(x, "x").shape, "x"))
                session.run(v1.global_variables_initializer())
                v1.train.Saver(sharded=True).save(session, str(folder / "model"))
            fetches = [end.name for end in ends if isinstance(end, tf.Tensor)]
            targets = [end.name for end in ends if isinstance(end, tf.Operation)]
            return Model(folder / "model.meta", {"x:0": x}, fetches, targets)

        return write

    return decorate


def exported(x):
    """For a function that puts its state on a tf.Module, and returns a function from `x` to tensors."""

    def decorate(build):
        @functools.wraps(build)
        def write(folder):
            root = tf.Module()
            forward = build(root)
            keyed = tf.function(lambda x: {f"y{at}": y for at, y in enumerate(forward(x))}, autograph=False)
            function = keyed.get_concrete_function(spec(x, "x"))
            tf.saved_model.save(root, str(folder / "model"), function)
            return Model(folder / "model", {"x": x}, sorted(function.structured_outputs), [])

        return write

    return decorate


def trained(loss, optimizer):
    with tf.control_dependencies([loss]):
        return [loss, optimizer.minimize(loss)]


@checkpointed(numbers(2, 4, 3))
def recurrent_ctc_training(x):
    w = weight(3, 3)
    states = tf.scan(lambda state, step: tf.tanh(state @ w + step), tf.transpose(x, [1, 0, 2]))
    loss = tf.reduce_mean(v1.nn.ctc_loss(tf.sparse.from_dense([[1, 1], [1, 0]]), states, [4, 3]))
    return [loss, v1.train.AdamOptimizer(1e-7).minimize(loss)]


@checkpointed(np.array([1, 3]))
def word_vectors(x):
    table = v1.get_variable("table", [20, 4], partitioner=v1.fixed_size_partitioner(2), use_resource=False)
    vectors = v1.nn.embedding_lookup(table, x)
    losses = tf.nn.nce_loss(weight(20, 4), weight(20), x[:, None], vectors, 3, 20, remove_accidental_hits=True)
    return trained(tf.reduce_mean(losses), v1.train.ProximalAdagradOptimizer(0.1))


@exported(numbers(2, 5, 3))
def speech_decoder(root):
    root.weights, root.bias = tf.Variable(numbers(7, 16)), tf.Variable(numbers(16))

    def forward(x):
        zeros, unused = tf.zeros([tf.shape(x)[0], 4]), tf.zeros([4])
        peepholes = dict.fromkeys(["wci", "wcf", "wco"], unused)
        steps = tf.transpose(x, [1, 0, 2])
        scores = tf.raw_ops.BlockLSTM(
            seq_len_max=5, x=steps, cs_prev=zeros, h_prev=zeros, w=root.weights, b=root.bias, **peepholes
        ).h
        lengths = tf.fill([tf.shape(x)[0]], 5)
        [greedy], _ = tf.nn.ctc_greedy_decoder(scores, lengths)
        [searched], chances = tf.nn.ctc_beam_search_decoder(scores, lengths, 4)
        return [tf.sparse.to_dense(greedy), chances, tf.edit_distance(greedy, searched, normalize=False)]

    return forward


@exported(SENTENCES)
def text_features(root):
    root.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["cat", "far!"], np.arange(1, 3)), 0)
    root.vectors = tf.Variable(numbers(7, 3))

    def forward(x):
        words = tf.strings.split(tf.strings.lower(x))
        ids = tf.map_fn(
            lambda row: row * 2, root.table.lookup(words), fn_output_signature=tf.RaggedTensorSpec([None], tf.int64)
        )
        crossed = tf.sparse.cross_hashed([words.to_sparse(), ids.to_sparse()], 7)
        pooled = tf.nn.safe_embedding_lookup_sparse(root.vectors, crossed)
        return [pooled, tf.strings.reduce_join(words, 1), tf.strings.format("ids: {}", ids.flat_values)]

    return forward


@exported(np.abs(numbers(2, 4, 6, 3)))
def detector(root):
    root.filters, root.scale = tf.Variable(numbers(3, 3, 3, 6) / 4), tf.Variable(np.abs(numbers(6)))

    def forward(x):
        tf.debugging.assert_non_negative(x)
        images = tf.image.resize(tf.image.adjust_saturation(x, 0.5), [4, 4], "lanczos3", antialias=True)
        features = tf.nn.conv2d(images, root.filters, 1, "SAME")
        features = tf.sigmoid(tf.nn.batch_normalization(features, 0.1, root.scale, 0.2, root.scale, 1e-3))
        anchors = tf.reshape(features, [tf.shape(x)[0], -1, 6])
        return tf.image.combined_non_max_suppression(anchors[:, :, None, :4], anchors[:, :, 4:], 3, 5)

    return forward


@exported(numbers(4, 3))
def noisy_training_step(root):
    root.weights, root.noise = tf.Variable(numbers(3, 3)), tf.random.Generator.from_seed(3)

    def forward(x):
        with tf.GradientTape() as tape:
            noisy = x + root.noise.normal(tf.shape(x))
            loss = tf.reduce_sum(
                tf.scan(lambda state, row: tf.tanh(tf.linalg.matvec(root.weights, state) + row), noisy)
            )
        return [loss, root.weights.assign_sub(0.1 * tape.gradient(loss, root.weights)) + 0]

    return forward


@exported(numbers(2, 3, 4))
def wrapped_frozen_graph(_root):
    """A TensorFlow 1 graph with a loop and a flag for training, served from TensorFlow 2."""
    with tensorflow_1_graph() as graph:
        steps = tf.transpose(v1.placeholder(tf.float32, [None, 3, 4], "x"), [1, 0, 2])
        states = tf.scan(lambda state, row: tf.tanh(state @ numbers(4, 4) + row), steps)
        training = v1.placeholder(tf.bool, [], "training")
        tf.identity(tf.cond(training, lambda: tf.nn.dropout(states, 0.5), lambda: states), "y")
    imported = v1.wrap_function(lambda: v1.import_graph_def(graph.as_graph_def(), name=""), [])
    function = imported.prune(["x:0", "training:0"], "y:0")
    return lambda x: [function(x, tf.constant(False)), function(-x, tf.constant(False))]


ALL = [
    recurrent_ctc_training,
    word_vectors,
    speech_decoder,
    text_features,
    detector,
    noisy_training_step,
    wrapped_frozen_graph,
]
