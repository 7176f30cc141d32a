"""How much the array ops' shape rules can tell. That what they tell is true is held to TensorFlow elsewhere."""

import numpy as np
import pytest

from regraft.graph.errors import ShapeError
from regraft.graph.ops import builtin_registry
from regraft.graph.ops.array.slice import Masks, strided_slice_index
from regraft.graph.tensors import dtypes
from regraft.graph.tensors.dims import Symbol, product
from regraft.graph.tensors.tensor import DerivedTensor
from regraft.graph.tensors.tensor_type import TensorType

B, S = Symbol(((1, 0, 0),)), Symbol(((1, 0, 1),))


def floats(*shape):
    return TensorType(dtypes.FLOAT32, shape)


def ints(*elements):
    return TensorType.of_elements(dtypes.INT32, (len(elements),), elements)


def number(value):
    return TensorType.of_elements(dtypes.INT32, (), [value])


def infer_all(name, *inputs, **attrs):
    row = builtin_registry()[name]
    return row.output_types(inputs, row.attrs(row.op_def.implied_attrs([x.dtype for x in inputs], attrs) | attrs))


def infer(name, *inputs, **attrs):
    [result] = infer_all(name, *inputs, **attrs)
    return result


def test_a_reshape_to_a_computed_shape_keeps_the_batch():
    x = floats(B, 12, 64)
    batch = infer("StridedSlice", infer("Shape", x), ints(0), ints(1), ints(1), shrink_axis_mask=1)
    assert infer("Reshape", x, infer("Pack", batch, number(768))).shape == (B, 768)


@pytest.mark.parametrize(
    ("shape", "target", "expected"),
    [
        ((B, S, 768), (-1, 768), (product([B, S]), 768)),
        ((B, 7, 7, 64), (B, -1), (B, 3136)),
        ((B, S, 768), (B, S, -1, 64), (B, S, 12, 64)),
        ((B, 6), (None, 3), (product([B, 2]), 3)),
        ((4, 6), (S, 3), (8, 3)),
        ((B, 6), (-1, 4), (None, 4)),
        # With B and S both 0, TensorFlow gives 768 here, and not S * 768.
        ((B, S, 768), (B, -1), (B, None)),
        # With B 0 and S 3, it gives 256.
        ((product([B, S]), 768), (B, S, -1), (B, S, None)),
    ],
)
def test_reshape_works_out_the_open_dimension_where_that_is_provable(shape, target, expected):
    assert infer("Reshape", floats(*shape), ints(*target)).shape == expected


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "expected"),
    [
        ("Size", [floats(B, 3)], {}, [(product([B, 3]),)]),
        ("Rank", [floats(B, None)], {}, [(2,)]),
        ("ShapeN", [floats(B), floats(S, 2)], {}, [(B,), (S, 2)]),
        ("Slice", [ints(B, S, 3), ints(1), ints(-1)], {}, [(S, 3)]),
        ("StridedSlice", [ints(B, S, 3), ints(0), ints(-1), ints(1)], {}, [(B, S)]),
        ("Unpack", [ints(B, 3)], {"num": 2}, [(B,), (3,)]),
        ("Pack", [number(B), TensorType(dtypes.INT32)], {}, [(B, None)]),
        ("ConcatV2", [ints(B), TensorType(dtypes.INT32, (1,)), ints(3), number(0)], {}, [(B, None, 3)]),
        ("Gather", [ints(B, S, 3), ints(2, 0)], {}, [(3, B)]),
        ("GatherV2", [ints(B, S, 3), number(1), number(0)], {}, [(S,)]),
        ("Reshape", [number(B), ints(-1)], {}, [(B,)]),
        ("Squeeze", [ints(B)], {}, [(B,)]),
        ("ExpandDims", [number(B), number(0)], {}, [(B,)]),
        ("Split", [number(0), ints(B, S)], {"num_split": 2}, [(B,), (S,)]),
        ("SplitV", [ints(B, S, 3), ints(1, -1), number(0)], {"num_split": 2}, [(B,), (S, 3)]),
        ("Fill", [ints(2), number(B)], {}, [(B, B)]),
        ("Range", [number(1), number(4), number(1)], {}, [(1, 2, 3)]),
        ("ReverseV2", [ints(B, 3), ints(0)], {}, [(3, B)]),
        ("DynamicStitch", [ints(0, 1, 2), ints(1), ints(B, S, 3), ints(1)], {}, [(B, 1, 3)]),
        ("ConcatOffset", [number(1), ints(B, 3), ints(B, S)], {}, [(0, 0), (0, 3)]),
        ("BroadcastArgs", [ints(B, 1), ints(S)], {}, [(B, S)]),
        ("BroadcastGradientArgs", [ints(B, 3), ints(B, 3)], {}, [(), ()]),
        # Whether the first is summed depends on whether B is 1.
        ("BroadcastGradientArgs", [ints(B, 3), ints(3)], {}, [None, (0,)]),
        ("BroadcastGradientArgs", [ints(B, 3), ints(1, 3)], {}, [None, None]),
    ],
)
def test_elements_are_followed(name, inputs, attrs, expected):
    assert [found.elements for found in infer_all(name, *inputs, **attrs)] == expected


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "expected"),
    [
        ("Fill", [ints(B, None, 3), floats()], {}, (B, None, 3)),
        ("Tile", [floats(1, S), ints(B, 2)], {}, (B, product([S, 2]))),
        ("BroadcastTo", [floats(3), ints(B, None)], {}, (B, 3)),
        ("Range", [number(0), number(S), number(1)], {}, (S,)),
        ("Slice", [floats(B, 512), ints(0, 0), ints(-1, S)], {}, (B, S)),
        ("Slice", [floats(B, 512), ints(0, 0), ints(None, None)], {}, (None, None)),
        ("StridedSlice", [floats(B, S), ints(0, 0), ints(B, 0), ints(1, -1)], {"begin_mask": 2, "end_mask": 2}, (B, S)),
        ("StridedSlice", [floats(512), ints(0), ints(S), ints(1)], {}, (None,)),  # S may be above 512
        ("StridedSlice", [floats(B, S), ints(None), ints(None), ints(1)], {"shrink_axis_mask": 1}, (S,)),
        ("ConcatV2", [floats(B, S), floats(None, S), number(1)], {}, (B, product([S, 2]))),
        ("Pad", [floats(B, 5), TensorType.of_array(np.array([[0, 0], [1, 2]]))], {}, (B, 8)),
        ("Transpose", [floats(B, S, 3), ints(2, 0, 1)], {}, (3, B, S)),
        ("Squeeze", [floats(B, 1)], {}, None),  # B may be 1
        ("SpaceToDepth", [floats(B, 3, 4, 6)], {"block_size": 2, "data_format": "NCHW"}, (B, 12, 2, 3)),
    ],
)
def test_symbols_are_kept(name, inputs, attrs, expected):
    assert infer(name, *inputs, **attrs).shape == expected


