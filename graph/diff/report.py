"""A comparison as JSON."""

from __future__ import annotations

import math
from typing import Any

from .changes import Change, Comparison, Kind, Remark, subject

FORMAT_VERSION = 1
_KEYS: dict[Kind, str] = {
    "function": "functions",
    "signature": "signatures",
    "variable": "variables",
    "asset": "assets",
    "metadata": "metadata",
}


def as_json(found: Comparison) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "different": bool(found),
        "nodes": {"before": found.nodes_before, "after": found.nodes_after},
        **{status: list(map(_change, changes)) for status, changes in found.by_status.items()},
        **{key: [_remark(remark) for remark in found.remarks if remark.kind == kind] for kind, key in _KEYS.items()},
    }


def _change(change: Change) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": change.name, "op": subject(change).op, "function": change.function or None}
    if change.before and change.after:
        entry.update(old_name=change.before.name, old_op=change.before.op)
        entry.update(aspects=list(change.aspects), attributes=list(change.attributes))
        entry.update(largest_difference=_number(change.largest_difference))
    return entry


def _remark(remark: Remark) -> dict[str, Any]:
    largest = _number(remark.largest_difference)
    return {"name": remark.name, "status": remark.status, "detail": remark.detail, "largest_difference": largest}


def _number(number: float | None) -> float | str | None:
    """JSON has no infinity."""
    return number if number is None or math.isfinite(number) else str(number)
