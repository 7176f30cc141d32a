"""Values that come from learned weights. They hit a threshold only by chance, so their rounding may change."""

from __future__ import annotations

import enum
from collections.abc import Sequence

import numpy as np

from ..ir.module import Module
from ..ir.node import Value
from ..ir.shape_inference.rounding import rearranges
from ..tensors import dtypes
from ..tensors.tensor import Tensor

SAMPLE = 64  # distinct values of a constant that are examined
LEAST_DISTINCT = 4  # a filter that someone wrote down has few, or they are simple fractions
_DENOMINATORS = np.array([*range(1, 1025), 10_000], np.float64)

PRODUCTS = frozenset(
    {
        *("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum", "SparseTensorDenseMatMul"),
        *("Conv", "Conv2D", "Conv3D", "DepthwiseConv2dNative", "Conv2DBackpropInput", "Conv3DBackpropInputV2"),
    }
)
BATCH_NORMS = frozenset({"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "BatchNormWithGlobalNormalization"})
_STORED = ("ReadVariableOp", "ResourceGather", "Variable", "VariableV2", "Dequantize")
_QUANTIZERS = ("FakeQuantWithMinMax", "QuantizeAndDequantize")
_ARITHMETIC = frozenset({"Add", "AddV2", "AddN", "Sub", "Mul", "Div", "RealDiv", "Neg", "BiasAdd", "Cast"})
# Ops that saturate, such as Relu6 and Sigmoid, are left out: they can make an exact mask of anything.
_SMOOTH = BATCH_NORMS | {
    *("Relu", "LeakyRelu", "Softplus", "Abs", "Square", "SquaredDifference", "Sqrt", "Rsqrt", "Exp", "Log"),
    *("Sum", "Mean", "Max", "AvgPool", "MaxPool", "ResizeBilinear"),
}


class Origin(enum.IntEnum):
    OTHER = 0  # it may be exact: whole numbers, a mask, a constant on a step
    STORED = 1  # it cannot be examined, and is taken for weights only where a layer uses it so
    WEIGHTS = 2  # learned weights, perhaps rearranged or rescaled
    ACTIVATION = 3  # data that has been through a learned layer


class Origins:
    """Finds each value's origin on demand, from the nearest weights. Rewrites keep values, so answers stay valid."""

    def __init__(self, _module: Module) -> None:
        self._known: dict[Value, Origin] = {}

    def of(self, value: Value) -> Origin:
        known = self._known
        if value in known:
            return known[value]
        known[value] = Origin.OTHER
        stack = [(value, [*_sources(value)])]
        while stack:
            top, waiting = stack[-1]
            if not waiting:
                known[top] = max(known[top], _own(top))
                stack.pop()
            elif waiting[-1] not in known:
                known[waiting[-1]] = Origin.OTHER
                stack.append((waiting[-1], [*_sources(waiting[-1])]))
            else:
                known[top] = max(known[top], _passed_on(top, known[waiting.pop()]))
                if known[top] is Origin.ACTIVATION:
                    waiting.clear()
        return known[value]


def looks_learned(tensor: Tensor) -> bool:
    """Whether the constant is a matrix or a filter of which most values are no simple fractions."""
    if len(tensor.shape) < 2 or tensor.compact or not dtypes.is_float(tensor.dtype):
        return False
    head, wanted = bytearray(), SAMPLE**3 * tensor.dtype.itemsize
    for chunk in tensor.chunks() if tensor.size else ():
        head += chunk[: wanted - len(head)]
        if len(head) == wanted:
            break
    flat = np.frombuffer(head, tensor.dtype)
    sizes = np.unique(np.abs(flat[np.flatnonzero(flat)[: SAMPLE**2]].astype(np.float64)))
    sizes = sizes[np.isfinite(sizes)]
    sizes = sizes[:: max(len(sizes) // SAMPLE, 1), None]
    multiples = np.hstack([sizes * _DENOMINATORS, np.where(sizes > 2.0**-17, 1 / sizes, 0.5)])  # dead weights are tiny
    simple = (np.abs(multiples - np.rint(multiples)) <= multiples * 2.0**-23).any(axis=1)
    return len(sizes) >= LEAST_DISTINCT and 2 * int(simple.sum()) < len(sizes)


def _sources(value: Value) -> Sequence[Value]:
    """The inputs from which the value may inherit its origin. Those that come last are asked first."""
    op, inputs = value.op, value.inputs
    if rearranges(value) or op.startswith(_QUANTIZERS) or op in BATCH_NORMS:
        return inputs[:1]
    if op in PRODUCTS:
        return () if all(operand.op == "Const" for operand in inputs) else inputs
    if op == "Split":
        return inputs[1:]
    return inputs[::-1] if op in _ARITHMETIC or op in _SMOOTH else ()


def _passed_on(value: Value, source: Origin) -> Origin:
    op = value.op
    if op in PRODUCTS:
        return Origin.ACTIVATION if source else source
    if op in _SMOOTH:
        return source if source is Origin.ACTIVATION else Origin.OTHER
    if op.startswith(_QUANTIZERS):
        return Origin.OTHER if source is Origin.ACTIVATION else source
    return Origin.OTHER if op == "Cast" and not dtypes.is_float(value.dtype) else source


def _own(value: Value) -> Origin:
    if value.op in _STORED:
        return Origin.STORED if dtypes.is_float(value.dtype) else Origin.OTHER
    return Origin.WEIGHTS if (tensor := value.tensor) is not None and looks_learned(tensor) else Origin.OTHER
