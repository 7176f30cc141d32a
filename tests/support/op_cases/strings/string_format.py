import numpy as np

from .. import BFLOAT16

SHOWN = [np.float32, np.float64, np.float16, BFLOAT16, np.int8, np.uint8, np.int32, np.int64, np.bool_, object]


def format_(draw):
    inputs = [draw.array(draw.choice(SHOWN), draw.shape(0, 3), draw.flag()) for _ in range(draw.integer(1, 2))]
    template = "a {}; " * (len(inputs) + draw.flag(0.05))
    return {"inputs": inputs, "template": template, "placeholder": "{}", "summarize": draw.choice([-1, 1, 3])}


CASES = {"StringFormat": format_}
