"""Comparing two tensors by their values, a block at a time, however each is stored."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..proto import wire
from ..tensors import dtypes
from ..tensors.dtypes import Array
from ..tensors.tensor import EncodedTensor, Tensor

BLOCK_BYTES = 1 << 20  # a multiple of every element's size
SAMPLE_SIZE = 32  # elements


class Gap(NamedTuple):
    """`largest` is None where values cannot be subtracted, and infinite where only one is NaN."""

    largest: float | None


def gap(old: Tensor, new: Tensor) -> Gap | None:
    """How far two tensors differ, or None if they do not. A NaN equals any other, but 0.0 is not -0.0."""
    if old is new or (isinstance(old, EncodedTensor) and type(new) is type(old) and old.encoded() == new.encoded()):
        return None
    if old.dtype != new.dtype or old.shape != new.shape:
        return Gap(None)
    if dtypes.is_handle(old.dtype):
        return None if wire.join(old.encoded()) == wire.join(new.encoded()) else Gap(None)
    if old.compact and new.compact:
        count = max(old.listed().size, new.listed().size)
        pairs: Iterable[tuple[Array, Array]] = [(_stretch(old.listed(), 0, count), _stretch(new.listed(), 0, count))]
    else:
        pairs = zip(_blocks(old), _blocks(new), strict=True)
    if old.dtype == dtypes.STRING:
        return None if all(np.array_equal(a, b) for a, b in pairs) else Gap(None)
    found = [largest for a, b in pairs if (largest := _largest_difference(a, b)) is not None]
    return Gap(max(found)) if found else None


def sample(tensor: Tensor) -> Hashable:
    """A tensor's type, shape and first values: enough to tell most tensors apart without reading them."""
    if dtypes.is_handle(tensor.dtype) or not tensor.size:
        return tensor.dtype, tensor.shape
    if tensor.compact or tensor.dtype == dtypes.STRING:
        head = _stretch(tensor.listed(), 0, min(SAMPLE_SIZE, tensor.size))
    else:
        head = next(_blocks(tensor))[:SAMPLE_SIZE]
    return tensor.dtype, tensor.shape, tuple(head) if tensor.dtype == dtypes.STRING else head.tobytes()


def _stretch(listed: Array, start: int, stop: int) -> Array:
    """These elements of a tensor whose last listed value repeats."""
    return listed.take(np.arange(start, stop), mode="clip")


def _blocks(tensor: Tensor) -> Iterator[Array]:
    if tensor.compact or tensor.dtype == dtypes.STRING:
        listed, size, step = tensor.listed(), tensor.size, BLOCK_BYTES // tensor.dtype.itemsize
        return (_stretch(listed, start, min(start + step, size)) for start in range(0, size, step))
    return (np.frombuffer(block, tensor.dtype) for block in even_blocks(tensor.chunks() if tensor.size else ()))


def even_blocks(chunks: Iterable[bytes | memoryview]) -> Iterator[memoryview]:
    """The same bytes, cut at multiples of BLOCK_BYTES."""
    rest = memoryview(b"")
    for chunk in chunks:
        rest = memoryview(b"".join([rest, chunk]) if rest else chunk)
        while len(rest) >= BLOCK_BYTES:
            yield rest[:BLOCK_BYTES]
            rest = rest[BLOCK_BYTES:]
    if rest:
        yield rest


def _largest_difference(old: Array, new: Array) -> float | None:
    if old.tobytes() == new.tobytes():
        return None
    if dtypes.is_quantized(old.dtype):
        old, new = (block.view(dtypes.storage(block.dtype)) for block in (old, new))
    if old.dtype.kind in "iu":
        # Unsigned subtraction is exact even between the extremes of int64.
        return float((np.maximum(old, new).astype(np.uint64) - np.minimum(old, new).astype(np.uint64)).max())
    wide = np.complex128 if old.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        largest = float(np.abs(old.astype(wide) - new.astype(wide)).max())
        return _without_nan(old.astype(wide), new.astype(wide)) if math.isnan(largest) else largest


def _without_nan(old: Array, new: Array) -> float | None:
    """The largest difference between two blocks in which a NaN or an infinity spoils plain subtraction."""
    same_bits = (old.view(np.uint64) == new.view(np.uint64)).reshape(len(old), -1).all(axis=1)
    differing = ~(same_bits | (np.isnan(old) & np.isnan(new)))
    distances = np.abs(old[differing] - new[differing])
    return float(np.where(np.isnan(distances), np.inf, distances).max()) if differing.any() else None
