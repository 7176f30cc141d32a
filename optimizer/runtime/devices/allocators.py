"""Allocators. They keep the accounts; the bytes themselves are NumPy's."""

from __future__ import annotations

import itertools
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import NamedTuple, TypeAlias

from attrs import define

from ..errors import RunError

GPU_GRANULE = 256
Handle: TypeAlias = Hashable  # stands for one allocation


class Block(NamedTuple):
    requested: int
    allocated: int
    id: int  # 0 if the allocator has none to give


class Sizes(NamedTuple):
    total: int
    peak: int
    live: int


class Record(NamedTuple):
    bytes: int  # negative for a free
    microseconds: int


@define
class Statistics:
    allocations: int = 0
    largest_bytes: int = 0

    def count(self, size: int) -> None:
        self.allocations += 1
        self.largest_bytes = max(self.largest_bytes, size)


UNKNOWN_BLOCK = Block(0, 0, 0)


class Allocator(ABC):
    """A device's source of memory. A subclass defines `allocate` and `free`, and `block` if it `tracks_sizes`."""

    name = "allocator"
    statistics: Statistics | None = None
    tracks_sizes = False

    @abstractmethod
    def allocate(self, alignment: int, size: int) -> Handle | None:
        """Returns any hashable object as the handle, or None when out of memory."""

    @abstractmethod
    def free(self, handle: Handle | None) -> None: ...

    def block(self, handle: Handle) -> Block:
        """The sizes and id of a live handle, from an allocator that tracks sizes."""
        raise RunError(f"The allocator {self.name!r} does not track sizes.")

    def true_size(self, handle: Handle) -> int:
        """The bytes that a handle really takes, or 0 if unknown. An allocator that tracks no sizes may still know."""
        return Block(*self.block(handle)).allocated if self.tracks_sizes else 0


class CpuAllocator(Allocator):
    def __init__(self) -> None:
        self.name = "cpu"
        self.statistics = self._counts = Statistics()

    def allocate(self, alignment: int, size: int) -> Handle | None:
        self._counts.count(size)
        return object()

    def free(self, handle: Handle | None) -> None:
        """Do nothing: this allocator keeps no record of a handle."""


class GpuAllocator(Allocator):
    tracks_sizes = True

    def __init__(self) -> None:
        self.name = "gpu"
        self.statistics = self._counts = Statistics()
        self._blocks: dict[Handle | None, Block] = {}
        self._ids = itertools.count(1)

    def allocate(self, alignment: int, size: int) -> Handle | None:
        handle = object()
        self._blocks[handle] = Block(size, rounded_for_gpu(size), next(self._ids))
        self._counts.count(rounded_for_gpu(size))
        return handle

    def free(self, handle: Handle | None) -> None:
        self._blocks.pop(handle, None)

    def block(self, handle: Handle) -> Block:
        return self._blocks.get(handle, UNKNOWN_BLOCK)


class TrackingAllocator(Allocator):
    """Counts what passes through it to another allocator, by default a plain CPU one.

    If that one tracks sizes, its figures are used. If not, `local` asks for a table of sizes here; without one, what
    a free gives back is not known, so only the total is counted.
    """

    def __init__(self, inner: Allocator | None = None, local: bool = True, *, keep_records: bool = True) -> None:
        inner = CpuAllocator() if inner is None else inner
        self.name, self.statistics = inner.name, inner.statistics
        self.tracks_sizes = inner.tracks_sizes or local
        self._inner = inner
        self._delegated = inner.tracks_sizes
        self._blocks: dict[Handle, Block] = {}
        self._ids = itertools.count(1)
        self._total = self._peak = self._live = 0
        self._records: list[Record] = []
        self._keep_records = keep_records
        self._taken = False
        self._lock = threading.RLock()  # a free may come from a finalizer, in the middle of another call

    def allocate(self, alignment: int, size: int) -> Handle | None:
        if self._taken:
            raise RunError("This tracking allocator's records were taken, so it allocates no more.")
        handle = self._inner.allocate(alignment, size)
        if handle is None:
            return None
        with self._lock:
            if self.tracks_sizes:
                block = self._blocks[handle] = self._new_block(handle, size)
                size = block.allocated
                self._live += size
                self._peak = max(self._peak, self._live)
            self._total += size
            self._record(size)
        return handle

    def free(self, handle: Handle | None) -> None:
        if handle is None:
            return
        with self._lock:
            if block := self._blocks.pop(handle, None):
                self._live -= block.allocated
                self._record(-block.allocated)
        self._inner.free(handle)

    def block(self, handle: Handle) -> Block:
        if self._delegated:
            return Block(*self._inner.block(handle))
        return self._blocks.get(handle, UNKNOWN_BLOCK) if self.tracks_sizes else super().block(handle)

    def sizes(self) -> Sizes:
        with self._lock:
            return Sizes(self._total, self._peak, self._live)

    def records(self) -> list[Record]:
        with self._lock:
            return list(self._records)

    def take_records(self) -> list[Record]:
        """Hand over the records. The allocator then allocates no more, but live handles can still be freed."""
        with self._lock:
            records, self._records, self._taken = self._records, [], True
        return records

    def _new_block(self, handle: Handle, size: int) -> Block:
        if self._delegated:
            return Block(*self._inner.block(handle))
        return Block(size, max(size, self._inner.true_size(handle)), next(self._ids))

    def _record(self, size: int) -> None:
        if self._keep_records:
            self._records.append(Record(size, microseconds()))


def rounded_for_gpu(size: int) -> int:
    return -(-size // GPU_GRANULE) * GPU_GRANULE


def microseconds() -> int:
    return time.perf_counter_ns() // 1000
