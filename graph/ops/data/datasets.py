"""Datasets. Each is a recipe in a variant: nothing is computed until an op of iterators.py asks for an element.

Their effects stay unknown, because the functions that they name run later, when and as often as a reader decides.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
from attrs import frozen

from ...errors import KernelError
from ...registry.attr_value import FunctionRef
from ...registry.op import Effects, Op
from ...tensors import dtypes
from ...tensors.dtypes import Array
from ..common.resources import State, box, held_in, scalar, scalar_type, unbox_as

Element: TypeAlias = Sequence[Array]


@frozen(eq=False)
class Dataset:
    start: Callable[[], Iterator[Element]]
    inputs: Sequence[Array]  # the tensors and datasets that it keeps alive

    def held(self) -> Iterable[Array]:
        return held_in(self.inputs)


def elements(dataset: Array) -> Iterator[Element]:
    return unbox_as(dataset, Dataset).start()


def _dataset(start: Callable[[], Iterator[Element]], *inputs: Array) -> Array:
    return box(Dataset(start, inputs), dtypes.VARIANT)


def from_tensors(components: list[Array]) -> Array:
    return _dataset(lambda: iter([components]), *components)


def _rows(components: Element) -> Iterator[Element]:
    if len({part.shape[:1] for part in components}) != 1 or not components[0].ndim:
        raise KernelError("the components must have the same number of rows")
    return ([part[row, ...] for part in components] for row in range(len(components[0])))


def from_slices(components: list[Array]) -> Array:
    _rows(components)
    return _dataset(lambda: _rows(components), *components)


def from_range(start: Array, stop: Array, step: Array, *, output_types: list[dtypes.DType]) -> Array:
    if not scalar(step, "the step"):
        raise KernelError("the step must not be 0")
    numbers = range(scalar(start, "the start"), scalar(stop, "the stop"), step.item())
    return _dataset(lambda: ([np.array(number).astype(output_types[0])] for number in numbers))


def map_(source: Array, captured: list[Array], *_parallel_calls: Array, state: State, f: FunctionRef) -> Array:
    """Unlike a generator, `map` goes on after an element has failed, as TensorFlow does."""

    def mapped(item: Element) -> Element:
        return state.call(f.name, [*item, *captured])

    return _dataset(lambda: map(mapped, elements(source)), source, *captured)


def flat_map(source: Array, captured: list[Array], *, state: State, f: FunctionRef) -> Array:
    inner = map_(source, captured, state=state, f=f)
    return _dataset(lambda: itertools.chain.from_iterable(elements(one) for [one] in elements(inner)), inner)


def filter_(source: Array, captured: list[Array], *, state: State, predicate: FunctionRef) -> Array:
    def keeps(item: Element) -> bool:
        verdict = state.call(predicate.name, [*item, *captured])
        if [(part.dtype, part.shape) for part in verdict] != [(dtypes.BOOL, ())]:
            raise KernelError("a filter's predicate must return one scalar bool")
        return bool(verdict[0])

    return _dataset(lambda: filter(keeps, elements(source)), source, *captured)


def batch(source: Array, batch_size: Array, drop_remainder: Array | None = None) -> Array:
    size: int = scalar(batch_size, "the batch size")
    if size < 1:
        raise KernelError(f"the batch size must be positive, not {size}")
    fewest = size if drop_remainder is not None and scalar(drop_remainder, "drop_remainder") else 1

    def start() -> Iterator[Element]:
        items = elements(source)
        while len(group := list(itertools.islice(items, size))) >= fewest:
            if len({tuple(part.shape for part in item) for item in group}) > 1:
                raise KernelError("elements of different shapes cannot be batched")
            yield [np.stack(parts) for parts in zip(*group, strict=True)]

    return _dataset(start, source)


def unbatch(source: Array) -> Array:
    return _dataset(lambda: itertools.chain.from_iterable(map(_rows, elements(source))), source)


def _limit(count: Array) -> int | None:
    """A negative count means no limit."""
    number: int = scalar(count, "the count")
    return None if number < 0 else number


def take(source: Array, count: Array) -> Array:
    limit = _limit(count)
    return _dataset(lambda: itertools.islice(elements(source), limit), source)


def skip(source: Array, count: Array) -> Array:
    limit = _limit(count)
    return _dataset(lambda: iter(()) if limit is None else itertools.islice(elements(source), limit, None), source)


def repeat(source: Array, count: Array) -> Array:
    limit = _limit(count)

    def start() -> Iterator[Element]:
        for _ in itertools.count() if limit is None else range(limit):
            items = elements(source)
            first = next(items, None)
            if first is not None:
                yield first
                yield from items
            elif limit is None:
                return

    return _dataset(start, source)


def zip_(sources: list[Array]) -> Array:
    def start() -> Iterator[Element]:
        return ([part for item in items for part in item] for items in zip(*map(elements, sources), strict=False))

    return _dataset(start, *sources)


def concatenate(*sources: Array) -> Array:
    return _dataset(lambda: itertools.chain.from_iterable(map(elements, sources)), *sources)


def unchanged(source: Array, *_: Array) -> Array:
    """For the ops that decide only how fast the elements come."""
    return _dataset(lambda: elements(source), source)


_KERNELS: dict[str, Callable[..., Array]] = {
    "TensorDataset": from_tensors,
    "TensorSliceDataset": from_slices,
    "RangeDataset": from_range,
    **dict.fromkeys(("MapDataset", "ParallelMapDataset", "ParallelMapDatasetV2"), map_),
    "FlatMapDataset": flat_map,
    "FilterDataset": filter_,
    **dict.fromkeys(("BatchDataset", "BatchDatasetV2"), batch),
    "UnbatchDataset": unbatch,
    "TakeDataset": take,
    "SkipDataset": skip,
    "RepeatDataset": repeat,
    "ZipDataset": zip_,
    "ConcatenateDataset": concatenate,
    **dict.fromkeys(("PrefetchDataset", "OptionsDataset", "ModelDataset"), unchanged),
}
OPS = [Op(name, Effects.UNKNOWN, infer=scalar_type, kernel=kernel) for name, kernel in _KERNELS.items()]
