import numpy as np

from .. import ANY, COMPLEX
from .index_operands import faulty, signed_axis, tensor


def transpose(dtypes):
    def case(draw):
        x = tensor(draw, dtypes=dtypes)
        perm = [axis - x.ndim * draw.flag(0.1) for axis in draw.rng.permutation(x.ndim)]
        return {"x": x, "perm": faulty(draw, perm)}

    return case


def reverse(draw):
    x = tensor(draw)
    return {"tensor": x, "dims": draw.array(np.bool_, (x.ndim + draw.flag(0.1),))}


def reverse_v2(draw):
    x = tensor(draw)
    return {"tensor": x, "axis": faulty(draw, [signed_axis(draw, a, x.ndim) for a in range(x.ndim) if draw.flag(0.7)])}


def reverse_sequence(draw):
    x = tensor(draw, 2)
    batch, sequence = draw.rng.permutation(x.ndim)[:2].tolist()
    lengths = faulty(draw, draw.rng.integers(0, x.shape[sequence] + 1, x.shape[batch]))
    return {"input": x, "seq_lengths": lengths, "seq_dim": faulty(draw, sequence).item(), "batch_dim": batch}


def roll(draw):
    x, shape = tensor(draw, 1), draw.shape(0, 1)
    axes = faulty(draw, draw.rng.integers(-x.ndim, x.ndim, shape))
    return {"input": x, "shift": faulty(draw, draw.rng.integers(-9, 9, shape)), "axis": axes}


CASES = {
    "Transpose": transpose(ANY),
    "ConjugateTranspose": transpose([*COMPLEX, np.float32]),
    "InvertPermutation": lambda draw: {"x": faulty(draw, draw.rng.permutation(draw.integer(0, 6)), chance=0.3)},
    "Reverse": reverse,
    "ReverseV2": reverse_v2,
    "ReverseSequence": reverse_sequence,
    "Roll": roll,
}
