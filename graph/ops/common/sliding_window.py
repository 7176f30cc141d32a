"""The geometry of a window that slides over a tensor, for convolutions, pools and patches."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
from attrs import evolve, frozen
from numpy.lib.stride_tricks import as_strided

from ...errors import ShapeError
from ...tensors import dims
from ...tensors.dims import Dim
from ...tensors.dtypes import Array

Slices: TypeAlias = tuple[slice, ...]


@frozen
class Slide:
    """How a window moves along one axis. `length` is the axis's size, and `taps` the window's."""

    stride: int = 1
    dilation: int = 1
    padding: tuple[int, int] | None = (0, 0)  # None is SAME
    crops: bool = False  # whether SAME centres windows that leave part of the axis over, by padding negatively

    def span(self, taps: int) -> int:
        return (taps - 1) * self.dilation + 1

    def count(self, length: int, taps: int) -> int:
        """In how many places the window stands."""
        if self.padding is None:
            return -(-length // self.stride)
        room = length + sum(self.padding) - self.span(taps) + self.stride
        if room <= -self.stride:  # TensorFlow's division rounds towards zero, so a near miss is an empty result
            raise ShapeError(f"a window of {self.span(taps)} does not fit in a dimension of {length}")
        return max(room, 0) // self.stride

    def output(self, length: Dim, taps: Dim) -> Dim:
        """The same, for sizes that may not be known."""
        if self.padding is None:
            return self.count(length, 1) if isinstance(length, int) else dims.quotient(length, self.stride)
        if not isinstance(taps, int):
            return None
        if isinstance(length, int):
            return self.count(length, taps)
        return length if self.stride == 1 and sum(self.padding) == self.span(taps) - 1 else None

    def pads(self, length: int, taps: int) -> tuple[int, int]:
        if self.padding is not None:
            return self.padding
        needed = (self.count(length, taps) - 1) * self.stride + self.span(taps) - length
        if needed < 0 and not self.crops:
            return 0, 0
        before = needed // 2 if needed >= 0 else -(-needed // 2)
        return before, needed - before

    def reaches(self, length: int, taps: int) -> Iterator[tuple[int, slice, slice]]:
        """Each tap that ever misses the padding, with the outputs for which it does and the inputs it then reads."""
        before, last = self.pads(length, taps)[0], self.count(length, taps) - 1
        first_tap = max((before - last * self.stride) // self.dilation, 0)
        for tap in range(first_tap, min(taps, (before + length) // self.dilation + 1)):
            offset = tap * self.dilation - before
            low, high = max(-(offset // self.stride), 0), min((length - 1 - offset) // self.stride, last)
            if low <= high:
                read = slice(low * self.stride + offset, high * self.stride + offset + 1, self.stride)
                yield tap, slice(low, high + 1), read


def slides(
    rank: int, strides: Sequence[int], padding: str, explicit: Sequence[int] = (), dilations: Sequence[int] = ()
) -> tuple[Slide, ...]:
    """One Slide for each axis, from an op's attributes."""
    dilations = dilations or [1] * rank
    for name, values in (("strides", strides), ("dilations", dilations)):
        if len(values) != rank or min(values) < 1:
            raise ShapeError(f"{name} must be {rank} positive numbers, not {list(values)}")
    if padding == "EXPLICIT":
        if len(explicit) != 2 * rank or min(explicit) < 0:
            raise ShapeError(f"explicit_paddings must be {2 * rank} numbers, none negative, not {list(explicit)}")
        return tuple(map(Slide, strides, dilations, zip(explicit[::2], explicit[1::2], strict=True)))
    if padding not in ("SAME", "VALID"):
        raise ShapeError(f"padding must be SAME, VALID or EXPLICIT, not {padding!r}")
    if explicit:
        raise ShapeError("explicit_paddings must be empty unless the padding is EXPLICIT")
    return tuple(map(Slide, strides, dilations, [None if padding == "SAME" else (0, 0)] * rank))


def cropping(moves: Sequence[Slide]) -> tuple[Slide, ...]:
    """Under SAME, with a stride longer than the window, TensorFlow's forward 3-D ops skip the start of an axis.

    Its 2-D ops do not, and nor do any gradients.
    """
    return tuple(evolve(move, crops=True) for move in moves)


def is_channels_first(data_format: str) -> bool:
    if data_format not in ("NHWC", "NDHWC", "CHANNELS_LAST", "NCHW", "NCDHW", "CHANNELS_FIRST"):
        raise ShapeError(f"the data format {data_format!r} is not supported")
    return data_format in ("NCHW", "NCDHW", "CHANNELS_FIRST")


def reaches(
    moves: Sequence[Slide], lengths: Sequence[int], window: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], Slices, Slices]]:
    """Slide.reaches over several axes, in the window's row-major order."""
    for axes in itertools.product(*map(Slide.reaches, moves, lengths, window)):
        tap, written, read = zip(*axes, strict=True)
        yield tap, written, read


def patches(x: Array, moves: Sequence[Slide], window: Sequence[int]) -> Array:
    """Of x[batch, *space, channel], padded with zeros, the view [batch, *place, *tap, channel]."""
    space = x.shape[1:-1]
    places = tuple(map(Slide.count, moves, space, window))
    x = _zero_padded(x, list(map(Slide.pads, moves, space, window)))
    steps = list(zip(moves, x.strides[1:-1], strict=True))
    between_places = [move.stride * step for move, step in steps]
    between_taps = [move.dilation * step for move, step in steps]
    shape = (x.shape[0], *places, *window, x.shape[-1])
    return as_strided(x, shape, (x.strides[0], *between_places, *between_taps, x.strides[-1]), writeable=False)


def _zero_padded(x: Array, pads: list[tuple[int, int]]) -> Array:
    """Contiguous. Only the border is cleared, and without the overhead of np.pad, which small images would feel."""
    x = x[:, *(slice(max(-before, 0), None) for before, _ in pads)]
    pads = [(max(before, 0), max(after, 0)) for before, after in pads]
    if not any(map(any, pads)):
        return np.ascontiguousarray(x)
    axes = list(zip(x.shape[1:-1], pads, strict=True))
    padded = np.empty((x.shape[0], *(length + sum(pad) for length, pad in axes), x.shape[-1]), x.dtype)
    inside: Slices = (slice(None),)
    for length, (before, _) in axes:
        padded[(*inside, slice(before))] = 0
        padded[(*inside, slice(before + length, None))] = 0
        inside += (slice(before, before + length),)
    padded[inside] = x
    return padded
