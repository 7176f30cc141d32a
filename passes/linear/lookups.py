"""A product with one-hot rows only picks rows of the weights."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from ... import Builder, Node, Value, rule
from ...analysis import rounding_shows, zero_sign_shows
from ...tensors import Array, DerivedTensor, Tensor, dtypes
from ..common.operands import PRODUCT_FLAGS, WIDE_FLOATS, WIDE_INTEGERS, addition, axes_of, scalar
from . import cost

MORE_NODES = 4  # that bring the ids into range, and add the two parts


@frozen
class _Lookup:
    """The columns `start:stop` of a product's left operand are one-hot, and `others` make up the rest."""

    ids: Value
    start: int
    stop: int
    others: tuple[Value, ...]


@rule(*PRODUCT_FLAGS)
def gather_for_one_hot(node: Node, new: Builder) -> Value | None:
    """matmul(concat(x, one_hot(ids)), [w; table]) = matmul(x, w) + gather(table, ids), and so without the x"""
    stored = node.inputs[1]
    weights = stored.tensor
    lookup = weights and _lookup(node, weights)
    if weights is None or lookup is None or stored.node.preserved:
        return None
    # Each signature may have its copy of the product. Any other reader would keep the weights in the file as well.
    if not all(position == 1 and _lookup(reader, weights) for reader, position in stored.uses):
        return None
    transposed, start, stop = node.attrs[PRODUCT_FLAGS[node.op][1]], lookup.start, lookup.stop
    depth, width = weights.shape[::-1] if transposed else weights.shape

    def rows() -> Array:
        return weights.array().T if transposed else weights.array()

    if not _is_ordinary(rows()[start:stop]):
        return None
    # An id out of range is hot nowhere, so it gets one of the rows of zeros at the table's ends.
    table = DerivedTensor(
        weights.dtype, (stop - start + 2, width), lambda: np.pad(rows()[start:stop], [(1, 1), (0, 0)])
    )
    first, last, one = (new.constant(np.array(number, lookup.ids.dtype)) for number in (-1, stop - start, 1))
    ids = new.op(addition(node), new.op("Maximum", new.op("Minimum", lookup.ids, last), first), one)
    if node.graph.restraints.has_op("GatherV2"):
        picked = new.op("GatherV2", new.constant(table), ids, new.constant(0))
    else:
        picked = new.op("Gather", new.constant(table), ids)
    if not lookup.others:
        return picked
    rest = DerivedTensor(weights.dtype, (depth - stop + start, width), lambda: np.delete(rows(), slice(start, stop), 0))
    x = new.op("ConcatV2", *lookup.others, node.inputs[0].inputs[-1]) if lookup.others[1:] else lookup.others[0]
    product = new.like(node, x, new.constant(rest), **{PRODUCT_FLAGS[node.op][1]: False})
    return new.op(addition(node), product, picked)


def _lookup(node: Node, weights: Tensor) -> _Lookup | None:
    """The widest one-hot part of a product's left operand, if gathering for it is right and pays."""
    flags = PRODUCT_FLAGS.get(node.op)
    if flags is None or node.fed or node.inputs[0].op not in ("OneHot", "Cast", "ConcatV2") or node.attrs[flags[0]]:
        return None
    x, result = node.inputs[0], node.outputs[0]
    if len(weights.shape) != 2 or weights.compact or weights.dtype not in WIDE_FLOATS:
        return None
    if not x.shape or len(x.shape) < 2 or not x.dtype == result.dtype == weights.dtype:
        return None
    parts = (x,)
    if x.op == "ConcatV2":
        if not x.read_once or axes_of(x.inputs[-1], len(x.shape)) != [len(x.shape) - 1]:
            return None
        parts = x.inputs[:-1]
    widths = [part.shape[-1] or 0 if part.shape else 0 for part in parts]
    depth, width = weights.shape[::-1] if node.attrs[flags[1]] else weights.shape
    hot = [(widths[index], index, ids) for index, part in enumerate(parts) if (ids := _ids(part))]
    if not hot or not all(widths) or sum(widths) != depth:
        return None
    classes, index, ids = max(hot, key=lambda found: found[0])
    others, count = parts[:index] + parts[index + 1 :], cost.size(x.shape[:-1])
    gathering = count * width * cost.ELEMENT * (3 if others else 1) + MORE_NODES * cost.NODE
    if not cost.pays(classes * width * (count + cost.ELEMENT), gathering):
        return None
    if zero_sign_shows(result) or (others and rounding_shows(result)):
        return None
    start = sum(widths[:index])
    return _Lookup(ids, start, start + classes, others)


def _ids(value: Value) -> Value | None:
    """The ids of which this is the encoding by ones and zeros, along the last axis."""
    if value.op == "Cast":
        value = value.inputs[0]
    if value.op != "OneHot" or not (dtypes.is_float(value.dtype) or dtypes.is_integer(value.dtype)):
        return None
    ids, _, on, off = value.inputs
    is_last = value.node.attrs["axis"] in (-1, ids.type.rank)
    return ids if is_last and ids.dtype in WIDE_INTEGERS and scalar(on) == 1 and scalar(off) == 0 else None


def _is_ordinary(table: Array) -> bool:
    """Zero times a weight that is not finite would spoil every row, and a product flushes subnormal numbers."""
    sizes = np.abs(table)
    return bool(np.isfinite(sizes).all() and ((sizes == 0) | (sizes >= np.finfo(table.dtype).tiny)).all())


RULES = [gather_for_one_hot]
