"""An estimate as JSON."""

from __future__ import annotations

from typing import Any

from attrs import asdict

from ...graph.ir.graph import split_name
from ...graph.tensors import dims, dtypes
from .advice import advice
from .estimate import DeviceEstimate, Estimate, Lifetime

FORMAT_VERSION = 1


def as_json(estimate: Estimate) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "method": estimate.method,
        "exact": estimate.exact,
        "peak_bytes": estimate.peak_bytes,
        "persistent_bytes": estimate.persistent_bytes,
        "tensorflow_peak_bytes": estimate.tensorflow_peak_bytes,
        "devices": {
            name: _device(device, estimate.steps) | _in_tensorflow(estimate.tensorflow, name)
            for name, device in estimate.devices.items()
        },
        "feeds": {name: list(shape) for name, shape in estimate.feeds.items()},
        "flops": dict(estimate.flops),
        "assumptions": [asdict(assumption) for assumption in estimate.assumptions],
        "advice": advice(estimate),
        "budget": estimate.budget and {**asdict(estimate.budget), "fits": estimate.budget.fits},
    }


def _device(device: DeviceEstimate, steps: list[str]) -> dict[str, Any]:
    return {
        "peak_bytes": device.peak_bytes,
        "persistent_bytes": device.persistent_bytes,
        "file_order_peak_bytes": device.file_order_peak_bytes,
        "fetched_bytes": device.fetched_bytes,
        "peak_at": steps[device.peak_step] or None,
        "live": [_tensor(lifetime) for lifetime in device.live],
    }


def _in_tensorflow(estimate: Estimate | None, name: str) -> dict[str, Any]:
    found = _device(estimate.devices[name], estimate.steps) if estimate else {}
    return {f"tensorflow_{key}": found.get(key) for key in ("peak_bytes", "peak_at", "live")}


def _tensor(lifetime: Lifetime) -> dict[str, Any]:
    (node, port), shape = split_name(lifetime.tensor), lifetime.type.shape
    return {
        "tensor": f"{node}:{port or 0}",
        "bytes": lifetime.bytes,
        "op": lifetime.op,
        "dtype": dtypes.name(lifetime.type.dtype),
        "shape": None if shape is None else list(map(dims.known, shape)),
        "last_reader": lifetime.last_reader,
        "fed": lifetime.fed,
    }
