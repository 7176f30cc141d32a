"""The buffers that measured runs have seen. Each is charged to an allocator until NumPy really lets go of it."""

from __future__ import annotations

import weakref
from functools import partial

import numpy as np
from attrs import define

from ....graph.tensors import dtypes
from ....graph.tensors.dtypes import Array
from ..devices.allocators import Allocator, Handle
from ..errors import RunError

ALIGNMENT = 64


@define
class Usage:
    """A device's bytes in one run."""

    live_bytes: int = 0
    peak_bytes: int = 0  # of fed and computed tensors
    persistent_bytes: int = 0  # of constants and variables
    scratch_bytes: int = 0  # the most that one kernel took while it ran, beyond its outputs


@define(eq=False)
class Entry:
    allocator: Allocator
    handle: Handle
    id: int
    bytes: int
    usage: Usage | None  # None for a buffer that outlives runs
    watch: weakref.ref[Array]


class Ledger:
    def __init__(self) -> None:
        self._entries: dict[int, Entry] = {}

    def find(self, array: Array) -> Entry | None:
        return self._entries.get(id(owner(array)))

    def enter(self, array: Array, allocator: Allocator, usage: Usage | None) -> Entry | None:
        """The entry of an array's buffer, made if it is new. An empty tensor or a handle has none."""
        buffer = owner(array)
        entry = self._entries.get(id(buffer))
        if entry is None and (size := tensor_bytes(buffer)):
            handle = allocator.allocate(ALIGNMENT, size)
            if handle is None:
                raise RunError(f"The allocator {allocator.name!r} is out of memory.")
            block, watch = allocator.block(handle), weakref.ref(buffer, partial(self._release, id(buffer)))
            entry = self._entries[id(buffer)] = Entry(allocator, handle, block.id, block.allocated, usage, watch)
            if usage:
                usage.live_bytes += entry.bytes
                usage.peak_bytes = max(usage.peak_bytes, usage.live_bytes)
        return entry

    def _release(self, key: int, _watch: object) -> None:
        entry = self._entries.pop(key)
        entry.allocator.free(entry.handle)
        if entry.usage:
            entry.usage.live_bytes -= entry.bytes


def owner(array: Array) -> Array:
    """The array that a view is of."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def tensor_bytes(array: Array) -> int:
    """A string takes a pointer and its text. A handle takes nothing; what it holds is counted by itself."""
    if not array.dtype.hasobject:
        return array.nbytes
    return array.nbytes + sum(map(len, array.flat)) if array.dtype == dtypes.STRING else 0