@pytest.mark.parametrize(
    ("name", "inputs", "attrs"),
    [
        ("Reshape", [floats(2, 3), ints(4, -1)], {}),
        ("Reshape", [floats(B, 3), ints(-1, -1)], {}),
        ("Squeeze", [floats(B, 3)], {"squeeze_dims": [1]}),
        ("ConcatV2", [floats(B, 3), floats(B, 4), number(0)], {}),
        ("Pack", [floats(B), floats(B, 1)], {}),
        ("Split", [number(1), floats(B, 3)], {"num_split": 2}),
        ("Slice", [floats(B, 3), ints(0, 2), ints(-1, 2)], {}),
        ("StridedSlice", [floats(3), ints(3), ints(4), ints(1)], {"shrink_axis_mask": 1}),
        ("Transpose", [floats(B, 3), ints(1, 1)], {}),
        ("Fill", [ints(B, -2), floats()], {}),
        ("BroadcastTo", [floats(3), ints(B, 1)], {}),
    ],
)
def test_a_contradiction_is_an_error(name, inputs, attrs):
    with pytest.raises(ShapeError):
        infer_all(name, *inputs, **attrs)


def test_nothing_large_is_decoded_or_allocated():
    huge = 2**31 - 1
    unread = TensorType(dtypes.INT32, (huge,), DerivedTensor(dtypes.INT32, (huge,), lambda: pytest.fail("decoded")))
    assert infer("Gather", unread, ints(0)).shape == (1,)
    assert infer("Gather", ints(1, 2), unread).shape == (huge,)
    assert infer("DynamicStitch", unread, unread).shape == (None,)
    assert infer("DynamicStitch", ints(huge - 1), ints(7)).shape == (huge,)
    assert infer("Reshape", floats(B), unread).shape is None
    assert infer("Fill", ints(huge, huge), number(1)).shape == (huge, huge)
    assert infer("Tile", ints(1), ints(huge)).shape == (huge,)
    assert infer("Range", number(0), number(huge), number(1)).shape == (huge,)


def test_a_strided_slice_is_a_plain_index():
    masks = Masks(begin_mask=0b1000, ellipsis_mask=0b0010, new_axis_mask=0b0100, shrink_axis_mask=0b0001)
    index = strided_slice_index(4, [-1, 9, 9, 9], [9, 9, 9, 2], [1, 9, 9, -1], masks)
    assert index == (-1, slice(None, None, 1), slice(None, None, 1), None, slice(None, 2, -1))


@pytest.mark.parametrize(("name", "transposed"), [("SpaceToDepth", (2, 4, 6, 3)), ("DepthToSpace", (2, 2, 3, 12))])
def test_channels_first_blocks_are_the_channels_last_ones_transposed(name, transposed):
    """TensorFlow has no CPU kernel for NCHW to compare with."""
    row, x = builtin_registry()[name], np.arange(144).reshape(transposed)
    [last] = row.compute([x], row.attrs({"block_size": 2}))
    [first] = row.compute([x.transpose(0, 3, 1, 2)], row.attrs({"block_size": 2, "data_format": "NCHW"}))
    np.testing.assert_array_equal(first.transpose(0, 2, 3, 1), last)
