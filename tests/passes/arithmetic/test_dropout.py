import numpy as np
import pytest
import tensorflow as tf

import regraft
from regraft.passes.arithmetic import dropout
from regraft.testing import assert_rewrites
from support.clients import sample
from support.graphs import assert_close, run_tensorflow

v1 = tf.compat.v1


def uniform(x):
    return tf.random.uniform(tf.shape(x), dtype=x.dtype)


def per_row(x, keep):
    return x / keep * tf.floor(keep + tf.random.uniform([tf.shape(x)[0], 1], dtype=x.dtype))


SPELLINGS = {
    "select": lambda x, keep: tf.nn.dropout(x, rate=1 - keep),
    "stateless": lambda x, keep: tf.nn.experimental.stateless_dropout(x, 1 - keep, [1, 2], "philox"),
    "floor": lambda x, keep: x / keep * tf.floor(keep + uniform(x)),
    "cast": lambda x, keep: x * (1 / keep) * tf.cast(uniform(x) >= 1 - keep, x.dtype),
    "below": lambda x, keep: tf.where(uniform(x) < keep, x / keep, tf.zeros_like(x)),
    "dropped": lambda x, keep: tf.where(1 - keep > uniform(x), tf.zeros_like(x), x / keep),
    "scaled draw": lambda x, keep: x * tf.floor(tf.random.uniform(tf.shape(x), keep, keep + 1, x.dtype)),
    "gaussian": lambda x, keep: x * tf.random.normal(tf.shape(x), 1, tf.sqrt((1 - keep) / keep), x.dtype),
    "noise": lambda x, keep: x + tf.random.normal(tf.shape(x), 0, 1 - keep, x.dtype),
    "per row": per_row,
}


def optimized(spelling, keep, dtype):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(dtype, [None, 3], "x")
        tf.identity(SPELLINGS[spelling](x, v1.placeholder(dtype, [], "keep")), "y")
    config = regraft.Config(fail_on_optimizer_errors=True)
    return regraft.optimize(regraft.load(graph.as_graph_def()), "y", pin={"keep": keep}, config=config).module


def draws(module):
    return [node.op for node in module.graph if "Random" in node.op]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dropout_that_is_switched_off_draws_nothing(spelling, dtype):
    module, x = optimized(spelling, 1.0, dtype), sample((4, 3)).astype(dtype)
    assert not draws(module)
    assert_close(run_tensorflow(module, ["y"], {"x": x}), [x], 0)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_least_dropout_stays(spelling):
    assert draws(optimized(spelling, np.float32(1 - 2**-22), "float32"))


@pytest.mark.parametrize(
    "mask",
    [
        "y = Greater(u, 0.0)",  # a draw may be 0
        "s = AddV2(u, 2.0); y = Floor(s)",  # the greatest draw rounds up to 3
        "y = GreaterEqual(u, [[0.0],[0.0]])",  # it broadcasts
        "s = Mul(u, inf); y = GreaterEqual(s, -1.0)",  # 0 * inf is NaN
    ],
)
def test_a_mask_that_may_vary_stays(mask):
    lines = ["u = RandomUniform([3], dtype=f32)", *mask.split(";"), "return y"]
    assert_rewrites(dropout.RULES, "\n".join(lines))
