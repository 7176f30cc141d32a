import numpy as np


def warp(draw):
    images = draw.array(draw.choice([np.float32, np.float64]), draw.shape(4, 4, empty=False))
    transforms = draw.array(np.float32, (draw.choice([1, len(images)]), 8))
    transforms[:, 6:] *= draw.choice([0, 0.02])
    draw.tolerance = 1e-4
    return {
        "images": images,
        "transforms": np.round(transforms * 2) / 2 if draw.flag(0.3) else transforms,
        "output_shape": draw.rng.integers(1, 6, 2).astype(np.int32),
        "interpolation": draw.choice(["NEAREST", "BILINEAR"]),
        "fill_mode": draw.choice(["CONSTANT", "REFLECT", "WRAP", "NEAREST"]),
    }


CASES = {
    "ImageProjectiveTransformV2": warp,
    "ImageProjectiveTransformV3": lambda draw: warp(draw) | {"fill_value": draw.array(np.float32, ())},
}
