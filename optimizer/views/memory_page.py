"""The page that plots memory over a run."""

from __future__ import annotations

from typing import Any

from ..memory.advice import advice
from ..memory.estimate import Estimate, Lifetime
from ..memory.layers import kept_for_backward, live_layers
from . import memory_text
from .page import render_page
from .printable import printable

MAX_LAYERS = 30


def memory_page(estimate: Estimate, title: str) -> str:
    budget, promised = estimate.budget, estimate.promised
    kept = kept_for_backward(promised)
    data = {
        "steps": [printable(name) for name in promised.steps],
        "devices": [_device_data(promised, name, kept) for name in promised.devices],
        "budget": budget and budget.bytes,
    }
    busiest = max(promised.devices.values(), key=lambda device: device.peak_bytes)
    return render_page(
        "memory.html",
        title=title,
        estimate=promised,
        executor_peak=estimate.tensorflow and estimate.peak_bytes,
        backward=sum(item.bytes for item in busiest.live if item in kept),
        inputs=memory_text.inputs(estimate),
        certainty=memory_text.certainty(estimate),
        caveats=memory_text.assumptions(estimate) + advice(estimate),
        fits=budget and budget.fits,
        verdict=budget and " ".join([memory_text.verdict(budget, estimate.exact), *memory_text.way_out(estimate)]),
        data=data,
    )


def _device_data(estimate: Estimate, name: str, kept: set[Lifetime]) -> dict[str, Any]:
    device = estimate.devices[name]
    layers = memory_text.with_rest(live_layers(estimate, device), MAX_LAYERS)
    return {
        "name": printable(name),
        "weights": device.persistent_bytes,
        "peakStep": device.peak_step,
        "totals": device.bytes_by_step,
        "tensors": [_tensor_data(item, item in kept) for item in device.timeline],
        "layers": [[printable(layer.name), layer.bytes, len(layer.tensors)] for layer in layers],
    }


def _tensor_data(item: Lifetime, is_kept: bool) -> list[Any]:
    words = item.tensor, repr(item.type), memory_text.reader(item)
    return [item.bytes, item.birth, item.death, *map(printable, words), int(is_kept)]
