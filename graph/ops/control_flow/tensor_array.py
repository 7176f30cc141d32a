"""TensorArrays: the mutable containers of dataflow loops. Each lives as long as its handle."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
from attrs import Factory, define

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dims, dtypes
from ...tensors.dims import Shape
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..array.const_identity import no_types
from ..common.resources import (
    add,
    box,
    check_dtype,
    content_shape,
    merged_shape,
    scalar,
    scalar_type,
    unbox_as,
    vector,
    zeros,
)
from ..common.row_partitions import pieces

FLOW_TYPE = TensorType(dtypes.FLOAT32, ())


@define(eq=False)
class TensorArray:
    """Each element is written once; a gradient's elements instead add up what is written to them."""

    dtype: DType
    size: int
    element_shape: Shape | None
    dynamic: bool = False
    clear_after_read: bool = True
    identical_shapes: bool = False
    is_gradient: bool = False
    summed: bool = False
    closed: bool = False
    values: dict[int, Array] = Factory(dict[int, Array])
    shapes: dict[int, tuple[int, ...]] = Factory(dict[int, tuple[int, ...]])  # these outlast the values
    already_read: set[int] = Factory(set[int])
    gradients: dict[str, TensorArray] = Factory(lambda: {})

    def write(self, index: int, value: Array) -> None:
        if index < 0 or (index >= self.size and not self.dynamic):
            raise KernelError(f"the index {index} is outside a TensorArray of the fixed size {self.size}")
        check_dtype(self.dtype, value.dtype, "the TensorArray")
        shape = merged_shape(self.element_shape, value.shape)
        if index in self.already_read:
            raise KernelError(f"element {index} of the TensorArray cannot be written after it was read")
        if index in self.shapes:
            if not self.is_gradient:
                raise KernelError(f"element {index} of the TensorArray is already written")
            value = add(self.values[index] if index in self.values else zeros(self.shapes[index], self.dtype), value)
            self.summed |= index in self.values
        if self.identical_shapes:
            self.element_shape = shape
        self.size = max(self.size, index + 1)
        self.values[index], self.shapes[index] = value, value.shape

    def read(self, index: int) -> Array:
        if index < 0 or (index >= self.size and not self.is_gradient):
            raise KernelError(f"the index {index} is outside a TensorArray of size {self.size}")
        if self.clear_after_read and index in self.already_read:
            raise KernelError(f"element {index} of the TensorArray was cleared when it was first read")
        value = self.values.pop(index, None) if self.clear_after_read else self.values.get(index)
        if value is None:
            shape = self.shapes.get(index, dims.static(self.element_shape))
            if shape is None:
                raise KernelError(f"element {index} of the TensorArray was never written, and its shape is not known")
            value = zeros(shape, self.dtype)
        self.size = max(self.size, index + 1)
        self.shapes[index] = value.shape
        self.already_read.add(index)
        return value

    def gradient(self, source: str, prefix: tuple[int, ...]) -> TensorArray:
        self.dynamic = False
        if self.summed:
            raise KernelError("a TensorArray that summed several writes to one element has no gradient")
        if source not in self.gradients:
            self.gradients[source] = TensorArray(
                self.dtype,
                self.size,
                None if self.element_shape is None else prefix + self.element_shape,
                identical_shapes=self.identical_shapes,
                is_gradient=True,
                shapes={index: prefix + shape for index, shape in self.shapes.items()},
            )
        return self.gradients[source]

    def destroy(self) -> None:
        self.closed = True
        self.values.clear()

    def held(self) -> Iterator[Array]:
        yield from self.values.values()
        for gradient in self.gradients.values():
            yield from gradient.held()


def _opened(handle: Array, dtype: DType | None = None) -> TensorArray:
    array = unbox_as(handle, TensorArray)
    if array.closed:
        raise KernelError("the TensorArray is closed")
    if dtype is not None:
        check_dtype(array.dtype, dtype, "the TensorArray")
    return array


def _handle_types(element: TensorType | None) -> list[TensorType]:
    return [TensorType(dtypes.RESOURCE, (), content=element), FLOW_TYPE]


def create_type(_size: TensorType, *, dtype: DType, element_shape: Shape | None) -> list[TensorType]:
    return _handle_types(TensorType(dtype, element_shape))


def create(
    size: Array,
    *,
    dtype: DType,
    element_shape: Shape | None,
    dynamic_size: bool,
    clear_after_read: bool,
    identical_element_shapes: bool,
) -> tuple[Array, Array]:
    if scalar(size, "the size") < 0:
        raise KernelError(f"a TensorArray cannot have the size {size}")
    array = TensorArray(dtype, int(size), element_shape, dynamic_size, clear_after_read, identical_element_shapes)
    return box(array, dtypes.RESOURCE), np.zeros((), np.float32)


def gradient_type(*_: TensorType) -> list[TensorType]:
    """Another node may have made this gradient first, with dimensions prepended to its elements."""
    return _handle_types(None)


def gradient(handle: Array, flow: Array, *, source: str) -> tuple[Array, Array]:
    return gradient_with_shape(handle, flow, np.zeros(0, np.int32), source=source)


def gradient_with_shape(handle: Array, _flow: Array, prefix: Array, *, source: str) -> tuple[Array, Array]:
    array = _opened(handle).gradient(source, tuple(vector(prefix, "the shape to prepend")))
    return box(array, dtypes.RESOURCE), np.zeros((), np.float32)


