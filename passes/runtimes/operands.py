"""Small questions that the lowering rules ask of values."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ...graph import Builder, Node, Value, dtypes


def integers(value: Value) -> list[int] | None:
    """The elements of an integer constant."""
    constant = value.constant
    return None if constant is None or constant.dtype.kind != "i" else constant.reshape(-1).tolist()


def scalar(value: Value) -> float | None:
    """The value of a real constant of rank 0."""
    tensor = value.tensor
    return None if tensor is None or tensor.shape or tensor.dtype.kind not in "fiu" else tensor.array().item()


def number(new: Builder, amount: float, like: Value) -> Value:
    return new.constant(np.array(amount, like.dtype))


def vector(new: Builder, elements: Iterable[int]) -> Value:
    return new.constant(np.array(list(elements), np.int32))


def rank(value: Value) -> int | None:
    return value.type.rank


def is_float32(node: Node) -> bool:
    return node.outputs[0].dtype == dtypes.FLOAT32


def same_shape(a: Value, b: Value) -> bool:
    """Whether the shapes are proven equal."""
    shape = a.type.shape
    return shape is not None and None not in shape and shape == b.type.shape


def image_size(value: Value) -> tuple[int, int, int] | None:
    """The height, width and channels of a batch of images, if they are known and not 0."""
    match value.shape:
        case (_, int(height), int(width), int(channels)) if height and width and channels:
            return height, width, channels
        case _:
            return None


def only_first_output_is_used(node: Node) -> bool:
    return not any(value.readers or value.fetched for value in node.outputs[1:])
