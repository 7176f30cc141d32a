"""Random draws. With a seed they give TensorFlow's values on a CPU, run after run."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dims, dtypes
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common.checks import element, shape_from
from ..common.resources import State, scalar, scalar_type, vector
from ..state.variables import variable_in
from . import philox
from .philox import BLOCKS_PER_OUTPUT, Philox

Distribution: TypeAlias = Callable[[Philox, int, DType], Array]

PHILOX, AUTOMATIC = 1, 3  # TensorFlow's numbers for algorithms


def sizes_in(shape: Array) -> list[int]:
    sizes: list[int] = vector(shape, "the shape")
    if min(sizes, default=0) < 0:
        raise KernelError(f"the shape {sizes} has a negative size")
    return sizes


def own_generator(state: State, seed: int, seed2: int) -> Philox:
    return state.private(lambda: Philox.seeded(seed, seed2))


def from_seed(seed: Array) -> Philox:
    if seed.shape != (2,):
        raise KernelError(f"the seed must be two numbers, but has the shape {dims.describe(seed.shape)}")
    return Philox.scrambled(*seed.tolist())


def from_key(key: Array, counter: Array, algorithm: Array) -> Philox:
    if scalar(algorithm, "the algorithm") not in (PHILOX, AUTOMATIC):
        raise KernelError(f"the random algorithm {algorithm} is not Philox, the only one that runs without XLA")
    if key.shape != (1,) or len(vector(counter, "the counter")) < 2:
        raise KernelError("Philox takes a key of one number and a counter of two")
    return Philox(int(key[0]), int(counter[0]) | int(counter[1]) << 64)


def _draw(distribution: Distribution, generator: Philox, shape: Array, dtype: DType) -> Array:
    sizes = sizes_in(shape)
    count = math.prod(sizes)
    return distribution(generator.reserve(count * BLOCKS_PER_OUTPUT), count, dtype).reshape(sizes)


def drawn_type(shape: TensorType, *_: TensorType) -> TensorType:
    return TensorType(None, shape_from(shape))


def _forms(distribution: Distribution, stateful_name: str | None, stateless_name: str) -> list[Op]:
    def stateful(shape: Array, *, state: State, seed: int, seed2: int, dtype: DType) -> Array:
        return _draw(distribution, own_generator(state, seed, seed2), shape, dtype)

    def stateless(shape: Array, seed: Array, *, dtype: DType) -> Array:
        return _draw(distribution, from_seed(seed), shape, dtype)

    def stateless_v2(shape: Array, key: Array, counter: Array, algorithm: Array, *, dtype: DType) -> Array:
        return _draw(distribution, from_key(key, counter, algorithm), shape, dtype)

    return [
        *([Op(stateful_name, Effects.RANDOM, infer=drawn_type, kernel=stateful)] if stateful_name else []),
        Op(stateless_name, Effects.NONE, infer=drawn_type, kernel=stateless),
        Op(f"{stateless_name}V2", Effects.NONE, infer=drawn_type, kernel=stateless_v2),
    ]


def _integers(generator: Philox, shape: Array, minval: Array, maxval: Array) -> Array:
    low, high = scalar(minval, "minval"), scalar(maxval, "maxval")
    if low >= high and 0 not in sizes_in(shape):
        raise KernelError(f"minval, {low}, must be less than maxval, {high}")
    unsigned = np.dtype(f"u{minval.itemsize}")
    offsets = _draw(philox.bits, generator, shape, unsigned) % unsigned.type(max(high - low, 1))
    return np.asarray(offsets + minval.view(unsigned)).view(minval.dtype)


def uniform_int(shape: Array, minval: Array, maxval: Array, *, state: State, seed: int, seed2: int) -> Array:
    return _integers(own_generator(state, seed, seed2), shape, minval, maxval)


def stateless_uniform_int(shape: Array, seed: Array, minval: Array, maxval: Array) -> Array:
    return _integers(from_seed(seed), shape, minval, maxval)


def stateless_uniform_int_v2(shape: Array, key: Array, counter: Array, algorithm: Array, *bounds: Array) -> Array:
    return _integers(from_key(key, counter, algorithm), shape, *bounds)


def shuffled_type(value: TensorType, *_: TensorType) -> TensorType:
    return value.plain()


def _shuffled(generator: Philox, value: Array) -> Array:
    if value.size <= 1:
        return value.copy()
    order = list(range(len(value)))
    swaps = len(order) - 1
    for position, word in enumerate(generator.reserve(-(-swaps // 4)).words(swaps).tolist()):
        other = position + word % (len(order) - position)
        order[position], order[other] = order[other], order[position]
    return value.take(order, axis=0)


def shuffle(value: Array, *, state: State, seed: int, seed2: int) -> Array:
    return _shuffled(own_generator(state, seed, seed2), value)


def stateless_shuffle(value: Array, key: Array, counter: Array, algorithm: Array) -> Array:
    return _shuffled(from_key(key, counter, algorithm), value)


def multinomial_type(logits: TensorType, samples: TensorType, *_: TensorType) -> TensorType:
    return TensorType(None, (logits.shape[0] if logits.shape else None, element(samples)))


def _classes(generator: Philox, logits: Array, samples: Array, dtype: DType) -> Array:
    """TensorFlow's values as one thread draws them: on a large batch, its own depend on the number of threads."""
    count: int = scalar(samples, "the number of samples")
    if logits.ndim != 2 or logits.shape[1] == 0 or count < 0:
        raise KernelError(f"{count} samples cannot be drawn from logits of the shape {dims.describe(logits.shape)}")
    batch = len(logits)
    generator = generator.reserve(batch * -(-count // 4) * 8 * BLOCKS_PER_OUTPUT)
    fractions = philox.uniform(generator, batch * count, dtypes.FLOAT64).reshape(batch, count)
    logits = logits.astype(np.float64)
    finite = np.isfinite(logits)
    largest = logits.max(axis=1, keepdims=True, where=finite, initial=-np.inf)
    totals = np.where(finite, np.exp(logits - largest), 0).cumsum(axis=1)
    result: Array = np.empty((batch, count), dtype)
    for row, total in enumerate(totals):
        result[row] = np.searchsorted(total, fractions[row] * total[-1], side="right")
    return result


def multinomial(logits: Array, samples: Array, *, state: State, seed: int, seed2: int, output_dtype: DType) -> Array:
    return _classes(own_generator(state, seed, seed2), logits, samples, output_dtype)


def stateless_multinomial(logits: Array, samples: Array, seed: Array, *, output_dtype: DType) -> Array:
    return _classes(from_seed(seed), logits, samples, output_dtype)


def key_counter_types(_seed: TensorType) -> list[TensorType]:
    return [TensorType(None, (1,)), TensorType(None, (2,))]


def key_counter(seed: Array) -> list[Array]:
    generator = from_seed(seed)
    high, low = divmod(generator.counter, 2**64)
    return [np.array([generator.key], np.uint64), np.array([low, high], np.uint64)]


def algorithm() -> Array:
    return np.array(PHILOX, np.int32)


def key_counter_algorithm_types(seed: TensorType) -> list[TensorType]:
    return [*key_counter_types(seed), scalar_type()]


def key_counter_algorithm(seed: Array) -> list[Array]:
    return [*key_counter(seed), algorithm()]


def generator_state_type(*_: TensorType) -> TensorType:
    return TensorType(dtypes.INT64, (3,))


def read_and_skip(resource: Array, algorithm: Array, delta: Array) -> Array:
    """A tf.random.Generator keeps its counter and key in a variable."""
    variable = variable_in(resource)
    before = variable.read()
    if before.dtype != dtypes.INT64 or before.ndim != 1 or before.size < 3:
        raise KernelError("a generator's state must be a vector of at least three int64")
    words = before.view(np.uint64).copy()
    generator = from_key(words[2:3], words[:2], algorithm)
    generator.reserve(scalar(delta, "delta") * BLOCKS_PER_OUTPUT % 2**64)
    words[1], words[0] = divmod(generator.counter, 2**64)
    variable.write(words.view(np.int64))
    return before[:3].copy()


OPS = [
    *_forms(philox.uniform, "RandomUniform", "StatelessRandomUniform"),
    *_forms(philox.normal, "RandomStandardNormal", "StatelessRandomNormal"),
    *_forms(philox.truncated_normal, "TruncatedNormal", "StatelessTruncatedNormal"),
    *_forms(philox.bits, None, "StatelessRandomUniformFullInt"),
    Op("RandomUniformInt", Effects.RANDOM, infer=drawn_type, kernel=uniform_int),
    Op("StatelessRandomUniformInt", Effects.NONE, infer=drawn_type, kernel=stateless_uniform_int),
    Op("StatelessRandomUniformIntV2", Effects.NONE, infer=drawn_type, kernel=stateless_uniform_int_v2),
    Op("RandomShuffle", Effects.RANDOM, infer=shuffled_type, kernel=shuffle),
    Op("StatelessShuffle", Effects.NONE, infer=shuffled_type, kernel=stateless_shuffle),
    Op("Multinomial", Effects.RANDOM, infer=multinomial_type, kernel=multinomial),
    Op("StatelessMultinomial", Effects.NONE, infer=multinomial_type, kernel=stateless_multinomial),
    Op("StatelessRandomGetKeyCounter", Effects.NONE, infer=key_counter_types, kernel=key_counter),
    Op("StatelessRandomGetAlg", Effects.NONE, infer=scalar_type, kernel=algorithm),
    Op(
        "StatelessRandomGetKeyCounterAlg", Effects.NONE, infer=key_counter_algorithm_types, kernel=key_counter_algorithm
    ),
    Op("RngReadAndSkip", Effects.WRITES, infer=generator_state_type, kernel=read_and_skip),
    # TensorFlow does not mark these as stateful, though each draws its own regions.
    *(Op(name, Effects.RANDOM) for name in ("FractionalAvgPool", "FractionalMaxPool")),
]
