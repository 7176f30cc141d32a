"""Joining what was split, and splitting what was joined."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ... import Builder, Node, Value, rule
from ...tensors import dims
from ..common.operands import absorbable, axes_of, from_front, integers, is_real, small_constant

MAX_MERGED_INPUTS = 128  # keeps a long chain of Concats from taking quadratic time
# The positions of the data and of the axis.
_SPLITS = {"Split": (1, 0), "SplitV": (0, 2)}


@rule("Pack")
def pack_of_unpack(node: Node, new: Builder) -> Value | None:
    """pack(unpack(x, a), a) = x; along another axis, it is a transpose of x"""
    source = node.inputs[0].node
    if source.op != "Unpack" or source.outputs != node.inputs or source.fed:
        return None
    [x] = source.inputs
    if source.attrs["axis"] == node.attrs["axis"]:
        return x
    rank = x.type.rank
    axes = from_front([source.attrs["axis"], node.attrs["axis"]], rank)
    if rank is None or axes is None:
        return None
    if axes[0] == axes[1]:
        return x
    if not is_real(x.dtype):
        return None
    if source.consumers() != [node] or source.preserved:
        return None
    order = [axis for axis in range(rank) if axis != axes[0]]
    order.insert(axes[1], axes[0])
    return new.op("Transpose", x, new.constant(order))


@rule("Unpack")
def unpack_of_pack(node: Node, new: Builder) -> Sequence[Value] | None:
    """unpack(pack(xs, a), a) = xs"""
    [packed] = node.inputs
    if packed.op != "Pack" or len(packed.inputs) != len(node.outputs):
        return None
    return packed.inputs if _same_axis(packed, node.attrs["axis"], packed.node.attrs["axis"]) else None


@rule("ConcatV2")
def concat_of_split(node: Node, new: Builder) -> Value | None:
    """concat(..., split(x, a), ..., a) = concat(..., x, ..., a)"""
    *parts, axis = node.inputs
    for start, part in enumerate(parts):
        if part.op not in _SPLITS or part.index or part.node.fed:
            continue
        end, (data, split_axis) = start + len(part.node.outputs), _SPLITS[part.op]
        if tuple(parts[start:end]) == part.node.outputs and _along(node.outputs[0], axis, part.inputs[split_axis]):
            return _joined(new, [*parts[:start], part.inputs[data], *parts[end:]], axis)
    return None


@rule(*_SPLITS)
def split_of_concat(node: Node, new: Builder) -> Sequence[Value] | None:
    """split(concat(xs, a), a) = xs, where the sizes agree; a split into one part is that part"""
    data, axis = (node.inputs[position] for position in _SPLITS[node.op])
    if len(node.outputs) == 1:
        return [data]
    if data.op != "ConcatV2" or len(data.inputs) != len(node.outputs) + 1 or not _along(data, axis, data.inputs[-1]):
        return None
    parts, axes = data.inputs[:-1], axes_of(axis, data.type.rank)
    if not axes:
        return None
    sizes = [_size_along(part, axes[0]) for part in parts]
    wanted = [sizes[0]] * len(parts) if node.op == "Split" else [_size_along(part, axes[0]) for part in node.outputs]
    return parts if all(map(dims.same, sizes, wanted)) else None


@rule("ConcatV2")
def flatten_concats(node: Node, new: Builder) -> Value | None:
    """concat(x, concat(y, z, a), a) = concat(x, y, z, a)"""
    *parts, axis = node.inputs
    flat: list[Value] = []
    for part in parts:
        nested = part.op == "ConcatV2" and absorbable(part, node) and _along(part, axis, part.inputs[-1])
        flat += part.inputs[:-1] if nested else [part]
    return _joined(new, flat, axis) if len(parts) < len(flat) <= MAX_MERGED_INPUTS else None


@rule("ConcatV2")
def shorten_concat(node: Node, new: Builder) -> Value | None:
    """concat(x, empty, c, d) = concat(x, cd), for constants c and d"""
    *parts, axis = node.inputs
    axes = integers(axis)
    if not axes or not any(part.op == "Const" for part in parts):
        return None
    kept: list[Value] = []
    for part in parts:
        constant = small_constant(part)
        if constant is not None and not -constant.ndim <= axes[0] < constant.ndim:
            return None
        if constant is not None and constant.shape[axes[0]] == 0:
            continue
        previous = small_constant(kept[-1]) if kept else None
        if constant is None or previous is None or not (part.read_once and _is_spare(kept[-1])):
            kept.append(part)
        elif np.delete(previous.shape, axes[0]).tolist() == np.delete(constant.shape, axes[0]).tolist():
            kept[-1] = new.constant(np.concatenate([previous, constant], axes[0]))
        else:
            return None
    return _joined(new, kept, axis) if 0 < len(kept) < len(parts) else None


@rule("ConcatV2")
def pack_for_concat(node: Node, new: Builder) -> Value | None:
    """concat(expand_dims(x, a), expand_dims(y, a), a) = pack(x, y, a)"""
    *parts, axis = node.inputs
    if not all(part.op == "ExpandDims" and _along(part, axis, part.inputs[1]) for part in parts):
        return None
    axes = integers(axis)
    if not axes:
        return None
    return new.op("Pack", *(part.inputs[0] for part in parts), axis=axes[0])


def _is_spare(constant: Value) -> bool:
    return constant.read_once or not constant.readers


def _joined(new: Builder, parts: list[Value], axis: Value) -> Value:
    return parts[0] if len(parts) == 1 else new.op("ConcatV2", *parts, axis)


def _size_along(value: Value, axis: int) -> dims.Dim:
    shape = value.type.shape
    return shape[axis] if shape is not None and axis < len(shape) else None


def _along(whole: Value, first: Value, second: Value) -> bool:
    """Whether two constants name the same axis of `whole`."""
    axes = [*(integers(first) or ()), *(integers(second) or ())]
    return len(axes) == 2 and _same_axis(whole, *axes)


def _same_axis(whole: Value, first: int, second: int) -> bool:
    return first == second or ((first < 0) != (second < 0) and abs(first - second) == whole.type.rank)


RULES = [
    pack_of_unpack,
    unpack_of_pack,
    concat_of_split,
    split_of_concat,
    flatten_concats,
    shorten_concat,
    pack_for_concat,
]
