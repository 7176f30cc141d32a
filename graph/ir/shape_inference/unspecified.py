"""Calls whose result differs between TensorFlow's devices and builds, so that no stored value would be right."""

from operator import gt

import numpy as np

from ...tensors import dtypes
from ...tensors.dtypes import Array
from ..node import Node

_ORDERING = frozenset({"TopK", "TopKV2", "NthElement", "CumulativeLogsumexp", "ArgMax", "ArgMin"})
_DIVISIONS = frozenset({"Div", "RealDiv", "Reciprocal", "Inv"})
_WINDOWS_3D = frozenset(
    {
        *("AvgPool3D", "AvgPool3DGrad", "MaxPool3D", "MaxPool3DGrad"),
        *("Conv3D", "Conv3DBackpropFilterV2", "Conv3DBackpropInputV2"),
    }
)
_DEPTHWISE = [f"DepthwiseConv2dNative{part}" for part in ("", "BackpropFilter", "BackpropInput")]
# Some builds multiply the padding by the filter and others skip it; some order their comparisons otherwise.
_FINITE_ONLY = frozenset(
    {
        *("Conv", "Conv2D", "Conv2DBackpropFilter", "Conv2DBackpropInput", "FusedPadConv2D", *_DEPTHWISE),
        *("AdjustHue", "AdjustSaturation", "HSVToRGB", "RGBToHSV", *_WINDOWS_3D),
    }
)
# Whether these keep their running total in 16 bits depends on the build and on the axis.
_SUMMING = frozenset(
    {
        *("Sum", "Mean", "Prod", "EuclideanNorm", "BiasAddGrad", "ScatterNd", "TensorScatterAdd", "TensorScatterSub"),
        *("AvgPool", "AvgPoolGrad", "AvgPool3D", "AvgPool3DGrad", *_DEPTHWISE),
        *("SegmentSum", "SegmentMean", "SegmentProd", "UnsortedSegmentSum", "UnsortedSegmentProd"),
        *(f"SparseSegment{name}{count}" for name in ("Sum", "Mean", "SqrtN") for count in ("", "WithNumSegments")),
    }
)
_FACTORING = frozenset(
    {"Cholesky", "LogMatrixDeterminant", "MatrixDeterminant", "MatrixInverse", "MatrixSolve", "MatrixTriangularSolve"}
)
_SORTING_INDICES = frozenset({"SparseReorder", "SparseConcat", "SparseSoftmax"})
# TensorFlow's approximations of these lose their digits as an operand grows.
_SMALL_ONLY = frozenset({"BesselJ0", "BesselJ1", "BesselY0", "BesselY1", "Igamma", "Igammac", "Betainc"})
_SMALL = 1000
_FEW_TERMS = 16
_MAX_AMPLIFIED_ROUNDING = 1e-4
_NEGLIGIBLE = 1e-30


def is_unspecified(node: Node, operands: list[Array]) -> bool:
    op, first = node.op, operands[0]
    if op == "Cast":
        return dtypes.is_float(first.dtype) and not _fits(first, node.attrs["DstT"])
    if op in _ORDERING:
        return not node.attrs.get("sorted", True) or _has_nan(first)
    if op == "ClipByValue":
        return any(map(_has_nan, operands))
    if op in ("MaxPool", "MaxPoolV2"):  # along the channels, a NaN wins or not by its place
        return _has_nan(first)
    if op in _SORTING_INDICES:  # the sort is not stable
        return any(len(np.unique(indices, axis=0)) < len(indices) for indices in operands if indices.ndim == 2)
    if op in _SMALL_ONLY:
        return any((np.abs(operand) > _SMALL).any() for operand in operands)
    if op in _DIVISIONS:
        return first.dtype.kind == "c" and not operands[-1].all()
    if op in _FACTORING:
        return _is_ill_conditioned(node, first)
    floats = [operand for operand in operands if dtypes.is_float(operand.dtype)]
    return (
        (op in _FINITE_ONLY and not all(np.isfinite(operand).all() for operand in floats))
        or (op in _SUMMING and any(operand.itemsize <= 2 and operand.size > _FEW_TERMS for operand in floats))
        or (op in _WINDOWS_3D and _may_skip_elements(node))
    )


def _has_nan(values: Array) -> bool:
    return dtypes.is_float(values.dtype) and bool(np.isnan(values).any())


def _may_skip_elements(node: Node) -> bool:
    """With a stride longer than the window, Eigen pads by a negative amount and oneDNN by none."""
    window = node.attrs.get("ksize") or [1] * len(node.attrs["strides"])
    return node.attrs["padding"] == "SAME" and any(map(gt, node.attrs["strides"], window))


def _is_ill_conditioned(node: Node, matrices: Array) -> bool:
    """The result then depends on the order of the roundings."""
    if matrices.ndim < 2 or matrices.shape[-1] != matrices.shape[-2] or not matrices.size:
        return False
    if matrices.dtype.name not in ("float32", "float64", "complex64", "complex128"):
        return True
    read = matrices
    if node.op == "Cholesky":
        read = np.tril(matrices) + np.tril(matrices, -1).conj().swapaxes(-1, -2)
    elif node.op == "MatrixTriangularSolve":
        read = np.tril(matrices) if node.attrs["lower"] else np.triu(matrices)
    rounding = np.finfo(np.float32 if matrices.dtype.name in ("float32", "complex64") else np.float64).eps
    return not (np.abs(np.linalg.cond(read, 1)) * rounding <= _MAX_AMPLIFIED_ROUNDING).all()


def _fits(values: Array, dtype: dtypes.DType) -> bool:
    if not dtypes.is_integer(dtype):
        return True
    limits, whole = np.iinfo(dtype), np.trunc(values.astype(np.float64))
    return bool(((whole >= limits.min) & (whole < float(limits.max) + 1)).all())


def hangs_on_subnormals(node: Node, operands: list[Array], results: list[Array]) -> bool:
    """TensorFlow's CPU kernels take a subnormal number for zero. Trained weights have some, and it seldom shows."""
    flushed = [_flushed(operand) for operand in operands]
    if all(new is old for new, old in zip(flushed, operands, strict=True)):
        return False
    return not all(map(_alike, results, node.info.compute(flushed, node.attrs)))


def _flushed(values: Array) -> Array:
    if values.dtype.name not in ("float32", "float64"):
        return values
    subnormal = (np.abs(values) < np.finfo(values.dtype).tiny) & (values != 0)
    return np.where(subnormal, np.copysign(values.dtype.type(0), values), values) if subnormal.any() else values


def _alike(a: Array, b: Array) -> bool:
    if a.shape != b.shape or a.dtype.kind != "f":
        return np.array_equal(a, b)
    return np.allclose(a, b, rtol=1e-6, atol=_NEGLIGIBLE, equal_nan=True)
