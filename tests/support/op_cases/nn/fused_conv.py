import numpy as np


def padded(draw):
    """One image: in a batch, TensorFlow gives later images cached rows of the first."""
    channels = draw.integer(1, 3)
    paddings = np.zeros((4, 2), np.int32)
    paddings[1:3] = draw.rng.integers(0, 3, (2, 2))
    return {
        "input": draw.array(np.float32, (1, draw.integer(3, 9), draw.integer(3, 9), channels)),
        "paddings": paddings,
        "filter": draw.array(np.float32, (draw.integer(1, 3), draw.integer(1, 3), channels, 2)),
        "mode": draw.choice(["REFLECT", "SYMMETRIC"]),
        "strides": [1, draw.integer(1, 6), draw.integer(1, 6), 1],
        "padding": draw.choice(["SAME", "VALID"]),
    }


def resized(draw):
    return padded(draw) | {"size": draw.rng.integers(3, 9, 2).astype(np.int32), "resize_align_corners": draw.flag()}


CASES = {"FusedPadConv2D": padded, "FusedResizeAndPadConv2D": resized}
