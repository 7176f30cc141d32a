import numpy as np

from regraft.graph.tensors import dtypes

from .. import ANY, COMPLEX, FLOATS, INDICES, INTEGERS, NUMBERS
from ..common.elementwise import LONGER_THAN_A_SHAPE, one, sizes_or_extremes, tensor, two


def cast(draw):
    family = draw.choice([[*NUMBERS, np.bool_], [*NUMBERS, np.bool_], FLOATS + COMPLEX, INDICES])
    source, target = draw.choice(family), np.dtype(draw.choice(family))
    x = sizes_or_extremes(draw, source, draw.choice([draw.shape(), LONGER_THAN_A_SHAPE]))
    if source in FLOATS + COMPLEX and dtypes.is_integer(target):  # out of range, the result depends on the processor
        x = draw.array(source, x.shape)
        x = np.asarray(abs(x), source) if target.kind == "u" else x
    return {"x": x, "DstT": target, "Truncate": draw.flag()}


def bitcast(draw):
    source, target = np.dtype(draw.choice(NUMBERS)), np.dtype(draw.choice([*INTEGERS, np.float32]))
    parts = (target.itemsize // source.itemsize,) if target.itemsize > source.itemsize and draw.flag(0.8) else ()
    return {"input": draw.array(source, draw.shape() + parts), "type": target}


def complex_(draw):
    arguments = two([np.float32, np.float64], ("real", "imag"))(draw)
    return {**arguments, "Tout": np.result_type(arguments["real"].dtype, np.complex64)}


def part(name):
    def case(draw):
        x = tensor(draw, draw.choice(COMPLEX))
        return {name: x, "Tout": x.real.dtype}

    return case


def bucketize(draw):
    boundaries = [draw.integer(-8, 8) / 2 for _ in range(draw.integer(0, 5))]
    x = tensor(draw, draw.choice([np.float32, np.float64, *INDICES]))
    return {"input": x, "boundaries": sorted(boundaries) if draw.flag(0.9) else boundaries}


CASES = {
    **dict.fromkeys(["Real", "Imag", "Angle"], part("input")),
    "Cast": cast,
    "ToBool": one(ANY, "input"),
    "Bitcast": bitcast,
    "Complex": complex_,
    "ComplexAbs": part("x"),
    "Bucketize": bucketize,
}
