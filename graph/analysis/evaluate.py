"""Computing a node's value ahead of time, or saying why not."""

from __future__ import annotations

import numpy as np

from ..ir.buffers import is_overwritten
from ..ir.node import ENTERS, Node, Value
from ..ir.shape_inference.costly import is_costly
from ..ir.shape_inference.op_bugs import report_failure
from ..ir.shape_inference.rounding import last_bit_may_differ, zero_sign_may_differ
from ..ir.shape_inference.unspecified import hangs_on_subnormals, is_unspecified, may_overflow
from ..proto.wire import MESSAGE_LIMIT
from ..tensors import dims, dtypes
from ..tensors.dtypes import Array
from ..tensors.tensor import ArrayTensor, DerivedTensor, Tensor
from ..tensors.tensor_type import TensorType
from .sensitivity import rounding_shows, zero_sign_shows

SIZE_CAP = 100 * 1024  # a result of this many bytes must be paid for by the inputs that it frees
MAX_EXPANDED = 64 << 20  # bytes of compact constants that are spelled out in order to compute with them
LAZY_BYTES = 1 << 20  # a larger result of the ops below is computed only as it is written
_FILLS = frozenset({"Fill", "ZerosLike", "OnesLike"})
_COPIES = frozenset({"Identity", "StopGradient", "PreventGradient", "GuaranteeConst", "Snapshot"})
# These ops cannot fail once their shapes fit.
_NEVER_FAIL = {"Reshape", "Squeeze", "ExpandDims", "Transpose", "ConcatV2", "Cast", "Mul", "Add", "AddV2", "Sub"}
_TPU_MARKS = ("_tpu", "_replication_info", "_xla_compile_device_type")


class Unfoldable(Exception):  # noqa: N818 - failing to fold is no error
    """A node cannot be computed ahead of time. The message says why."""


class SensitiveReader(Unfoldable):
    """A reader forbids the folding, so the reason may go away while the node and its inputs stay as they are."""


def _constant_tensor(value: Value) -> Tensor | None:
    """The tensor of a Const, or of one that enters a loop for all its iterations."""
    if value.node.op in ENTERS and value.node.attrs["is_constant"]:
        return value.inputs[0].tensor if value.inputs else None
    return value.tensor


def has_constant_inputs(node: Node) -> bool:
    for value in node.inputs:
        op = value.node.op
        if (op != "Const" and op not in ENTERS) or _constant_tensor(value) is None:
            return False
    return True


def evaluate(node: Node) -> list[Tensor]:
    """A tensor for each output of a node whose inputs are constants. Raises Unfoldable if none is safe to store."""
    inputs = [*filter(None, map(_constant_tensor, node.inputs))]
    if len(inputs) < len(node.inputs):
        raise Unfoldable("its inputs are not all constants")
    _check_allowed(node)
    try:
        return _computed(node, inputs)
    except Unfoldable:
        raise
    except Exception as error:  # the node may be in a branch that never runs
        report_failure(node, "shape rule or kernel", error)
        raise Unfoldable(f"computing it fails: {error}") from None


def _check_allowed(node: Node) -> None:
    op = node.op
    if node.fed or not node.info.pure:
        raise Unfoldable("it may be fed" if node.fed else "it has effects")
    if is_overwritten(node):
        raise Unfoldable("an Inplace op writes to its result")
    if node.info.kernel is None:
        raise Unfoldable(f"regraft has no kernel for {op}")
    if not node.info.foldable:
        raise Unfoldable(f"{op} is not foldable")
    if len(node.outputs) != 1 and (node.preserved or not node.is_read):
        raise Unfoldable("it has several outputs, and is preserved or unread")
    if any(name.startswith(_TPU_MARKS) for name in node.attrs.stored):
        raise Unfoldable("it is part of a TPU computation")
    if node.info.aliases is not None and node.inputs[0].node.op in ENTERS:
        raise Unfoldable("it would only copy a constant into a loop")


