import numpy as np

from .. import INDICES
from .sparse_cross import columns


def hashed(draw):
    arguments, strong = columns(draw), draw.flag()
    if strong:  # TensorFlow takes a dense integer for an address, and crashes
        arguments["dense_inputs"] = [x for x in arguments["dense_inputs"] if x.dtype == object]
    hashing = {"num_buckets": np.int64(draw.choice([0, 100])), "salt": draw.array(np.int64, (2,))}
    return arguments | hashing | {"strong_hash": np.bool_(strong)}


def ragged(draw):
    others, hashes, split_type = columns(draw), draw.flag(), np.dtype(draw.choice(INDICES))
    rows = others["shapes"][0][0]
    splits = [np.cumsum([0, *draw.rng.integers(0, 3, rows)]).astype(split_type) for _ in range(draw.integer(1, 2))]
    order = "R" * len(splits) + "S" * len(others["shapes"]) + "D" * len(others["dense_inputs"])
    return {
        "ragged_values": [draw.array(draw.choice([object, np.int64]), (ends[-1],)) for ends in splits],
        "ragged_row_splits": splits,
        "sparse_indices": others["indices"],
        "sparse_values": others["values"],
        "sparse_shape": others["shapes"],
        "dense_inputs": others["dense_inputs"],
        "input_order": "".join(draw.rng.permutation(list(order))),
        "hashed_output": hashes,
        "num_buckets": draw.choice([0, 100]),
        "hash_key": draw.choice([0xDECAFCAFFE, -5]),
        "out_values_type": np.dtype(np.int64 if hashes else object),
        "out_row_splits_type": split_type,
    }


CASES = {"SparseCrossHashed": hashed, "RaggedCross": ragged}
