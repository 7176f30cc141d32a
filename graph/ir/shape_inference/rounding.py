"""Which kernels give the same bits as TensorFlow's, on every device and build."""

import numpy as np

from ...registry.op import Exactness
from ...tensors import dtypes
from ...tensors.dtypes import Array, DType
from ..node import Node, Value


def copies(node: Node) -> bool:
    """Whether the node's op only copies elements, whatever its inputs are."""
    stated = node.info.exactness
    return not callable(stated) and stated >= Exactness.COPIES


def rearranges(value: Value) -> bool:
    """Whether the value's elements are some of those of its producer's first input."""
    return not value.fed and value.node.info.exactness is Exactness.REARRANGES


def rounds(dtype: DType | None) -> bool:
    """Whether the type is a float or a complex one."""
    return dtype is not None and (dtype.kind == "c" or dtypes.is_float(dtype))


def last_bit_may_differ(node: Node, operands: list[Array], results: list[Array]) -> bool:
    """Whether TensorFlow may round these results otherwise than regraft's kernel has."""
    exactness = exactness_of(node, operands)
    if exactness >= Exactness.COPIES or not any(rounds(result.dtype) and result.size for result in results):
        return False
    if any(operand.dtype.kind == "c" for operand in operands):
        return node.op not in ("Add", "AddV2", "Sub", "Neg", "Cast")  # only these treat the two parts as real numbers
    if exactness is not Exactness.SMALL_INTEGERS:
        return exactness is Exactness.APPROXIMATE
    if not _are_small_and_whole([*operands, *results]):
        return True
    if not any(operand.ndim for operand in operands) and any(result.ndim for result in results):
        return False  # a range: its partial sums are its results
    bounds = [np.abs(operand) if rounds(operand.dtype) else operand for operand in operands]
    return not _are_small_and_whole(node.info.compute(bounds, node.attrs))


def zero_sign_may_differ(node: Node, operands: list[Array], results: list[Array]) -> bool:
    """Whether TensorFlow may give a zero among these results the other sign."""
    if exactness_of(node, operands) >= Exactness.IEEE:
        return False
    has_zero = any(dtypes.is_float(result.dtype) and not result.all() for result in results)
    return has_zero and any(dtypes.is_float(operand.dtype) and np.signbit(operand).any() for operand in operands)


def exactness_of(node: Node, operands: list[Array]) -> Exactness:
    """How closely the kernel matches TensorFlow's on these operands."""
    stated = node.info.exactness
    return node.info.bind(stated, node.attrs)(*operands) if callable(stated) else stated


def _are_small_and_whole(arrays: list[Array]) -> bool:
    """Whether the numbers are whole, and so small that their type holds every whole number up to them."""
    for array in arrays:
        if dtypes.is_float(array.dtype):
            limit = 2.0 ** {2: 8, 4: 24, 8: 53}.get(array.itemsize, 0)
            wide = array.astype(np.float64)
            if not ((np.abs(wide) < limit) & (wide == np.rint(wide))).all():
                return False
    return True
