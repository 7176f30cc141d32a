import numpy as np

from .. import COMPLEX, FLOATS
from ..nn.conv import element_type
from .resize import PIXELS, image_shape, size


def crop_and_resize(draw):
    images, [count] = draw.array(draw.choice(PIXELS), image_shape(draw)), draw.shape(1, 1)
    boxes = draw.rng.uniform(-0.2, 1.2, (count, 4))
    boxes = np.round(boxes * 4) / 4 if draw.flag() else boxes
    boxes[:1, :1] += np.inf if draw.flag(0.03) else 0
    return {
        "image": images,
        "boxes": boxes.astype(np.float32),
        "box_ind": draw.rng.integers(0, max(len(images), 1) + draw.flag(0.1), count).astype(np.int32),
        "crop_size": np.array(size(draw), np.int32),
        "method": draw.choice(["bilinear", "nearest"]),
        "extrapolation_value": draw.choice([0.0, -7.5]),
    }


def patches(draw):
    attrs = {name: [1, draw.integer(1, 3), draw.integer(1, 3), 1] for name in ("ksizes", "strides", "rates")}
    images = draw.array(draw.choice([*PIXELS, *COMPLEX, np.bool_]), image_shape(draw))
    return {"images": images, "padding": draw.choice(["SAME", "VALID"]), **attrs}


def colours(draw):
    values = draw.rng.random((*draw.shape(0, 3), 3 + draw.flag(0.05)))
    return {"images": (np.round(values * 2) / 2 if draw.flag(0.3) else values).astype(element_type(draw, FLOATS))}


def contrast(draw):
    factor = draw.array(np.float32, (1,) * draw.flag(0.05))
    return {"images": draw.array(np.float32, draw.shape(2, 5)), "contrast_factor": factor}


def adjusted(name, least):
    def case(draw):
        draw.tolerance = 1e-4
        images = draw.rng.random((*draw.shape(2, 3), 3), np.float32) * draw.choice([1, 255])
        return {"images": images, name: np.float32(draw.rng.uniform(least, least + 2))}

    return case


def dilation(draw):
    dtype, shape = draw.choice([*FLOATS, np.int32]), (2, draw.integer(5, 8), draw.integer(5, 8), 2)
    attrs = {name: [1, draw.integer(1, 2), draw.integer(1, 2), 1] for name in ("strides", "rates")}
    filters = draw.array(dtype, (draw.integer(1, 3), draw.integer(1, 3), 2))
    images = draw.array(dtype, shape, special=dtype in FLOATS)
    return {"input": images, "filter": filters, "padding": draw.choice(["SAME", "VALID"]), **attrs}


CASES = {
    "CropAndResize": crop_and_resize,
    "ExtractImagePatches": patches,
    "RGBToHSV": colours,
    "HSVToRGB": colours,
    "AdjustContrastv2": contrast,
    "AdjustHue": adjusted("delta", -1),
    "AdjustSaturation": adjusted("scale", 0),
    "Dilation2D": dilation,
}
