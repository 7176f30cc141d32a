"""For ops whose shape rule is also their kernel's check of its inputs."""

from collections.abc import Callable, Iterable
from typing import ParamSpec, TypeVar

from .. import dims
from ..dims import Dim, Shape
from ..dtypes import Array
from ..errors import KernelError, ShapeError
from ..tensor_type import TensorType

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def checked(rule: Callable[Arguments, Result], *inputs: Arguments.args, **options: Arguments.kwargs) -> Result:
    """Apply a rule from inside a kernel, where a contradiction is the kernel's failure."""
    try:
        return rule(*inputs, **options)
    except ShapeError as error:
        raise KernelError(str(error)) from None


def kernel_shape(rule: Callable[..., TensorType], *inputs: Array, **attributes: object) -> tuple[int, ...]:
    """The shape of a kernel's result, by its op's shape rule."""
    return numbers(checked(rule, *map(TensorType.of_array, inputs), **attributes).shape)


def numbers(shape: Shape | None) -> tuple[int, ...]:
    """A shape that was worked out from real tensors, and so is known."""
    sizes = dims.static(shape)
    assert sizes is not None
    return sizes


def ranked(shape: Shape | None, rank: int, what: str) -> Shape:
    if shape is None:
        return (None,) * rank
    if len(shape) != rank:
        raise ShapeError(f"{what} must have rank {rank}, but has the shape {dims.describe(shape)}")
    return shape


def listed_sizes(sizes: TensorType, count: int, what: str) -> Shape:
    """The elements of a vector of `count` sizes."""
    if not dims.compatible(sizes.shape, (count,)):
        raise ShapeError(f"{what} must be a vector of {count} numbers, but has the shape {dims.describe(sizes.shape)}")
    elements = sizes.elements or (None,) * count
    if any(isinstance(size, int) and size < 0 for size in elements):
        raise ShapeError(f"{what} must not be negative, but is {dims.describe(elements)}")
    return elements


def known_count(shape: Iterable[Dim] | None) -> int:
    """The product of some dimensions, for a count of operations: 0 if it is not known."""
    return 0 if shape is None else dims.known(dims.product(shape)) or 0
