"""Hashes of strings and tensors."""

import importlib
from collections.abc import Callable, Iterable

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dtypes
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common.resources import scalar
from .split_join import mapped, mapped_type

_MURMUR_MULTIPLIER = 0xC6A4A7935BD1E995
_MURMUR_SEED = 0xDECAFCAFFE
_SIP_ROUND = ((0, 1, 13, True), (2, 3, 16, False), (0, 3, 21, False), (2, 1, 17, True))


def load_farmhash() -> Callable[[bytes], int]:
    return importlib.import_module("farmhash").Fingerprint64  # it has no type stubs


def _scrambled(value: int) -> int:
    value = value * _MURMUR_MULTIPLIER % 2**64
    return value ^ value >> 47


def chained_fingerprint(start: int, items: Iterable[bytes | int]) -> int:
    """TensorFlow's FingerprintCat64 over the items. An integer is its own fingerprint."""
    farmhash, result = load_farmhash(), start
    for item in items:
        word = _scrambled(farmhash(item) if isinstance(item, bytes) else item) * _MURMUR_MULTIPLIER
        result = _scrambled(_scrambled(result ^ _MURMUR_MULTIPLIER ^ word))
    return result


def siphash(key: list[int], data: bytes) -> int:
    """SipHash-2-4."""
    start = b"somepseudorandomlygeneratedbytes"
    v = [int.from_bytes(start[8 * lane : 8 * lane + 8]) ^ key[lane % 2] % 2**64 for lane in range(4)]

    def mix(rounds: int) -> None:
        for total, other, turn, swaps_halves in _SIP_ROUND * rounds:
            v[total] = (v[total] + v[other]) % 2**64
            v[other] = _rotated(v[other], turn) ^ v[total]
            if swaps_halves:
                v[total] = _rotated(v[total], 32)

    padded = data + bytes(7 - len(data) % 8) + bytes([len(data) % 256])
    for word in np.frombuffer(padded, "<u8").tolist():
        v[3] ^= word
        mix(2)
        v[0] ^= word
    v[2] ^= 0xFF
    mix(4)
    return v[0] ^ v[1] ^ v[2] ^ v[3]


def _rotated(word: int, bits: int) -> int:
    return (word << bits | word >> 64 - bits) % 2**64


def _murmur(data: bytes) -> int:
    """MurmurHash64A, with TensorFlow's seed."""
    result = _MURMUR_SEED ^ len(data) * _MURMUR_MULTIPLIER
    for start in range(0, len(data), 8):
        word = int.from_bytes(data[start : start + 8], "little")
        result ^= _scrambled(word) * _MURMUR_MULTIPLIER if start + 8 <= len(data) else word
        result = result * _MURMUR_MULTIPLIER % 2**64
    return _scrambled(result ^ result >> 47)


def _buckets(hash_of: Callable[[bytes], int], x: Array, num_buckets: int) -> Array:
    if num_buckets < 1:
        raise KernelError(f"num_buckets must be positive, not {num_buckets}")
    return mapped(lambda item: hash_of(item) % num_buckets, x, dtypes.INT64)


def to_bucket(x: Array, *, num_buckets: int) -> Array:
    return _buckets(_murmur, x, num_buckets)


def to_bucket_fast(x: Array, *, num_buckets: int) -> Array:
    return _buckets(load_farmhash(), x, num_buckets)


def to_bucket_strong(x: Array, *, num_buckets: int, key: list[int]) -> Array:
    if len(key) != 2:
        raise KernelError(f"the key must be two numbers, not {len(key)}")
    return _buckets(lambda item: siphash(key, item), x, num_buckets)


def fingerprint_type(data: TensorType, _method: TensorType) -> TensorType:
    return TensorType(None, (data.shape[0] if data.shape else None, 8))


def fingerprint(data: Array, method: Array) -> Array:
    if scalar(method, "the method") != b"farmhash64":
        raise KernelError(f"the method must be 'farmhash64', not {method.item()!r}")
    if data.ndim == 0:
        raise KernelError("a scalar has no rows to fingerprint")
    farmhash = load_farmhash()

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
    Op("Fingerprint", Effects.NONE, infer=fingerprint_type, kernel=fingerprint, shows_zero_sign=True),
    Op("StringToHashBucketStrong", Effects.NONE, infer=mapped_type, kernel=to_bucket_strong),
]
