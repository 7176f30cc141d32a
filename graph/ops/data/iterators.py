"""The ops that read datasets. Their effects stay unknown: they run whatever functions the dataset names."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from attrs import define

from ...errors import KernelError
from ...registry.attr_value import FunctionRef
from ...registry.op import Effects, Op
from ...tensors import dtypes
from ...tensors.dims import Shape
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..array.const_identity import no_types
from ..common.resources import State, box, check_dtype, held_in, merged_shape, scalar_type, unbox_as
from ..control_flow import optional
from .datasets import Element, elements


@define(eq=False)
class Cursor:
    dataset: Array | None = None
    remaining: Iterator[Element] | None = None

    def advance(self) -> Element | None:
        if self.remaining is None:
            raise KernelError("the iterator is not initialized; run its initializer first")
        return next(self.remaining, None)

    def held(self) -> Iterable[Array]:
        return held_in([self.dataset])


def element_types(*_: object, output_shapes: list[Shape | None]) -> list[TensorType]:
    return [TensorType(None, shape) for shape in output_shapes]


def _checked(element: Element, output_types: list[DType], output_shapes: list[Shape | None]) -> list[Array]:
    """Copies, since the dataset may give the same arrays again."""
    if len(element) != len(output_types):
        raise KernelError(f"an element has {len(element)} components, not {len(output_types)}")
    for part, dtype, shape in zip(element, output_types, output_shapes, strict=True):
        check_dtype(part.dtype, dtype, "the dataset")
        merged_shape(part.shape, shape)
    return [part.copy() for part in element]


def reduce(
    dataset: Array,
    initial: list[Array],
    captured: list[Array],
    *,
    state: State,
    f: FunctionRef,
    output_types: list[DType],
    output_shapes: list[Shape | None],
) -> list[Array]:
    total = initial
    for element in elements(dataset):
        total = state.call(f.name, [*total, *element, *captured])
    return _checked(total, output_types, output_shapes)


def single_element(dataset: Array, *, output_types: list[DType], output_shapes: list[Shape | None]) -> list[Array]:
    items = elements(dataset)
    first = next(items, None)
    if first is None or next(items, None) is not None:
        raise KernelError("the dataset must have exactly one element")
    return _checked(first, output_types, output_shapes)


def named_iterator(*, state: State, container: str, shared_name: str) -> Array:
    cursor = state.shared(container, f"iterator {shared_name}", Cursor) if shared_name else state.private(Cursor)
    return box(cursor, dtypes.RESOURCE)


def anonymous_iterator() -> Array:
    return box(Cursor(), dtypes.RESOURCE)


def make_iterator(dataset: Array, iterator: Array) -> None:
    cursor = unbox_as(iterator, Cursor)
    cursor.dataset, cursor.remaining = dataset, elements(dataset)


def get_next(iterator: Array, *, output_types: list[DType], output_shapes: list[Shape | None]) -> list[Array]:
    element = unbox_as(iterator, Cursor).advance()
    if element is None:
        raise KernelError("the iterator is at the end of its dataset")
    return _checked(element, output_types, output_shapes)


def get_optional(iterator: Array, *, output_types: list[DType], output_shapes: list[Shape | None]) -> Array:
    element = unbox_as(iterator, Cursor).advance()
    return optional.none() if element is None else optional.from_value(_checked(element, output_types, output_shapes))


_RULES: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "ReduceDataset": (element_types, reduce),
    "DatasetToSingleElement": (element_types, single_element),
    **dict.fromkeys(("Iterator", "IteratorV2"), (scalar_type, named_iterator)),
    **dict.fromkeys(("AnonymousIterator", "AnonymousIteratorV3"), (scalar_type, anonymous_iterator)),
    "MakeIterator": (no_types, make_iterator),
    **dict.fromkeys(("IteratorGetNext", "IteratorGetNextSync"), (element_types, get_next)),
    "IteratorGetNextAsOptional": (scalar_type, get_optional),
}
OPS = [Op(name, Effects.UNKNOWN, infer=infer, kernel=kernel) for name, (infer, kernel) in _RULES.items()]
