"""Ops that change, cut, join and split strings."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import numpy as np

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Op
from ...tensors import dims, dtypes
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common.resources import scalar, vector
from ..common.row_partitions import ragged_rows, row_splits, sparse_matrix, sparse_matrix_types

_UTF8_CHARACTER = re.compile(rb".[\x80-\xbf]*", re.DOTALL)
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_LATELY_CASED = "\u019b\u0264"  # old letters whose capitals came with Unicode 16


def raw(text: str) -> bytes:
    """A string attribute's bytes."""
    return text.encode(errors="surrogateescape")


def strings(items: Iterable[bytes]) -> Array:
    return np.array(list(items), object)


def mapped(function: Callable[[Any], Any], x: Array, dtype: DType = dtypes.STRING) -> Array:
    return np.array([function(item) for item in x.reshape(-1).tolist()], dtype).reshape(x.shape)


def mapped_type(x: TensorType, *_: TensorType) -> TensorType:
    return TensorType(None, x.shape)


def _recased(x: Array, encoding: str, of_bytes: Callable[[bytes], bytes], of_text: Callable[[str], str]) -> Array:
    if encoding not in ("", "utf-8"):
        raise KernelError(f"the encoding must be empty or 'utf-8', not {encoding!r}")
    if not encoding:
        return mapped(of_bytes, x)

    def recased(item: bytes) -> bytes:
        text = item.partition(b"\0")[0].decode(errors="replace")  # TensorFlow reads it as a C string
        for character in set(text):
            if character in _LATELY_CASED or unicodedata.category(character) == "Cn":
                raise KernelError(f"the case of {character!r} depends on the version of Unicode")
        return of_text(text).encode()

    return mapped(recased, x)


def lower(x: Array, *, encoding: str) -> Array:
    return _recased(x, encoding, bytes.lower, str.lower)


def upper(x: Array, *, encoding: str) -> Array:
    return _recased(x, encoding, bytes.upper, str.upper)


def strip(x: Array) -> Array:
    return mapped(bytes.strip, x)


def length(x: Array, *, unit: str) -> Array:
    uncounted = b"" if unit == "BYTE" else _CONTINUATION_BYTES
    return mapped(lambda item: len(item.translate(None, uncounted)), x, dtypes.INT32)


def substr_type(x: TensorType, pos: TensorType, _length: TensorType) -> TensorType:
    return TensorType(x.dtype, dims.broadcast(x.shape, pos.shape))


def substr(x: Array, pos: Array, lengths: Array, *, unit: str) -> Array:
    if pos.shape != lengths.shape:
        raise KernelError("the positions and the lengths must have the same shape")

    def cut(text: bytes, start: int, count: int) -> bytes:
        units = text if unit == "BYTE" else _UTF8_CHARACTER.findall(text)
        if not -len(units) <= start <= len(units):
            raise KernelError(f"the position {start} is outside a string of length {len(units)}")
        if isinstance(units, bytes):
            return units[start:] if count < 0 else units[start:][:count]
        if start < 0 and count < 0:
            raise KernelError("counting characters, the position and the length cannot both be negative")
        return b"".join(units[start:][: max(count, 0)])

    together = np.broadcast(x, pos, lengths)
    return strings(cut(text, int(start), int(count)) for text, start, count in together).reshape(together.shape)


def join_type(inputs: list[TensorType]) -> TensorType:
    """Scalars go with any shape. The others must be alike."""
    shape = None
    for item in inputs:
        shape = dims.merge_shapes(shape, item.shape or None)
    return TensorType(dtypes.STRING, () if all(item.shape == () for item in inputs) else shape)


def join(inputs: list[Array], *, separator: str) -> Array:
    shapes = {item.shape for item in inputs if item.ndim}
    if len(shapes) > 1:
        raise KernelError("the strings to join must be scalars or have one shape")
    shape = shapes.pop() if shapes else ()
    columns = [np.broadcast_to(item, shape).reshape(-1).tolist() for item in inputs]
    rows = zip(*columns, strict=True) if columns else [()]
    return strings(map(raw(separator).join, rows)).reshape(shape)


def _joined_axes(axes: Array, rank: int) -> list[int]:
    given: list[int] = axes.reshape(-1).tolist()
    if not all(-rank <= axis < rank for axis in given) or len({axis % rank for axis in given}) < len(given):
        raise ShapeError(f"{given} are not distinct axes of a tensor of rank {rank}")
    return [axis % rank for axis in given]


