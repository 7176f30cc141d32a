import numpy as np


def sharded_filespec(draw):
    return {"basename": draw.array(object, ()), "num_shards": np.array(draw.choice([1, 30, 123456]), np.int32)}


def sharded_filename(draw):
    return {**sharded_filespec(draw), "shard": np.array(draw.integer(-2, 40), np.int32)}


CASES = {"ShardedFilename": sharded_filename, "ShardedFilespec": sharded_filespec}
SCENARIOS = {"Restore", "RestoreSlice", "RestoreV2"}
