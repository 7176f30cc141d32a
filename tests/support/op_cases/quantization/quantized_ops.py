import numpy as np

from regraft.graph.tensors.dtypes import QINT8, QINT32, QUINT8

from ..array.concat_split import joinable
from ..array.index_operands import faulty, faulty_shape
from ..array.shape_reshape import regrouped
from .quantize import codes, ends, ranges


def binary(draw):
    """TensorFlow broadcasts only a scalar, or a block of trailing axes."""
    shape = draw.shape(empty=False)
    shapes = [shape, shape[draw.integer(0, len(shape)) :]][:: draw.choice([1, -1])]
    x, y = (codes(draw, QUINT8, shape) for shape in shapes)
    return {"x": x, "y": y, **ranges(draw, "{}_x", "{}_y")}


def bias_add(draw):
    dtype, shape = draw.choice([QUINT8, QINT8]), draw.shape(1)
    x, bias = codes(draw, dtype, shape), codes(draw, dtype, faulty_shape(draw, shape[-1:]))
    return {"input": x, "bias": bias, **ranges(draw, "{}_input", "{}_bias"), "out_type": QINT32}


def matmul(draw):
    (rows, inner, columns), flip_a, flip_b = draw.shape(3, 3, empty=False), draw.flag(), draw.flag()
    a = codes(draw, QUINT8, (inner, rows) if flip_a else (rows, inner))
    inner += draw.flag(0.05)
    b = codes(draw, QUINT8, (columns, inner) if flip_b else (inner, columns))
    return {"a": a, "b": b, **ranges(draw, "{}_a", "{}_b"), "transpose_a": flip_a, "transpose_b": flip_b}


def image(draw):
    stride = draw.integer(1, 2)
    return {
        "input": codes(draw, QUINT8, (draw.integer(1, 2), draw.integer(2, 7), draw.integer(2, 7), draw.integer(1, 3))),
        **ranges(draw, "{}_input"),
        "strides": [1, stride, stride + draw.flag(0.1), 1],
        "padding": draw.choice(["SAME", "VALID"]),
    }


def conv(draw):
    arguments = image(draw)
    shape = (draw.integer(1, 3), draw.integer(1, 3), arguments["input"].shape[3] + draw.flag(0.05), draw.integer(1, 3))
    return {**arguments, "filter": codes(draw, QUINT8, shape), **ranges(draw, "{}_filter")}


def pool(draw):
    return {**image(draw), "ksize": [1, draw.integer(1, 3), draw.integer(1, 3), 1]}


def relu(draw):
    dtype = draw.choice([QUINT8, QINT32])
    return {"features": codes(draw, dtype), **ranges(draw, "{}_features"), "out_type": dtype}


def reshape(draw):
    x = codes(draw, draw.choice([QUINT8, QINT32]))
    return {"tensor": x, "shape": regrouped(draw, x.shape), **ranges(draw, "input_{}")}


def concat(draw):
    (shapes, axis), dtype = joinable(draw), draw.choice([QUINT8, QINT32])
    shared = ends(draw)
    lows, highs = zip(*(shared if draw.flag() else ends(draw) for _ in shapes), strict=True)
    return {
        "concat_dim": faulty(draw, axis % max(1, len(shapes[0])), np.int32),
        "values": [codes(draw, dtype, shape) for shape in shapes],
        "input_mins": list(lows),
        "input_maxes": list(highs),
    }


CASES = {
    "QuantizedAdd": binary,
    "QuantizedMul": binary,
    "QuantizedBiasAdd": bias_add,
    "QuantizedMatMul": matmul,
    "QuantizedConv2D": conv,
    "QuantizedMaxPool": pool,
    "QuantizedAvgPool": pool,
    "QuantizedRelu": relu,
    "QuantizedRelu6": relu,
    "QuantizedReshape": reshape,
    "QuantizedConcat": concat,
}
