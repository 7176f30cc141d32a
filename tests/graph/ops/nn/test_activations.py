import numpy as np
import pytest
import tensorflow as tf

from regraft.graph.ops.nn import activations


@pytest.mark.parametrize("shape", [(), (0, 3), (20_000,), (3, 20_000), (2, 50, 50, 8)])
@pytest.mark.parametrize("name", ["relu", "relu6"])
def test_rectifiers_of_any_size_match_tensorflow_in_place_too(name, shape):
    x = np.resize(np.float32([7, -1, 0.5, np.nan, np.inf, -np.inf, 6]), shape)
    kernel, expected = getattr(activations, name), getattr(tf.nn, name)(x).numpy()
    np.testing.assert_array_equal(kernel(x), expected, strict=True)
    kernel(x, out=x)
    np.testing.assert_array_equal(x, expected, strict=True)
