"""Transposes that merge, cancel, or need not move any data."""

from __future__ import annotations

import numpy as np

from ... import Builder, Node, Value, rule
from ..common.operands import BINARY, PRODUCT_FLAGS, absorbable, axes_of, integers, is_real, is_unary, small_constant

_PADS = ("Pad", "PadV2", "MirrorPad")
_CROSSED = frozenset({*BINARY, *_PADS, "AddN", "ConcatV2"})  # besides the unary ops
LOOK_AHEAD = 24  # nodes
# TensorFlow broadcasts and pads more axes only where it can merge neighbours, which another order may part.
MAX_CROSSED_RANK = 5


def permutation_of(value: Value) -> list[int] | None:
    """The constant permutation of the Transpose that makes this value."""
    order = integers(value.inputs[1]) if value.op == "Transpose" else None
    return order if order is not None and sorted(order) == list(range(len(order))) else None


@rule("Transpose")
def merge_transposes(node: Node, new: Builder) -> Value | None:
    """transpose(transpose(x, p), q) = transpose(x, p[q]); transpose(x, [0, 1, ...]) = x"""
    x, outer = node.inputs[0], permutation_of(node.outputs[0])
    if outer is None:
        return None
    if outer == sorted(outer):
        return x
    inner = permutation_of(x)
    if inner is None or len(inner) != len(outer):
        return None
    order = [inner[axis] for axis in outer]
    if order == sorted(order):
        return x.inputs[0]
    return new.op("Transpose", x.inputs[0], new.constant(order)) if absorbable(x, node) else None


@rule("Transpose")
def reshape_for_transpose(node: Node, new: Builder) -> Value | None:
    """transpose(x, p) = reshape(x), where only axes of size 1 change places"""
    x, order = node.inputs[0], permutation_of(node.outputs[0])
    shape = x.shape if order else None
    if not order or not shape or len(shape) != len(order):
        return None
    moved = [axis for axis in order if shape[axis] != 1]
    if moved != sorted(moved) or shape.count(None) > 1 or 0 in shape:
        return None
    if _meets_inverse(node, order):  # a pair that may yet cancel is better than a Reshape
        return None
    return new.op("Reshape", x, new.constant([shape[axis] or -1 for axis in order]))


@rule(*PRODUCT_FLAGS)
def transpose_by_flag(node: Node, new: Builder) -> Value | None:
    """matmul(transpose(x), y) = matmul(x, y, transpose_a=true)"""
    for position, flag in enumerate(PRODUCT_FLAGS[node.op]):
        operand = node.inputs[position]
        order = permutation_of(operand)
        if order is None or order != [*range(len(order) - 2), len(order) - 1, len(order) - 2]:
            continue
        if is_real(operand.dtype):  # a batched product's flags also conjugate
            inputs = list(node.inputs)
            inputs[position] = operand.inputs[0]
            return new.like(node, *inputs, **{flag: not node.attrs[flag]})
    return None


@rule(*sorted(_CROSSED), elementwise=True)
def sink_transpose(node: Node, new: Builder) -> Value | None:
    """f(transpose(x, p), transpose(y, p), c) = transpose(f(x, y, c'), p), on the way to the inverse of p"""
    if not _can_cross(node):
        return None
    data = node.inputs[:1] if node.op in _PADS else node.inputs[:-1] if node.op == "ConcatV2" else node.inputs
    # One Transpose must go for the one that is made.
    leader = next((value for value in data if value.op == "Transpose" and _only_reader(value, node)), None)
    order = leader and permutation_of(leader)
    if leader is None or not order or not _meets_inverse(node, order):
        return None
    if len(order) > MAX_CROSSED_RANK and not is_unary(node):
        return None
    if node.op in BINARY and not any(_covers(node, value, order) for value in data):
        return None
    inputs = [_untransposed(new, value, order, broadcasts=node.op in BINARY) for value in data]
    inputs += _permuted_parameters(node, new, order)
    known = [value for value in inputs if value is not None]
    if len(known) < len(node.inputs):
        return None
    return new.op("Transpose", new.like(node, *known), leader.inputs[1])


def _can_cross(node: Node) -> bool:
    return node.op in _CROSSED or is_unary(node)


def _only_reader(value: Value, node: Node) -> bool:
    source = value.node
    return (
        len(value.readers) == 1 and not source.control_users and not source.preserved and source.device == node.device
    )


def _covers(node: Node, value: Value, order: list[int]) -> bool:
    """Whether a transposed operand is as large as the result, so that no more data is moved than before."""
    return permutation_of(value) == order and value.shape == node.outputs[0].shape


def _meets_inverse(node: Node, order: list[int]) -> bool:
    """Whether a Transpose that undoes `order` lies a little downstream, behind ops that can be crossed."""
    inverse = np.argsort(order).tolist()
    found = [node]
    for step in found:
        for reader in step.outputs[0].readers:
            if reader.op == "Transpose" and permutation_of(reader.outputs[0]) == inverse:
                return True
            if _can_cross(reader) and reader not in found and len(found) < LOOK_AHEAD:
                found.append(reader)
    return False


def _untransposed(new: Builder, value: Value, order: list[int], *, broadcasts: bool) -> Value | None:
    """What gives this value when it is transposed, if that takes no work at run time."""
    if permutation_of(value) == order:
        return value.inputs[0]
    constant = small_constant(value)
    if constant is None or constant.ndim > len(order) or (constant.ndim < len(order) and not broadcasts):
        return None
    if constant.size == 1:
        return value
    full_rank = constant.reshape((1,) * (len(order) - constant.ndim) + constant.shape)
    return new.constant(full_rank.transpose(np.argsort(order)))


def _permuted_parameters(node: Node, new: Builder, order: list[int]) -> list[Value | None]:
    if node.op == "ConcatV2":
        axes = axes_of(node.inputs[-1], len(order))
        return [new.constant(order[axes[0]]) if axes else None]
    if node.op not in _PADS:
        return []
    amounts = small_constant(node.inputs[1])
    if amounts is None or amounts.shape != (len(order), 2):
        return [None]
    return [new.constant(amounts[np.argsort(order)]), *node.inputs[2:]]


RULES = [merge_transposes, reshape_for_transpose, transpose_by_flag, sink_transpose]
