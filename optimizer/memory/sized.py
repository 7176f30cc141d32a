"""What stands for a tensor while memory is estimated: its type, and the buffer that it would have."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from attrs import Factory, define

from ...graph import Node, TensorType
from ...graph.ir.node import VARIABLE_OPS
from ...graph.tensors import dims, dtypes
from ...graph.tensors.dims import Shape
from ..runtime.devices.placement import Device
from .estimate import Lifetime

ASSUMED_STRING_BYTES = 16


@define
class Clock:
    step: int = 0


@define(eq=False)
class Buffer:
    """Like an array, it dies when the last slot or container lets go of it."""

    lifetime: Lifetime
    device: Device
    clock: Clock

    def __del__(self) -> None:
        if self.lifetime.death < 0:
            self.lifetime.death = self.clock.step


@define(eq=False)
class Container:
    """A TensorArray, a stack, a list or an Optional."""

    shape: Shape | None = None  # of its elements, as declared
    length: int = 0
    items: dict[int, Sized] = Factory(lambda: {})  # the elements that are set
    latest: tuple[int, ...] | None = None  # the shape of the last one put in
    whole: Sized | None = None  # holds the bytes of rows that are not among `items`
    # Of a TensorArray alone:
    clears: bool = False  # whether reading an element lets go of it
    shapes: dict[int, tuple[int, ...]] = Factory(lambda: {})  # these outlast the elements
    gradients: dict[str, Container] = Factory(lambda: {})


class Count(NamedTuple):
    """A value that follows a loop's counter; see steady.py."""

    loop: object
    variable: int | None  # the counter's position among the loop's variables; None for a condition on it
    value: int
    stride: int


@define(eq=False)
class Sized:
    type: TensorType
    buffer: Buffer | None = None  # None for what is persistent or takes no bytes
    container: Container | None = None
    count: Count | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.static_shape or ()


def type_bytes(found: TensorType) -> int:
    """The bytes of a tensor of this static type, as the ledger of a run counts them."""
    if found.dtype is None or dtypes.is_handle(found.dtype):
        return 0
    count = math.prod(found.static_shape or ())
    if found.dtype != dtypes.STRING:
        return count * found.dtype.itemsize
    return count * found.dtype.itemsize + (found.tensor.nbytes if found.tensor else count * ASSUMED_STRING_BYTES)


def is_settled(found: TensorType) -> bool:
    return found.dtype is not None and (found.static_shape is not None or dtypes.is_handle(found.dtype))


def guessed(node: Node, found: TensorType, inputs: Sequence[TensorType], fed_rows: int = 0) -> TensorType:
    """A static type for an output whose size depends on data: about as many elements as the largest input has.

    An input of the output's own type and rank says more than a larger one. `fed_rows` is the longest feed's.
    """
    alike = [item for item in inputs if (item.dtype, item.rank) == (found.dtype, found.rank) and item.tensor is None]
    candidates = [item for item in alike if item.partial is None] or inputs
    largest = max(candidates, key=lambda item: dims.known(item.size) or 0, default=TensorType(dtypes.FLOAT32, ()))
    dtype, count = largest.dtype if found.dtype is None else found.dtype, dims.known(largest.size) or 1
    if found.shape is None and node.op in VARIABLE_OPS and node.attrs["shape"] != ():
        found = TensorType(dtype, node.attrs["shape"])
    if found.shape is None:
        return TensorType(dtype, largest.static_shape or ())
    known = [dim if isinstance(dim, int) else 1 for dim in found.shape]
    if unknown := [axis for axis, dim in enumerate(found.shape) if not isinstance(dim, int)]:
        size = count if node.op == "Where" else max(1, count // max(1, math.prod(known)))
        known[unknown[0]] = min([size, *_limits(node, inputs, fed_rows)])
    return TensorType(dtype, tuple(known))


def _limits(node: Node, inputs: Sequence[TensorType], fed_rows: int) -> list[int]:
    """On the rows of an op that thins its input out. Later layers multiply any excess."""
    if node.op.startswith("NonMaxSuppression") and len(inputs) > 2:
        asked = [size for size in inputs[2].elements or () if isinstance(size, int) and size >= 0]
        return [*(inputs[0].static_shape or ())[:1], *asked]
    # Segments mostly stand for the examples of a batch.
    return [fed_rows] if fed_rows and "Segment" in node.op and "Grad" not in node.op else []
