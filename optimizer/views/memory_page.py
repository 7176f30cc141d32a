"""The page that plots memory over a run."""

from __future__ import annotations

from typing import Any

from ..memory.advice import advice
from ..memory.estimate import DeviceEstimate, Estimate, Lifetime
from . import memory_text
from .page import render_page
from .printable import printable


def memory_page(estimate: Estimate, title: str) -> str:
    budget = estimate.budget
    data = {
        "steps": [printable(name) for name in estimate.steps],
        "devices": [_device_data(name, device) for name, device in estimate.devices.items()],
        "budget": budget and budget.bytes,
    }
    busiest = max(estimate.devices.values(), key=lambda device: device.peak_bytes)
    return render_page(
        "memory.html",
        title=title,
        estimate=estimate,
        file_order=busiest.file_order_peak_bytes,
        inputs=memory_text.inputs(estimate),
        certainty=memory_text.certainty(estimate),
        caveats=memory_text.assumptions(estimate) + advice(estimate),
        verdict=budget and memory_text.verdict(budget, estimate.exact),
        count=memory_text.count,
        data=data,
    )


def _device_data(name: str, device: DeviceEstimate) -> dict[str, Any]:
    return {
        "name": printable(name),
        "weights": device.persistent_bytes,
        "peakStep": device.peak_step,
        "totals": device.bytes_by_step,
        "tensors": list(map(_tensor_data, device.timeline)),
    }


def _tensor_data(item: Lifetime) -> list[Any]:
    words = item.tensor, repr(item.type), memory_text.reader(item)
    return [item.bytes, item.birth, item.death, *map(printable, words)]
