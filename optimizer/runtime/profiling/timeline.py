"""A measured run as JSON: its statistics, and its timeline in the Chrome trace format."""

from __future__ import annotations

from typing import Any

from . import cost_model
from .cost_model import CostModel
from .step_stats import Measurement

FORMAT_VERSION = 1


def statistics(measurement: Measurement, models: dict[str, CostModel]) -> dict[str, Any]:
    devices = {
        name: {"peak_bytes": u.peak_bytes, "persistent_bytes": u.persistent_bytes, "scratch_bytes": u.scratch_bytes}
        for name, u in measurement.devices.items()
    }
    nodes = cost_model.as_json(models)
    return {
        "format_version": FORMAT_VERSION,
        "microseconds": measurement.microseconds,
        "devices": devices,
        "nodes": nodes,
    }


def chrome_trace(measurement: Measurement) -> dict[str, Any]:
    """The run as a Chrome trace. Each device is a process, with a track of nodes and a counter of live bytes."""
    processes = {name: number for number, name in enumerate(measurement.devices, 1)}
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", "pid": number, "args": {"name": name}} for name, number in processes.items()
    ]
    shown: dict[str, int] = {}
    for event in measurement.events:
        span = {"ph": "X", "name": event.name, "cat": event.op, "ts": event.start, "dur": event.duration}
        events.append({**span, "pid": processes[event.device], "tid": 1, "args": {"op": event.op}})
        for device, live in event.live_bytes.items():
            if shown.get(device) != live:
                shown[device], end = live, event.start + event.duration
                events.append(
                    {"ph": "C", "name": "memory", "pid": processes[device], "ts": end, "args": {"bytes": live}}
                )
    return {"traceEvents": events, "displayTimeUnit": "ms", "otherData": {"format_version": FORMAT_VERSION}}
