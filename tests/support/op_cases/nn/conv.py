import numpy as np

from .. import BFLOAT16, FLOATS


def element_type(draw, options=FLOATS):
    """Mostly float32. TensorFlow rounds some partial sums of the narrow types, where regraft rounds once."""
    dtype = draw.choice([np.float32, *options])
    draw.tolerance = {np.float16: 2e-2, BFLOAT16: 1e-1}.get(dtype)
    return dtype


def places(length, span, stride, padding, pads):
    return -(-length // stride) if padding == "SAME" else max((length + sum(pads) - span) // stride + 1, 0)


def convolution(draw, spatial, depthwise=False, dilated=True, grouped=True, dtypes=FLOATS, empty=False):
    """An input, a filter, a gradient of the output, and the attributes.

    Given an empty gradient, TensorFlow may crash or return memory that it never set, so `empty` is for forward ops.
    """
    dtype = element_type(draw, dtypes)
    padding = draw.choice(["SAME", "VALID", "EXPLICIT"][: 3 if spatial == 2 else 2])
    pointwise = draw.flag(0.2)
    window = [1 if pointwise else draw.integer(1, 3) for _ in range(spatial)]
    strides = [draw.choice([1, 1, 1, 2, 3, 5]) for _ in range(spatial)]
    strides = strides[:1] * spatial if depthwise else strides
    dilations = [draw.choice([1, 1, 2]) if dilated else 1 for _ in range(spatial)]
    pads = [[draw.integer(0, 2), draw.integer(0, 2)] if padding == "EXPLICIT" else [] for _ in range(spatial)]
    spans = [(taps - 1) * dilation + 1 for taps, dilation in zip(window, dilations, strict=True)]
    space = [max(span + draw.choice([-empty, 0, 1, 1, 2, 3, 4, 5]), 1) for span in spans]
    batch = 0 if empty and draw.flag(0.05) else draw.integer(1, 3)
    depth, outputs, groups = draw.integer(1, 3), draw.integer(1, 3), draw.choice([1, 1, 2, 3]) if grouped else 1
    if depthwise:
        channels, filters, outputs = depth, (*window, depth, outputs), depth * outputs
    else:
        channels, filters, outputs = depth * groups, (*window, depth, outputs * groups), outputs * groups
    result = (batch, *map(places, space, spans, strides, [padding] * spatial, pads), outputs)
    attrs = {"strides": [1, *strides, 1], "padding": padding, "dilations": [1, *dilations, 1]}
    if padding == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *(amount for pair in pads for amount in pair), 0, 0]
    shapes = (batch, *space, channels), filters, result
    return (*(draw.array(dtype, shape) for shape in shapes), attrs)


def forward(spatial, **kind):
    def case(draw):
        x, filters, _, attrs = convolution(draw, spatial, empty=True, **kind)
        if draw.flag(0.05):
            filters = draw.array(x.dtype, (*filters.shape[:-2], x.shape[-1] + 1, filters.shape[-1]))
        elif draw.flag(0.03):
            x = x[..., 0]
        elif draw.flag(0.03):
            filters = filters[..., :0]
        return {"input": x, "filter": filters, **attrs}

    return case


def any_rank(draw):
    spatial = draw.integer(2, 3)
    x, filters, _, attrs = convolution(draw, spatial, dilated=spatial == 2, grouped=False)
    batch = draw.shape(0, 2, empty=False)  # TensorFlow forgets to restore the batch dimensions of an empty result
    return {"input": draw.array(x.dtype, batch + x.shape[1:]), "filter": filters, "batch_dims": len(batch), **attrs}


def spoiled(draw, gradient):
    return np.concatenate([gradient, gradient], axis=draw.choice([0, 1])) if draw.flag(0.06) else gradient


def input_gradient(spatial, short=False, **kind):
    def case(draw):
        x, filters, gradient, attrs = convolution(draw, spatial, **kind)
        sizes = x.shape[1:3] if short and draw.flag(0.2) else x.shape
        return {
            "input_sizes": np.array(sizes, np.int32),
            "filter": filters,
            "out_backprop": spoiled(draw, gradient),
            **attrs,
        }

    return case


def filter_gradient(spatial, **kind):
    def case(draw):
        x, filters, gradient, attrs = convolution(draw, spatial, **kind)
        sizes = np.array(filters.shape, np.int32)
        return {"input": x, "filter_sizes": sizes, "out_backprop": spoiled(draw, gradient), **attrs}

    return case


# What TensorFlow's CPU kernels lack is in tests/graph/ops/nn/test_conv.py.
PLAIN = {"dilated": False, "grouped": False}
DEPTHWISE = {"depthwise": True, "dilated": False}
CASES = {
    "Conv": any_rank,
    "Conv2D": forward(2, dtypes=[*FLOATS, np.int32]),
    "Conv2DBackpropInput": input_gradient(2, short=True, **PLAIN),
    "Conv2DBackpropFilter": filter_gradient(2, **PLAIN),
    "Conv3D": forward(3, **PLAIN),
    "Conv3DBackpropInputV2": input_gradient(3, **PLAIN),
    "Conv3DBackpropFilterV2": filter_gradient(3, **PLAIN),
    "DepthwiseConv2dNative": forward(2, **DEPTHWISE),
    "DepthwiseConv2dNativeBackpropInput": input_gradient(2, **DEPTHWISE),
    "DepthwiseConv2dNativeBackpropFilter": filter_gradient(2, **DEPTHWISE),
}
