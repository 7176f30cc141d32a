"""Computing a node's value ahead of time, or saying why not."""

from __future__ import annotations

import numpy as np

from ... import Config, Node, TensorType, Value
from ...analysis import (
    ENTERS,
    hangs_on_subnormals,
    is_costly,
    is_overwritten,
    is_unspecified,
    last_bit_may_differ,
    rounding_shows,
    zero_sign_may_differ,
    zero_sign_shows,
)
from ...graph.proto.wire import MESSAGE_LIMIT
from ...tensors import Array, ArrayTensor, DerivedTensor, Tensor, dims, dtypes
from ..common.operands import RESHAPES
from ..targets.portability import QUANTIZERS, marks_quantized_weights

SIZE_CAP = 100 * 1024  # a result of this many bytes must be paid for by the inputs that it frees
MAX_EXPANDED = 64 << 20  # bytes of compact constants that are spelled out in order to compute with them
LAZY_BYTES = 1 << 20  # a larger result of the ops below is computed only as it is written
FILLS = frozenset({"Fill", "ZerosLike", "OnesLike"})
_COPIES = frozenset({"Identity", "StopGradient", "PreventGradient", "GuaranteeConst", "Snapshot"})
_NEVER_FAIL = {*RESHAPES, "Transpose", "ConcatV2", "Cast", "Mul", "Add", "AddV2", "Sub"}  # once their shapes fit
_TPU_MARKS = ("_tpu", "_replication_info", "_xla_compile_device_type")


class Unfoldable(Exception):  # noqa: N818 - failing to fold is no error
    """Its message is the reason."""


class WouldShow(Unfoldable):
    """The reason lies downstream, so it may pass while the node and its inputs stay as they are."""


def stored(value: Value) -> Tensor | None:
    """The tensor of a Const, or of one that enters a loop for all its iterations."""
    if value.node.op in ENTERS and value.node.attrs["is_constant"]:
        return value.inputs[0].tensor if value.inputs else None
    return value.tensor


def has_constant_inputs(node: Node) -> bool:
    for value in node.inputs:
        op = value.node.op
        if (op != "Const" and op not in ENTERS) or stored(value) is None:
            return False
    return True


def evaluate(node: Node, config: Config) -> list[Tensor]:
    """A tensor for each output of a node whose inputs are constants."""
    _check_allowed(node, config)
    inputs = [tensor for value in node.inputs if (tensor := stored(value))]
    try:
        return _computed(node, inputs)
    except Unfoldable:
        raise
    except Exception as error:  # the node may be in a branch that never runs
        raise Unfoldable(f"computing it fails: {error}") from None


def _check_allowed(node: Node, config: Config) -> None:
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
    if op in FILLS and config.experimental_disable_compressed_tensor_optimization:
        raise Unfoldable("the configuration keeps Fill, ZerosLike and OnesLike")
    if op.startswith(QUANTIZERS) and config.experimental_disable_folding_quantization_emulation:
        raise Unfoldable("the configuration keeps quantization emulation")
    if marks_quantized_weights(node):
        raise Unfoldable("converters take the range of these weights from it")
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
    if shape is not None and dtype is not None and node.op in FILLS:
        return [_filled(node, inputs, shape)]
    # A string's size is not known yet, but its pointer's is.
    size = sum((dims.known(found.size) or 0) * (found.dtype.itemsize if found.dtype else 1) for found in types)
    compact = [tensor for tensor in inputs if tensor.compact]
    if max(size, sum(tensor.nbytes for tensor in compact)) > MAX_EXPANDED and compact:
        raise Unfoldable("it would spell out a huge constant")
    if not compact:
        _check_size(node, inputs, size)
        if shape is not None and dtype is not None and size >= LAZY_BYTES and _can_wait(node, inputs):
            return [DerivedTensor(dtype, shape, lambda: info.compute([tensor.array() for tensor in inputs], attrs)[0])]
    operands = [tensor.array() for tensor in inputs]
    if is_costly(node, operands, types):
        raise Unfoldable("computing it could take any amount of time or memory")
    if is_unspecified(node, operands):
        raise Unfoldable("TensorFlow does not specify the result for these values")
    arrays = info.compute(operands, attrs)
    if hangs_on_subnormals(node, operands, arrays):
        raise Unfoldable("its result depends on whether the device takes subnormal numbers for zero")
    if last_bit_may_differ(node, operands, arrays) and any(map(rounding_shows, node.outputs)):
        raise WouldShow("TensorFlow may round it otherwise, and it reaches an op that jumps")
    if zero_sign_may_differ(node, operands, arrays) and any(map(zero_sign_shows, node.outputs)):
        raise WouldShow("TensorFlow may give a zero the other sign, and it reaches an op that shows that")
    if any(found.dtype not in (None, array.dtype) for found, array in zip(types, arrays, strict=True)):
        raise Unfoldable("its kernel gives another type than it declares")
    results: list[Tensor] = [ArrayTensor(_compacted(array) if compact else array) for array in arrays]
    _check_size(node, inputs, sum(map(_stored_bytes, results)))
    return results


def _filled(node: Node, inputs: list[Tensor], shape: tuple[int, ...]) -> Tensor:
    """Stored as one value and a shape."""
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


def _can_wait(node: Node, inputs: list[Tensor]) -> bool:
    """Long chains of deferred work would be done over and over, so none builds on another."""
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
    """What was computed from compact constants stays compact, if its values are all the same, bit for bit."""
    if array.size < 2 or array.dtype.hasobject:
        return array
    bits = np.ascontiguousarray(array).reshape(-1).view(np.uint8).reshape(array.size, -1)
    return np.broadcast_to(array.reshape(-1)[:1].copy().reshape(()), array.shape) if (bits == bits[0]).all() else array
