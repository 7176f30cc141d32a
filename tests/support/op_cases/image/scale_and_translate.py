import numpy as np

FILTERS = ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"]


def scale_and_translate(draw):
    old, new = draw.rng.integers(1, 12, (2, 2))
    return {
        "images": draw.array(draw.choice([np.float32, np.uint8]), (draw.integer(1, 2), *old, draw.integer(1, 3))),
        "size": new.astype(np.int32),
        "scale": (new / old).astype(np.float32),
        "translation": draw.array(np.float32, (2,)) * draw.flag(0.3),
        "kernel_type": draw.choice(FILTERS),
        "antialias": draw.flag(),
    }


CASES = {"ScaleAndTranslate": scale_and_translate}
