import numpy as np

from .quantize import ends, reals, sliced


def fake(kind, gradient=False):
    def case(draw):
        x = reals(draw, shape=draw.shape(kind == "channels"))
        low, high = ends(draw, x.shape[-1:] if kind == "channels" else ())
        return {
            **({"gradients": draw.array(np.float32, x.shape)} if gradient else {}),
            "inputs": x,
            "min": low.item() if kind == "attributes" else low,
            "max": high.item() if kind == "attributes" else high,
            "num_bits": draw.choice([8, 8, draw.integer(1, 17)]),
            "narrow_range": draw.flag(),
        }

    return case


def with_range(draw):
    x = reals(draw, draw.choice([np.float32, np.float64]))
    arguments = sliced(draw, x, "input_min", "input_max")
    return {"input": x, **arguments, **{name: arguments[name].astype(x.dtype) for name in ("input_min", "input_max")}}


def round_trip(bits_as_input):
    def case(draw):
        flags = {name: draw.flag() for name in ("signed_input", "range_given", "narrow_range")}
        bits = draw.choice([8, 8, draw.integer(0, 10)])
        if bits_as_input:
            return {**with_range(draw), **flags, "num_bits": np.array(bits, np.int32)}
        return {**with_range(draw), **flags, "num_bits": bits, "round_mode": draw.choice(["HALF_TO_EVEN", "HALF_UP"])}

    return case


def round_trip_gradient(draw):
    arguments = with_range(draw)
    return {"gradients": draw.array(arguments["input"].dtype, arguments["input"].shape), **arguments}


CASES = {
    "FakeQuantWithMinMaxArgs": fake("attributes"),
    "FakeQuantWithMinMaxArgsGradient": fake("attributes", gradient=True),
    "FakeQuantWithMinMaxVars": fake("scalars"),
    "FakeQuantWithMinMaxVarsGradient": fake("scalars", gradient=True),
    "FakeQuantWithMinMaxVarsPerChannel": fake("channels"),
    "FakeQuantWithMinMaxVarsPerChannelGradient": fake("channels", gradient=True),
    "QuantizeAndDequantizeV2": round_trip(bits_as_input=False),
    "QuantizeAndDequantizeV3": round_trip(bits_as_input=True),
    "QuantizeAndDequantizeV4": round_trip(bits_as_input=False),
    "QuantizeAndDequantizeV4Grad": round_trip_gradient,
}
