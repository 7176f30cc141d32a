"""Families of ops, and what the rules of several passes ask of their operands."""

from __future__ import annotations

import numpy as np

from ... import Node, Value
from ...tensors import Array, DType, Shape, dims, dtypes

ADDS = ("Add", "AddV2")
# Of the element-wise ops with several inputs, these broadcast them alike in every runtime.
BINARY = ("Add", "AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "SquaredDifference", "Pow")
REDUCTIONS = ("Sum", "Mean", "Prod", "Max", "Min", "All", "Any")
RESHAPES = ("Reshape", "Squeeze", "ExpandDims")
VARIABLE_READS = frozenset({"ReadVariableOp", "ResourceGather", "ResourceGatherNd"})
# Each matrix product, with the attributes that transpose its left and its right operand.
PRODUCT_FLAGS = {
    "MatMul": ("transpose_a", "transpose_b"),
    **dict.fromkeys(("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"), ("adj_x", "adj_y")),
}
WIDE_FLOATS = (dtypes.FLOAT32, dtypes.FLOAT64)
WIDE_INTEGERS = (dtypes.INT32, dtypes.INT64)  # TensorFlow lacks many kernels for the other integers
QUANTIZERS = (
    *("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel"),
    *("QuantizeAndDequantize", "QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4"),
)
MAX_EXAMINED = 16_384  # elements; a constant that spells out more is a weight, and is not read
MAX_SPELLED_OUT = 64  # elements of a compact constant
UNIFORM_OPS = frozenset({"Const", "Fill", "ZerosLike", "OnesLike"})


def is_real(dtype: DType | None) -> bool:
    return dtypes.is_float(dtype) or dtypes.is_integer(dtype)


def is_unary(node: Node) -> bool:
    """Whether the node is element-wise in one input, and keeps its type."""
    if not (node.info.elementwise and node.info.pure and len(node.inputs) == 1):
        return False
    return node.inputs[0].dtype == node.outputs[0].dtype


def small_constant(value: Value) -> Array | None:
    """A Const's value, if a rule may compute a new constant from it without growing the file."""
    tensor = value.tensor
    if tensor is None or tensor.size > MAX_EXAMINED or (tensor.size > MAX_SPELLED_OUT and tensor.compact):
        return None
    return value.constant


def scalar(value: Value) -> float | None:
    """The value of a real constant of rank 0."""
    tensor = value.tensor
    return None if tensor is None or tensor.shape or tensor.dtype.kind not in "fiu" else tensor.array().item()


def uniform(value: Value) -> float | None:
    """The one real number or truth value that all of its elements have."""
    op = value.op
    if op not in UNIFORM_OPS:
        return None
    if op in ("ZerosLike", "OnesLike"):
        return float(op == "OnesLike") if _is_plain(value.dtype) else None
    tensor = (value.inputs[1] if op == "Fill" else value).tensor
    if tensor is None or not _is_plain(tensor.dtype):
        return None
    size = tensor.size
    if not size or (size > MAX_EXAMINED and not tensor.compact):
        return None
    values = tensor.listed()
    first: float = values.item(0)
    return first if values.size == 1 or (values.item(-1) == first and (values == first).all()) else None


def is_positive_zero(value: Value) -> bool:
    """Whether it is 0 throughout, and never -0.0, which compares equal but divides differently."""
    if uniform(value) != 0:
        return False
    zeros = (value.inputs[1] if value.op == "Fill" else value).tensor
    return zeros is None or not np.signbit(zeros.listed()).any()


def keeps_shape(x: Value, other: Value) -> bool:
    """Whether broadcasting with `other` is proven to leave the shape of `x` as it is."""
    tensor = other.tensor
    if other is x or (tensor is not None and not tensor.shape):
        return True
    if other.op in ("ZerosLike", "OnesLike") and other.inputs[0] is x:
        return True
    shape, others = x.type.shape, other.type.shape
    if shape is None or others is None:
        return others == ()
    if len(others) > len(shape):
        return False
    pairs = zip(reversed(shape), reversed(others), strict=False)
    return all(b == 1 or dims.same(a, b) for a, b in pairs)


def beside(node: Node, number: float) -> Value | None:
    """The other operand of a commutative op, if one operand is `number` throughout and broadcasts nothing."""
    x, y = node.inputs
    if uniform(y) == number and keeps_shape(x, y):
        return x
    return y if uniform(x) == number and keeps_shape(y, x) else None


def with_constant(node: Node) -> tuple[Value, Value] | None:
    """The two operands of a commutative op, if one is a Const: that one last."""
    x, y = node.inputs
    if y.op == "Const":
        return x, y
    return (y, x) if x.op == "Const" else None


def integers(value: Value) -> list[int] | None:
    """The elements of a constant such as a list of axes."""
    array = small_constant(value)
    return None if array is None or not dtypes.is_integer(array.dtype) else array.reshape(-1).tolist()


def axes_of(value: Value, rank: int | None) -> list[int] | None:
    """Constant axes, counted from the front."""
    axes = integers(value)
    return None if axes is None else from_front(axes, rank)


def from_front(axes: list[int], rank: int | None) -> list[int] | None:
    if rank is None:
        return axes if min(axes, default=0) >= 0 else None
    return [axis % rank for axis in axes] if all(-rank <= axis < rank for axis in axes) else None


def absorbable(value: Value, node: Node) -> bool:
    """Whether `node` may take over the work of the value's producer, which then goes."""
    return value.read_once and value.node.device == node.device


def only_first_output_is_used(node: Node) -> bool:
    return not any(value.readers or value.fetched for value in node.outputs[1:])


def addition(node: Node) -> str:
    """The op to add with in the node's graph."""
    return "AddV2" if node.graph.restraints.has_op("AddV2") else "Add"


def closes_loop(node: Node) -> bool:
    return node.op == "Merge" and any(value.node.op == "NextIteration" for value in node.inputs)


def _is_plain(dtype: DType | None) -> bool:
    return dtype is not None and (dtype.kind in "fiub" or dtypes.is_float(dtype))


def constant_shape(shape: Shape | None, x: Value) -> list[int] | None:
    """What to reshape x to: the shape with -1 for its one unknown, if that is proven to come out the same."""
    if shape is None or not dims.same(dims.product(shape), x.type.size):
        return None
    target = [dim if isinstance(dim, int) else -1 for dim in shape]
    fits = all(size < 2**31 for size in target)
    return target if fits and target.count(-1) <= 1 and not (-1 in target and 0 in target) else None
