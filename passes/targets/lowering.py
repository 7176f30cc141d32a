"""What the rules for other runtimes share: the constants that they make, and the tensors that they take."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ... import Builder, Node, Value
from ...tensors import dtypes


def number(new: Builder, amount: float, like: Value) -> Value:
    return new.constant(np.array(amount, like.dtype))


def vector(new: Builder, elements: Iterable[int]) -> Value:
    return new.constant(np.array(list(elements), np.int32))


def is_float32(node: Node) -> bool:
    return node.outputs[0].dtype == dtypes.FLOAT32


def image_size(value: Value) -> tuple[int, int, int] | None:
    """The height, width and channels of a batch of images, if they are known and not 0."""
    match value.shape:
        case (_, int(height), int(width), int(channels)) if height and width and channels:
            return height, width, channels
        case _:
            return None
