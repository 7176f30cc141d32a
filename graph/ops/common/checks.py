"""What the ops share: checking operands, reading axes and sizes out of them, and following small integer tensors.

A check that a kernel shares with its shape rule takes a Shape, and raises ShapeError for both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import numpy as np

from ...errors import KernelError, ShapeError
from ...tensors import dims, dtypes
from ...tensors.dims import Dim, Shape
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import MAX_ELEMENTS, TensorType

MAX_INSPECTED = 4096  # the most elements that a shape rule decodes
_MAX_FOLLOWED_RANK = 8


def kernel_shape(rule: Callable[..., TensorType], *inputs: Array, **attributes: object) -> tuple[int, ...]:
    """The shape of a kernel's result, by its op's shape rule."""
    return numbers(rule(*map(TensorType.of_array, inputs), **attributes).shape)


def require_rank(shape: Shape | None, what: str, *ranks: int) -> None:
    if shape is not None and len(shape) not in ranks:
        raise ShapeError(f"{what} must have rank {' or '.join(map(str, ranks))}, not the shape {dims.describe(shape)}")


def require_min_rank(shape: Shape | None, what: str, rank: int) -> None:
    if shape is not None and len(shape) < rank:
        raise ShapeError(f"{what} must have rank {rank} or more, not the shape {dims.describe(shape)}")


def require_length(values: Sequence[Dim], what: str, length: int) -> None:
    if len(values) != length:
        raise ShapeError(f"{what} must have {length} elements, not {len(values)}")


def require_sizes(values: Sequence[Dim], what: str = "a dimension") -> None:
    for value in values:
        if isinstance(value, int) and value < 0:
            raise ShapeError(f"{what} cannot be negative, but is {value}")


def require_indices(indices: Array, limit: int, what: str = "an index") -> None:
    if indices.size and (indices.min() < 0 or indices.max() >= limit):
        wrong = indices[(indices < 0) | (indices >= limit)]
        raise KernelError(f"{what} must be in [0, {limit}), and {wrong[0]} is not")


def ranked(shape: Shape | None, rank: int, what: str = "an input") -> Shape:
    require_rank(shape, what, rank)
    return shape or (None,) * rank


def with_last_dimension(shape: Shape | None, size: int) -> Shape | None:
    """The shape of an operand whose last dimension must have this size."""
    if shape is not None and not dims.compatible(shape[-1:], (size,)):
        raise ShapeError(f"the last dimension must be {size}, but the shape is {dims.describe(shape)}")
    return None if shape is None else (*shape[:-1], size)


def finite_range(dtype: DType) -> tuple[Any, Any]:
    """The lowest and the highest finite value of a type."""
    if dtypes.is_integer(dtype):
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    highest = np.nextafter(np.array(np.inf, dtype), np.array(0, dtype))
    return -highest, highest


def axis_in(axis: int, rank: int) -> int:
    """The axis counted from the front."""
    if not -rank <= axis < rank:
        raise ShapeError(f"the axis {axis} is out of range for rank {rank}")
    return axis % rank


def distinct_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    found = tuple([axis_in(axis, rank) for axis in axes])
    if len(set(found)) < len(found):
        raise ShapeError(f"the axes {list(found)} name one axis twice")
    return found


def scalar(operand: Array, what: str, *, or_vector: bool = False) -> int:
    """Some ops take a vector of one element for a scalar, as old graphs have them."""
    require_rank(operand.shape, what, *((0, 1) if or_vector else (0,)))
    return single(operand, what)


def single(operand: Array, what: str) -> int:
    if operand.size != 1:
        raise KernelError(f"{what} must be one number, not {operand.size}")
    return operand.item()


def vector(operand: Array, what: str, *, or_scalar: bool = False) -> tuple[int, ...]:
    require_rank(operand.shape, what, *((0, 1) if or_scalar else (1,)))
    return tuple(operand.reshape(-1).tolist())


def element(operand: TensorType) -> Dim:
    """The value of an integer tensor of one element."""
    elements = operand.elements
    return elements[0] if elements is not None and len(elements) == 1 else None


def stated_size(x: TensorType) -> Dim:
    """The value of an operand that gives a dimension."""
    size = element(x)
    require_sizes([size], "a size")
    return size


def size_operand(x: Array, name: str) -> int:
    if x.ndim or x < 0:
        raise KernelError(f"{name} must be a scalar that is not negative")
    return int(x)


def listed_sizes(sizes: TensorType, count: int, what: str) -> Shape:
    """The elements of a vector of `count` sizes."""
    if not dims.compatible(sizes.shape, (count,)):
        raise ShapeError(f"{what} must be a vector of {count} numbers, but has the shape {dims.describe(sizes.shape)}")
    elements = sizes.elements or (None,) * count
    require_sizes(elements, what)
    return elements


def known_axis(operand: TensorType, rank: int) -> int | None:
    axis = element(operand)
    if isinstance(axis, int):
        return axis_in(axis, rank)
    return 0 if rank == 1 else None


def elements_or_unknown(operand: TensorType, count: int, what: str) -> tuple[Dim, ...]:
    """The elements of an operand that must have `count` of them."""
    elements = operand.elements
    if elements is None:
        return (None,) * count
    require_length(elements, what, count)
    return elements


def shape_from(operand: TensorType) -> Shape | None:
    """The shape that a tensor's values spell."""
    shape = operand.elements
    require_sizes(shape or ())
    return shape