def _computed(node: Node, inputs: list[Tensor]) -> list[Tensor]:
    info, attrs = node.info, node.attrs
    if node.op in _COPIES:
        _check_size(node, inputs, _stored_bytes(inputs[0]))
        return inputs
    types = info.output_types([TensorType(tensor.dtype, tensor.shape, tensor) for tensor in inputs], attrs)
    if any(dtypes.is_handle(found.dtype) for found in types):
        raise Unfoldable("its result cannot be stored")
    shape, dtype = types[0].static_shape, types[0].dtype
    if shape is not None and dtype is not None and node.op in _FILLS:
        return [_filled(node, inputs, shape)]
    # A string's size is not known yet, but its pointer's is.
    size = sum((dims.known(found.size) or 0) * (found.dtype.itemsize if found.dtype else 1) for found in types)
    compact = [tensor for tensor in inputs if tensor.compact]
    if max(size, sum(tensor.nbytes for tensor in compact)) > MAX_EXPANDED and compact:
        raise Unfoldable("it would spell out a huge constant")
    if not compact:
        _check_size(node, inputs, size)
        if shape is not None and dtype is not None and size >= LAZY_BYTES and _can_defer(node, inputs):
            return [DerivedTensor(dtype, shape, lambda: info.compute([tensor.array() for tensor in inputs], attrs)[0])]
    operands = [tensor.array() for tensor in inputs]
    if is_costly(node, operands, types):
        raise Unfoldable("computing it could take any amount of time or memory")
    if is_unspecified(node, operands):
        raise Unfoldable("TensorFlow does not specify the result for these values")
    arrays = info.compute(operands, attrs)
    if may_overflow(node, operands, arrays):
        raise Unfoldable("a partial result may not be finite, and TensorFlow's steps may be in another order")
    if hangs_on_subnormals(node, operands, arrays):
        raise Unfoldable("its result depends on whether the device takes subnormal numbers for zero")
    if last_bit_may_differ(node, operands, arrays) and any(map(rounding_shows, node.outputs)):
        raise SensitiveReader("TensorFlow may round it otherwise, and it reaches an op that jumps")
    if zero_sign_may_differ(node, operands, arrays) and any(map(zero_sign_shows, node.outputs)):
        raise SensitiveReader("TensorFlow may give a zero the other sign, and it reaches an op that shows that")
    if any(found.dtype not in (None, array.dtype) for found, array in zip(types, arrays, strict=True)):
        raise Unfoldable("its kernel gives another type than it declares")
    results: list[Tensor] = [ArrayTensor(_compacted(array) if compact else array) for array in arrays]
    _check_size(node, inputs, sum(map(_stored_bytes, results)))
    return results


def _filled(node: Node, inputs: list[Tensor], shape: tuple[int, ...]) -> Tensor:
    """The result of a Fill, ZerosLike or OnesLike, stored as one value and a shape."""
    if node.op == "Fill":
        if len(inputs[0].shape) != 1 or inputs[1].shape:
            raise Unfoldable("its inputs have the wrong ranks")
        value = inputs[1].array()
    else:
        [value] = node.info.compute([np.zeros((), inputs[0].dtype)], node.attrs)
    # TensorFlow makes a Const's tensor when it loads the graph, but runs a Fill only if its branch is taken.
    conditional = node.graph.name or node.controls or any(v.node.controls or v.node.inputs for v in node.inputs)
    if np.prod(shape, dtype=float) * value.itemsize > (MAX_EXPANDED if conditional else MESSAGE_LIMIT):
        raise Unfoldable("as a constant it would take its full size in memory, even in a branch that never runs")
    return ArrayTensor(np.broadcast_to(value, shape))


def _can_defer(node: Node, inputs: list[Tensor]) -> bool:
    """Whether the result may be lazy. A chain of lazy tensors would be computed over and over, so there is none."""
    if node.op not in _NEVER_FAIL or not all(dtypes.is_float(t.dtype) or dtypes.is_integer(t.dtype) for t in inputs):
        return False
    if node.op == "Cast" and not dtypes.is_float(node.outputs[0].dtype):
        return False
    return not any(isinstance(tensor, DerivedTensor) for tensor in inputs)


def _check_size(node: Node, inputs: list[Tensor], size: int) -> None:
    if size < SIZE_CAP:
        return
    freed = {value: tensor for value, tensor in zip(node.inputs, inputs, strict=True) if _is_freed(value, node)}
    if size > sum(map(_stored_bytes, freed.values())):
        raise Unfoldable(
            f"its result, {size:,} bytes, is over the size cap and larger than the constants it would free"
        )


def _is_freed(value: Value, reader: Node) -> bool:
    goes = len(reader.outputs) == 1 or not reader.control_users
    return goes and value.node.op == "Const" and len(value.readers) == 1 and not value.node.preserved


def _stored_bytes(tensor: Tensor) -> int:
    return tensor.dtype.itemsize if tensor.compact else tensor.nbytes


def _compacted(array: Array) -> Array:
    """The array as one broadcast value, if its values are all the same, bit for bit."""
    if array.size < 2 or array.dtype.hasobject:
        return array
    bits = np.ascontiguousarray(array).reshape(-1).view(np.uint8).reshape(array.size, -1)
    return np.broadcast_to(array.reshape(-1)[:1].copy().reshape(()), array.shape) if (bits == bits[0]).all() else array
