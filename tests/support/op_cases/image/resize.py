import numpy as np

from .. import FLOATS
from ..nn.conv import element_type

PIXELS = [np.float32, *FLOATS, np.uint8, np.int32, np.int64]


def size(draw):
    return tuple(0 if draw.flag(0.02) else draw.integer(1, draw.choice([4, 23])) for _ in range(2))


def image_shape(draw):
    batch, channels = draw.shape(2, 2)
    return (batch, *size(draw), channels)


def alignment(draw):
    corners = draw.flag(0.3)
    return {"align_corners": corners, "half_pixel_centers": draw.flag(0.05 if corners else 0.5)}


def resize(draw, special=False):
    images = draw.array(draw.choice(PIXELS), image_shape(draw), special=special)
    wanted = images.shape[1:3] if draw.flag(0.1) else size(draw)
    return {"images": images, "size": np.array(wanted[draw.flag(0.03) :], np.int32), **alignment(draw)}


def area(draw):
    arguments = resize(draw)
    del arguments["half_pixel_centers"]
    return arguments


def gradient(dtypes):
    def case(draw):
        original = draw.array(element_type(draw, dtypes), image_shape(draw))
        draw.tolerance = draw.tolerance or 2e-5  # the gradient and the weights are float32, whatever the result is
        shape = (original.shape[0], *size(draw), original.shape[3])
        return {"grads": draw.array(np.float32, shape), "original_image": original, **alignment(draw)}

    return case


def nearest_gradient(draw):
    grads = draw.array(element_type(draw), image_shape(draw))
    return {"grads": grads, "size": np.array(size(draw), np.int32), **alignment(draw)}


CASES = {
    "ResizeNearestNeighbor": lambda draw: resize(draw, special=True),
    "ResizeBilinear": resize,
    "ResizeBicubic": resize,
    "ResizeArea": area,
    "ResizeNearestNeighborGrad": nearest_gradient,
    "ResizeBilinearGrad": gradient(FLOATS),
    "ResizeBicubicGrad": gradient([np.float32]),
}
