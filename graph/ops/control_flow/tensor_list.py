"""TensorLists: immutable values in variant tensors, so all their ops are pure.

A list's `content` type is a shape that every element has and that the list enforces, so writes need not widen it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from attrs import evolve, frozen

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dims, dtypes
from ...tensors.dims import Dim, Shape, Symbol
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common.resources import (
    add,
    box,
    check_dtype,
    content_shape,
    held_in,
    merged_shape,
    scalar,
    scalar_type,
    unbox_as,
    vector,
    zeros,
    zeros_like,
)
from ..common.row_partitions import pieces


@frozen(eq=False)
class TensorList:
    """Lists made from one another share their tensors. An element that is None is not set, and reads as zeros."""

    dtype: DType
    element_shape: Shape | None
    items: tuple[Array | None, ...] = ()
    limit: int = -1

    def with_items(self, items: Iterable[Array | None]) -> Array:
        return box(TensorList(self.dtype, self.element_shape, tuple(items), self.limit), dtypes.VARIANT)

    def padded(self, length: int) -> list[Array | None]:
        return [*self.items, *[None] * (length - len(self.items))]

    def item(self, index: int) -> Array | None:
        if not 0 <= index < len(self.items):
            raise KernelError(f"the index {index} is outside a list of {len(self.items)} elements")
        return self.items[index]

    def zeros_like(self) -> TensorList:
        return evolve(self, items=tuple(None if item is None else zeros_like(item) for item in self.items), limit=-1)

    def add(self, other: TensorList) -> TensorList:
        check_dtype(self.dtype, other.dtype, "the list")
        if len(self.items) != len(other.items):
            raise KernelError(f"lists of {len(self.items)} and {len(other.items)} elements cannot be added")
        pairs = zip(self.items, other.items, strict=True)
        items = tuple(b if a is None else a if b is None else add(a, b) for a, b in pairs)
        return TensorList(self.dtype, merged_shape(self.element_shape, other.element_shape), items)

    def held(self) -> Iterable[Array]:
        return held_in(self.items)


def _list(handle: Array, dtype: DType | None = None) -> TensorList:
    found = unbox_as(handle, TensorList)
    if dtype is not None:
        check_dtype(found.dtype, dtype, "the list")
    return found


def _shape(tensor: Array) -> Shape | None:
    """An element shape as an input: -1 stands for an unknown size, or on its own for an unknown rank."""
    if tensor.ndim == 0 and tensor == -1:
        return None
    sizes: list[int] = vector(tensor, "an element shape other than -1")
    if min(sizes, default=0) < -1:
        raise KernelError(f"{sizes} is not a shape")
    return tuple(None if size < 0 else size for size in sizes)


def _shape_from_type(tensor: TensorType) -> Shape | None:
    if tensor.rank != 1 or tensor.elements is None:
        return None
    return tuple(
        size if isinstance(size, Symbol) or (size is not None and size >= 0) else None for size in tensor.elements
    )


def _list_type(dtype: DType | None, shape: Shape | None) -> TensorType:
    return TensorType(dtypes.VARIANT, (), content=TensorType(dtype, shape))


def _full_shape(shape: Shape | None, items: Iterable[Array | None]) -> tuple[int, ...]:
    """The one shape that these elements have, which those that are not set take on."""
    for found in {item.shape for item in items if item is not None}:
        shape = merged_shape(shape, found)
    sizes = dims.static(shape)
    if sizes is None:
        raise KernelError(f"no element is set, and their shape {dims.describe(shape)} is not fully known")
    return sizes


def _stacked(source: TensorList, items: Sequence[Array | None], element_shape: Array) -> Array:
    shape = _full_shape(merged_shape(source.element_shape, _shape(element_shape)), items)
    result = zeros((len(items), *shape), source.dtype)
    for index, item in enumerate(items):
        if item is not None:
            result[index, ...] = item
    return result


def _rows(tensor: Array) -> list[Array]:
    if tensor.ndim == 0:
        raise KernelError("a scalar has no rows to put in a list")
    tensor = tensor.copy()
    return [tensor[index, ...] for index in range(len(tensor))]


def _count(tensor: Array, least: int = 0) -> int:
    count: int = scalar(tensor, "the number of elements")
    if count < least:
        raise KernelError(f"a list cannot have {count} elements")
    return count


def new_type(element_shape: TensorType, _count: TensorType, *, element_dtype: DType) -> TensorType:
    return _list_type(element_dtype, _shape_from_type(element_shape))


def empty(element_shape: Array, limit: Array, *, element_dtype: DType) -> Array:
    return TensorList(element_dtype, _shape(element_shape), limit=scalar(limit, "the size limit")).with_items(())


def reserve(element_shape: Array, count: Array, *, element_dtype: DType) -> Array:
    return TensorList(element_dtype, _shape(element_shape)).with_items([None] * _count(count))


def from_tensor_type(tensor: TensorType, element_shape: TensorType) -> TensorType:
    return _list_type(tensor.dtype, _shape_from_type(element_shape))


def from_tensor(tensor: Array, element_shape: Array) -> Array:
    rows, shape = _rows(tensor), _shape(element_shape)
    merged_shape(shape, tensor.shape[1:])
    return TensorList(tensor.dtype, shape).with_items(rows)


def changed_type(handle: TensorType, *_: TensorType) -> TensorType:
    return TensorType(dtypes.VARIANT, (), content=handle.content)


def push_back(handle: Array, item: Array) -> Array:
    source = _list(handle, item.dtype)
    merged_shape(source.element_shape, item.shape)
    if source.limit != -1 and len(source.items) >= source.limit:
        raise KernelError(f"the list is full, with {len(source.items)} elements")
    return source.with_items((*source.items, item))


def pop_back_type(handle: TensorType, _shape: TensorType, *, element_dtype: DType) -> list[TensorType]:
    return [changed_type(handle), item_type(handle, element_dtype=element_dtype)]


def pop_back(handle: Array, element_shape: Array, *, element_dtype: DType) -> tuple[Array, Array]:
    source = _list(handle, element_dtype)
    if not source.items:
        raise KernelError("the list is empty")
    item = source.items[-1]
    if item is None:
        item = zeros(_full_shape(merged_shape(source.element_shape, _shape(element_shape)), ()), element_dtype)
    return source.with_items(source.items[:-1]), item


def item_type(handle: TensorType, *_: TensorType, element_dtype: DType) -> TensorType:
    """The op's own element shape proves nothing: it is consulted only for an element that is not set."""
    return TensorType(element_dtype, content_shape(handle))


