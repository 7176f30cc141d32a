import numpy as np

from .. import FLOATS, INDICES
from ..common.elementwise import one, tensor


def cross_entropy(draw):
    logits = tensor(draw, draw.choice(FLOATS), draw.shape(2, draw.choice([2, 2, 3])))
    labels = draw.rng.random(draw.choice([logits.shape, draw.broadcastable(logits.shape)]))
    return {"features": logits, "labels": np.asarray(labels).astype(logits.dtype)}


def sparse_cross_entropy(draw):
    logits = tensor(draw, draw.choice(FLOATS), draw.shape(2, 2))
    batch, classes = logits.shape
    labels = draw.rng.integers(-draw.flag(0.1), max(classes, 1) + draw.flag(0.1), batch + draw.flag(0.05))
    return {"features": logits, "labels": labels.astype(draw.choice(INDICES))}


CASES = {
    **dict.fromkeys(["Softmax", "LogSoftmax"], one(FLOATS, "logits")),
    "SoftmaxCrossEntropyWithLogits": cross_entropy,
    "SparseSoftmaxCrossEntropyWithLogits": sparse_cross_entropy,
    "L2Loss": one(FLOATS, "t"),
}
