"""The TFLite converter, with builtin ops only. The facts are from its passes, in tensorflow/compiler/mlir/lite."""

from __future__ import annotations

from ... import Graph, Node, Pass, Target, apply_rules
from ...analysis import FRAME_OPS
from ...tensors import dtypes
from ..common.activations import ACTIVATIONS
from . import synonyms
from .converters import TFLiteRestraints
from .element_shapes import declare_element_shape, is_static, repeat_element_shape
from .gelu import is_plain_gelu, spell_gelu
from .tensor_arrays import lower_tensor_arrays

VERSION = "2.22"

_LEGALIZED = """
    Abs Add AddN AddV2 All Any ArgMax ArgMin AssignVariableOp Atan2 AvgPool BatchMatMul BatchMatMulV2 BatchMatMulV3
    BatchToSpaceND BiasAdd Bitcast BitwiseXor BroadcastArgs BroadcastTo Bucketize Cast Ceil ComplexAbs ConcatV2 Const
    Conv2D Conv2DBackpropInput Conv3D Conv3DBackpropInputV2 Cos Cumsum DepthToSpace DepthwiseConv2dNative Div Elu Equal
    Exp ExpandDims FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars Fill Floor FloorDiv FloorMod Gather GatherNd GatherV2
    Greater GreaterEqual HashTableV2 Imag LRN LeakyRelu Less LessEqual Log Log1p LogSoftmax LogicalAnd LogicalNot
    LogicalOr LookupTableFindV2 LookupTableImportV2 LookupTableSizeV2 MatMul MatrixDiag MatrixDiagV2 MatrixDiagV3
    MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3 Max MaxPool Maximum Mean Min Minimum MirrorPad Mul Multinomial Neg
    NonMaxSuppressionV4 NonMaxSuppressionV5 NotEqual OneHot Pack Pad PadV2 Pow Prod QuantizeAndDequantizeV4 RFFT2D
    RandomStandardNormal RandomUniform Range Rank ReadVariableOp Real RealDiv Relu Relu6 Reshape ResizeBilinear
    ResizeNearestNeighbor ReverseSequence ReverseV2 RightShift Round Rsqrt ScatterNd SegmentSum Select SelectV2 Shape
    Sigmoid Sign Sin Slice Softmax Softplus SpaceToBatchND SpaceToDepth SparseToDense Split SplitV Sqrt Square
    SquaredDifference Squeeze StridedSlice Sub Sum Tanh Tile TopKV2 Transpose Unique Unpack UnsortedSegmentMax
    UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum VarHandleOp Where ZerosLike
"""
# The converter rewrites these into the others, or drops them.
_LOWERED = """
    Assert BatchToSpace BiasAddGrad BiasAddV1 CheckNumerics Concat Dequantize DivNoNan DynamicStitch Einsum Empty
    EnsureShape Expm1 FusedBatchNorm FusedBatchNormV3 Identity IdentityN Inv InvertPermutation IsFinite IsInf IsNan
    L2Loss Lgamma MatrixBandPart MulNoNan NoOp NonMaxSuppressionV3 OnesLike ParallelDynamicStitch Placeholder
    PlaceholderWithDefault PreventGradient QuantizeAndDequantizeV2 RFFT Reciprocal ResourceGather Rint Roll RsqrtGrad
    Selu SeluGrad ShapeN SigmoidGrad Size Snapshot SoftmaxCrossEntropyWithLogits Softsign SparseMatMul
    SparseSoftmaxCrossEntropyWithLogits SqrtGrad StopGradient TanhGrad TensorScatterAdd TensorScatterUpdate TruncateDiv
    Xdivy Xlog1py Xlogy
    Case If LoopCond Merge PartitionedCall StatefulPartitionedCall StatelessCase StatelessIf StatelessWhile Switch While
    EmptyTensorList TensorListConcatV2 TensorListFromTensor TensorListGetItem TensorListLength TensorListPushBack
    TensorListReserve TensorListResize TensorListSetItem TensorListStack _Arg _Retval
"""
OPS = frozenset((_LEGALIZED + _LOWERED).split()) | FRAME_OPS

RULES = [
    *ACTIVATIONS,
    spell_gelu,
    synonyms.plain_identity,
    synonyms.count_as_input,
    synonyms.block_as_input,
    synonyms.window_as_attribute,
    synonyms.pad_before_pool,
    synonyms.suppression_with_thresholds,
    synonyms.newer_batch_norm,
]


def static_tensor_lists(graph: Graph) -> None:
    """Turn TensorArrays into tensor lists, and give lists the shape of their elements."""
    lower_tensor_arrays(graph)
    apply_rules(graph, [declare_element_shape, repeat_element_shape])


def for_tflite(graph: Graph) -> None:
    """Rewrite what TFLite has no builtin op for into what it has."""
    apply_rules(graph, RULES)


def refusal(node: Node) -> str | None:
    op = node.op
    if op not in OPS:
        return None if op in node.graph.module.functions or _is_part_of_gelu(node) else op
    if op in ("TensorListReserve", "EmptyTensorList"):
        if node.attrs["element_dtype"].hasobject:
            return f"{op} of strings or handles"
        if not is_static(node.inputs[0]):
            return f"{op} without a static element shape (give the input's shape with --feed)"
    if op == "LookupTableFindV2" and node.inputs[0].op.startswith("Mutable"):
        return f"{op} in a mutable table"
    if op in ("AvgPool", "MaxPool", "DepthToSpace", "SpaceToDepth") and node.attrs["data_format"] != "NHWC":
        return f"{op} in another layout than NHWC"
    if op in ("RealDiv", "Conv2D", "MatMul") and node.outputs[0].dtype == dtypes.FLOAT64:
        return f"{op} of float64"
    return None


def _is_part_of_gelu(node: Node) -> bool:
    gates = node.consumers() if node.op == "Erf" else []
    products = [value for gate in gates for product in gate.consumers() for value in product.outputs]
    return bool(products) and all(map(is_plain_gelu, products))


PASSES = [
    # In the rounds, since one list's shape lets the other passes fold more, which may tell the next list's.
    Pass(static_tensor_lists, after=["dependency"], default=False),
    Pass(for_tflite, final=True, default=False),
]
TARGET = Target(
    "tflite", ["unmark_calls", *(item.name for item in PASSES)], refusal, VERSION, restraints=TFLiteRestraints
)
