from .. import FLOATS, NUMBERS, REALS
from ..common.elementwise import alike, one, tensor


def with_alpha(operands):
    return lambda draw: {**operands(draw), "alpha": draw.choice([0.2, 0.01, 0.0, 1.0, -0.5, 3.0])}


def bias_add(*formats):
    def case(draw):
        attrs = {"data_format": draw.choice(formats)} if formats else {}
        x = tensor(draw, draw.choice(NUMBERS), draw.shape(1, 5))
        channels = x.shape[1:2] if attrs.get("data_format") == "NCHW" else x.shape[-1:]
        return {"value": x, "bias": tensor(draw, x.dtype, (1,) if draw.flag(0.1) else channels), **attrs}

    return case


def bias_add_grad(draw):
    gradients = draw.array(draw.choice(NUMBERS), draw.shape(1, 4))
    return {"out_backprop": gradients, "data_format": draw.choice(["NHWC", "NCHW"])}


CASES = {
    **dict.fromkeys(["Relu", "Relu6"], one(REALS, "features")),
    **dict.fromkeys(["Elu", "Selu", "Softplus", "Softsign"], one(FLOATS, "features")),
    **dict.fromkeys(["ReluGrad", "Relu6Grad"], alike(REALS, "gradients", "features")),
    **dict.fromkeys(["SoftplusGrad", "SoftsignGrad"], alike(FLOATS, "gradients", "features")),
    **dict.fromkeys(["EluGrad", "SeluGrad"], alike(FLOATS, "gradients", "outputs")),
    "LeakyRelu": with_alpha(one(FLOATS, "features")),
    "LeakyReluGrad": with_alpha(alike(FLOATS, "gradients", "features")),
    "BiasAdd": bias_add("NHWC", "NCHW"),
    "BiasAddV1": bias_add(),
    "BiasAddGrad": bias_add_grad,
}
