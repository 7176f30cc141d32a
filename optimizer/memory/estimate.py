"""What an estimator finds."""

from __future__ import annotations

import itertools

from attrs import define, frozen

from ...graph import TensorType
from ..config.parse import ShapeSpec


@define(eq=False)
class Lifetime:
    """A tensor's buffer, alive from the step `birth` to the step `death`, both included.

    Where a result is written over an input, the input's lifetime ends with the step before.
    """

    tensor: str  # in a function, after the names of the calls that led there
    op: str
    type: TensorType
    bytes: int
    birth: int
    death: int = -1
    last_reader: str | None = None  # the last node to read it or an alias of it
    fed: bool = False  # a feed lives through the whole run, since its caller holds it


@frozen
class DeviceEstimate:
    timeline: list[Lifetime]  # in order of birth
    bytes_by_step: list[int]
    persistent_bytes: int  # constants and variables
    file_order_peak_bytes: int | None = None  # if the nodes ran in the file's order; only the exact method can tell
    fetched_bytes: int | None = None  # which a run holds to its end, and the classic method does not

    @property
    def peak_bytes(self) -> int:
        """The most that fed and computed tensors hold at once."""
        return max(self.bytes_by_step)

    @property
    def peak_step(self) -> int:
        """The first to reach the peak."""
        return self.bytes_by_step.index(self.peak_bytes)

    @property
    def live(self) -> list[Lifetime]:
        """At the peak, largest first."""
        step = self.peak_step
        live = (lifetime for lifetime in self.timeline if lifetime.birth <= step <= lifetime.death)
        return sorted(live, key=lambda lifetime: -lifetime.bytes)


def bytes_by_step(timeline: list[Lifetime], steps: int) -> list[int]:
    changes = [0] * (steps + 1)
    for lifetime in timeline:
        changes[lifetime.birth] += lifetime.bytes
        changes[lifetime.death + 1] -= lifetime.bytes
    return list(itertools.accumulate(changes[:steps]))


@frozen
class Assumption:
    text: str
    nodes: list[str]  # those to blame


@frozen
class Budget:
    """A memory budget. It is each device's own, and must hold constants and variables as well as the peak."""

    bytes: int
    needed_bytes: int  # on the device that needs most
    batch: int | None  # of the estimate itself
    batch_inputs: list[str]  # those whose first dimension it is
    largest_batch: int | None = None  # 0 if not even one fits; None if there is none to find
    largest_batch_exact: bool = False
    note: str | None = None  # why there is none to find

    @property
    def fits(self) -> bool:
        return self.needed_bytes <= self.bytes


@frozen
class Estimate:
    method: str
    devices: dict[str, DeviceEstimate]
    steps: list[str]  # the node of each step; step 0 is the feeding, and has no name
    flops: dict[str, int]  # by op type, most first
    assumptions: list[Assumption]
    feeds: dict[str, tuple[int, ...]]  # the shape that each feed was taken to have
    unsettled: dict[str, ShapeSpec | None]  # the feeds whose shapes were guessed, as far as they are known
    budget: Budget | None = None
    tensorflow: Estimate | None = None  # the same run as TensorFlow does it on one thread, scratch space included
    observed: bool = False  # whether the model was run, to learn what depends on data

    @property
    def promised(self) -> Estimate:
        """The estimate that budgets and headlines use: TensorFlow's, where the method gives one."""
        return self.tensorflow or self

    @property
    def tensorflow_peak_bytes(self) -> int | None:
        return self.tensorflow and self.tensorflow.peak_bytes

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
