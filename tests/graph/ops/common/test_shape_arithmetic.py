"""What the shape rules of arithmetic, reductions and searches must find out, beyond never being wrong."""

import numpy as np
import pytest

from regraft.graph.errors import ShapeError
from regraft.graph.ops import builtin_registry
from regraft.graph.tensors.dims import Symbol
from regraft.graph.tensors.dtypes import BOOL, FLOAT32, INT32, INT64
from regraft.graph.tensors.tensor import ArrayTensor
from regraft.graph.tensors.tensor_type import TensorType

OTHER = Symbol(((2, 0, 0),))


def batch(factor=1):
    return Symbol(((1, 0, 0),), factor)


def vector(*elements):
    return TensorType.of_elements(INT32, (len(elements),), elements)


def floats(*shape):
    return TensorType(FLOAT32, shape)


def infer(name, *inputs, **attrs):
    row = builtin_registry()[name]
    implied = row.op_def.implied_attrs([x.dtype for x in inputs], attrs)
    return row.output_types(inputs, row.attrs(implied | attrs))[0]


@pytest.mark.parametrize(
    ("name", "a", "b", "result"),
    [
        ("Mul", batch(), 6, batch(6)),
        ("Mul", None, 0, 0),
        ("Mul", batch(), -1, None),
        ("Mul", batch(), 1103515245, None),
        ("Mul", 2**30, 4, None),
        ("AddV2", batch(), batch(2), batch(3)),
        ("AddV2", batch(), 1, None),
        ("AddV2", batch(2**24), batch(2**24), None),
        ("Sub", batch(3), batch(), batch(2)),
        ("Sub", batch(), batch(), 0),
        ("Sub", batch(), batch(2), None),
        ("Sub", None, None, None),
        ("FloorDiv", batch(6), 3, None),
        ("FloorDiv", batch(), 1, batch()),
        ("FloorDiv", batch(), 2, None),
        ("FloorDiv", batch(), batch(), None),
        ("FloorDiv", -7, 2, -4),
        ("FloorDiv", 7, 0, None),
        ("FloorMod", batch(6), 3, None),
        ("Maximum", batch(6), 0, None),
        ("Minimum", batch(), batch(6), None),
        ("Maximum", batch(), 0, batch()),
        ("Maximum", batch(), 1, None),
        ("Maximum", None, 0, None),
        ("Minimum", batch(), -1, -1),
        ("Minimum", batch(), OTHER, None),
    ],
)
def test_elements_are_followed_as_far_as_is_proven(name, a, b, result):
    assert infer(name, vector(a, a), TensorType.of_elements(INT32, (), [b])).elements == (result, result)


def test_only_what_cannot_have_wrapped_is_divided_or_widened():
    wide = TensorType.of_elements(INT64, (2,), [batch(6), Symbol(OTHER.unknowns * 4, 6)])
    assert infer("FloorDiv", wide, TensorType.of_elements(INT64, (), [3])).elements == (batch(2), None)
    assert infer("Cast", vector(batch(), batch(6)), DstT=INT64).elements == (batch(), None)


def test_squaring_a_size_over_and_over_costs_nothing():
    power = vector(batch())
    for _ in range(12):
        power = infer("Mul", power, power)
    assert power.elements == (None,)


def test_floats_are_not_counted_since_a_denormal_may_be_zero():
    assert infer("Where", TensorType.of_array(np.float32([1e-40, 1]))).shape == (None, 1)
    assert infer("Where", TensorType.of_array(np.int32([0, 1]))).shape == (1, 1)


def test_a_shape_survives_a_cast_and_a_product():
    wide = infer("Cast", vector(batch(), 7, 4), DstT=INT64)
    assert (wide.dtype, infer("Prod", wide, vector(0)).elements) == (INT64, (batch(28),))


def test_reductions_keep_symbols():
    assert infer("Mean", floats(batch(), 7, None), vector(-1, 1), keep_dims=True).shape == (batch(), 1, 1)
    assert infer("Sum", floats(batch(), 7), vector(None, None)).shape == ()


def test_a_large_constant_is_not_decoded():
    class Undecodable(ArrayTensor):
        def array(self):
            raise AssertionError("decoded")

    large = TensorType(INT32, (10**5,), Undecodable(np.zeros(10**5, np.int32)))
    assert infer("Where", large).shape == (None, 1)
    assert infer("Unique", large).shape == (None,)
    assert infer("Mul", large, large).shape == (10**5,)


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("AddV2", [floats(2, 3), floats(2)]),
        ("AddN", [floats(2, 3), floats(1, 3)]),
        ("BiasAdd", [floats(batch(), 3), floats(1)]),
        ("Select", [TensorType(BOOL, (3,)), floats(2, 3), floats(2, 3)]),
        ("Sum", [floats(2, 3), vector(2)]),
        ("Sum", [floats(2, 3, 4), vector(0, -3)]),
        ("TopKV2", [floats(2, 3), TensorType.of_elements(INT32, (), [4])]),
        ("SegmentSum", [floats(2, 3), vector(0, 0, 1)]),
    ],
)
def test_contradictions_are_errors(name, inputs):
    with pytest.raises(ShapeError):
        infer(name, *inputs)
