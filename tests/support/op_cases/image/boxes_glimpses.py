import numpy as np


def boxes(draw):
    batch, depth = draw.integer(1, 2), draw.choice([1, 2, 3, 4])
    corners = draw.rng.uniform(-0.4, 1.4, (batch, draw.integer(0, 12), 2, 2)).astype(np.float32)
    corners = np.sort(corners, 2) if draw.flag(0.8) else corners
    return {"images": draw.array(np.float32, (batch, 9, 7, depth)), "boxes": corners.reshape(batch, -1, 4)}


def coloured_boxes(draw):
    return boxes(draw) | {"colors": draw.array(np.float32, (draw.integer(0, 3), draw.integer(3, 4)))}


def glimpse(draw):
    batch, normalized = draw.integer(1, 3), draw.flag()
    return {
        "input": draw.array(np.float32, (batch, draw.integer(2, 7), draw.integer(2, 7), 2)),
        "size": draw.rng.integers(0, 6, 2, np.int32),
        "offsets": draw.array(np.float32, (batch, 2)) / np.float32(4 if normalized else 1),
        "centered": draw.flag(),
        "normalized": normalized,
        "uniform_noise": draw.flag(0.1),
        "noise": "zero",
    }


def volume_patches(draw):
    shape = (draw.integer(1, 2), *(draw.integer(3, 6) for _ in range(3)), draw.integer(1, 2))
    ksizes, strides = ([1, *(draw.integer(1, 3) for _ in range(3)), 1] for _ in range(2))
    x = draw.array(draw.choice([np.float32, np.int32]), shape)
    return {"input": x, "ksizes": ksizes, "strides": strides, "padding": draw.choice(["SAME", "VALID"])}


CASES = {
    "DrawBoundingBoxes": boxes,
    "DrawBoundingBoxesV2": coloured_boxes,
    **dict.fromkeys(["ExtractGlimpse", "ExtractGlimpseV2"], glimpse),
    "ExtractVolumePatches": volume_patches,
}
