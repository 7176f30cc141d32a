import numpy as np


def scores(draw):
    draw.shape_depends_on_data = True
    steps, batch = draw.integer(1, 12), draw.integer(1, 3)
    inputs = draw.array(draw.choice([np.float32, np.float64]), (steps, batch, draw.integer(2, 5)))
    lengths = draw.rng.integers(0, steps + 1 + draw.flag(0.1), batch).astype(np.int32)
    return {"inputs": inputs, "sequence_length": lengths, "merge_repeated": draw.flag()}


def beam_search(draw):
    draw.tolerance = 1e-5  # TensorFlow adds logarithms in float32
    return scores(draw) | {"beam_width": draw.choice([1, 2, 3, 5, 30]), "top_paths": draw.choice([1, 1, 2])}


def loss(draw):
    arguments = scores(draw)
    draw.shape_depends_on_data, draw.tolerance = False, 1e-4
    _, batch, classes = arguments["inputs"].shape
    indices = np.array([(row, place) for row in range(batch) for place in range(draw.integer(draw.flag(0.9), 3))])
    return {
        "ctc_merge_repeated": arguments.pop("merge_repeated"),
        "preprocess_collapse_repeated": draw.flag(0.3),
        "ignore_longer_outputs_than_inputs": draw.flag(),
        "labels_indices": indices.astype(np.int64).reshape(-1, 2),
        "labels_values": draw.rng.integers(0, classes - 1, len(indices)).astype(np.int32),
        **arguments,
    }


CASES = {
    "CTCGreedyDecoder": lambda draw: scores(draw) | {"blank_index": draw.integer(-3, 2)},
    "CTCBeamSearchDecoder": beam_search,
    "CTCLoss": loss,
}
