"""Making up inputs that suit a model."""

from __future__ import annotations

import base64
import functools
import io
import itertools
import wave
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from ...graph import Error, Module, Node, TensorType, Value
from ...graph.errors import ShapeError
from ...graph.ir.node import ENTERS, WHILES
from ...graph.ir.shape_inference.infer import Types
from ...graph.tensors import dims, dtypes
from ...graph.tensors.dtypes import Array
from .composites import find_composites, row_splits, sparse_parts
from .examples import features_read, serialized_example
from .images import DECODERS, encoded_image
from .shapes import expected, filled, settled
from .uses import CallSite, Reading, readings

MAX_BYTES = 1 << 30
# Sizes for an unknown first dimension and for the other unknown ones, and ranks for an unknown shape, likeliest first.
_SIZES = [(2, 32), (1, 32), (2, 2), (1, 224), (1, 3), (1, 1)]
_COMPOSITE_SIZES = (6, 4)  # enough for rows of several lengths
_RANKS = [2, 1, 0, 4, 3]
_WORDS = [b"a", b"one two", b"Word", b"7"]
_NUMERALS = [b"0", b"1", b"3", b"12"]
_RATES = (0.5, 0.75)
_SAMPLE_RATE = 16_000
_UNKNOWN_SHARE = 0.2  # of the words for a table, those that it does not hold


@frozen
class Style:
    """How values are drawn. Each style is tamer than the last, for a model that the last did not suit."""

    floats: tuple[float, float] | None  # a uniform range; None for a normal draw
    integers: tuple[int, int] | None  # None: up to the size of what they index
    flag: bool
    words: bool

    @property
    def tame(self) -> bool:
        """If so, every word is in its vocabulary, and every row of a sparse or ragged tensor has one value."""
        return self.floats is not None


STYLES = [
    Style(None, None, False, True),
    Style(None, None, True, True),
    Style((0.1, 1.0), (0, 2), False, True),
    Style((0.1, 1.0), (1, 2), True, True),
    Style((1.0, 1.0), (0, 1), False, False),  # an empty string is a valid serialized Example
]
PIXELS = Style((0.0, 255.0), None, False, True)  # for a model on which small numbers show nothing


@frozen
class Layout:
    """A shape for each input, and the sizes from which they were made."""

    shapes: Mapping[Value, tuple[int, ...]]
    batch: int
    others: int


