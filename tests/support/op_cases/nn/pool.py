import numpy as np
import tensorflow as tf

from .. import BFLOAT16, FLOATS
from .conv import element_type, places, spoiled

ORDERED = [*FLOATS, np.int32, np.int64, np.uint8, np.int8]


def pool(draw, spatial, dtypes=FLOATS, explicit=False, special=False, empty=False):
    """An input, a gradient of the output, and the attributes. `empty` is for forward ops, as with convolutions."""
    dtype = element_type(draw, dtypes)
    padding = draw.choice(["SAME", "VALID", "EXPLICIT"][: 2 + explicit])
    window, strides = ([draw.integer(1, most) for _ in range(spatial)] for most in (4, draw.choice([2, 5])))
    pads = [[draw.integer(0, taps - 1) for _ in range(2 * (padding == "EXPLICIT"))] for taps in window]
    space = [max(taps + draw.choice([-empty, 0, 0, 1, 2, 3, 4, 5]), 1) for taps in window]
    batch, channels = 0 if empty and draw.flag(0.05) else draw.integer(1, 2), draw.integer(1, 3)
    attrs = {"ksize": [1, *window, 1], "strides": [1, *strides, 1], "padding": padding}
    if padding == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *(amount for pair in pads for amount in pair), 0, 0]
    x = draw.array(dtype, (batch, *space, channels), special=special and draw.flag(0.3))
    result = (batch, *map(places, space, window, strides, [padding] * spatial, pads), channels)
    return (np.round(x).astype(dtype) if draw.flag(0.3) else x), draw.array(dtype, result), attrs


def forward(name, spatial, **kind):
    def case(draw):
        x, _, attrs = pool(draw, spatial, empty=True, **kind)
        return {name: x[..., 0] if draw.flag(0.05) else x, **attrs}

    return case


def max_pool(draw):
    if draw.flag(0.9):
        return forward("input", 2, dtypes=ORDERED, explicit=True, special=True)(draw)
    across = [1, 1, 1, draw.integer(2, 3)]
    return {"input": draw.array(np.float32, (2, 2, 3, 6)), "ksize": across, "strides": across, "padding": "VALID"}


def as_inputs(case):
    def with_tensors(draw):
        arguments = case(draw)
        return arguments | {name: np.array(arguments[name], np.int32) for name in ("ksize", "strides")}

    return with_tensors


def max_gradient(spatial, **kind):
    def case(draw):
        x, gradient, attrs = pool(draw, spatial, **kind)
        run = tf.raw_ops.MaxPool if spatial == 2 else tf.raw_ops.MaxPool3D
        output = run(input=tf.constant(x), **attrs).numpy()
        return {"orig_input": x, "orig_output": output, "grad": spoiled(draw, gradient), **attrs}

    return case


def avg_gradient(spatial):
    def case(draw):
        x, gradient, attrs = pool(draw, spatial)
        # TensorFlow does not check the sizes of this gradient, and writes out of bounds if they are wrong.
        gradient = gradient[0] if draw.flag(0.05) else gradient
        return {"orig_input_shape": np.array(x.shape, np.int32), "grad": gradient, **attrs}

    return case


def with_argmax(draw):
    return forward("input", 2, dtypes=ORDERED, special=True)(draw) | {"include_batch_in_index": draw.flag()}


def argmax_gradient(draw):
    x, gradient, attrs = pool(draw, 2)
    attrs["include_batch_in_index"] = draw.flag()
    argmax = tf.raw_ops.MaxPoolWithArgmax(input=tf.constant(x), **attrs)[1].numpy()
    return {"input": x, "grad": spoiled(draw, gradient), "argmax": argmax, **attrs}


CASES = {
    "MaxPool": max_pool,
    "MaxPoolV2": as_inputs(forward("input", 2, dtypes=ORDERED, special=True)),
    "MaxPool3D": forward("input", 3, dtypes=[np.float32, BFLOAT16]),
    "AvgPool": forward("value", 2, special=True),
    "AvgPool3D": forward("input", 3, dtypes=[np.float32, BFLOAT16]),
    "MaxPoolWithArgmax": with_argmax,
    "MaxPoolGrad": max_gradient(2, explicit=True, special=True),
    "MaxPoolGradV2": as_inputs(max_gradient(2)),
    "MaxPool3DGrad": max_gradient(3, dtypes=[np.float32]),
    "MaxPoolGradWithArgmax": argmax_gradient,
    "AvgPoolGrad": avg_gradient(2),
    "AvgPool3DGrad": avg_gradient(3),
}
