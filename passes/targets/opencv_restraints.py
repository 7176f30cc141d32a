"""What a rewrite must not do to a graph that OpenCV may run."""

from __future__ import annotations

import math
from collections.abc import Collection
from functools import cached_property

from ... import Node, Replacement, Restraints, Value
from ...tensors import dtypes
from ..common.operands import PRODUCT_FLAGS, REDUCTIONS, beside, uniform
from .formulas import in_l2_norm, spelled_for_opencv

# OpenCV has no layer for these, and but for Pow they are in none of the formulas that it knows.
_BEYOND = {
    *("Assign", "AssignVariableOp", "VariableV2", "VarHandleOp", "Enter", "While", "StatelessWhile"),
    *("Gather", "GatherV2", "GatherNd", "OneHot", "Select", "SelectV2", "Where", "Pow", "Einsum", "Unpack"),
    *("QuantizeV2", "TopKV2", "Cumsum", "Tile", "TensorListStack", "BatchMatMulV2", "BatchMatMulV3"),
}
_CUTS = ("Slice", "StridedSlice", "GatherV2")
_LACKED_OR_MISREAD = ("Neg", "SquaredDifference", "Squeeze", "Pack", "ZerosLike")


class OpenCVRestraints(Restraints):
    def spared(self) -> Collection[Node]:
        graph = self.graph
        if graph.name or not graph.has("Shape", "StopGradient") or self.needs(*(_BEYOND - {"Pow"})):
            return ()
        return spelled_for_opencv(graph)

    def objection(self, replacement: Replacement) -> str | None:
        if reason := _broken_formula(replacement) or _misread_padding(replacement):
            return reason
        reason = _refused(replacement)
        return reason if reason and replacement.node.outputs[0].dtype == dtypes.FLOAT32 and self._may_run else None

    @cached_property
    def _may_run(self) -> bool:
        """False where OpenCV is known to refuse the graph already."""
        return not self.graph.name and not self.needs(*_BEYOND)


def _broken_formula(replacement: Replacement) -> str | None:
    node, value = replacement.node, replacement.value
    if in_l2_norm(node.outputs[0]) and (value.op, value.inputs[:1]) != (node.op, node.inputs[:1]):
        return "OpenCV has Rsqrt only within an L2 norm"
    if node.op == "Maximum" and value.op == "Relu":
        [x] = value.inputs
        if x.op == "Minimum" and beside(x.node, 6) is None:  # with 6, the two become a Relu6
            return "OpenCV has Minimum only as half of a clip"
    return None


def _misread_padding(replacement: Replacement) -> str | None:
    node, new = replacement.node, replacement.value.node
    if node.op not in ("Conv2D", "DepthwiseConv2dNative") or new.op != node.op or new not in replacement.built:
        return None
    if new.attrs["padding"] != "SAME" or node.attrs["padding"] == "SAME":
        return None
    strides = [new.attrs["strides"][new.attrs["data_format"].index(letter)] for letter in "HW"]
    exceeds = any(stride > (window or 0) for stride, window in zip(strides, new.inputs[1].shape or (), strict=False))
    return "OpenCV pads nothing for SAME where the stride exceeds the window" if exceeds else None


def _refused(replacement: Replacement) -> str | None:
    node, value = replacement.node, replacement.value
    if node.op != "Fill" and (lacked := replacement.brought_in(_LACKED_OR_MISREAD)):  # it lacks Fill as well
        return f"OpenCV lacks or misreads {lacked[0].op}"
    if node.op in ("Maximum", "Minimum") and value in node.inputs and _completes_clip(node, value):
        return "OpenCV has Maximum and Minimum only as a pair"
    if value.node not in replacement.built:
        return None
    if _moves_slice(replacement):
        return "OpenCV guesses the layout of what a slice reads, and lacks most kinds of slice"
    if node.op in PRODUCT_FLAGS and any(value.node.attrs.get(f) and not node.attrs[f] for f in PRODUCT_FLAGS[node.op]):
        return "OpenCV misreads the transpose flags of a product"
    if {node.op, value.op} & set(PRODUCT_FLAGS) and "Transpose" in (node.op, value.op):
        return "OpenCV needs the operands of a product in their order"
    if node.op == "Transpose" and value.op == "Reshape" and (node.outputs[0].type.rank or 0) > 3:
        return "OpenCV tells the layout of an image by its Transposes"
    if node.op in REDUCTIONS and value.op == node.op:
        flat = node.inputs[0]
        if flat.op == "Reshape" and value.inputs[0] is flat.inputs[0]:
            return "OpenCV cannot reduce over every axis"
    return None


def _moves_slice(replacement: Replacement) -> bool:
    """Whether it cuts a part out of a computed tensor, and does more with that part than join it to others."""
    ops = {new.op for new in replacement.built} - {*_CUTS, "Const", "ConcatV2"}
    cuts = [new for new in replacement.built if new.op in _CUTS and new is not replacement.value.node]
    return bool(ops) and any(new.inputs[0].tensor is None and new.outputs[0].dtype == dtypes.FLOAT32 for new in cuts)


def _completes_clip(node: Node, kept: Value) -> bool:
    """Whether it is half of `maximum(minimum(x, a), b)`, and the other half would be left. OpenCV has only the pair."""
    if node.op == "Maximum":
        return kept.op == "Minimum"
    readers = node.outputs[0].readers if node.op == "Minimum" else ()
    # Alone, a Maximum with -inf goes.
    bounds = [reader.inputs[1] for reader in readers if reader.op == "Maximum"]
    return any(uniform(bound) != -math.inf for bound in bounds)
