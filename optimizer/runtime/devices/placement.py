"""Devices, and which of them each node runs on. A GPU is simulated: only its memory is accounted for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from attrs import field, frozen

from ....graph import Node
from ....graph.errors import listing
from ..errors import RunError
from .allocators import Allocator, GpuAllocator, cpu_allocator, rounded_for_gpu

MAX_DEVICES = 1024  # of one kind
_NAME = re.compile(r"(?:^|/)(?:device:)?(?!job:|replica:|task:)([A-Za-z_]+)(?::(\d{1,9}|\*))?(?=/|$)")


@frozen(eq=False)
class Device:
    name: str
    kind: str
    number: int
    _gpu_allocator: GpuAllocator = field(init=False, factory=GpuAllocator, repr=False)

    @property
    def is_gpu(self) -> bool:
        return self.kind == "GPU"

    def allocator(self) -> Allocator:
        """The CPU's is asked for anew each time, since full statistics may have been turned on since."""
        return self._gpu_allocator if self.is_gpu else cpu_allocator()

    def charge(self, size: int) -> int:
        """The bytes that its allocator gives for a request."""
        return rounded_for_gpu(size) if self.is_gpu else size

    def shares_memory_with(self, other: Device) -> bool:
        return self is other or not (self.is_gpu or other.is_gpu)


class Devices:
    """The devices of an executor. As in TensorFlow, a node that asks for none goes to the first GPU, or else CPU."""

    def __init__(
        self, names: Iterable[str] | None = None, counts: Mapping[str, int] | None = None, soft: bool = True
    ) -> None:
        """Without `names`, there are as many of each kind as `counts` says, or else one CPU."""
        counts = {"CPU": 1, **(counts or {})}
        if max(counts.values()) > MAX_DEVICES:
            raise RunError(f"device_count asks for {max(counts.values()):,} devices. Give at most {MAX_DEVICES:,}.")
        counted = (f"/device:{kind}:{number}" for kind in ("CPU", "GPU") for number in range(counts.get(kind, 0)))
        self.all = [_device(name) for name in dict.fromkeys(names or counted)]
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


def _device(name: str) -> Device:
    kind, number = _parsed(name)
    if kind not in ("CPU", "GPU"):
        raise RunError(f"{name!r} is not a device. Write one like '/device:CPU:0' or '/device:GPU:1'.")
    return Device(name, kind, number or 0)
