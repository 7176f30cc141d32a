"""Devices, and which of them each node runs on. A GPU is simulated: only its memory is accounted for."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias, cast

import numpy as np

from ....graph import Node
from ....graph.errors import listing
from ...config.arguments import expect
from ...config.parse import parse_size
from ..errors import RunError
from .allocators import Allocator, CpuAllocator, GpuAllocator, rounded_for_gpu

MAX_DEVICES = 1024  # of one kind
_NAME = re.compile(r"(?:^|/)(?:device:)?(?!job:|replica:|task:)([A-Za-z_]+)(?::(\d{1,9}|\*))?(?=/|$)")


class Device:
    """A CPU, or a simulated GPU. `memory_limit` is bytes, or a size such as "512MiB", for weights and tensors together.

    A run that would pass the limit, or that `allocator` refuses, raises OutOfMemoryError.
    """

    def __init__(self, name: str, *, memory_limit: int | str | None = None, allocator: Allocator | None = None) -> None:
        kind, number = _parsed(expect(name, str, "A device is a Device, or a name such as '/device:CPU:0'."))
        if kind not in ("CPU", "GPU"):
            raise RunError(f"{name!r} is not a device. Write one like '/device:CPU:0' or '/device:GPU:1'.")
        self.name, self.kind, self.number, self.is_gpu = name, kind, number or 0, kind == "GPU"
        self.memory_limit = None if memory_limit is None else _as_limit(memory_limit)
        # Only then does every run pay for the accounting.
        self.is_metered = memory_limit is not None or allocator is not None
        if allocator is None:
            allocator = GpuAllocator() if self.is_gpu else CpuAllocator()
        self.allocator = expect(allocator, Allocator, "Subclass regraft.Allocator.")

    def __repr__(self) -> str:
        return f"<Device {self.name}>"

    def charge(self, size: int) -> int:
        """The bytes that its allocator gives for a request."""
        return rounded_for_gpu(size) if self.is_gpu else size

    def shares_memory_with(self, other: Device) -> bool:
        return self is other or not (self.is_gpu or other.is_gpu)


DeviceList: TypeAlias = str | Device | Iterable[str | Device] | None


class Devices:
    """The devices of an executor. As in TensorFlow, a node that asks for none goes to the first GPU, or else CPU."""

    def __init__(self, given: DeviceList = None, counts: Mapping[str, int] | None = None, soft: bool = True) -> None:
        """If none is `given`, there are as many of each kind as `counts` says, or else one CPU."""
        counts = {"CPU": 1, **(counts or {})}
        if max(counts.values()) > MAX_DEVICES:
            raise RunError(f"device_count asks for {max(counts.values()):,} devices. Give at most {MAX_DEVICES:,}.")
        counted = (f"/device:{kind}:{number}" for kind in ("CPU", "GPU") for number in range(counts.get(kind, 0)))
        listed = [] if given is None else [given] if isinstance(given, str | Device) else list(given)
        self.all = [item if isinstance(item, Device) else Device(item) for item in dict.fromkeys(listed or counted)]
        if not self.all:
            raise RunError("There is no device to run on. Give device_count at least one.")
        if len({(device.kind, device.number) for device in self.all}) < len(self.all):
            raise RunError(f"Two of the devices {listing(device.name for device in self.all)} are the same one.")
        self.default = next((device for device in self.all if device.is_gpu), self.all[0])
        self._soft = soft

    def place(self, node: Node, default: Device) -> Device:
        request = node.device or next((peer.device for peer in node.colocated() if peer.device), "")
        kind, number = _parsed(request) if request else (None, None)
        if kind is None:
            return default
        of_kind = [device for device in (default, *self.all) if device.kind == kind]
        if fitting := [device for device in of_kind if number in (None, device.number)]:
            return fitting[0]
        if not self._soft:
            raise RunError(
                f"{node!r} asks for the device {request!r}, and there is only "
                f"{listing(device.name for device in self.all)}. Add that device, or allow soft placement."
            )
        return of_kind[0] if of_kind else default


def _parsed(name: str) -> tuple[str | None, int | None]:
    found = _NAME.search(name)
    if not found:
        return None, None
    return found[1].upper(), None if found[2] in (None, "*") else int(found[2])


def _as_limit(limit: object) -> int:
    size = parse_size(limit) if isinstance(limit, str) else limit
    if not isinstance(size, int | float | np.integer) or not 0 <= size < math.inf:
        raise RunError(f"A memory limit is a number of bytes, or a size such as '512MiB', not {limit!r}.")
    return int(cast(float, size))
