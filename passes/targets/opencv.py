"""OpenCV's `dnn.readNetFromTensorflow`. The facts are from its importer, modules/dnn/src/tensorflow/tf_importer.cpp."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ... import Graph, Node, Pass, Target, Value, apply_rules
from ...tensors import DerivedTensor, dtypes
from ..common.activations import ACTIVATIONS
from ..common.defaults import spell_out_defaults
from ..common.operands import integers
from . import opencv_layout, opencv_rules
from .formulas import is_in_formula
from .opencv_restraints import OpenCVRestraints
from .opencv_rules import CONVOLUTIONS, REDUCTIONS, SHAPE_INPUTS, is_part_of_known_pattern

VERSION = "4.14"
MAX_DENSE_BYTES = 1 << 26
_SMALL = 4096  # elements; a larger constant is rewritten only if it is compact

_PARSED = """
    Abs Add AddN AddV2 AvgPool AvgPool3D BatchToSpaceND BiasAdd BlockLSTM ClipByValue Concat ConcatV2 Const Conv2D
    Conv2DBackpropInput Conv3D CropAndResize DepthwiseConv2dNative Elu Exp ExpandDims FusedBatchNorm FusedBatchNormV3
    FusedResizeAndPadConv2D Identity LRN LeakyRelu MatMul Max MaxPool MaxPool3D MaxPoolGrad Mean MirrorPad Mul NoOp Pack
    Pad Placeholder PlaceholderWithDefault RealDiv Relu Relu6 Reshape ResizeBilinear ResizeNearestNeighbor Sigmoid Slice
    Softmax SpaceToBatchND Split Square Squeeze StridedSlice Sub Sum Tanh Transpose
"""
# The importer does not know these, but finds a layer of the same name.
_NAMESAKES = """
    Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Floor Log Reciprocal Round Selu Sign Sin Sinh Softplus Softsign
    Sqrt Tan
"""
OPS = frozenset((_PARSED + _NAMESAKES).split())
RULES = [*ACTIVATIONS, *opencv_rules.RULES, *opencv_layout.RULES]
_PASSING_ON = ("IdentityN", "Snapshot", "StopGradient", "PreventGradient")
_WEIGHTED = (*CONVOLUTIONS, "Conv3D", "Conv2DBackpropInput", "FusedBatchNorm", "FusedBatchNormV3")
_TRANSPOSES = ([0, 1, 2, 3], [0, 3, 1, 2], [0, 2, 3, 1], [0, 3, 2, 1])


def for_opencv(graph: Graph) -> None:
    """Rewrite what OpenCV's importer lacks or misreads into what it has."""
    if graph.name:  # it runs no function
        return
    spared = graph.restraints.spared()
    _use_plain_identities(graph, spared)
    apply_rules(graph, RULES)
    for node in graph:
        if node.op == "Const" and node not in spared:
            _store_densely(node)
        elif node.op in OPS:
            # It knows no defaults, and tells the layout of images by `data_format`.
            spell_out_defaults(node)


def _use_plain_identities(graph: Graph, spared: Collection[Node]) -> None:
    for node in [node for node in graph.find(*_PASSING_ON) if node not in spared]:
        if node.alive and not node.preserved and graph.replace(node, node.inputs):
            continue
        if node.alive and len(node.inputs) == 1:
            with graph.rewrite("plain_identity", node):
                graph.update(node, op="Identity")


def _store_densely(node: Node) -> None:
    """OpenCV looks for a scalar in the list of values and for anything else in the raw bytes, and repeats nothing."""
    tensor = node.attrs.tensor("value")
    if tensor is None or tensor.dtype.hasobject or tensor.nbytes > MAX_DENSE_BYTES:
        return
    dense = DerivedTensor(tensor.dtype, tensor.shape, lambda: np.array(tensor.array(), order="C"))
    if tensor.compact or (tensor.size <= _SMALL and tensor.serialized() != dense.serialized()):
        with node.graph.rewrite("store_densely", node):
            node.graph.update(node, attrs={"value": dense})


def refusal(node: Node) -> str | None:
    reason = _refusal_alone(node)
    return None if reason is None or is_in_formula(node) else reason


def _refusal_alone(node: Node) -> str | None:
    if node.graph.name:  # the node that calls the function is listed
        return None
    if node.op not in OPS:
        return None if node.outputs and is_part_of_known_pattern(node) else node.op
    if any(node.inputs[position].tensor is None for position in SHAPE_INPUTS.get(node.op, ())):
        return f"{node.op} with a computed shape (give the input's shape with --feed)"
    if node.op in _WEIGHTED and node.inputs[1].tensor is None:
        return f"{node.op} with computed weights"
    if node.op not in ("Const", "Placeholder", "NoOp") and node.outputs[0].dtype != dtypes.FLOAT32:
        return f"{node.op} of another type than float32"
    detail = _unsupported_form(node)
    return detail and f"{node.op} {detail}"


def _unsupported_form(node: Node) -> str | None:
    attrs = node.attrs
    if any(rate != 1 for rate in attrs.get("dilations", ())):
        return "with dilations"
    if node.op in REDUCTIONS:
        axes = integers(node.inputs[1]) or []
        if node.inputs[0].type.rank != 4 and axes != [0]:
            return "of something other than images"
        return None if len(axes) == 1 or axes == [1, 2] else "over several axes other than height and width"
    match node.op:
        case "Const" if (tensor := attrs.tensor("value")) is not None and tensor.compact:
            return "too large to store densely"
        case "MatMul" if attrs["transpose_a"] or attrs["transpose_b"] or not any(x.tensor for x in node.inputs):
            return "without plain constant weights"
        case "Add" | "AddV2" | "Sub" | "Mul" | "RealDiv" if any(map(_varies_across_pixels, node.inputs)):
            return "with a constant that is not per channel"
        case "Slice" if node.controls:
            return "with control inputs, as --budget writes it"
        case "MirrorPad" if attrs["mode"] != "REFLECT":
            return "in SYMMETRIC mode"
        case "Pack" if attrs["axis"]:
            return "along a later axis"
        case "Softmax" if node.inputs[0].type.rank == 4:
            return "of images of unknown size"
        case "StridedSlice" if set(integers(node.inputs[3]) or ()) != {1}:
            return "with steps"
        case "StridedSlice" if attrs["ellipsis_mask"] or attrs["new_axis_mask"] or attrs["shrink_axis_mask"]:
            return "that adds, drops or skips axes"
        case "Transpose" if len(order := integers(node.inputs[1]) or []) == 4 and order not in _TRANSPOSES:
            return "other than between NHWC and NCHW"
        case _:
            return None


def _varies_across_pixels(operand: Value) -> bool:
    tensor = operand.tensor
    return tensor is not None and len(tensor.shape) > 2 and tensor.size > tensor.shape[-1]


PASS = Pass(for_opencv, final=True, default=False)
TARGET = Target(
    "opencv",
    ["unmark_calls", "unmark_fused_calls", PASS.name],
    refusal,
    VERSION,
    restraints=OpenCVRestraints,
    takes_control_edges=False,
)
