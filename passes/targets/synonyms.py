"""Rules that spell a rare or old op as a common one."""

from __future__ import annotations

import numpy as np

from ... import Builder, Node, Value, rule
from ...tensors import dtypes
from ..common.operands import WIDE_FLOATS, integers, only_first_output_is_used
from .lowering import number, vector


@rule("Snapshot", "PreventGradient", "GuaranteeConst", "DeepCopy")
def plain_identity(node: Node, _new: Builder) -> Value | None:
    return node.inputs[0]


@rule("Inv")
def reciprocal(node: Node, new: Builder) -> Value | None:
    return new.op("Reciprocal", *node.inputs)


@rule("Rint")
def round_to_even(node: Node, new: Builder) -> Value | None:
    return new.op("Round", *node.inputs)


@rule("TopK")
def count_as_input(node: Node, new: Builder) -> tuple[Value, ...] | None:
    return new.op("TopKV2", *node.inputs, new.constant(node.attrs["k"]), sorted=node.attrs["sorted"]).node.outputs


@rule("SpaceToBatch", "BatchToSpace")
def block_as_input(node: Node, new: Builder) -> Value | None:
    x, margins = node.inputs
    return new.op(f"{node.op}ND", x, vector(new, [node.attrs["block_size"]] * 2), margins)


@rule("MaxPoolV2")
def window_as_attribute(node: Node, new: Builder) -> Value | None:
    x, (ksize, strides) = node.inputs[0], map(integers, node.inputs[1:])
    if ksize is None or strides is None:
        return None
    attrs = node.attrs
    return new.op(
        "MaxPool", x, ksize=ksize, strides=strides, padding=attrs["padding"], data_format=attrs["data_format"]
    )


@rule("MaxPool")
def pad_before_pool(node: Node, new: Builder) -> Value | None:
    """A pool's explicit padding never wins, like a border of the lowest number."""
    [x], attrs = node.inputs, node.attrs
    if attrs["padding"] != "EXPLICIT" or x.dtype != dtypes.FLOAT32:
        return None
    margins = new.constant(np.array(attrs["explicit_paddings"], np.int32).reshape(-1, 2))
    padded = new.op("PadV2", x, margins, number(new, float(np.finfo(np.float32).min), x))
    return new.like(node, padded, padding="VALID", explicit_paddings=[])


@rule("NonMaxSuppression", "NonMaxSuppressionV2")
def suppression_with_thresholds(node: Node, new: Builder) -> Value | None:
    """The older versions take the lowest float for their score threshold."""
    boxes, scores, limit, *overlap = node.inputs
    if any(value.dtype != dtypes.FLOAT32 for value in (boxes, *overlap)):
        return None
    overlap = overlap or [number(new, node.attrs["iou_threshold"], boxes)]
    lowest = number(new, float(np.finfo(np.float32).min), boxes)
    return new.op("NonMaxSuppressionV3", boxes, scores, limit, *overlap, lowest)


@rule("FusedBatchNormV2")
def newer_batch_norm(node: Node, new: Builder) -> Value | None:
    """The versions differ only in their later outputs."""
    if not only_first_output_is_used(node):
        return None
    settings = ("epsilon", "exponential_avg_factor", "data_format", "is_training")
    return new.op("FusedBatchNormV3", *node.inputs, **{name: node.attrs[name] for name in settings})


@rule("MulNoNan", "Xdivy", "Xlogy")
def select_zero(node: Node, new: Builder) -> Value | None:
    """Each is its plain formula, but 0 wherever one operand is."""
    x, y = node.inputs
    if x.dtype != dtypes.FLOAT32:
        return None
    zero = number(new, 0, x)
    if node.op == "Xdivy":
        plain = new.op("RealDiv", x, y)
    else:
        plain = new.op("Mul", x, new.op("Log", y) if node.op == "Xlogy" else y)
    # The other two keep the sign of a zero `x`.
    tested, chosen = (y, zero) if node.op == "MulNoNan" else (x, x)
    return new.op("SelectV2", new.op("Equal", tested, zero), chosen, plain)


@rule("L2Loss")
def half_sum_of_squares(node: Node, new: Builder) -> Value | None:
    [x] = node.inputs
    if x.dtype not in WIDE_FLOATS:  # the kernel halves each term, and so overflows later
        return None
    squares = new.op("Square", new.op("Reshape", x, vector(new, [-1])))
    return new.op("Mul", new.op("Sum", squares, new.constant(0)), number(new, 0.5, x))


@rule("ShapeN")
def separate_shapes(node: Node, new: Builder) -> list[Value] | None:
    return [new.op("Shape", x, out_type=node.attrs["out_type"]) for x in node.inputs]
