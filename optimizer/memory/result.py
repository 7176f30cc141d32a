"""What `estimate_memory` returns."""

from __future__ import annotations

from typing import Any

from attrs import asdict, frozen

from ...graph.graph import split_name
from .advice import feed_advice
from .budget import Budget
from .classic import ClassicDeviceEstimate
from .estimate import DeviceEstimate, Estimate, Lifetime

FORMAT_VERSION = 1


@frozen(repr=False)
class MemoryEstimate(Estimate):
    method: str
    budget: Budget | None

    @property
    def advice(self) -> list[str]:
        """The options that would settle what is unknown of the inputs."""
        return feed_advice(self.unsettled)

    @property
    def report(self) -> dict[str, Any]:
        """What `regraft memory --json` prints."""
        return {
            "format_version": FORMAT_VERSION,
            "method": self.method,
            "exact": self.exact,
            "peak_bytes": self.peak_bytes,
            "persistent_bytes": self.persistent_bytes,
            "devices": {name: self._device_report(device) for name, device in self.devices.items()},
            "feeds": {name: list(shape) for name, shape in self.feeds.items()},
            "flops": self.flops,
            "assumptions": [asdict(assumption) for assumption in self.assumptions],
            "advice": self.advice,
            "budget": self.budget and {**asdict(self.budget), "fits": self.budget.fits},
        }

    def html(self, title: str = "Memory") -> str:
        """A self-contained page that plots memory over the run."""
        from ..views.memory_page import memory_page

        return memory_page(self, title)

    def _repr_html_(self) -> str:
        from ..views.page import notebook_frame

        return notebook_frame(self.html())

    def __str__(self) -> str:
        from ..views.memory_text import headline

        return headline(self)

    def __repr__(self) -> str:
        return f"<MemoryEstimate: {self}>"

    def _device_report(self, device: DeviceEstimate) -> dict[str, Any]:
        return {
            "peak_bytes": device.peak_bytes,
            "persistent_bytes": device.persistent_bytes,
            **({"fetched_bytes": device.fetched_bytes} if isinstance(device, ClassicDeviceEstimate) else {}),
            "file_order_peak_bytes": device.file_order_peak_bytes,
            "peak_at": self.steps[device.peak_step],
            "live": [_tensor_report(lifetime) for lifetime in device.live],
        }


def _tensor_report(lifetime: Lifetime) -> dict[str, Any]:
    node, port = split_name(lifetime.tensor)
    return {
        "tensor": f"{node}:{port or 0}",
        "bytes": lifetime.bytes,
        "op": lifetime.op,
        "type": lifetime.type,
        "last_reader": lifetime.last_reader,
        "fed": lifetime.fed,
    }
