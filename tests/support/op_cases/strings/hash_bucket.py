import numpy as np

from .split_join import texts


def bucketed(name):
    def case(draw):
        x = texts(draw, None, [draw.rng.bytes(draw.integer(0, 80)) for _ in range(8)])
        return {name: x, "num_buckets": draw.choice([1, 10, 2**62 + 1])}

    return case


def fingerprint(draw):
    dtype = draw.choice([object, object, np.float32, np.int8, np.bool_])
    data = draw.array(dtype, draw.shape(empty=dtype is not object))  # for no strings, TensorFlow returns stray memory
    return {"data": data, "method": np.array(b"farmhash64" if draw.flag(0.9) else b"md5", object)}


def keyed(draw):
    return bucketed("input")(draw) | {"key": [draw.integer(-9, 2**62), draw.integer(0, 9)]}


CASES = {
    "StringToHashBucket": bucketed("string_tensor"),
    "StringToHashBucketFast": bucketed("input"),
    "Fingerprint": fingerprint,
    "StringToHashBucketStrong": keyed,
}
