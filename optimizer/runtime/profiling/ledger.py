"""The buffers that measured runs have seen. Each is charged to an allocator until NumPy really lets go of it."""

from __future__ import annotations

import itertools
import math
import weakref
from collections import Counter
from collections.abc import Iterable
from functools import partial

import numpy as np
from attrs import define

from ....graph.tensors import dtypes
from ....graph.tensors.dtypes import Array
from ..devices.allocators import Allocator, Handle, TrackingAllocator
from ..devices.placement import Device
from ..errors import OutOfMemoryError

ALIGNMENT = 64
LARGEST_SHOWN = 5


@define
class Usage:
    """A device's bytes in one run."""

    live_bytes: int = 0
    peak_bytes: int = 0  # of fed and computed tensors
    persistent_bytes: int = 0  # of constants and variables
    scratch_bytes: int = 0  # the most that one kernel took while it ran, beyond its outputs


@define(eq=False)
class Entry:
    name: str  # of the tensor that first held the buffer
    device: Device
    allocator: Allocator
    handle: Handle
    id: int
    bytes: int
    usage: Usage | None  # None for a buffer that outlives runs
    watch: weakref.ref[Array]


class Ledger:
    """One session's buffers. It gives out the allocation ids, since CPUs share buffers but not allocators."""

    def __init__(self, devices: Iterable[Device]) -> None:
        self.allocators = {device: TrackingAllocator(device.allocator, keep_records=False) for device in devices}
        self._usage = {device: Usage() for device in self.allocators}
        self._persistent = dict.fromkeys(self.allocators, 0)
        self._entries: dict[int, Entry] = {}
        self._ids = itertools.count(1)

    def begin_run(self) -> dict[Device, Usage]:
        self._usage = {device: Usage() for device in self.allocators}
        return self._usage

    def find(self, array: Array) -> Entry | None:
        return self._entries.get(id(owner(array)))

    def enter(
        self,
        array: Array,
        device: Device,
        node: str,
        port: int = 0,
        *,
        persistent: bool = False,
        through: Allocator | None = None,
    ) -> Entry | None:
        """Returns the entry of an array's buffer, and charges it if it is new. An empty tensor or a handle has none."""
        buffer = owner(array)
        entry = self._entries.get(id(buffer))
        if entry is not None or not (size := tensor_bytes(buffer)):
            return entry
        allocator, usage, limit = through or self.allocators[device], self._usage[device], device.memory_limit
        # A weight stays for later runs, so it needs room beside this run's peak even if it is first read after that.
        used = self._persistent[device] + (usage.peak_bytes if persistent else usage.live_bytes)
        room = math.inf if limit is None else limit - used
        handle = allocator.allocate(ALIGNMENT, size) if device.charge(size) <= room else None
        if handle is None:
            raise self._out_of_memory(device, node, size, used, over_limit=device.charge(size) > room)
        if (taken := allocator.block(handle).allocated) > room:
            allocator.free(handle)
            raise self._out_of_memory(device, node, taken, used, over_limit=True)
        name, watch = f"{node}:{port}" if port else node, weakref.ref(buffer, partial(self._release, id(buffer)))
        entry = Entry(name, device, allocator, handle, next(self._ids), taken, None if persistent else usage, watch)
        self._entries[id(buffer)] = entry
        if persistent:
            self._persistent[device] += taken
        else:
            usage.live_bytes += taken
            usage.peak_bytes = max(usage.peak_bytes, usage.live_bytes)
        return entry

    def release(self, *, persistent_too: bool = False) -> None:
        """Give back what a run's results, or the traceback of its error, would otherwise keep charged."""
        for key, entry in self._entries.copy().items():
            if entry.usage or persistent_too:
                self._release(key)

    def _release(self, key: int, _watch: object = None) -> None:
        if entry := self._entries.pop(key, None):
            entry.allocator.free(entry.handle)
            if entry.usage:
                entry.usage.live_bytes -= entry.bytes
            else:
                self._persistent[entry.device] -= entry.bytes

    def _out_of_memory(self, device: Device, node: str, size: int, used: int, *, over_limit: bool) -> OutOfMemoryError:
        live = Counter[str]()
        for entry in self._entries.copy().values():
            if entry.device is device:
                live[entry.name] += entry.bytes
        largest = dict(live.most_common(LARGEST_SHOWN))
        cause = (
            f"{used:,} of its limit of {device.memory_limit:,} are taken"
            if over_limit
            else f"the allocator {device.allocator.name!r} refuses with {used:,} taken"
        )
        tensors = ", ".join(f"{name!r} ({count:,} bytes)" for name, count in largest.items())
        message = f"{device.name} is out of memory: {node!r} asks for {size:,} bytes, and {cause}."
        return OutOfMemoryError(message + f" The largest live tensors: {tensors}." * bool(largest), node, size, largest)


def owner(array: Array) -> Array:
    """The array that a view is of."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def tensor_bytes(array: Array) -> int:
    """A value's bytes. A string takes a pointer and its text; a handle nothing, as its contents count separately."""
    if not array.dtype.hasobject:
        return array.nbytes
    return array.nbytes + sum(map(len, array.flat)) if array.dtype == dtypes.STRING else 0
