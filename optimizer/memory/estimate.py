"""What an estimator finds."""

from __future__ import annotations

import itertools

from attrs import define, frozen


@define
class Lifetime:
    """A tensor's buffer, alive from the step `birth` to the step `death`, both included.

    Where a result is written over an input, the input's lifetime ends with the step before.
    """

    tensor: str  # in a function, after the names of the calls that led there
    op: str
    type: str  # such as float32[1,224,224,3]
    bytes: int
    birth: int
    death: int = -1
    last_reader: str | None = None  # the last node to read it or an alias of it
    fed: bool = False  # a feed lives through the whole run, since its caller holds it


@frozen
class DeviceEstimate:
    peak_bytes: int  # the most that fed and computed tensors hold at once
    persistent_bytes: int  # constants and variables
    peak_step: int  # the first step to reach the peak
    live: list[Lifetime]  # at that step, largest first
    timeline: list[Lifetime]  # in order of birth
    bytes_by_step: list[int]
    file_order_peak_bytes: int | None  # if the nodes ran in the file's order; None if that was not asked for


def bytes_by_step(timeline: list[Lifetime], steps: int) -> list[int]:
    changes = [0] * (steps + 1)
    for lifetime in timeline:
        changes[lifetime.birth] += lifetime.bytes
        changes[lifetime.death + 1] -= lifetime.bytes
    return list(itertools.accumulate(changes[:steps]))


def alive_at(timeline: list[Lifetime], step: int) -> list[Lifetime]:
    """Largest first."""
    live = (lifetime for lifetime in timeline if lifetime.birth <= step <= lifetime.death)
    return sorted(live, key=lambda lifetime: -lifetime.bytes)


@frozen
class Assumption:
    text: str
    nodes: list[str]  # those to blame


@frozen
class Estimate:
    devices: dict[str, DeviceEstimate]
    steps: list[str]  # the node of each step; step 0 is the feeding, and has no name
    flops: dict[str, int]  # by op type, most first
    assumptions: list[Assumption]
    feeds: dict[str, tuple[int, ...]]  # the shape that each feed was taken to have
    unsettled: dict[str, tuple[int | None, ...] | None]  # the feeds whose shapes were guessed, as far as they are known

    @property
    def exact(self) -> bool:
        """Whether a run would measure these very figures."""
        return not self.assumptions

    @property
    def peak_bytes(self) -> int:
        """On the device that needs most."""
        return max(device.peak_bytes for device in self.devices.values())

    @property
    def persistent_bytes(self) -> int:
        """On all devices together."""
        return sum(device.persistent_bytes for device in self.devices.values())
