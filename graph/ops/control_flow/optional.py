"""Optionals: some tensors or none, in a variant. A conditional passes its values to its gradient in them."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from attrs import frozen

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dtypes
from ...tensors.dims import Shape
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common.resources import add, box, check_dtype, held_in, merged_shape, scalar_type, unbox_as, zeros_like


@frozen(eq=False)
class Optional:
    values: tuple[Array, ...] | None

    def zeros_like(self) -> Optional:
        return self if self.values is None else Optional(tuple(map(zeros_like, self.values)))

    def add(self, other: Optional) -> Optional:
        if self.values is None and other.values is None:
            return self
        if self.values is None or other.values is None or len(self.values) != len(other.values):
            raise KernelError("optionals with different numbers of values cannot be added")
        return Optional(tuple(map(add, self.values, other.values)))

    def held(self) -> Iterable[Array]:
        return held_in(self.values or ())


def none() -> Array:
    return box(Optional(None), dtypes.VARIANT)


def from_value(components: list[Array]) -> Array:
    return box(Optional(tuple(components)), dtypes.VARIANT)


def has_value(optional: Array) -> Array:
    return np.array(unbox_as(optional, Optional).values is not None)


def value_types(_optional: TensorType, *, output_shapes: list[Shape | None]) -> list[TensorType]:
    return [TensorType(None, shape) for shape in output_shapes]


def get_value(optional: Array, *, output_types: list[DType], output_shapes: list[Shape | None]) -> list[Array]:
    values = unbox_as(optional, Optional).values
    if values is None or len(values) != len(output_types):
        raise KernelError(f"the optional holds {len(values or ())} values, not {len(output_types)}")
    for value, dtype, shape in zip(values, output_types, output_shapes, strict=True):
        check_dtype(value.dtype, dtype, "the optional")
        merged_shape(value.shape, shape)
    return list(values)


OPS = [
    Op("OptionalNone", Effects.NONE, infer=scalar_type, kernel=none),
    Op("OptionalFromValue", Effects.NONE, infer=scalar_type, kernel=from_value),
    Op("OptionalHasValue", Effects.NONE, infer=scalar_type, kernel=has_value),
    Op("OptionalGetValue", Effects.NONE, infer=value_types, kernel=get_value),
]
