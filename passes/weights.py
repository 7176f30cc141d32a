"""Smaller files: large weights are stored in a narrow type, and widened again by the graph."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .. import Builder, Context, Graph, Node, Pass, Value, apply_rules, rule
from ..analysis import BRANCHINGS, WHILES, reachable
from ..tensors import Array, DerivedTensor, Tensor
from .common.operands import PRODUCT_FLAGS, WIDE_FLOATS, axes_of

MIN_ELEMENTS = 1024
INT8_LIMIT = 127  # symmetric, so that zero stays zero
MIN_WEIGHTS_PER_SCALE = 8  # with fewer, the scales would cost most of what is saved

_GATHERS = ("Gather", "GatherV2")
# The inputs that take learned weights, by op. Any other constant may be a table of ids, bounds or variances, where
# rounding to a step is no small error.
_WEIGHT_INPUTS = {
    **dict.fromkeys(("Conv2D", "Conv3D", "DepthwiseConv2dNative", "Conv2DBackpropInput"), (1,)),
    "Conv3DBackpropInputV2": (1,),
    **dict.fromkeys((*PRODUCT_FLAGS, "Einsum"), (0, 1)),
    **dict.fromkeys(_GATHERS, (0,)),
}
# These only hand a value on, perhaps into a loop or a function, where its use is out of sight.
_CARRIERS = WHILES | BRANCHINGS | {"Identity", "Enter", "Switch", "PartitionedCall", "StatefulPartitionedCall"}

Narrowing = Callable[[Value, Tensor, Builder], Value | None]


def weights_float16(graph: Graph, context: Context) -> None:
    """Store large float weights as float16. It changes their values slightly."""
    _narrow(graph, context, "weights_float16", _as_float16)


def weights_int8(graph: Graph, context: Context) -> None:
    """Store large float weights as int8, with a scale for each channel. It changes their values."""
    _narrow(graph, context, "weights_int8", _as_int8)


def _narrow(graph: Graph, context: Context, name: str, narrowing: Narrowing) -> None:
    smallest = _min_elements(context)
    saved, count = context.memo.get("total", (0, 0))  # each function adds to the one note
    for node in graph.find("Const"):
        [value] = node.outputs
        tensor = value.tensor
        if tensor is None or node.preserved or tensor.dtype not in WIDE_FLOATS:
            continue
        if tensor.size < smallest or tensor.compact:
            continue
        with graph.rewrite(name, node) as step:
            if (widened := narrowing(value, tensor, Builder(node))) is None:
                continue
            stored = sum(part.nbytes for new in reachable([widened.node]) if (part := new.outputs[0].tensor))
            if graph.replace(node, widened):
                saved, count, step.replacement = saved + tensor.nbytes - stored, count + 1, widened
            else:
                step.undo()
    apply_rules(graph, [widen_after_gather])
    context.memo["total"] = saved, count
    if count:
        context.note(f"{name} saved {saved:,} bytes in {count:,} constant{'s' * (count != 1)}.", key="total")
    else:
        hint = " Variables become constants with --freeze." if context.module.checkpoint else ""
        context.note(f"{name} found no constant to narrow.{hint}", key="total")


def _as_float16(_value: Value, tensor: Tensor, new: Builder) -> Value | None:
    magnitudes, limits = np.abs(tensor.array()), np.finfo(np.float16)
    # Where even the largest is subnormal, few digits would be left. A NaN fails both tests.
    if not limits.smallest_normal <= magnitudes.max() <= limits.max:
        return None
    narrow = DerivedTensor(np.dtype(np.float16), tensor.shape, tensor.array)
    return new.op("Cast", new.constant(narrow), DstT=tensor.dtype)


def _as_int8(value: Value, tensor: Tensor, new: Builder) -> Value | None:
    rank = len(tensor.shape)
    uses = value.uses
    if rank < 2 or not uses or not all(_takes_weights(*use) for use in uses):
        return None
    channels = _channel_axes(*uses[0], rank)
    others = tuple(axis for axis in range(rank) if axis not in channels)
    largest: Array = np.abs(tensor.array()).max(axis=others, keepdims=True)
    if largest.size * MIN_WEIGHTS_PER_SCALE > tensor.size:
        return None
    scales: Array = np.where(largest == 0, 1, largest / INT8_LIMIT).astype(tensor.dtype)
    limits = np.finfo(tensor.dtype)
    if not (largest <= limits.max / 2).all():
        return None
    # TensorFlow flushes subnormal numbers to zero.
    scales = np.maximum(scales, limits.smallest_normal)
    codes = DerivedTensor(np.dtype(np.int8), tensor.shape, lambda: np.rint(tensor.array() / scales))
    widened = new.op("Cast", new.constant(codes), DstT=tensor.dtype)
    return new.op("Mul", widened, new.constant(scales.reshape(scales.shape[min(channels) :])))


@rule(*_GATHERS)
def widen_after_gather(node: Node, new: Builder) -> Value | None:
    """gather(cast(table) * scales, ids) = cast(gather(table, ids)) * gather(scales, ids), so only those rows widen"""
    widened = node.inputs[0]
    cast, scales = widened.inputs if widened.op == "Mul" else (widened, None)
    table = cast.inputs[0].tensor if cast.op == "Cast" else None
    if table is None or table.dtype.name not in ("int8", "float16") or widened.node.preserved:
        return None
    # Another reader needs the whole table widened anyway.
    if not all(position == 0 and _gathers_rows(reader) for reader, position in widened.uses):
        return None
    if scales and (not scales.tensor or scales.shape != (table.shape[0], *[1] * (len(table.shape) - 1))):
        return None
    rows = new.like(cast.node, new.like(node, cast.inputs[0], *node.inputs[1:]), DstT=cast.dtype)
    return new.op("Mul", rows, new.like(node, scales, *node.inputs[1:])) if scales else rows


def _gathers_rows(node: Node) -> bool:
    if node.op != "GatherV2":
        return node.op == "Gather"
    return not node.attrs["batch_dims"] and axes_of(node.inputs[2], node.inputs[0].type.rank) == [0]


def _takes_weights(reader: Node, position: int) -> bool:
    return reader.op in _CARRIERS or position in _WEIGHT_INPUTS.get(reader.op, ())


def _channel_axes(reader: Node, position: int, rank: int) -> tuple[int, ...]:
    """The axes of the weights along which the reader's outputs are independent."""
    last = rank - 1
    match reader.op:
        case "DepthwiseConv2dNative":
            return last - 1, last
        case "Conv2DBackpropInput" | "Conv3DBackpropInputV2":
            return (last - 1,)
        case "Gather" | "GatherV2":
            return (0,)
        case op if op in PRODUCT_FLAGS:
            by_rows = (position == 0) != reader.attrs[PRODUCT_FLAGS[op][position]]
            return (last - 1 if by_rows else last,)
        case _:
            return (last,)


def _min_elements(context: Context) -> int:
    return context.size_option("min_elements", MIN_ELEMENTS, least=2)


_TARGETS = ("for_opencv", "for_tflite", "for_onnx")

# With both on, float16 takes what int8 leaves.
PASSES = [
    Pass(weights_int8, after=_TARGETS, final=True, default=False, tolerance=1e-1),
    Pass(weights_float16, after=[*_TARGETS, "weights_int8"], final=True, default=False, tolerance=1e-2),
]
