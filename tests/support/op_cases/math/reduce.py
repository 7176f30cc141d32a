import numpy as np

from .. import COMPLEX, FLOATS, INDICES, NUMBERS, REALS
from ..common.elementwise import tensor


def some_axis(draw, rank):
    return rank if draw.flag(0.05) or not rank else draw.integer(-rank, rank - 1)


def reduction(dtypes, extremes=True):
    def case(draw):
        dtype = draw.choice(dtypes)
        x = tensor(draw, dtype) if extremes or dtype in FLOATS else draw.array(dtype)
        if dtype is np.float16:
            draw.tolerance = 3e-2  # TensorFlow rounds each partial result, in an order that the processor decides
        axes = [axis - x.ndim * draw.flag() for axis in draw.rng.permutation(x.ndim)[: draw.integer(0, x.ndim)]]
        if draw.flag(0.1):
            axes.append(some_axis(draw, x.ndim))
        axes = np.array(axes[0] if len(axes) == 1 and draw.flag() else axes, draw.choice(INDICES))
        return {"input": x, "axis": axes, "keep_dims": draw.flag()}

    return case


def position(draw):
    x = tensor(draw, draw.choice([*REALS, np.bool_]))
    axis = np.array(some_axis(draw, x.ndim), draw.choice(INDICES))
    return {"input": x, "dimension": axis, "output_type": np.dtype(draw.choice(INDICES))}


def scan(dtypes):
    def case(draw):
        x = tensor(draw, draw.choice(dtypes))
        axis = np.array(some_axis(draw, x.ndim), draw.choice(INDICES))
        return {"x": x, "axis": axis, "exclusive": draw.flag(), "reverse": draw.flag()}

    return case


def log_sum_exp(draw):
    arguments = scan(FLOATS)(draw)
    arguments["x"][np.isnan(arguments["x"])] = 1  # TensorFlow keeps or drops a NaN according to its position
    return arguments


CASES = {
    **dict.fromkeys(["Sum", "Mean"], reduction(NUMBERS)),
    **dict.fromkeys(["Max", "Min"], reduction(REALS)),
    **dict.fromkeys(["All", "Any"], reduction([np.bool_])),
    **dict.fromkeys(["ArgMax", "ArgMin"], position),
    **dict.fromkeys(["Cumsum", "Cumprod"], scan(NUMBERS)),
    "Prod": reduction(NUMBERS + INDICES, extremes=False),
    "EuclideanNorm": reduction(FLOATS + COMPLEX + INDICES, extremes=False),
    "CumulativeLogsumexp": log_sum_exp,
}
