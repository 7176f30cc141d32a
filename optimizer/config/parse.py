"""Shapes and sizes as people type them."""

from __future__ import annotations

import re

from ...graph.errors import Error

ShapeSpec = tuple[int | None, ...]
_UNKNOWN = ("?", "none", "-1", "null", "_")
_UNITS = {"": 1} | {p: 1000**n for n, p in enumerate("kmgtp", 1)} | {f"{p}i": 1024**n for n, p in enumerate("kmgtp", 1)}


def parse_shape(text: str) -> ShapeSpec:
    """`1,224,224,3`, `1x224x224x3`, `?,128` or `[None, 128]`; `[]` is a scalar."""
    inner = re.sub(r"^[\[(]\s*|\s*,?\s*[\])]$|,$", "", text.strip())
    words = re.split(r"\s*[,x\u00d7]\s*|\s+", inner.lower()) if inner else []
    if not text.strip() or not all(word in _UNKNOWN or re.fullmatch(r"[0-9]{1,18}", word) for word in words):
        raise Error(
            f"{text!r} is not a shape. Write it as 1,224,224,3, with ? for an unknown size, or [] for a scalar."
        )
    return tuple(None if word in _UNKNOWN else int(word) for word in words)


def parse_tensor_shape(text: str) -> tuple[str, ShapeSpec | None]:
    """`NAME` or `NAME=SHAPE`."""
    name, equals, shape = text.partition("=")
    return name.strip(), parse_shape(shape) if equals else None


def describe_size(count: int) -> str:
    """A number of bytes, in the largest binary unit that fits."""
    for power, unit in reversed(list(enumerate(("KiB", "MiB", "GiB", "TiB", "PiB"), 1))):
        if abs(count) >= 1024**power:
            return f"{count / 1024**power:,.1f} {unit}"
    return f"{count} B"


def parse_size(text: str) -> int:
    """`512MB` counts in thousands, `0.5GiB` in 1024s, and a bare number in bytes."""
    found = re.fullmatch(
        r"((?:[0-9]{1,18}\.?[0-9]*|\.[0-9]+)(?:e\+?[0-9]{1,2})?)\s*([kmgtp]i?|)b?", text.strip().lower()
    )
    if not found:
        raise Error(f"{text!r} is not a size. Write it as 512MiB, 0.5GB or a number of bytes.")
    return int(float(found[1]) * _UNITS[found[2]])
