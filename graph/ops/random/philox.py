"""The Philox 4x32-10 generator, and TensorFlow's ways of turning its bits into numbers."""

from __future__ import annotations

import os

import numpy as np
from attrs import define

from ...tensors import dtypes
from ...tensors.dtypes import Array, DType

BLOCKS_PER_OUTPUT = 256  # what TensorFlow sets aside for each number, whatever it then uses

_WORD = 2**32 - 1
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_SEED_MIXING_KEY = 0x02461E29_3EC8F720
_CHUNK = 2**14  # blocks at a time, so that the ten rounds stay in the cache
_MANTISSA_BITS = {"float16": 10, "bfloat16": 7, "float32": 23}


@define
class Philox:
    """A position in a stream of blocks, each four 32-bit words."""

    key: int  # 64 bits
    counter: int  # 128 bits

    @staticmethod
    def seeded(seed: int, seed2: int) -> Philox:
        """A stateful op's generator. Two zeros ask for a different stream each time."""
        if seed == seed2 == 0:
            seed, seed2 = int.from_bytes(os.urandom(8)), int.from_bytes(os.urandom(8))
        return Philox(seed % 2**64, seed2 % 2**64 << 64)

    @staticmethod
    def scrambled(seed: int, seed2: int) -> Philox:
        """A stateless op's generator."""
        a, b, c, d = Philox(_SEED_MIXING_KEY, seed % 2**64 | seed2 % 2**64 << 64).words(4).tolist()
        return Philox(a | b << 32, c << 64 | d << 96)

    def reserve(self, blocks: int) -> Philox:
        """A generator for the next blocks, which this one skips."""
        start = Philox(self.key, self.counter)
        self.counter = (self.counter + blocks) % 2**128
        return start

    def words(self, count: int) -> Array:
        return self.blocks(np.arange(-(-count // 4), dtype=np.uint64)).reshape(-1)[:count]

    def blocks(self, offsets: Array) -> Array:
        """One row for each offset from this position."""
        result = np.empty((len(offsets), 4), np.uint32)
        for start in range(0, len(offsets), _CHUNK):
            chunk = offsets[start : start + _CHUNK]
            low: Array = chunk + np.uint64(self.counter % 2**64)
            high: Array = (low < chunk) + np.uint64(self.counter >> 64)
            a, b, c, d = low & _WORD, low >> 32, high & _WORD, high >> 32
            for step in range(10):
                key0 = (self.key + step * _KEY_STEPS[0]) & _WORD
                key1 = ((self.key >> 32) + step * _KEY_STEPS[1]) & _WORD
                first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
                a, b, c, d = (second >> 32) ^ b ^ key0, second & _WORD, (first >> 32) ^ d ^ key1, first & _WORD
            result[start : start + _CHUNK] = np.stack([a, b, c, d], axis=1)
        return result


def _words_each(dtype: DType) -> int:
    return 2 if dtype.itemsize == 8 else 1


def fractions(words: Array, dtype: DType) -> Array:
    """Numbers in [0, 1) whose mantissas are the words' low bits."""
    if dtype == dtypes.FLOAT64:
        mantissas = (words[0::2] & 0xFFFFF).astype(np.uint64) << 32 | words[1::2]
        return mantissas * 2.0**-52
    bits = _MANTISSA_BITS[dtype.name]
    return ((words & (2**bits - 1)).astype(np.float32) * np.float32(2.0**-bits)).astype(dtype, copy=False)


def gaussians(words: Array, dtype: DType) -> Array:
    """The Box-Muller transform, in float32 for every type but float64."""
    working = dtype if dtype == dtypes.FLOAT64 else dtypes.FLOAT32

    def rounded(values: Array) -> Array:
        """Functions are taken in float64 and rounded, since NumPy's float32 ones are less exact than C's."""
        return values.astype(working).astype(np.float64)

    drawn = fractions(words, working).astype(np.float64)
    radius = rounded(np.sqrt(-2 * rounded(np.log(rounded(np.maximum(drawn[0::2], 1e-7))))))
    angle = rounded(2 * np.pi * drawn[1::2])
    pairs = np.stack([rounded(np.sin(angle)) * radius, rounded(np.cos(angle)) * radius], axis=1)
    return pairs.reshape(-1).astype(working)


def bits(generator: Philox, count: int, dtype: DType) -> Array:
    """Integers of 32 or 64 bits, over their whole range."""
    return generator.words(count * _words_each(dtype)).view(dtype)


def uniform(generator: Philox, count: int, dtype: DType) -> Array:
    return fractions(generator.words(count * _words_each(dtype)), dtype)


def normal(generator: Philox, count: int, dtype: DType) -> Array:
    return gaussians(generator.words((count + count % 2) * _words_each(dtype)), dtype)[:count].astype(dtype)


def truncated_normal(generator: Philox, count: int, dtype: DType) -> Array:
    """Each block's worth of results draws from its own stretch of the stream until enough lie within 2 of 0."""
    width = 4 // _words_each(dtype)
    groups = -(-count // width)
    result: Array = np.empty((groups, width), dtype)
    filled = np.zeros(groups, np.int64)
    waiting: Array = np.arange(groups)
    attempt = 0
    while waiting.size:
        offsets = (waiting * (width * BLOCKS_PER_OUTPUT // 4) + attempt).astype(np.uint64)
        for drawn in gaussians(generator.blocks(offsets).reshape(-1), dtype).reshape(-1, width).T:
            taken = (np.abs(drawn) < 2) & (filled[waiting] < width)
            rows = waiting[taken]
            result[rows, filled[rows]] = drawn[taken]
            filled[rows] += 1
        waiting, attempt = waiting[filled[waiting] < width], attempt + 1
    return result.reshape(-1)[:count]
