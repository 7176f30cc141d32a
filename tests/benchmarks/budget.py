"""Set `optimize --budget` beside Grappler's memory optimizer, by TensorFlow's traced peak. For docs/budget.md.

    python tests/benchmarks/budget.py [MODEL ...]

TensorFlow runs as users run it, with its own optimizer and eight threads. The weights are seeded and random.
"""

import os
import sys
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import tensorflow as tf

import regraft
from support.graphs import graph_def

v1 = tf.compat.v1
SHARE = 0.3  # of the original's peak
RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def weight(*shape):
    made = tf.constant(normal(*shape) * np.float32(np.prod(shape[:-1]) ** -0.5))
    v1.add_to_collection("weights", made)
    return made


def conv(x, channels, size=3, stride=1):
    return tf.nn.bias_add(tf.nn.conv2d(x, weight(size, size, x.shape[-1], channels), stride, "SAME"), weight(channels))


def dense(x, units):
    return tf.matmul(x, weight(x.shape[-1], units)) + weight(units)


def normalized(x):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-5)


def residual(x, stages):
    for channels in stages:
        x = conv(x, channels, 1, 1 if channels == stages[0] else 2)
        for _ in range(2):
            inner = tf.nn.relu(conv(tf.nn.relu(conv(x, channels // 4, 1)), channels // 4))
            x = tf.nn.relu(x + 0.3 * conv(inner, channels, 1))
    return dense(tf.reduce_mean(x, [1, 2]), 10)


def transformer(x, penalty, layers, heads=4):
    batch, length, width = tf.shape(x)[0], tf.shape(x)[1], x.shape[-1]
    for _ in range(layers):
        h = normalized(x)
        parts = (tf.reshape(dense(h, width), [batch, length, heads, width // heads]) for _ in range(3))
        query, key, value = (tf.transpose(part, [0, 2, 1, 3]) for part in parts)
        shares = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) * (width // heads) ** -0.5 + penalty)
        x += dense(tf.reshape(tf.transpose(tf.matmul(shares, value), [0, 2, 1, 3]), [batch, length, width]), width)
        x += dense(tf.nn.gelu(dense(normalized(x), 4 * width)), width)
    return x


def gradients(y):
    loss = tf.reduce_mean(tf.square(y))
    with tf.name_scope("gradients"):  # Grappler finds the backward pass by this name
        return [loss, *tf.gradients(loss, v1.get_collection("weights"))]


def resnet():
    """Residual network, one image of 640x640"""
    x = tf.nn.relu(conv(v1.placeholder(tf.float32, [1, 640, 640, 3], "x"), 64, 7, 2))
    return [residual(tf.nn.max_pool2d(x, 3, 2, "SAME"), (256, 512, 1024))], {"x": normal(1, 640, 640, 3)}


def mlp():
    """MLP, open batch of 10,001"""
    x = v1.placeholder(tf.float32, [None, 32], "x")
    for _ in range(4):
        x = tf.nn.relu(dense(x, 512))
    return [dense(x, 4)], {"x": normal(10_001, 32)}


def attention():
    """Causal and padded attention, open length of 1,501"""
    x, kept = v1.placeholder(tf.float32, [None, None, 64], "x"), v1.placeholder(tf.float32, [None, None], "kept")
    place = tf.range(tf.shape(x)[1])
    visible = tf.cast(place[:, None] >= place[None, :], tf.float32) * kept[:, None, None, :]
    feeds = {"x": normal(2, 1501, 64), "kept": (np.arange(1501) < [[1501], [900]]).astype(np.float32)}
    return [transformer(x, (visible - 1) * 1e4, 3)], feeds


def hourglass(shape=(1, 515, 389, 3)):
    """Encoder and decoder, 515x389"""
    x, skips = v1.placeholder(tf.float32, shape, "x"), []
    for channels in (32, 48):
        skips.append(tf.nn.relu(conv(tf.nn.relu(conv(x, channels)), channels)))
        x = tf.nn.relu(conv(skips[-1], channels, stride=2))
    for skip in reversed(skips):
        up = tf.nn.conv2d_transpose(x, weight(3, 3, skip.shape[-1], x.shape[-1]), tf.shape(skip), 2)
        x = tf.nn.relu(conv(tf.concat([tf.ensure_shape(up, skip.shape), skip], -1), skip.shape[-1]))
    return [conv(x, 2, 1)], {"x": normal(1, 515, 389, 3)}


def open_hourglass():
    """The same, with height and width left open"""
    return hourglass((1, None, None, 3))


def train_resnet():
    """Gradients of a residual network"""
    x = v1.placeholder(tf.float32, [None, 48, 48, 3], "x")
    return gradients(residual(x, (64, 64, 64, 128))), {"x": normal(16, 48, 48, 3)}


def train_transformer():
    """Gradients of a transformer"""
    x = v1.placeholder(tf.float32, [None, 256, 128], "x")
    return gradients(transformer(x, 0.0, 4)), {"x": normal(8, 256, 128)}


MODELS = [resnet, mlp, attention, hourglass, open_hourglass, train_resnet, train_transformer]


def traced(proto, fetches, feeds, memory_optimization="DEFAULT_MEM_OPT"):
    """The fetched values, and the most bytes that the inputs and TensorFlow's allocations hold at once."""
    config, metadata = v1.ConfigProto(inter_op_parallelism_threads=8, intra_op_parallelism_threads=8), v1.RunMetadata()
    config.graph_options.rewrite_options.memory_optimization = memory_optimization
    with tf.Graph().as_default() as graph:
        v1.import_graph_def(proto, name="")
    fed = {f"{name}:0": value for name, value in feeds.items()}
    with v1.Session(graph=graph, config=config) as session:
        session.run(fetches, fed)  # the first run also optimizes, and loads the constants
        values = session.run(fetches, fed, v1.RunOptions(trace_level=v1.RunOptions.SOFTWARE_TRACE), metadata)
    uses = [use for device in metadata.step_stats.dev_stats for node in device.node_stats for use in node.memory]
    changes = sorted((record.alloc_micros, record.alloc_bytes) for use in uses for record in use.allocation_records)
    return values, int(np.cumsum([size for _, size in changes]).max()) + sum(x.nbytes for x in feeds.values())


def row(model):
    with tf.Graph().as_default() as graph:
        outputs, feeds = model()
        fetches = [tf.identity(output, "y").name for output in outputs]
    proto = graph.as_graph_def()
    module, (expected, before) = regraft.load(proto), traced(proto, fetches, feeds)
    grappler = min(traced(proto, fetches, feeds, mode)[1] for mode in ("RECOMPUTATION_HEURISTICS", "HEURISTICS"))

    def under(budget):
        return regraft.optimize(module, fetches=fetches, budget=budget, inputs=feeds)

    def cell(budget):
        try:
            result = under(budget)
        except regraft.BudgetError:
            return "refused"
        values, peak = traced(graph_def(result.module), fetches, feeds)
        for got, want in zip(values, expected, strict=True):
            np.testing.assert_allclose(got, want, atol=1e-3 * np.abs(want).max() + 1e-6)
        room, flops = budget - result.report["budget"]["persistent_bytes"], result.report["flops"]
        over = f", over its budget of {room / 1e6:.1f}" if peak > room else ""
        return f"{peak / 1e6:.1f} ({peak / before:.2f}), {flops['after'] / flops['before']:.2f}x{over}"

    cells = [cell(under(1 << 40).report["budget"]["persistent_bytes"] + int(SHARE * before))]
    try:
        under(1)
    except regraft.BudgetError as error:
        cells.append(cell(error.smallest))
    return f"| {model.__doc__} | {before / 1e6:.1f} | {grappler / 1e6:.1f} | {' | '.join(cells)} |"


if __name__ == "__main__":
    print(f"| Model | Original | Grappler | Budget of {SHARE} | Smallest budget |\n|---|---|---|---|---|")
    for model in MODELS:
        if model.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(row(model), flush=True)