def _joined_shape(shape: dims.Shape, axes: list[int], keep_dims: bool) -> dims.Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape) if keep_dims or axis not in axes)


def reduce_join_type(x: TensorType, axes: TensorType, *, keep_dims: bool) -> TensorType:
    if x.shape is None or axes.constant is None:
        return TensorType.of_rank(x.dtype, x.rank if keep_dims else None)
    return TensorType(x.dtype, _joined_shape(x.shape, _joined_axes(axes.constant, len(x.shape)), keep_dims))


def reduce_join(x: Array, axes: Array, *, keep_dims: bool, separator: str) -> Array:
    """The axis that is named first varies fastest."""
    joined = _joined_axes(axes, x.ndim)
    kept = [axis for axis in range(x.ndim) if axis not in joined]
    sizes = [math.prod(x.shape[axis] for axis in group) for group in (kept, joined)]
    rows = x.transpose(kept + joined[::-1]).reshape(sizes).tolist()
    return strings(map(raw(separator).join, rows)).reshape(dims.static(_joined_shape(x.shape, joined, keep_dims)) or ())


def split(x: Array, delimiter: Array, *, skip_empty: bool) -> tuple[Array, ...]:
    """Any one byte of the delimiter splits; with none, every byte is a token."""
    separators: bytes = scalar(delimiter, "the delimiter")
    unified = bytes.maketrans(separators, separators[:1] * len(separators))

    def tokens(text: bytes) -> list[bytes]:
        if not separators or not text:
            return [bytes([byte]) for byte in text]
        return [token for token in text.translate(unified).split(separators[:1]) if token or not skip_empty]

    return sparse_matrix([tokens(text) for text in vector(x, "the input")], dtypes.STRING)


def split_v2(x: Array, sep: Array, *, maxsplit: int) -> tuple[Array, ...]:
    separator: bytes = scalar(sep, "the separator")

    def tokens(text: bytes) -> list[bytes]:
        if maxsplit == 0:
            return [text]
        found = text.split(separator or None, maxsplit)
        # Unlike Python, TensorFlow keeps an empty remainder after the last split at white space.
        return [*found, b""] if not separator and len(found) == maxsplit else found

    return sparse_matrix([tokens(text) for text in vector(x, "the input")], dtypes.STRING)


def ngram_types(_data: TensorType, splits: TensorType) -> list[TensorType]:
    return [TensorType(None, (None,)), TensorType(None, splits.shape)]


def ngrams(
    data: Array,
    splits: Array,
    *,
    separator: str,
    ngram_widths: list[int],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> tuple[Array, Array]:
    if min(ngram_widths, default=1) < 1:
        raise KernelError(f"the widths {ngram_widths} must be positive")

    def of_width(row: list[bytes], width: int) -> list[bytes]:
        pads = width - 1 if pad_width < 0 else min(pad_width, width - 1)
        padded = [raw(left_pad)] * pads + row + [raw(right_pad)] * pads
        return [raw(separator).join(padded[start : start + width]) for start in range(len(padded) - width + 1)]

    def of_row(row: list[bytes]) -> list[bytes]:
        found = [gram for width in ngram_widths for gram in of_width(row, width)]
        if found or not row or not preserve_short_sequences:
            return found
        if pad_width < 0:
            raise KernelError("keeping short sequences needs a pad width of 0 or more")
        return of_width(row, len(row) + 2 * pad_width)

    rows = ragged_rows(data, splits)
    grams = [of_row(row) if data.size else [] for row in rows]
    return strings(chain.from_iterable(grams)), row_splits(grams, splits.dtype)


OPS = [
    Op("StringLower", Effects.NONE, infer=mapped_type, kernel=lower),
    Op("StringUpper", Effects.NONE, infer=mapped_type, kernel=upper),
    Op("StringStrip", Effects.NONE, infer=mapped_type, kernel=strip),
    Op("StringLength", Effects.NONE, infer=mapped_type, kernel=length),
    Op("Substr", Effects.NONE, infer=substr_type, kernel=substr),
    Op("StringJoin", Effects.NONE, infer=join_type, kernel=join),
    Op("ReduceJoin", Effects.NONE, infer=reduce_join_type, kernel=reduce_join),
    Op("StringSplit", Effects.NONE, infer=sparse_matrix_types, kernel=split),
    Op("StringSplitV2", Effects.NONE, infer=sparse_matrix_types, kernel=split_v2),
    Op("StringNGrams", Effects.NONE, infer=ngram_types, kernel=ngrams, costly=True),
]
