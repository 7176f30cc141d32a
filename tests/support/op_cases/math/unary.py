import numpy as np

from .. import COMPLEX, FLOATS, INTEGERS, SIGNED
from ..common.elementwise import alike, dividing_by, one

INEXACT = FLOATS + COMPLEX
ANALYTIC = "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Exp Expm1 Log Log1p Rsqrt Sigmoid"
ANALYTIC += " Sin Sinh Sqrt Tan Tanh"
GRADIENTS = ["InvGrad", "ReciprocalGrad", "RsqrtGrad", "SigmoidGrad", "TanhGrad"]

CASES = {
    **dict.fromkeys(ANALYTIC.split(), one(INEXACT)),
    **dict.fromkeys(["Ceil", "Floor", "Rint", "IsFinite", "IsInf", "IsNan"], one(FLOATS)),
    **dict.fromkeys(["Abs", "Round"], one(FLOATS + SIGNED)),
    **dict.fromkeys(["Neg", "Sign"], one(INEXACT + SIGNED)),
    **dict.fromkeys(["Invert", "PopulationCount"], one(INTEGERS)),
    **dict.fromkeys(GRADIENTS, alike(INEXACT, "y", "dy")),
    **dict.fromkeys(["Inv", "Reciprocal"], dividing_by("x", one(INEXACT))),
    "SqrtGrad": dividing_by("y", alike(INEXACT, "y", "dy")),
    "Square": one(INEXACT + INTEGERS),
    "Conj": one(COMPLEX, "input"),
    "LogicalNot": one([np.bool_]),
}