def flow_type(*inputs: TensorType) -> TensorType:
    """Never the flow's value: it is there to order reads after writes."""
    return TensorType(dtypes.FLOAT32, inputs[-1].shape)


def write(handle: Array, index: Array, value: Array, flow: Array) -> Array:
    _opened(handle).write(scalar(index, "the index"), value)
    return flow


def read_type(handle: TensorType, *_: TensorType, dtype: DType) -> TensorType:
    return TensorType(dtype, content_shape(handle))


def read(handle: Array, index: Array, _flow: Array, *, dtype: DType) -> Array:
    return _opened(handle, dtype).read(scalar(index, "the index"))


def gather_type(
    handle: TensorType, indices: TensorType, _flow: TensorType, *, dtype: DType, element_shape: Shape | None
) -> TensorType:
    shape = dims.merge_shapes(content_shape(handle), element_shape)
    return TensorType(dtype, None if shape is None else (indices.size, *shape))


def gather(handle: Array, indices: Array, _flow: Array, *, dtype: DType, element_shape: Shape | None) -> Array:
    array = _opened(handle, dtype)
    array.element_shape = merged_shape(array.element_shape, element_shape)
    items = [array.read(index) for index in vector(indices, "the indices")]
    if not items:
        return _no_rows(element_shape, dtype)
    _check_alike(item.shape for item in items)
    return np.stack(items)


def _no_rows(row_shape: Shape | None, dtype: DType) -> Array:
    sizes = dims.static(row_shape)
    if sizes is None:
        raise KernelError(f"there are no elements, and their shape {dims.describe(row_shape)} is not fully known")
    return zeros((0, *sizes), dtype)


def _check_alike(shapes: Iterable[tuple[int, ...]]) -> None:
    first, *others = dict.fromkeys(shapes)
    if others:
        raise KernelError(f"the TensorArray's elements differ: {dims.describe(first)} and {dims.describe(others[0])}")


def scatter(handle: Array, indices: Array, value: Array, flow: Array) -> Array:
    array, positions = _opened(handle, value.dtype), vector(indices, "the indices")
    if value.shape[:1] != indices.shape:
        raise KernelError(f"{dims.describe(value.shape)} is not one row for each of {len(positions)} indices")
    if not array.dynamic and max(positions, default=-1) >= array.size:
        raise KernelError(f"the index {max(positions)} is outside a TensorArray of the fixed size {array.size}")
    for row, index in enumerate(positions):
        array.write(index, value[row, ...].copy())
    return flow


def concat_type(handle: TensorType, _flow: TensorType, *, element_shape_except0: Shape | None) -> list[TensorType]:
    shape = content_shape(handle)
    # An empty array's result has the attribute's shape, whatever the array was declared to hold.
    rest = element_shape_except0
    if rest is None and shape:
        rest = shape[1:]
    return [TensorType(None, None if rest is None else (None, *rest)), TensorType(dtypes.INT64, (None,))]


def concat(handle: Array, _flow: Array, *, dtype: DType, element_shape_except0: Shape | None) -> tuple[Array, Array]:
    array = _opened(handle, dtype)
    items = [array.read(index) for index in range(array.size)]
    if not items:
        return _no_rows(element_shape_except0, dtype), np.zeros(0, np.int64)
    if any(item.ndim == 0 for item in items):
        raise KernelError("scalars cannot be concatenated")
    _check_alike(item.shape[1:] for item in items)
    merged_shape(element_shape_except0, items[0].shape[1:])
    return np.concatenate(items), np.array([len(item) for item in items], np.int64)


def split(handle: Array, value: Array, lengths: Array, flow: Array) -> Array:
    array, items = _opened(handle, value.dtype), pieces(value, lengths)
    if len(items) < array.size or (len(items) > array.size and not array.dynamic):
        raise KernelError(f"{len(items)} pieces do not fill a TensorArray of size {array.size}")
    for index, item in enumerate(items):
        array.write(index, item)
    return flow


def size(handle: Array, _flow: Array) -> Array:
    return np.array(_opened(handle).size, np.int32)


def close(handle: Array) -> None:
    unbox_as(handle, TensorArray).destroy()


# Reading a TensorArray counts as a write, since it may clear the element and bars later writes to it.
OPS = [
    Op("TensorArrayV3", Effects.WRITES, infer=create_type, kernel=create),
    Op("TensorArrayGradV3", Effects.WRITES, infer=gradient_type, kernel=gradient),
    Op("TensorArrayGradWithShape", Effects.WRITES, infer=gradient_type, kernel=gradient_with_shape),
    Op("TensorArrayWriteV3", Effects.WRITES, infer=flow_type, kernel=write, aliases=3),
    Op("TensorArrayScatterV3", Effects.WRITES, infer=flow_type, kernel=scatter, aliases=3),
    Op("TensorArraySplitV3", Effects.WRITES, infer=flow_type, kernel=split, aliases=3),
    Op("TensorArrayReadV3", Effects.WRITES, infer=read_type, kernel=read),
    Op("TensorArrayGatherV3", Effects.WRITES, infer=gather_type, kernel=gather),
    Op("TensorArrayConcatV3", Effects.WRITES, infer=concat_type, kernel=concat),
    Op("TensorArraySizeV3", Effects.READS, infer=scalar_type, kernel=size, shape_only=True),
    Op("TensorArrayCloseV3", Effects.WRITES, infer=no_types, kernel=close),
]
