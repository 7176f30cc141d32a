from .. import ANY, NUMBERS, REALS
from ..common.elementwise import alike, tensor


def add_n(draw):
    return {"inputs": list(alike(NUMBERS, *range(draw.integer(1, 5)))(draw).values())}


def select(draw):
    choices = alike(ANY, "x", "y")(draw)
    shape = choices["x"].shape
    return {"condition": draw.array(bool, draw.choice([(), shape[:1], shape, shape, shape[-1:]])), **choices}


def select_v2(draw):
    dtype, shape = draw.choice(ANY), draw.shape()
    condition = draw.array(bool, draw.shape() if draw.flag(0.1) else draw.broadcastable(shape))
    return {"condition": condition, **{name: tensor(draw, dtype, draw.broadcastable(shape)) for name in "te"}}


def clip(draw):
    x = tensor(draw, draw.choice(REALS))
    low, high = (draw.array(x.dtype, draw.choice([(), (), x.shape, x.shape, x.shape[1:]])) for _ in range(2))
    return {"t": x, "clip_value_min": low, "clip_value_max": high}


CASES = {"AddN": add_n, "Select": select, "SelectV2": select_v2, "ClipByValue": clip}
SCENARIOS = {"AccumulateNV2"}
