"""tf2onnx, with the standard ONNX domain only. The facts are from its handlers and rewriters."""

from __future__ import annotations

from ... import Context, Graph, Node, Pass, Target, apply_rules
from ...analysis import FRAME_OPS
from ..common.activations import ACTIVATIONS
from . import synonyms
from .calls import is_marked_call
from .converters import OnnxRestraints
from .gelu import spell_gelu

VERSION = "(tf2onnx 1.17)"

_HANDLED = """
    Abs Acos Acosh Add AddN AddV2 AdjustContrastv2 AdjustHue AdjustSaturation All Any ArgMax ArgMin AsString Asin Asinh
    Atan Atan2 Atanh AvgPool AvgPool3D BatchMatMul BatchMatMulV2 BatchMatMulV3 BatchToSpaceND BiasAdd BiasAddV1 Bincount
    BitwiseAnd BitwiseOr BitwiseXor BroadcastTo CTCGreedyDecoder Cast Ceil CheckNumerics ClipByValue
    CombinedNonMaxSuppression ComplexAbs Concat ConcatV2 Const Conv2D Conv2DBackpropInput Conv3D Conv3DBackpropInputV2
    Cos Cosh CropAndResize CudnnRNN Cumprod Cumsum DenseBincount DenseToDenseSetOperation DepthToSpace
    DepthwiseConv2dNative Div DivNoNan DynamicPartition DynamicStitch Einsum Elu EnsureShape Equal Erf Exp ExpandDims
    ExtractImagePatches FFT FIFOQueueV2 FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars Fill Floor FloorDiv FloorMod
    FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 Gather GatherNd GatherV2 Greater GreaterEqual HashTableV2 Identity
    IdentityN If Invert InvertPermutation IsFinite IsInf IsNan IteratorGetNext IteratorV2 LRN LSTMBlockCell LeakyRelu
    LeftShift Less LessEqual Log LogSoftmax LogicalAnd LogicalNot LogicalOr LookupTableFindV2 LookupTableSizeV2 MatMul
    MatrixBandPart MatrixDeterminant MatrixDiag MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3 MatrixDiagV2
    MatrixDiagV3 MatrixSetDiagV3 Max MaxPool MaxPool3D MaxPoolV2 MaxPoolWithArgmax Maximum Mean Min Minimum MirrorPad
    Mul Multinomial Neg NoOp NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5 NotEqual
    OneHot OnesLike Pack Pad PadV2 ParallelDynamicStitch Placeholder PlaceholderV2 PlaceholderWithDefault Pow Prod
    QueueDequeueManyV2 QueueDequeueUpToV2 QueueDequeueV2 RFFT RFFT2D RaggedGather RaggedRange RaggedTensorFromVariant
    RaggedTensorToSparse RaggedTensorToTensor RaggedTensorToVariant RandomShuffle RandomStandardNormal RandomUniform
    RandomUniformInt Range RealDiv Reciprocal Relu Relu6 Reshape ResizeArea ResizeBicubic ResizeBilinear
    ResizeNearestNeighbor ReverseSequence ReverseV2 RightShift Rint Roll Round Rsqrt SampleDistortedBoundingBox
    SampleDistortedBoundingBoxV2 ScatterNd SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum Select SelectV2 Selu
    Shape Sigmoid Sign Sin Sinh Size Slice Softmax SoftmaxCrossEntropyWithLogits Softplus Softsign SpaceToBatchND
    SpaceToDepth SparseFillEmptyRows SparseReshape SparseSegmentMean SparseSegmentMeanWithNumSegments SparseSegmentSqrtN
    SparseSegmentSqrtNWithNumSegments SparseSegmentSum SparseSegmentSumWithNumSegments
    SparseSoftmaxCrossEntropyWithLogits SparseToDense Split SplitV Sqrt Square SquaredDifference Squeeze StatelessIf
    StatelessWhile StopGradient StridedSlice StringLower StringToNumber StringUpper Sub Sum Tan Tanh
    TensorListFromTensor TensorListGetItem TensorListLength TensorListReserve TensorListResize TensorListSetItem
    TensorListStack TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub TensorScatterUpdate Tile TopKV2
    Transpose TruncateDiv Unique UniqueWithCounts Unpack UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd
    UnsortedSegmentSum Where While ZerosLike
"""
# Its rewriters take these in conditionals and loops, and TensorFlow inlines the calls for it.
_REWRITTEN = """
    LoopCond Merge Switch TensorArrayGatherV3 TensorArrayReadV3 TensorArrayScatterV3 TensorArraySizeV3 TensorArrayV3
    TensorArrayWriteV3 PartitionedCall StatefulPartitionedCall QuantizeAndDequantizeV2 QuantizeAndDequantizeV3
    QuantizeAndDequantizeV4 Assert ReadVariableOp ResourceGather VarHandleOp VariableV2 _Arg _Retval
"""
OPS = frozenset((_HANDLED + _REWRITTEN).split()) | FRAME_OPS

RULES = [
    *ACTIVATIONS,
    spell_gelu,
    synonyms.plain_identity,
    synonyms.reciprocal,
    synonyms.count_as_input,
    synonyms.block_as_input,
    synonyms.pad_before_pool,
    synonyms.suppression_with_thresholds,
    synonyms.select_zero,
    synonyms.half_sum_of_squares,
    synonyms.separate_shapes,
]


def for_onnx(graph: Graph) -> None:
    """Rewrite what tf2onnx cannot convert into what it can."""
    apply_rules(graph, RULES)


def require_inputs(graph: Graph, context: Context) -> None:
    """Make an input whose default is computed a plain Placeholder, which must then be fed."""
    for node in graph.find("PlaceholderWithDefault"):
        if not node.fed or node.inputs[0].tensor is not None:
            continue
        if node.name not in context.module.inputs:
            context.note(f"ONNX cannot compute the default of {node.name!r}. Name it with --feed, or --set it.")
            continue
        sources = node.sources()
        with graph.rewrite("require_inputs", node):
            graph.update(node, op="Placeholder", inputs=())
            for source in list(node.controls):
                graph.remove_control(node, source)
            graph.remove_unused(sources)
        context.note(f"The input {node.name!r} must now be fed: ONNX cannot compute its default.")


def refusal(node: Node) -> str | None:
    if node.op == "LookupTableFindV2" and node.inputs[0].op.startswith("Mutable"):
        return f"{node.op} in a mutable table"
    if is_marked_call(node):
        return "a call that is marked to stay one"
    return None if node.op in OPS or node.op in node.graph.module.functions else node.op


PASSES = [
    Pass(require_inputs, before=["pruning"], default=False),  # which then drops the input pipeline
    Pass(for_onnx, final=True, default=False),
]
TARGET = Target("onnx", ["unmark_calls", *(item.name for item in PASSES)], refusal, VERSION, restraints=OnnxRestraints)