def shape_or_unknown(shape: Shape | None, rank: int | None) -> Shape | None:
    return (None,) * rank if shape is None and rank is not None else shape


def spliced(shape: Shape, axis: int, *replacement: Dim) -> Shape:
    """With any number of dimensions in place of the one at `axis`."""
    return (*shape[:axis], *replacement, *shape[axis + 1 :])


def numbers(shape: Shape | None) -> tuple[int, ...]:
    """A shape that was worked out from real tensors, and so is known."""
    sizes = dims.static(shape)
    assert sizes is not None
    return sizes


def known_count(shape: Iterable[Dim] | None) -> int:
    """The product of some dimensions, for a count of operations: 0 if it is not known."""
    return 0 if shape is None else dims.known(dims.product(shape)) or 0


def can_follow(tensor: TensorType) -> bool:
    """Whether it is an integer tensor small enough to spell out."""
    if tensor.dtype is None or tensor.dtype not in (dtypes.INT32, dtypes.INT64):
        return False
    shape = tensor.static_shape
    if shape is None or len(shape) > _MAX_FOLLOWED_RANK:
        return False
    return max((*shape, cast(int, tensor.size))) <= MAX_ELEMENTS


def followed(result: TensorType, move: Callable[[Array], Array], source: TensorType) -> TensorType:
    """`result` with its elements, for an op that only moves those of `source` about.

    `move` gets the source as an object array of Dims, so an op's own kernel will do.
    """
    return followed_from_all(result, lambda cells: move(cells[0]), [source])


def followed_from_all(
    result: TensorType, move: Callable[[list[Array]], Array], sources: Sequence[TensorType]
) -> TensorType:
    if all(source.tensor is None and source.partial is None for source in sources):
        return result
    if result.shape is None or not all(map(can_follow, (result, *sources))):
        return result
    cells = [np.array(source.elements, object).reshape(source.static_shape) for source in sources]
    try:
        moved = move(cells)
    except KernelError:  # an index out of range is an error of the run, and the node may never run
        return result
    return TensorType.of_elements(result.dtype, result.shape, moved.reshape(-1).tolist())


def small_constant(operand: TensorType, limit: int = MAX_INSPECTED) -> Array | None:
    """The values, if they are known and cheap to decode."""
    shape = operand.static_shape
    return operand.constant if shape is not None and max((*shape, cast(int, operand.size))) <= limit else None
