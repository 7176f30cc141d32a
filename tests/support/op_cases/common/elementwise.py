"""What the cases of the element-wise families share."""

import numpy as np

from .. import INDICES

LONGER_THAN_A_SHAPE = (5, 13)


def tensor(draw, dtype, shape=None):
    return draw.array(dtype, shape, special=draw.flag())


def one(dtypes, name="x"):
    return lambda draw: {name: tensor(draw, draw.choice(dtypes))}


def two_shapes(draw):
    """Shapes that broadcast, but for a few."""
    shape = draw.shape()
    if draw.flag(0.1):
        return shape, draw.shape()
    return draw.choice([shape, draw.broadcastable(shape)]), draw.choice([shape, (), draw.broadcastable(shape)])


def two(dtypes, names=("x", "y")):
    def case(draw):
        dtype = draw.choice(dtypes)
        return {name: tensor(draw, dtype, shape) for name, shape in zip(names, two_shapes(draw), strict=True)}

    return case


def alike(dtypes, *names):
    """Inputs of one shape, but for a few."""

    def case(draw):
        dtype, shape = draw.choice(dtypes), draw.shape()
        return {name: tensor(draw, dtype, (7, *shape, 7) if draw.flag(0.04) else shape) for name in names}

    return case


def dividing_by(name, operands):
    """No complex zero divides: TensorFlow's mix of NaN and Inf for that depends on the element's position."""

    def case(draw):
        arguments = operands(draw)
        divisor = arguments[name]
        if divisor.dtype.kind == "c" or (divisor.dtype.kind in "iu" and draw.flag(0.8)):
            divisor[divisor == 0] = 3
        return arguments

    return case


def sizes_or_extremes(draw, dtype, shape):
    """The harness may call any element of a short integer tensor a size, and no size is near the type's limit."""
    if dtype not in INDICES:
        return tensor(draw, dtype, shape)
    return draw.array(dtype, shape, special=np.prod(shape) >= np.prod(LONGER_THAN_A_SHAPE))
