import numpy as np

from .. import NUMBERS
from .index_operands import any_type, faulty, tensor


def pad(draw):
    x = tensor(draw)
    return {"input": x, "paddings": faulty(draw, draw.rng.integers(0, 3, (x.ndim + draw.flag(0.05), 2)))}


def pad_v2(draw):
    arguments = pad(draw)
    return {**arguments, "constant_values": draw.array(arguments["input"].dtype, (1,) if draw.flag(0.05) else ())}


def mirrored(draw, shape):
    mode = draw.choice(["REFLECT", "SYMMETRIC"])
    amounts = [draw.integer(0, max(0, size - (mode == "REFLECT"))) for size in shape for _ in range(2)]
    return {"paddings": faulty(draw, amounts).reshape(-1, 2), "mode": mode}


def mirror_pad(draw):
    x = tensor(draw)
    return {"input": x, **mirrored(draw, x.shape)}


def mirror_pad_grad(draw):
    shape = draw.shape(0, 3)
    arguments = mirrored(draw, shape)
    padded = np.abs(arguments["paddings"].sum(axis=1) + np.array(shape, int))
    return {"input": draw.array(any_type(draw, NUMBERS), tuple(padded.tolist())), **arguments}


CASES = {"Pad": pad, "PadV2": pad_v2, "MirrorPad": mirror_pad, "MirrorPadGrad": mirror_pad_grad}
