"""Arithmetic on partly known integer tensors, which is how a graph computes shapes around a dynamic batch.

An element that is a Symbol stands for that size as its type wraps it. Sums and products keep that true. Dividing,
comparing and widening do not, so they follow only what cannot have wrapped. One dimension is taken to fit an int32.
"""

from collections.abc import Callable, Iterable

import numpy as np

from ...tensors import dims, dtypes
from ...tensors.dims import Dim, Symbol
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import MAX_ELEMENTS, TensorType
from .elementwise import broadcast_type

MAX_FACTOR = 2**24  # a larger multiple of a size is more likely a hash, which is meant to wrap
MAX_UNKNOWNS = 8  # and so is a product of more sizes, whose number would double with each squaring


def followed_elements(x: TensorType) -> Array | None:
    """The elements of a small int32 or int64 tensor as an array of Dims, if any might be known."""
    if (x.partial is None and x.tensor is None) or x.dtype not in (dtypes.INT32, dtypes.INT64):
        return None
    elements = x.elements
    return None if elements is None else np.array(elements, object).reshape(x.static_shape)


def unwrapped(element: Dim, dtype: DType | None) -> Dim:
    """The element, unless it may have overflowed its type."""
    if not isinstance(element, Symbol):
        return element
    fits = len(element.unknowns) == 1 and element.factor <= (MAX_FACTOR if dtype == dtypes.INT64 else 1)
    return element if fits else None


def following(combine: Callable[[Dim, Dim], Dim]) -> Callable[[TensorType, TensorType], TensorType]:
    """The shape rule of a broadcasting op whose effect on two elements is `combine`."""
    modular = combine in (add, subtract, multiply)

    def infer(x: TensorType, y: TensorType) -> TensorType:
        result = broadcast_type(x, y)
        left, right = followed_elements(x), followed_elements(y)
        if left is None and right is None:
            return result
        shape, size = result.static_shape, dims.known(result.size)
        if shape is None or size is None or size > MAX_ELEMENTS:
            return result
        unknown = np.array(None, object)
        sides = [np.broadcast_to(unknown if side is None else side, shape).flat for side in (left, right)]
        pairs = zip(*sides, strict=True)
        if not modular:
            pairs = ((unwrapped(a, x.dtype), unwrapped(b, x.dtype)) for a, b in pairs)
        return TensorType.of_elements(x.dtype, shape, (combine(a, b) for a, b in pairs))

    return infer


def _if_modest(value: Dim) -> Dim:
    too_large = isinstance(value, Symbol) and (value.factor > MAX_FACTOR or len(value.unknowns) > MAX_UNKNOWNS)
    return None if too_large else value


def product(factors: Iterable[Dim]) -> Dim:
    return _if_modest(dims.product(factors))


def add(a: Dim, b: Dim) -> Dim:
    return _if_modest(dims.total((a, b)))


def multiply(a: Dim, b: Dim) -> Dim:
    return product((a, b))


def subtract(a: Dim, b: Dim) -> Dim:
    if isinstance(a, int) and isinstance(b, int):
        return a - b
    if isinstance(a, Symbol) and isinstance(b, Symbol) and a.unknowns == b.unknowns and a.factor >= b.factor:
        return Symbol(a.unknowns, a.factor - b.factor) if a.factor > b.factor else 0
    return a if b == 0 else None


def floor_divide(a: Dim, b: Dim) -> Dim:
    if isinstance(a, int) and isinstance(b, int):
        return a // b if b else None
    return dims.quotient(a, b)


def floor_modulo(a: Dim, b: Dim) -> Dim:
    if isinstance(a, int) and isinstance(b, int):
        return a % b if b else None
    return None if dims.quotient(a, b) is None else 0


def _at_most(a: Dim, b: Dim) -> bool:
    """Whether a <= b is proven."""
    if isinstance(a, int):
        return a <= b if isinstance(b, int) else a <= 0 and b is not None
    return isinstance(a, Symbol) and isinstance(b, Symbol) and a.unknowns == b.unknowns and a.factor <= b.factor


def maximum(a: Dim, b: Dim) -> Dim:
    return b if _at_most(a, b) else a if _at_most(b, a) else None


def minimum(a: Dim, b: Dim) -> Dim:
    return a if _at_most(a, b) else b if _at_most(b, a) else None