class Sampler:
    def __init__(self, module: Module, inputs: Sequence[Value], table_keys: Callable[[Value], list[Any]]) -> None:
        """`table_keys` tells what the table behind a handle of the main graph holds."""
        self._composites = find_composites(module, inputs)
        self._inputs = [*inputs, *self._composites.open_shapes()]
        self._table_keys, self._readings = functools.cache(table_keys), functools.cache(readings)
        self._has_loops = any(graph.find(*ENTERS, *WHILES) for graph in module.graphs())
        self._rng = np.random.default_rng(0)

    def layouts(self, needed: Sequence[Node]) -> Iterator[Layout]:
        """The likeliest, then the others that the graph is not known to contradict."""
        tried: list[Layout] = []
        sizes = [_COMPOSITE_SIZES, *_SIZES] if self._composites else _SIZES
        for (batch, others), rank, guided in itertools.product(sizes, _RANKS, (False, True)):
            wanted = {v: expected(v, self._readings(CallSite(v)), batch, others) for v in self._inputs if guided}
            wanted |= self._composites.shapes(batch)
            shapes = {v: settled(v, wanted.get(v), rank, batch, others) for v in self._inputs}
            if all(shapes != layout.shapes for layout in tried):
                tried.append(Layout(shapes, batch, others))
                if len(tried) == 1 or _fits(shapes, needed):
                    yield tried[-1]

    def feeds(self, layout: Layout, style: Style) -> dict[Value, Array]:
        rng, shapes = self._rng, layout.shapes
        feeds = {value: self._draw(CallSite(value), shape, style) for value, shape in shapes.items()}
        for value in filter(self._composites.row_splits.__contains__, shapes):
            feeds[value] = row_splits(feeds[value].size, layout.batch, style.tame, rng).astype(value.dtype)
        for item in self._composites.sparse:
            feeds |= sparse_parts(item, shapes, filled(item.shape, layout.batch, layout.others), style.tame, rng)
        return feeds

    def _draw(self, site: CallSite, shape: tuple[int, ...], style: Style) -> Array:
        dtype, rng = site.value.dtype, self._rng
        if dtype is None or dtypes.is_handle(dtype) or np.prod(shape, dtype=float) * dtype.itemsize > MAX_BYTES:
            raise Error(f"regraft cannot make up a value for the input {site.value.name!r}. Give one with --inputs.")
        if dtype == dtypes.STRING:
            return self._strings(site, shape, style)
        if dtype == dtypes.BOOL:
            return np.asarray(rng.random(shape) < 0.5) if shape else np.array(style.flag)
        storage = dtypes.storage(dtype)
        if dtypes.is_integer(storage):
            low, high = style.integers or (0, min(_index_bound(self._readings(site)), np.iinfo(storage).max))
            return self._with_keys(np.asarray(rng.integers(low, high, shape)), site, style).astype(storage).view(dtype)
        # A scalar is mostly a rate or a factor, and a loop that shrinks by one ends only if it is below 1.
        bounds = style.floats if shape or not self._has_loops else _RATES
        return np.asarray(rng.uniform(*bounds, shape) if bounds else rng.normal(size=shape)).astype(dtype)

    def _strings(self, site: CallSite, shape: tuple[int, ...], style: Style) -> Array:
        found, count, rng = self._readings(site), int(np.prod(shape)), self._rng
        records = next((r.node for r in found if r.node.op == "DecodeCSV" and r.position == 0), None)
        if decoder := next((reading for reading in found if reading.node.op in DECODERS), None):
            words = [encoded_image(decoder, rng) for _ in range(count)]
        elif coded := next((reading for reading in found if reading.node.op == "DecodeBase64"), None):
            inner = self._strings(CallSite(coded.node.outputs[0], coded.calls), shape, style)
            words = [base64.urlsafe_b64encode(word) for word in inner.flat]
        elif not style.words:
            words = [b""] * count
        elif features := features_read(found):
            lengths = [1] * count if style.tame else rng.integers(1, 4, count).tolist()
            words = [serialized_example(features, n, lambda at, size: self._draw(at, (size,), style)) for n in lengths]
        elif sound := next((reading.node for reading in found if reading.node.op == "DecodeWav"), None):
            words = [_wav(sound, rng) for _ in range(count)]
        elif records:
            comma = str(records.attrs["field_delim"]).encode()
            fields = [[str(cell).encode() for cell in rng.integers(4, size=len(records.outputs))] for _ in range(count)]
            words = [comma.join(record) for record in fields]
        else:
            pool = _NUMERALS if any(reading.node.op == "StringToNumber" for reading in found) else _WORDS
            return self._with_keys(
                np.array(np.array(pool, object)[rng.integers(len(pool), size=shape)], object), site, style
            )
        return np.array(words, object).reshape(shape)

    def _with_keys(self, values: Array, site: CallSite, style: Style) -> Array:
        """Most of them replaced by keys of a table in which they are looked up, if there is one."""
        handles = [
            r.operand(0) for r in self._readings(site) if r.node.op.startswith("LookupTableFind") and r.position == 1
        ]
        tables = [keys for handle in handles if not handle.calls and (keys := self._table_keys(handle.value))]
        if not tables:
            return values
        keys = tables[self._rng.integers(len(tables))]
        for at in np.flatnonzero(self._rng.random(values.size) >= (0 if style.tame else _UNKNOWN_SHARE)):
            values.flat[at] = keys[self._rng.integers(len(keys))]
        return values


def _wav(node: Node, rng: np.random.Generator) -> bytes:
    """Noise, as long as this DecodeWav wants it, or else a second of it."""
    count = node.attrs["desired_samples"] if node.attrs["desired_samples"] > 0 else _SAMPLE_RATE
    with io.BytesIO() as data:
        with wave.open(data, "wb") as sound:
            sound.setparams((1, 2, _SAMPLE_RATE, 0, "NONE", ""))
            sound.writeframes(rng.integers(-8000, 8000, min(count, MAX_BYTES // 8), np.int16).tobytes())
        return data.getvalue()


def _fits(shapes: Mapping[Value, tuple[int, ...]], needed: Sequence[Node]) -> bool:
    given = {value: TensorType(value.dtype, shape) for value, shape in shapes.items()}
    types = Types(needed[0].graph, given, strict=True)
    try:
        for node in needed:
            types.of_node(node)
    except ShapeError:
        return False
    return True


def _index_bound(found: Sequence[Reading]) -> int:
    """The size of the smallest table that these integers index, as far as the graph shows."""
    bounds: list[dims.Dim | None] = []
    for reading in found:
        op, argument = reading.node.op, reading.argument
        if argument == "indices" and (op in ("Gather", "GatherV2", "ResourceGather") or op.startswith("SparseSegment")):
            axis = (reading.operand(2).value.type.elements or (None,))[0] if op == "GatherV2" else 0
            for table in (reading.node.inputs[0].type, reading.operand(0).value.type):
                shape = (table.content or table).shape or ()
                bounds += [shape[axis]] if isinstance(axis, int) and -len(shape) <= axis < len(shape) else []
        elif op == "OneHot" and argument == "indices":
            bounds += reading.operand(1).value.type.elements or ()
        elif op == "SparseSoftmaxCrossEntropyWithLogits" and argument == "labels":
            bounds += (reading.node.inputs[0].shape or ())[1:]
    return min((bound for bound in bounds if isinstance(bound, int) and bound > 0), default=4)
