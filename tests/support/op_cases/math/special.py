import numpy as np

from .. import FLOATS
from ..common.elementwise import one, tensor, two

WIDE = [np.float32, np.float64]
BESSEL_KINDS = ["I0", "I0e", "I1", "I1e", "J0", "J1", "K0", "K0e", "K1", "K1e", "Y0", "Y1"]


def around_the_unit_interval(draw):
    return {"x": np.asarray(tensor(draw, draw.choice(WIDE)) / 2)}


def betainc(draw):
    dtype, shape = draw.choice(WIDE), draw.shape()
    a, b, x = (draw.array(dtype, draw.choice([shape, shape, shape, (), (5,)])) for _ in range(3))
    return {"a": np.asarray(a + 2), "b": np.asarray(b + 2), "x": np.asarray(abs(x) / 3)}


CASES = {
    **dict.fromkeys(["Erf", "Erfc", "Lgamma", "Digamma"], one(FLOATS)),
    **{f"Bessel{kind}": one(FLOATS) for kind in BESSEL_KINDS},
    **dict.fromkeys(["Erfinv", "Ndtri"], around_the_unit_interval),
    **dict.fromkeys(["Igamma", "Igammac"], two(WIDE, ("a", "x"))),
    "Betainc": betainc,
}
