"""Shapes for inputs that declare none, or only some of their dimensions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from ...graph import Value
from .uses import Reading

Static = tuple[int, ...]
_ASSIGNMENTS = ("Assign", "AssignAdd", "AssignSub", "AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp")


def filled(shape: Sequence[int | None], first: int, others: int) -> Static:
    return tuple(size if size is not None else others if axis else first for axis, size in enumerate(shape))


def settled(value: Value, wanted: Static | None, rank: int, first: int, others: int) -> Static:
    """A full shape for the value: the declared one, with open sizes that follow `wanted` or match its element count."""
    declared = value.shape
    if declared is None:
        return filled((None,) * rank, first, others) if wanted is None else wanted
    if wanted is not None and len(declared) == len(wanted):
        return tuple(hint if size is None else size for size, hint in zip(declared, wanted, strict=True))
    if wanted is not None and declared[1:].count(None) == 1:
        others = max(math.prod(wanted) // max(math.prod(filled(declared, first, 1)), 1), 1)
    return filled(declared, first, others)


def expected(value: Value, found: Iterable[Reading], first: int, others: int) -> Static | None:
    """The shape that the first of its readers to care would take."""
    shapes = (_taken(reading) for reading in found if reading.operand(reading.position).value is value)
    return next((filled(shape, first, others) for shape in shapes if shape is not None), None)


def _taken(reading: Reading) -> Sequence[int | None] | None:
    node = reading.node
    if node.op in _ASSIGNMENTS and reading.position == 1:
        variable = reading.operand(0).value.type
        return None if (shape := (variable.content or variable).shape) is None else _sizes(shape)
    if reading.position:
        return None
    weights = (node.inputs[1].shape or ()) if len(node.inputs) > 1 else ()
    if node.op == "Reshape" and (target := reading.operand(1).value.type.elements) is not None:
        return _sizes(target)
    if node.op == "MatMul" and len(weights) == 2 and not node.attrs["transpose_a"]:
        return None, weights[1 if node.attrs["transpose_b"] else 0]
    if node.op in ("Conv2D", "DepthwiseConv2dNative") and len(weights) == 4:
        return (None, weights[2], None, None) if node.attrs["data_format"] == "NCHW" else (None, None, None, weights[2])
    return None


def _sizes(sizes: Iterable[object]) -> list[int | None]:
    return [size if isinstance(size, int) and size >= 0 else None for size in sizes]