def get_item(handle: Array, index: Array, element_shape: Array, *, element_dtype: DType) -> Array:
    source = _list(handle, element_dtype)
    item = source.item(scalar(index, "the index"))
    if item is not None:
        return item
    shape = merged_shape(source.element_shape, _shape(element_shape))
    return zeros(_full_shape(shape, source.items if dims.static(shape) is None else ()), element_dtype)


def set_item(handle: Array, index: Array, item: Array, *, resize_if_index_out_of_bounds: bool) -> Array:
    source = _list(handle, item.dtype)
    position: int = scalar(index, "the index")
    merged_shape(source.element_shape, item.shape)
    if position < 0 or not resize_if_index_out_of_bounds:
        source.item(position)
    items = source.padded(position + 1)
    items[position] = item
    return source.with_items(items)


def resize(handle: Array, size: Array) -> Array:
    source, count = _list(handle), _count(size)
    return source.with_items(source.padded(count)[:count])


def length(handle: Array) -> Array:
    return np.array(len(_list(handle).items), np.int32)


def element_shape_type(handle: TensorType, *, shape_type: DType) -> TensorType:
    shape = content_shape(handle)
    return TensorType(shape_type, None if shape is None else (len(shape),))


def element_shape_of(handle: Array, *, shape_type: DType) -> Array:
    shape = _list(handle).element_shape
    return np.array(-1 if shape is None else [-1 if size is None else size for size in shape], shape_type)


