"""Which kernels give the same bits as TensorFlow's, on every device and build."""

import numpy as np

from ...tensors import dtypes
from ...tensors.dtypes import Array, DType
from ..node import Node

# The elements of their result are some of their first input's.
REARRANGING = frozenset(
    {
        *("Identity", "Snapshot", "StopGradient", "PreventGradient", "GuaranteeConst", "DeepCopy", "EnsureShape"),
        *("Reshape", "Squeeze", "ExpandDims", "Transpose", "Reverse", "ReverseV2", "ReverseSequence", "Roll"),
        *("Slice", "StridedSlice", "SplitV", "Unpack", "Gather", "GatherV2", "GatherNd", "Tile", "BroadcastTo"),
        *("BatchToSpace", "BatchToSpaceND", "DepthToSpace", "SpaceToDepth", "MirrorPad", "ResizeNearestNeighbor"),
        *("Switch", "Enter", "Exit", "CheckNumerics", "DiagPart", "MatrixDiagPart"),
    }
)
_COPYING = REARRANGING | {
    *("IdentityN", "Split", "Concat", "ConcatV2", "Pack", "Pad", "PadV2", "SpaceToBatch", "SpaceToBatchND"),
    *("Fill", "ZerosLike", "OnesLike", "OneHot", "Select", "SelectV2", "DynamicPartition", "DynamicStitch"),
    *("Diag", "MatrixDiag", "MatrixDiagV2", "MatrixDiagV3", "MatrixDiagPartV2", "MatrixDiagPartV3", "MatrixBandPart"),
    *("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3", "SparseToDense", "TensorScatterUpdate"),
    *("ExtractImagePatches", "Bitcast", "DecodeRaw", "Complex", "Real", "Imag", "Conj", "ConjugateTranspose"),
}
# IEEE 754 defines these for real numbers, the sign of a zero included.
_IEEE = frozenset(
    {
        *("Add", "AddV2", "Sub", "Mul", "Div", "RealDiv", "Neg", "Abs", "Square", "Sqrt"),
        *("BiasAdd", "Cast", "Floor", "Ceil"),
    }
)
# These give one number everywhere, but a zero of either sign.
_CHOOSING = frozenset(
    {
        *("Maximum", "Minimum", "Max", "Min", "ClipByValue", "Relu", "Relu6", "MaxPool", "MaxPoolV2", "Sign"),
        *("Round", "Rint", "FloorDiv", "FloorMod", "Mod", "TruncateDiv", "TruncateMod", "DivNoNan", "MulNoNan"),
        *("TopK", "TopKV2", "NthElement", "Unique", "UniqueWithCounts", "SegmentMax", "SegmentMin"),
    }
)
# Their order of sums and products differs, which does not matter to small whole numbers.
_ACCUMULATING = frozenset(
    {
        *("AddN", "Sum", "Prod", "Cumsum", "SegmentSum", "UnsortedSegmentSum", "ScatterNd"),
        *("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum"),
    }
)


def rounds(dtype: DType | None) -> bool:
    """Whether it is a float or a complex type."""
    return dtype is not None and (dtype.kind == "c" or dtypes.is_float(dtype))


def last_bit_may_differ(node: Node, operands: list[Array], results: list[Array]) -> bool:
    """Whether TensorFlow may round these results otherwise than regraft's kernel has."""
    op = node.op
    if op in _COPYING or not any(rounds(result.dtype) and result.size for result in results):
        return False
    if any(operand.dtype.kind == "c" for operand in operands):
        return op not in ("Add", "AddV2", "Sub", "Neg", "Cast")
    if op == "QuantizeV2":  # its floats are the range that it was given, widened a little, unless it scales that
        return node.attrs["mode"] == "SCALED"
    if op == "Range":
        return not _are_small_and_whole([*operands, *results])
    if op in _ACCUMULATING:
        bounds = [np.abs(operand) if rounds(operand.dtype) else operand for operand in operands]
        return not (_are_small_and_whole(operands) and _are_small_and_whole(node.info.compute(bounds, node.attrs)))
    return op not in _IEEE and op not in _CHOOSING


def zero_sign_may_differ(node: Node, operands: list[Array], results: list[Array]) -> bool:
    """Whether TensorFlow may give a zero among these results the other sign."""
    if node.op in _COPYING or node.op in _IEEE:
        return False
    has_zero = any(dtypes.is_float(result.dtype) and not result.all() for result in results)
    return has_zero and any(dtypes.is_float(operand.dtype) and np.signbit(operand).any() for operand in operands)


def _are_small_and_whole(arrays: list[Array]) -> bool:
    """Small enough that their type holds every whole number up to them."""
    for array in arrays:
        if dtypes.is_float(array.dtype):
            limit = 2.0 ** {2: 8, 4: 24, 8: 53}.get(array.itemsize, 0)
            wide = array.astype(np.float64)
            if not ((np.abs(wide) < limit) & (wide == np.rint(wide))).all():
                return False
    return True
