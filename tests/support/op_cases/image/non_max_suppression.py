import numpy as np


def suppression(version):
    def case(draw):
        draw.shape_depends_on_data = True
        dtype = draw.choice([np.float32, np.float32, np.float16]) if version > 1 else np.float32
        count = draw.choice([0, 1, 5, 20, 20])
        # On a grid, boxes coincide, have no area, and overlap by exactly the threshold.
        boxes = draw.rng.integers(0, 4, (count, 4)) if draw.flag() else draw.rng.random((count, 4))
        scores = draw.array(dtype, (count + draw.flag(0.04),), special=draw.flag(0.2))
        overlap = 1.5 if draw.flag(0.05) else draw.choice([0.0, 0.25, 0.5, 1.0])
        arguments = {
            "boxes": boxes.astype(dtype),
            "scores": np.round(scores) if draw.flag(0.3) else scores,
            "max_output_size": np.int32(draw.choice([0, 3, 10, 30, 30])),
            "iou_threshold": dtype(overlap) if version > 1 else overlap,
        }
        if version >= 3:
            arguments["score_threshold"] = dtype(draw.choice([-np.inf, -1, 0, 1]))
        if version >= 4:
            arguments["pad_to_max_output_size"] = draw.flag()
        if version == 5:
            arguments["soft_nms_sigma"] = dtype(-1 if draw.flag(0.05) else draw.choice([0, 0.5]))
        return arguments

    return case


def combined(draw):
    batch, count, classes = draw.integer(1, 2), draw.choice([1, 5, 20]), draw.integer(1, 3)
    return {
        "boxes": draw.rng.uniform(-0.2, 1.2, (batch, count, draw.choice([1, classes]), 4)).astype(np.float32),
        "scores": draw.rng.uniform(-1, 2, (batch, count, classes)).astype(np.float32),  # TensorFlow loses lower ones
        "max_output_size_per_class": np.int32(draw.integer(0, 8)),
        "max_total_size": np.int32(draw.choice([2, 10, 30])),
        "iou_threshold": np.float32(draw.choice([0, 0.25, 1])),
        "score_threshold": np.float32(draw.choice([-np.inf, 0, 1])),
        "pad_per_class": draw.flag(),
        "clip_boxes": draw.flag(),
    }


CASES = {
    "CombinedNonMaxSuppression": combined,
    "NonMaxSuppression": suppression(1),
    **{f"NonMaxSuppressionV{n}": suppression(n) for n in range(2, 6)},
}
