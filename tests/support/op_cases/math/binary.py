import numpy as np

from .. import ANY, COMPLEX, FLOATS, INDICES, INTEGERS, NUMBERS, REALS
from ..common.elementwise import LONGER_THAN_A_SHAPE, alike, dividing_by, sizes_or_extremes, tensor, two, two_shapes

INEXACT = FLOATS + COMPLEX


def size_arithmetic(dtypes):
    def case(draw):
        dtype = draw.choice(draw.choice([dtypes, dtypes, INDICES]))
        shapes = (LONGER_THAN_A_SHAPE,) * 2 if draw.flag(0.2) else two_shapes(draw)
        return {name: sizes_or_extremes(draw, dtype, shape) for name, shape in zip("xy", shapes, strict=True)}

    return case


def power(draw):
    arguments = two([*INEXACT, np.float32, np.int8, np.int16, np.int32, np.int64])(draw)
    dtype = arguments["x"].dtype
    if dtype.kind == "i" and draw.flag(0.8):
        arguments["y"] = np.asarray(arguments["y"] % 12)
    elif draw.flag():
        arguments["y"] = np.full(draw.choice([(), (1,), (1, 1)]), draw.choice([-1, 0, 0.5, 1, 2, 3, 4])).astype(dtype)
    return arguments


def equality(draw):
    dtype = draw.choice(ANY)
    x_shape, y_shape = (draw.shape(), draw.shape()) if draw.flag(0.2) else two_shapes(draw)
    x = tensor(draw, dtype, x_shape)
    y = x.copy() if draw.flag(0.2) else tensor(draw, dtype, y_shape)
    return {"x": x, "y": y, "incompatible_shape_error": draw.flag()}


def approximate_equal(draw):
    return {**alike(FLOATS, "x", "y")(draw), "tolerance": draw.choice([1e-5, 0.5, 1.0, 3.0])}


CASES = {
    **dict.fromkeys(["AddV2", "Sub", "Mul"], size_arithmetic(NUMBERS)),
    **dict.fromkeys(["Maximum", "Minimum"], size_arithmetic(REALS)),
    **dict.fromkeys(["FloorDiv", "FloorMod"], dividing_by("y", size_arithmetic(REALS))),
    **dict.fromkeys(["Div", "RealDiv"], dividing_by("y", two(NUMBERS + FLOATS))),
    **dict.fromkeys(["Mod", "TruncateMod"], dividing_by("y", two(FLOATS + INDICES))),
    **dict.fromkeys(["DivNoNan", "MulNoNan", "Xlogy", "Xlog1py"], two(INEXACT)),
    **dict.fromkeys(["Less", "LessEqual", "Greater", "GreaterEqual"], two(REALS)),
    **dict.fromkeys(["LogicalAnd", "LogicalOr"], two([np.bool_])),
    **dict.fromkeys(["BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift"], two(INTEGERS)),
    **dict.fromkeys(["Equal", "NotEqual"], equality),
    "Add": size_arithmetic([*NUMBERS, object, object]),
    "TruncateDiv": dividing_by("y", two(REALS)),
    "Xdivy": dividing_by("y", two(INEXACT)),
    "Pow": power,
    "SquaredDifference": two(INEXACT + INDICES),
    "Atan2": two(FLOATS, ("y", "x")),
    "NextAfter": two([np.float32, np.float64], ("x1", "x2")),
    "ApproximateEqual": approximate_equal,
}
