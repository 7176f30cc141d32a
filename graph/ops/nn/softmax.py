"""Softmax, and the losses."""

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dims
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import axis_rules, long_loops
from ..common.checks import ranked, require_indices, require_min_rank
from ..common.elementwise import (
    broadcast_type,
    elementwise_op,
    per_element,
    per_input_element,
    scratch,
    stored,
    widened,
)


def softmax_type(logits: TensorType) -> TensorType:
    require_min_rank(logits.shape, "the logits", 1)
    return logits.plain()


def _shifted(logits: Array, out: Array | None = None) -> Array:
    """The logits less the largest of each row, so that exp does not overflow."""
    require_min_rank(logits.shape, "the logits", 1)
    wide = widened(logits)
    return np.subtract(wide, long_loops.extreme(np.maximum, wide, (wide.ndim - 1,), -np.inf), out=scratch(out, wide))


def _row_sums(x: Array) -> Array:
    return long_loops.total(x, (x.ndim - 1,), x.dtype)


def softmax(logits: Array, *, out: Array | None = None) -> Array:
    work = _shifted(logits, out)
    np.exp(work, out=work)
    work /= _row_sums(work)
    return stored(work, logits.dtype, out)


def log_softmax(logits: Array, *, out: Array | None = None) -> Array:
    work = _shifted(logits, out)
    work -= np.log(_row_sums(np.exp(work)))
    return stored(work, logits.dtype, out)


def cross_entropy_types(logits: TensorType, labels: TensorType) -> list[TensorType]:
    shape = ranked(broadcast_type(logits, labels).shape, 2)
    return [TensorType(logits.dtype, shape[:1]), TensorType(logits.dtype, shape)]


def cross_entropy(logits: Array, labels: Array) -> list[Array]:
    logits, labels = np.broadcast_arrays(logits, widened(labels))
    if logits.ndim != 2:
        raise KernelError("the logits and labels must be matrices, or broadcast to one")
    shifted = _shifted(logits)
    weights = np.exp(shifted)
    total = weights.sum(1, keepdims=True)
    loss = (labels * (np.log(total) - shifted)).sum(1)
    return [stored(loss, logits.dtype), stored(weights / total - labels, logits.dtype)]


def sparse_cross_entropy_types(logits: TensorType, labels: TensorType) -> list[TensorType]:
    batch, classes = ranked(logits.shape, 2)
    batch = dims.merge(batch, ranked(labels.shape, 1)[0])
    return [TensorType(logits.dtype, (batch,)), TensorType(logits.dtype, (batch, classes))]


def sparse_cross_entropy(logits: Array, labels: Array) -> list[Array]:
    if logits.ndim != 2 or labels.shape != logits.shape[:1] or not logits.shape[1]:
        raise KernelError("the logits must be a matrix of one class or more, with one label for each row")
    require_indices(labels, logits.shape[1], "a label")
    work, chosen = _shifted(logits), (np.arange(len(labels)), labels)
    label_logits = work[chosen]
    total = np.exp(work, out=work).sum(1)
    work /= total[:, None]
    work[chosen] -= 1
    return [stored(np.log(total) - label_logits, logits.dtype), stored(work, logits.dtype)]


def l2_loss_type(x: TensorType) -> TensorType:
    return TensorType(x.dtype, ())


def l2_loss(x: Array) -> Array:
    return stored(np.square(widened(x)).sum() / 2, x.dtype)


OPS = [
    elementwise_op(
        "Softmax", softmax, softmax_type, cost=5, elementwise=False, allocates=True, axes=axis_rules.all_but_last
    ),
    elementwise_op(
        "LogSoftmax", log_softmax, softmax_type, cost=5, elementwise=False, allocates=True, axes=axis_rules.all_but_last
    ),
    Op(
        "SoftmaxCrossEntropyWithLogits",
        Effects.NONE,
        infer=cross_entropy_types,
        kernel=cross_entropy,
        flops=per_element(9),
        allocates=True,
        forwards={1: (0,)},
    ),
    Op(
        "SparseSoftmaxCrossEntropyWithLogits",
        Effects.NONE,
        infer=sparse_cross_entropy_types,
        kernel=sparse_cross_entropy,
        flops=per_input_element(5),
        forwards={1: (0,)},
    ),
    elementwise_op("L2Loss", l2_loss, l2_loss_type, cost=2, elementwise=False, allocates=True),
]
