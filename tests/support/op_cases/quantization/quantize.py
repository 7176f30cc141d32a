import numpy as np

from regraft.graph.tensors import dtypes
from regraft.graph.tensors.dtypes import QINT8, QINT16, QINT32, QUINT8, QUINT16

from .. import BFLOAT16

QUANTIZED = [QUINT8, QUINT8, QINT8, QUINT16, QINT16, QINT32]
MODES = ["MIN_COMBINED", "MIN_FIRST", "SCALED"]


def codes(draw, dtype, shape=None):
    info = np.iinfo(dtypes.storage(dtype))
    shrink = draw.choice([1, 300, 30000]) if dtype == QINT32 else 1
    values = draw.rng.integers(info.min // shrink, info.max // shrink + 1, draw.shape() if shape is None else shape)
    return np.asarray(values, info.dtype).view(dtype)


def ends(draw, shape=()):
    """Mostly around zero. Sometimes whole numbers, which make ties; sometimes to one side, empty or upside down."""
    low, high = -draw.rng.uniform(0.1, 8, shape), draw.rng.uniform(0.1, 8, shape)
    usual = [(low, high)] * 6 + [(low * 0, high), (-high, high), (low * 0 - 64, high * 0 + 63.5)] * 2
    chosen = draw.choice([*usual, (high, high - low), (low - high, low), (high, high), (high, low), (low * 0, low * 0)])
    return [np.asarray(end + 0, np.float32) for end in chosen]


def ranges(draw, *names):
    """Each name is a pattern for the names of a range's two arguments."""
    return {name.format(side): end for name in names for side, end in zip(("min", "max"), ends(draw), strict=True)}


def reals(draw, dtype=np.float32, shape=None):
    x = draw.array(np.float64, shape) * 2
    return np.asarray(np.round(x * 4) / 4 if draw.flag(0.4) else x).astype(dtype)


def sliced(draw, x, low="min_range", high="max_range"):
    axis = draw.choice([-1, draw.integer(-1, x.ndim - 1)])
    shape = () if axis == -1 else (x.shape[axis],)
    return {"axis": axis, **dict(zip((low, high), ends(draw, shape), strict=True))}


def quantize(draw):
    x, mode = reals(draw), draw.choice(MODES)
    return {
        "input": x,
        **sliced(draw, x),
        "T": draw.choice(QUANTIZED),
        "mode": mode,
        "round_mode": "HALF_TO_EVEN" if draw.flag(0.5 if mode == "SCALED" else 0.05) else "HALF_AWAY_FROM_ZERO",
        "narrow_range": draw.flag(),
        "ensure_minimum_range": draw.choice([0.01, 0.01, 0.5]),
    }


def dequantize(draw):
    x, dtype = codes(draw, draw.choice(QUANTIZED)), np.dtype(BFLOAT16 if draw.flag(0.15) else np.float32)
    return {"input": x, **sliced(draw, x), "mode": draw.choice(MODES), "narrow_range": draw.flag(), "dtype": dtype}


def wide(draw):
    scale = np.float32(draw.choice([1, 300, 30000]))
    return {"input": codes(draw, QINT32), **{name: end * scale for name, end in ranges(draw, "input_{}").items()}}


CASES = {
    "QuantizeV2": quantize,
    "Dequantize": dequantize,
    "RequantizationRange": wide,
    "Requantize": lambda draw: {**wide(draw), **ranges(draw, "requested_output_{}"), "out_type": QUINT8},
    "QuantizeDownAndShrinkRange": lambda draw: {**wide(draw), "out_type": QUINT8},
}
