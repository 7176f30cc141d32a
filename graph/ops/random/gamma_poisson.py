"""Gamma and Poisson draws, by rejection. With a seed they follow TensorFlow's streams on a CPU.

None is folded: a last bit in a logarithm can decide whether a draw is rejected, and so change it altogether.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dims, dtypes
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common.checks import finite_range, shape_from
from ..common.resources import State
from . import philox
from .distributions import drawn_type, from_key, from_seed, own_generator, sizes_in
from .philox import BLOCKS_PER_OUTPUT, Philox

_SMALL_RATE = 10


class _Streams:
    """Each output has its own stretch of the generator. A block gives two doubles, and the second is used first."""

    def __init__(self, generator: Philox, count: int) -> None:
        self._generator = generator
        self._next_block = np.arange(count, dtype=np.uint64) * np.uint64(BLOCKS_PER_OUTPUT)
        self.uniform, self.normal = self._source(philox.fractions), self._source(philox.gaussians)

    def _source(self, convert: Callable[[Array, DType], Array]) -> Callable[[Array], Array]:
        spare = np.full(len(self._next_block), np.nan)

        def draw(outputs: Array) -> Array:
            drawn = spare[outputs]
            spare[outputs] = np.nan
            lacking = np.isnan(drawn)
            refilled = outputs[lacking]
            pairs = convert(self._generator.blocks(self._next_block[refilled]).reshape(-1), dtypes.FLOAT64)
            self._next_block[refilled] += np.uint64(1)
            spare[refilled], drawn[lacking] = pairs[0::2], pairs[1::2]
            return drawn

        return draw


Sampler: TypeAlias = Callable[[_Streams, Array, DType], Array]


def _gamma(streams: _Streams, alpha: Array, _dtype: DType) -> Array:
    """Marsaglia and Tsang's method. A shape below 1 is drawn as that shape plus 1, and then scaled down."""
    if not (alpha >= 0).all():
        raise KernelError("alpha must not be negative or NaN")
    result = np.empty(len(alpha))
    exponential, waiting = np.flatnonzero(alpha == 1), np.flatnonzero(alpha != 1)
    result[exponential] = -np.log1p(-streams.uniform(exponential))
    while waiting.size:
        d = alpha[waiting] + np.where(alpha[waiting] < 1, 2 / 3, -1 / 3)
        x = streams.normal(waiting)
        v = (1 + x / 3 / np.sqrt(d)) ** 3
        u = np.full(len(waiting), np.nan)
        u[v > 0] = streams.uniform(waiting[v > 0])
        taken = (u < 1 - 0.0331 * x**4) | (np.log(u) < x * x / 2 + d * (1 - v + np.log(v)))
        result[waiting] = d * v
        waiting = waiting[~taken]
    small = np.flatnonzero(alpha < 1)
    result[small] *= streams.uniform(small) ** (1 / alpha[small])
    return result


def _poisson(streams: _Streams, rates: Array, dtype: DType) -> Array:
    """Knuth's product of uniform draws for a small rate, and Hörmann's transformed rejection for a large one."""
    from scipy.special import gammaln

    highest, endless = float(finite_range(dtype)[1]), (rates == np.inf) & dtypes.is_float(dtype)
    if not ((rates <= highest) | endless).all():  # nearly every draw would be rejected, for ever
        raise KernelError(f"a rate is NaN, or more than {dtypes.name(dtype)} holds")
    result, product = np.where(endless, np.inf, 0), np.ones(len(rates))
    waiting = np.flatnonzero(rates < _SMALL_RATE)
    while waiting.size:
        product[waiting] *= streams.uniform(waiting)
        waiting = waiting[product[waiting] > np.exp(-rates[waiting])]
        result[waiting] += 1
    waiting = np.flatnonzero((rates >= _SMALL_RATE) & ~endless)
    while waiting.size:
        rate = rates[waiting]
        b = 0.931 + 2.53 * np.sqrt(rate)
        a = 0.02483 * b - 0.059
        u, v = streams.uniform(waiting) - 0.5, streams.uniform(waiting)
        margin = 0.5 - np.abs(u)
        result[waiting] = k = np.floor((2 * a / margin + b) * u + rate + 0.43)
        surely = (margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        possibly = (k >= 0) & ((margin >= 0.013) | (v <= margin))
        height = np.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin**2 + b))
        under = height <= k * np.log(rate) - rate - gammaln(k + 1)
        waiting = waiting[~((k <= highest) & (surely | (possibly & under)))]
    return result


def _draw(sampler: Sampler, generator: Philox, shape: list[int], parameters: Array, dtype: DType) -> Array:
    """The streams go by parameter and then by sample, and the result the other way round."""
    count = math.prod(shape)
    if not count:
        return np.zeros(shape, dtype)
    if tuple(shape[len(shape) - parameters.ndim :]) != parameters.shape:
        raise KernelError(f"the shape {shape} must end with that of the parameters, {dims.describe(parameters.shape)}")
    each = np.repeat(parameters.astype(np.float64), count // parameters.size)
    drawn = sampler(_Streams(generator.reserve(count * BLOCKS_PER_OUTPUT), count), each, dtype)
    return drawn.reshape(parameters.size, -1).T.astype(dtype, order="C").reshape(shape)


def samples_type(shape: TensorType, parameters: TensorType) -> TensorType:
    samples = shape_from(shape)
    return TensorType(None, None if samples is None or parameters.shape is None else samples + parameters.shape)


def _stateful(name: str, sampler: Sampler) -> Op:
    def kernel(
        shape: Array, parameters: Array, *, state: State, seed: int, seed2: int, dtype: DType | None = None
    ) -> Array:
        whole = [*sizes_in(shape), *parameters.shape]
        generator = own_generator(state, seed, seed2)
        return _draw(sampler, generator, whole, parameters, parameters.dtype if dtype is None else dtype)

    return Op(name, Effects.RANDOM, infer=samples_type, kernel=kernel, jumps=True)


def _stateless(name: str, sampler: Sampler, generator: Callable[..., Philox]) -> Op:
    def kernel(shape: Array, *inputs: Array, dtype: DType) -> Array:
        *seed, parameters = inputs
        return _draw(sampler, generator(*seed), sizes_in(shape), parameters, dtype)

    return Op(name, Effects.NONE, infer=drawn_type, kernel=kernel, foldable=False, jumps=True, shows_zero_sign=True)


OPS = [
    _stateful("RandomGamma", _gamma),
    _stateful("RandomPoisson", _poisson),
    _stateful("RandomPoissonV2", _poisson),
    _stateless("StatelessRandomGammaV2", _gamma, from_seed),
    _stateless("StatelessRandomGammaV3", _gamma, from_key),
    _stateless("StatelessRandomPoisson", _poisson, from_seed),
]
