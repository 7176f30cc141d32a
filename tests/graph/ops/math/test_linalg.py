import numpy as np
import pytest
import tensorflow as tf

from regraft.graph.errors import ShapeError
from regraft.graph.ops import builtin_registry


def run(name, *inputs, **attrs):
    row = builtin_registry()[name]
    return row.compute(inputs, row.attrs(attrs))[0]


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_a_failed_cholesky_spoils_only_its_own_matrix(dtype):
    x = np.array([[[1, 2], [2, 1]], [[4, 2], [2, 3]]], dtype)
    want = np.tril(tf.raw_ops.Cholesky(input=x))  # TensorFlow leaves the upper triangle of a failure unset
    np.testing.assert_allclose(run("Cholesky", x), want, rtol=1e-6)


def test_einsum_refuses_an_output_label_from_nowhere_as_a_graph_does():
    x = np.ones((2, 2), np.float32)
    with tf.Graph().as_default(), pytest.raises(ValueError, match="label"):
        tf.raw_ops.Einsum(inputs=[x, x], equation="ab,bc->ad")
    with pytest.raises(ShapeError, match="label that no operand has"):
        run("Einsum", x, x, equation="ab,bc->ad", N=2)


@pytest.mark.parametrize("name", ["MatMul", "BatchMatMulV2"])
def test_operands_may_be_broadcasts(name):
    a, b = np.broadcast_to(np.arange(3, dtype=np.float32), (4, 3)), np.broadcast_to(np.float32(2), (3, 5))
    assert run(name, a, b).tolist() == [[6] * 5] * 4
