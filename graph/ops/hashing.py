"""Hashes of strings and tensors."""

import importlib
from collections.abc import Callable

import numpy as np

from .. import dtypes
from ..dtypes import Array
from ..errors import KernelError
from ..op import Effects, Op
from ..tensor_type import TensorType
from .state import scalar
from .strings import mapped, mapped_type

_MURMUR_MULTIPLIER = 0xC6A4A7935BD1E995
_MURMUR_SEED = 0xDECAFCAFFE


def _farmhash() -> Callable[[bytes], int]:
    return importlib.import_module("farmhash").Fingerprint64  # it has no type stubs


def _murmur(data: bytes) -> int:
    """MurmurHash64A, with TensorFlow's seed."""

    def scrambled(value: int) -> int:
        value = value * _MURMUR_MULTIPLIER % 2**64
        return value ^ value >> 47

    result = _MURMUR_SEED ^ len(data) * _MURMUR_MULTIPLIER
    for start in range(0, len(data), 8):
        word = int.from_bytes(data[start : start + 8], "little")
        result ^= scrambled(word) * _MURMUR_MULTIPLIER if start + 8 <= len(data) else word
        result = result * _MURMUR_MULTIPLIER % 2**64
    return scrambled(result ^ result >> 47)


def to_bucket(x: Array, *, num_buckets: int) -> Array:
    return mapped(lambda item: _murmur(item) % num_buckets, x, dtypes.INT64)


def to_bucket_fast(x: Array, *, num_buckets: int) -> Array:
    farmhash = _farmhash()
    return mapped(lambda item: farmhash(item) % num_buckets, x, dtypes.INT64)


def fingerprint_type(data: TensorType, _method: TensorType) -> TensorType:
    return TensorType(None, (data.shape[0] if data.shape else None, 8))


def fingerprint(data: Array, method: Array) -> Array:
    if scalar(method, "the method") != b"farmhash64":
        raise KernelError(f"the method must be 'farmhash64', not {method.item()!r}")
    if data.ndim == 0:
        raise KernelError("a scalar has no rows to fingerprint")
    farmhash = _farmhash()

    def digest(content: bytes) -> bytes:
        return farmhash(content).to_bytes(8, "little")

    def of_row(row: Array) -> bytes:
        if row.dtype != dtypes.STRING:
            return digest(row.tobytes())
        digests = b"".join(map(digest, row.flat))
        return digests if row.size == 1 else digest(digests)

    digests = b"".join(of_row(data[index, ...]) for index in range(len(data)))
    return np.frombuffer(digests, np.uint8).reshape(-1, 8).copy()


OPS = [
    Op("StringToHashBucket", Effects.NONE, infer=mapped_type, kernel=to_bucket),
    Op("StringToHashBucketFast", Effects.NONE, infer=mapped_type, kernel=to_bucket_fast),
    Op("Fingerprint", Effects.NONE, infer=fingerprint_type, kernel=fingerprint),
]
