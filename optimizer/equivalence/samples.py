"""Making up inputs that suit a model."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from attrs import frozen

from ...graph import Error, Node, TensorType, Value, dims, dtypes
from ...graph.dtypes import Array
from ...graph.errors import ShapeError
from ...graph.inference import Types
from ...graph.order import reachable

MAX_BYTES = 1 << 30
# Sizes for an unknown first dimension and for the other unknown ones, and ranks for an unknown shape, likeliest first.
_SIZES = [(2, 32), (1, 32), (2, 2), (1, 224), (1, 3), (1, 1)]
_RANKS = [2, 1, 0, 4, 3]
_PASSES_INDICES = frozenset({"Identity", "Reshape", "Cast", "ExpandDims", "Squeeze", "StridedSlice", "Transpose"})
_WORDS = [b"a", b"one two", b"Word", b"7"]


@frozen
class Style:
    """How values are drawn. Each style is tamer than the last, for a model that the last did not suit."""

    floats: tuple[float, float] | None  # a uniform range; None for a normal draw
    integers: tuple[int, int] | None  # None: up to the size of what they index
    flag: bool
    words: bool


STYLES = [
    Style(None, None, False, True),
    Style(None, (0, 2), True, True),
    Style((0.1, 1.0), (0, 2), True, True),
    Style((0.1, 1.0), (1, 2), False, False),  # an empty string is a valid serialized Example
    Style((1.0, 1.0), (0, 1), False, False),
]


def shape_choices(inputs: Sequence[Value], needed: Sequence[Node]) -> Iterator[list[tuple[int, ...]]]:
    """Static shapes for the inputs, skipping those that the graph is known to contradict."""
    tried: list[list[tuple[int, ...]]] = []
    for rank, (first, others) in itertools.product(_RANKS, _SIZES):
        shapes = [
            _filled(value.shape if value.shape is not None else (None,) * rank, first, others) for value in inputs
        ]
        if shapes not in tried:
            tried.append(shapes)
            if len(tried) == 1 or _fits(inputs, shapes, needed):
                yield shapes


def sample(value: Value, shape: tuple[int, ...], style: Style, rng: np.random.Generator) -> Array:
    dtype = value.dtype
    if dtype is None or dtypes.is_handle(dtype) or np.prod(shape, dtype=float) * dtype.itemsize > MAX_BYTES:
        raise Error(f"regraft cannot make up a value for the input {value.name!r}. Give one with --inputs.")
    if dtype == dtypes.STRING:
        words: Array = np.array(_WORDS if style.words else [b""], object)
        return np.array(words[rng.integers(len(words), size=shape)], object)
    if dtype == dtypes.BOOL:
        return np.asarray(rng.random(shape) < 0.5) if shape else np.array(style.flag)
    storage = dtypes.storage(dtype)
    if dtypes.is_integer(storage):
        low, high = style.integers or (0, min(_index_bound(value), np.iinfo(storage).max))
        return np.asarray(rng.integers(low, high, shape)).astype(storage).view(dtype)
    return np.asarray(rng.uniform(*style.floats, shape) if style.floats else rng.normal(size=shape)).astype(dtype)


def _filled(shape: Sequence[int | None], first: int, others: int) -> tuple[int, ...]:
    return tuple(size if size is not None else others if axis else first for axis, size in enumerate(shape))


def _fits(inputs: Sequence[Value], shapes: list[tuple[int, ...]], needed: Sequence[Node]) -> bool:
    given = {value: TensorType(value.dtype, shape) for value, shape in zip(inputs, shapes, strict=True)}
    types = Types(needed[0].graph, given, strict=True)
    try:
        for node in needed:
            types.of_node(node)
    except ShapeError:
        return False
    return True


def _index_bound(value: Value) -> int:
    """The size of the smallest table that these integers index, as far as the graph shows."""

    def carriers(node: Node) -> list[Node]:
        return [reader for reader in node.consumers() if reader.op in _PASSES_INDICES]

    bounds: list[dims.Dim] = []
    for carried in (output for node in reachable([value.node], carriers) for output in node.outputs):
        for reader, position in carried.uses:
            if reader.op in ("Gather", "GatherV2", "ResourceGather") and position == 1:
                table = reader.inputs[0].type
                bounds += ((table.content or table).shape or ())[:1]
            elif reader.op == "OneHot" and position == 0:
                bounds += reader.inputs[1].type.elements or ()
    return min((bound for bound in bounds if isinstance(bound, int) and bound > 0), default=4)
