"""What computing a part saves, and what cutting it out costs. The unit is the time of one FLOP."""

from __future__ import annotations

import math

from attrs import evolve

from ... import Error, Exactness, Node, TensorType, Value
from ...tensors import Dim, Symbol
from .picks import Demand, has_steps

BYTE = 4  # to read or write one
NODE = 8192  # to run one; also the least gain that is worth a rewrite
STEPPED = 12  # copies; TensorFlow takes that long for a slice with steps, since it goes element by element
ASSUMED_SIZE = 32  # of an unknown dimension
SMALL_BYTES = 4096  # a part of a constant up to this size is folded, and costs nothing


def saving(value: Value, demand: Demand, inputs: list[Demand]) -> float:
    """What the value's node no longer does, once it is given those parts of its inputs."""
    node, unread = value.node, 1 - _share(value, demand)
    if node.op == "Const":
        return _bytes(value) * unread
    if node.info.aliases is not None:
        return 0
    read = sum(_bytes(x) * (1 - _share(x, part)) for x, part in zip(node.inputs, inputs, strict=True) if part)
    written = _bytes(value) * unread
    return _flops(node) * unread + BYTE * (written + (written if node.info.exactness is Exactness.REARRANGES else read))


def cutting(value: Value, demand: Demand) -> float:
    """Copying the part out of a value that stays whole."""
    if value.tensor is not None and _bytes(value) <= SMALL_BYTES:
        return 0
    return copying(value) * _share(value, demand) + stepping(value, demand) + NODE


def stepping(value: Value, demand: Demand) -> float:
    """What a slice with steps costs beyond a copy. A constant is folded, and strides on both axes are an AvgPool."""
    if value.tensor is not None or len(demand) > 1 or not any(has_steps(pick.places) for pick in demand):
        return 0
    return (STEPPED - 1) * copying(value) * _share(value, demand)


def copying(value: Value) -> float:
    return 2 * BYTE * _bytes(value)


def _share(value: Value, demand: Demand) -> float:
    shape, share = value.type.shape or (), 1.0
    for pick in demand:
        count = len(pick.places)
        share *= min(count / (pick.places[-1] + 1 if pick.is_open else _assumed(pick.period or shape[pick.axis])), 1)
    return share


def _assumed(size: Dim) -> int:
    if isinstance(size, Symbol):
        return size.factor * ASSUMED_SIZE ** len(size.unknowns)
    return ASSUMED_SIZE if size is None else max(size, 1)


def _bytes(value: Value) -> int:
    found = value.type
    return math.prod(map(_assumed, found.shape or ())) * (found.dtype.itemsize if found.dtype else 4)


def _sized(found: TensorType) -> TensorType:
    return found if found.shape is None else evolve(found, shape=tuple(map(_assumed, found.shape)))


def _flops(node: Node) -> int:
    if node.info.flops is None:
        return 0
    try:
        return node.info.bind(node.info.flops, node.attrs)(*(_sized(x.type) for x in node.inputs))
    except Error:  # the assumed sizes do not fit each other
        return 0
