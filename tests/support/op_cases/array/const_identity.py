import numpy as np

from .. import ANY, FLOATS

WATCHED = {"device_name": "/cpu:0", "tensor_name": "x:0"}


def one(name, dtypes=ANY, **attrs):
    return lambda draw: {name: draw.array(draw.choice(dtypes), special=draw.flag()), **attrs}


def ensure_shape(draw):
    x = draw.array(np.float32)
    return {"input": x, "shape": draw.choice([None, x.shape, (None,) * x.ndim, draw.shape()])}


def with_default(draw):
    x = draw.array(draw.choice(ANY))
    return {"input": x, "shape": x.shape}


CASES = {
    **dict.fromkeys(["Identity", "StopGradient", "PreventGradient", "GuaranteeConst"], one("input")),
    "Snapshot": one("input", FLOATS),
    "DeepCopy": one("x", FLOATS),
    "IdentityN": lambda draw: {"input": [draw.array(draw.choice(ANY)) for _ in range(draw.integer(1, 3))]},
    "PlaceholderWithDefault": with_default,
    "EnsureShape": ensure_shape,
    "CheckNumerics": one("tensor", FLOATS, message="checked"),
    "CheckNumericsV2": one("tensor", FLOATS, message="checked"),
    "Assert": lambda draw: {"condition": np.array(draw.flag()), "data": [draw.array(draw.choice(ANY))]},
    "NoOp": lambda draw: {},
    "DebugIdentity": one("input", FLOATS, **WATCHED),
    "DebugNanCount": one("input", [np.float32, np.float64], **WATCHED),
}
SCENARIOS = {"Const", "Placeholder", "PlaceholderV2", "Print", "PrintV2"}