def _stacked_type(handle: TensorType, count: Dim, element_shape: TensorType) -> TensorType:
    shape = dims.merge_shapes(content_shape(handle), _shape_from_type(element_shape))
    return TensorType(None, None if shape is None else (count, *shape))


def stack_type(handle: TensorType, element_shape: TensorType, *, num_elements: int) -> TensorType:
    return _stacked_type(handle, num_elements if num_elements >= 0 else None, element_shape)


def stack(handle: Array, element_shape: Array, *, element_dtype: DType, num_elements: int) -> Array:
    source = _list(handle, element_dtype)
    if num_elements not in (-1, len(source.items)):
        raise KernelError(f"the list has {len(source.items)} elements, not {num_elements}")
    return _stacked(source, source.items, element_shape)


def gather_type(handle: TensorType, indices: TensorType, element_shape: TensorType) -> TensorType:
    return _stacked_type(handle, indices.size, element_shape)


def gather(handle: Array, indices: Array, element_shape: Array, *, element_dtype: DType) -> Array:
    source = _list(handle, element_dtype)
    return _stacked(source, [source.item(index) for index in indices.reshape(-1).tolist()], element_shape)


def _widened(dtype: DType | None, shape: Shape | None, added: Shape | None) -> TensorType:
    """For ops that put elements in a list without holding them to its shape."""
    return _list_type(dtype, dims.common(shape, added))


def _row_shape(tensor: TensorType) -> Shape | None:
    return None if tensor.shape is None else tensor.shape[1:]


def scatter_type(tensor: TensorType, _indices: TensorType, element_shape: TensorType, *_: TensorType) -> TensorType:
    return _widened(tensor.dtype, _shape_from_type(element_shape), _row_shape(tensor))


def scatter(tensor: Array, indices: Array, element_shape: Array, num_elements: Array | None = None) -> Array:
    count = -1 if num_elements is None else _count(num_elements, least=-1)
    if count != -1 and indices.max(initial=-1) >= count:
        raise KernelError(f"the index {indices.max()} is outside a list of {count} elements")
    shape = _shape(element_shape)
    merged_shape(shape, tensor.shape[1:])
    return scatter_into(TensorList(tensor.dtype, shape).with_items([None] * count), tensor, indices)


def scatter_into_type(handle: TensorType, tensor: TensorType, _indices: TensorType) -> TensorType:
    return _widened(tensor.dtype, content_shape(handle), _row_shape(tensor))


def scatter_into(handle: Array, tensor: Array, indices: Array) -> Array:
    source, rows = _list(handle, tensor.dtype), _rows(tensor)
    positions: list[int] = vector(indices, "the indices")
    if len(positions) != len(rows):
        raise KernelError(f"there are {len(positions)} indices for {len(rows)} rows")
    for position in positions:
        if position < 0 or 0 <= source.limit <= position:
            raise KernelError(f"the index {position} is outside what the list can hold")
    items = source.padded(max(positions, default=-1) + 1)
    for position, row in zip(positions, rows, strict=True):
        items[position] = row
    return source.with_items(items)


def split_type(tensor: TensorType, element_shape: TensorType, _lengths: TensorType) -> TensorType:
    shape = _shape_from_type(element_shape)
    return _list_type(tensor.dtype, (None, *shape[1:]) if shape else None)


def split(tensor: Array, element_shape: Array, lengths: Array) -> Array:
    items, shape = pieces(tensor, lengths), _shape(element_shape)
    merged_shape(shape and (None, *shape[1:]), tensor.shape)
    return TensorList(tensor.dtype, shape).with_items(items)


def _concat_types(shape: Shape | None) -> list[TensorType]:
    return [TensorType(None, (None, *shape[1:]) if shape else None), TensorType(dtypes.INT64, (None,))]


