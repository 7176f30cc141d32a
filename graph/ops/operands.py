"""Reading and checking the operands that steer an op: axes, counts and indices."""

from .. import dims
from ..dims import Dim, Shape
from ..dtypes import Array
from ..errors import KernelError, ShapeError
from ..tensor_type import TensorType

MAX_INSPECTED = 4096  # the most elements that a shape rule decodes


def small_constant(x: TensorType) -> Array | None:
    size = dims.known(x.size)
    return None if size is None or size > MAX_INSPECTED else x.constant


def shape_of_rank(x: TensorType, rank: int) -> Shape:
    if x.rank not in (None, rank):
        raise ShapeError(f"{x!r} must have rank {rank}")
    return x.shape or (None,) * rank


def single_element(x: TensorType) -> Dim:
    elements = x.elements
    return elements[0] if elements is not None and len(elements) == 1 else None


def stated_size(x: TensorType) -> Dim:
    """The value of an operand that gives a dimension."""
    size = single_element(x)
    if isinstance(size, int) and size < 0:
        raise ShapeError(f"a size cannot be {size}")
    return size


def size_operand(x: Array, name: str) -> int:
    if x.ndim or x < 0:
        raise KernelError(f"{name} must be a scalar that is not negative")
    return int(x)


def axis_within(axis: int, rank: int) -> int:
    """Counted from the front."""
    if not -rank <= axis < rank:
        raise ShapeError(f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank


def require_rank(x: Array, rank: int, name: str) -> None:
    if x.ndim != rank:
        raise KernelError(f"{name} must have rank {rank}, not {x.ndim}")


def require_below(indices: Array, limit: int, name: str) -> None:
    outside = indices[(indices < 0) | (indices >= limit)]
    if outside.size:
        raise KernelError(f"{name} must be in [0, {limit}), and {outside[0]} is not")
