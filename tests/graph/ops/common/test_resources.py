"""What containers promise the runtime and the other ops."""

import numpy as np
import pytest
import tensorflow as tf

from regraft.graph.errors import KernelError
from regraft.graph.ops.common import resources
from regraft.graph.ops.control_flow import optional, tensor_list
from regraft.graph.ops.random import philox
from regraft.graph.ops.state import variables
from regraft.graph.tensors import dtypes


def list_of(*items, dtype=dtypes.FLOAT64):
    return tensor_list.TensorList(dtype, None).with_items(items)


def values(handle):
    return [None if item is None else item.tolist() for item in resources.unbox(handle).items]


def test_a_variable_does_not_follow_the_array_it_was_assigned():
    fed, variable = np.ones(2), resources.Variable("v", dtypes.FLOAT64, (2,))
    variables.assign(variable, fed, validate_shape=True)
    fed[:] = 5
    assert variable.read().tolist() == [1, 1] and not variable.read().flags.writeable


def test_setting_an_item_shares_every_tensor_and_leaves_the_old_list():
    kept, added = np.ones(2), np.zeros(2)
    old = list_of(kept, None)
    new = tensor_list.set_item(old, np.array(1), added, resize_if_index_out_of_bounds=False)
    assert [id(array) for array in resources.unbox(new).held()] == [id(kept), id(added)]
    assert values(old) == [[1, 1], None]


def test_lists_add_and_have_zeros():
    a, b = list_of(np.array([1.0]), None, None), list_of(np.array([2.0]), np.array([5.0]), None)
    assert values(resources.add(a, b)) == [[3], [5], None]
    assert values(resources.zeros_like(b)) == [[0], [0], None]
    with pytest.raises(KernelError, match="cannot be added"):
        resources.add(a, list_of())


def test_variants_inside_variants_are_added_and_held():
    tensor = np.array([2.0])
    nested = optional.from_value([list_of(list_of(tensor), dtype=dtypes.VARIANT)])
    assert any(array is tensor for array in resources.unbox(nested).held())
    for result, expected in ((resources.add(nested, nested), 4), (resources.zeros_like(nested), 0)):
        [outer] = resources.unbox(result).values
        assert values(resources.unbox(outer).items[0]) == [[expected]]


def test_a_long_uniform_draw_is_tensorflows_bit_for_bit():
    want = tf.raw_ops.StatelessRandomUniform(shape=[150_001], seed=[3, 4]).numpy()
    assert np.array_equal(philox.uniform(philox.Philox.scrambled(3, 4), len(want), dtypes.FLOAT32), want)
