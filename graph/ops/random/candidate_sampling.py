"""Candidate sampling, for sampled softmax and noise-contrastive losses."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dtypes
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common.checks import ranked, require_indices, require_rank
from ..common.resources import State
from . import philox
from .philox import Philox

RESERVED_BLOCKS = 512  # what TensorFlow sets aside for each sample, whatever it then uses
_BATCH = 256


def _uniform(generator: Philox, classes: int) -> Array:
    return philox.bits(generator, _BATCH, np.dtype(np.uint64)) % classes


def _log_uniform(generator: Philox, classes: int) -> Array:
    fractions = philox.uniform(generator, _BATCH, dtypes.FLOAT64)
    return (np.exp(fractions * math.log1p(classes)).astype(np.int64) - 1) % classes


def _uniform_chance(ids: Array, classes: int) -> Array:
    return np.full(ids.shape, 1 / classes)


def _log_uniform_chance(ids: Array, classes: int) -> Array:
    return np.log((ids + 2) / (ids + 1)) / math.log1p(classes)


def sampled_types(true_classes: TensorType, *, num_true: int, num_sampled: int) -> list[TensorType]:
    batch = ranked(true_classes.shape, 2, "the true classes")[0]
    return [TensorType(None, shape) for shape in ((num_sampled,), (batch, num_true), (num_sampled,))]


def _sampler(name: str, draw: Callable[[Philox, int], Array], chance: Callable[[Array, int], Array]) -> Op:
    def stream(generator: Philox, classes: int) -> Iterator[int]:
        while True:
            yield from draw(generator.reserve(_BATCH // 2), classes).tolist()

    def kernel(
        true_classes: Array,
        *,
        state: State,
        seed: int,
        seed2: int,
        num_true: int,
        num_sampled: int,
        unique: bool,
        range_max: int,
    ) -> list[Array]:
        if true_classes.shape[1:] != (num_true,) or (unique and num_sampled > range_max):
            raise KernelError(f"it needs {num_true} true classes in each row, and enough classes to draw from")
        require_indices(true_classes, range_max, "a true class")
        generator = state.private(lambda: Philox.seeded(seed, seed2))
        draws = stream(generator.reserve(RESERVED_BLOCKS * num_sampled), range_max)
        found: dict[int, int] = {}
        tries = 0
        while len(found) < num_sampled:
            candidate, tries = next(draws), tries + 1
            found[candidate if unique else tries] = candidate
        sampled = np.array([*found.values()], np.int64)
        chances = [chance(ids, range_max) for ids in (true_classes, sampled)]
        counts = [p * tries if tries == num_sampled else -np.expm1(tries * np.log1p(-p)) for p in chances]
        return [sampled, *(count.astype(np.float32) for count in counts)]

    return Op(name, Effects.RANDOM, infer=sampled_types, kernel=kernel)


def hits_types(*_: TensorType) -> list[TensorType]:
    return [TensorType(None, (None,))] * 3


def accidental_hits(true_classes: Array, sampled: Array, *, num_true: int) -> list[Array]:
    """The rows and the places where a sampled class is a true one, and a weight that takes it out of a softmax."""
    if true_classes.shape[1:] != (num_true,):
        raise KernelError(f"it needs {num_true} true classes in each row")
    require_rank(sampled.shape, "the sampled classes", 1)
    places = {candidate: place for place, candidate in enumerate(sampled.tolist())}
    hits = [(row, places[item]) for row, items in enumerate(true_classes.tolist()) for item in items if item in places]
    rows, columns = np.array(hits, np.int64).reshape(-1, 2).T
    return [rows.astype(np.int32), columns.copy(), np.full(len(hits), np.finfo(np.float32).min)]


OPS = [
    _sampler("UniformCandidateSampler", _uniform, _uniform_chance),
    _sampler("LogUniformCandidateSampler", _log_uniform, _log_uniform_chance),
    Op("ComputeAccidentalHits", Effects.NONE, infer=hits_types, kernel=accidental_hits),
]