def concat_type(handle: TensorType, *, element_shape: Shape | None) -> list[TensorType]:
    return _concat_types(element_shape or content_shape(handle))


def concat_v2_type(handle: TensorType, element_shape: TensorType, _leading: TensorType) -> list[TensorType]:
    return _concat_types(dims.merge_shapes(content_shape(handle), _shape_from_type(element_shape)))


def concat(handle: Array, *, element_dtype: DType, element_shape: Shape | None) -> tuple[Array, Array]:
    return _concatenated(_list(handle, element_dtype), element_shape and (None, *element_shape[1:]), [])


def concat_v2(handle: Array, element_shape: Array, leading: Array, *, element_dtype: DType) -> tuple[Array, Array]:
    source = _list(handle, element_dtype)
    shape = merged_shape(source.element_shape, _shape(element_shape))
    return _concatenated(source, shape, leading.reshape(-1).tolist())


def _concatenated(source: TensorList, shape: Shape | None, leading: list[int]) -> tuple[Array, Array]:
    """`leading` gives the lengths of elements that are not set; failing that, they are as long as all the others."""
    present = [item for item in source.items if item is not None]
    if shape == () or any(item.ndim == 0 for item in present):
        raise KernelError("scalars cannot be concatenated")
    row_shape = None if shape is None else shape[1:]
    usual = dims.known(shape[0]) if shape else None
    if dims.static(source.element_shape) is None:
        for item in present:
            merged_shape((usual,), item.shape[:1])
            row_shape = merged_shape(row_shape, item.shape[1:])
        if len({len(item) for item in present}) == 1:
            usual = len(present[0])
    rest = _full_shape(row_shape, ())
    parts: list[Array] = []
    for index, item in enumerate(source.items):
        count = leading[index] if index < len(leading) else usual
        if item is not None:
            parts.append(item)
        elif count is not None:
            parts.append(zeros((count, *rest), source.dtype))
        else:
            raise KernelError(f"element {index} is not set, and its length is not known")
    joined = np.concatenate([zeros((0, *rest), source.dtype), *parts])
    return joined, np.array([len(part) for part in parts], np.int64)


OPS = [
    Op("EmptyTensorList", Effects.NONE, infer=new_type, kernel=empty),
    Op("TensorListReserve", Effects.NONE, infer=new_type, kernel=reserve),
    Op("TensorListFromTensor", Effects.NONE, infer=from_tensor_type, kernel=from_tensor),
    Op("TensorListPushBack", Effects.NONE, infer=changed_type, kernel=push_back),
    Op("TensorListPopBack", Effects.NONE, infer=pop_back_type, kernel=pop_back),
    Op("TensorListGetItem", Effects.NONE, infer=item_type, kernel=get_item),
    Op("TensorListSetItem", Effects.NONE, infer=changed_type, kernel=set_item),
    Op("TensorListResize", Effects.NONE, infer=changed_type, kernel=resize),
    Op("TensorListLength", Effects.NONE, infer=scalar_type, kernel=length, shape_only=True),
    Op("TensorListElementShape", Effects.NONE, infer=element_shape_type, kernel=element_shape_of, shape_only=True),
    Op("TensorListStack", Effects.NONE, infer=stack_type, kernel=stack),
    Op("TensorListGather", Effects.NONE, infer=gather_type, kernel=gather),
    Op("TensorListScatter", Effects.NONE, infer=scatter_type, kernel=scatter),
    Op("TensorListScatterV2", Effects.NONE, infer=scatter_type, kernel=scatter),
    Op("TensorListScatterIntoExistingList", Effects.NONE, infer=scatter_into_type, kernel=scatter_into),
    Op("TensorListSplit", Effects.NONE, infer=split_type, kernel=split),
    Op("TensorListConcat", Effects.NONE, infer=concat_type, kernel=concat),
    Op("TensorListConcatV2", Effects.NONE, infer=concat_v2_type, kernel=concat_v2),
]
