"""Connectionist temporal classification: the loss, and decoding scores for each time step into labels."""

from __future__ import annotations

import heapq
import math
from itertools import count, groupby

import numpy as np
from attrs import Factory, define

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dims, dtypes
from ...tensors.dims import Dim
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common.checks import ranked, require_indices, require_rank
from ..common.row_partitions import by_output, sparse_matrix
from ..sparse.sparse_tensor import require_ordered

IMPOSSIBLE = -math.inf


def _batch(scores: TensorType, lengths: TensorType) -> Dim:
    return dims.merge(ranked(scores.shape, 3, "the scores")[1], ranked(lengths.shape, 1, "the lengths")[0])


def decoded_types(scores: TensorType, lengths: TensorType, *, top_paths: int = 1) -> list[TensorType]:
    sparse = [TensorType(None, shape) for shape in ((None, 2), (None,), (2,)) for _ in range(top_paths)]
    return [*sparse, TensorType(None, (_batch(scores, lengths), top_paths))]


def _examples(scores: Array, lengths: Array) -> list[Array]:
    """Each as [time, class]."""
    _batch(TensorType.of_array(scores), TensorType.of_array(lengths))
    require_indices(lengths, len(scores) + 1, "a length")
    if not len(scores) or not scores.shape[2]:
        raise KernelError("the scores must have a time step and a class")
    return [scores[:length, example] for example, length in enumerate(lengths.tolist())]


def _merged(labels: list[int], merge: bool) -> list[int]:
    return [label for label, _ in groupby(labels)] if merge else labels


def greedy(scores: Array, lengths: Array, *, merge_repeated: bool, blank_index: int) -> list[Array]:
    examples, classes = _examples(scores, lengths), scores.shape[2]
    if not -classes <= blank_index < classes:
        raise KernelError(f"blank_index, {blank_index}, is not one of {classes} classes")
    if any(np.isnan(example).any() for example in examples):
        raise KernelError("TensorFlow does not specify which class is the best if a score is NaN")
    best = [_merged(example.argmax(1).tolist(), merge_repeated) for example in examples]
    rows = [[label for label in row if label != blank_index % classes] for row in best]
    costs = np.array([-example.max(1).sum() for example in examples], scores.dtype)
    return [*sparse_matrix(rows, dtypes.INT64), costs.reshape(-1, 1)]


@define(eq=False)
class _Prefix:
    """Labels so far, with the log probabilities of spelling them and ending in a blank, or in the last label."""

    parent: _Prefix | None = None
    label: int = -1
    blank: float = IMPOSSIBLE
    labelled: float = IMPOSSIBLE
    total: float = IMPOSSIBLE  # impossible unless it is in the beam
    children: dict[int, _Prefix] = Factory(lambda: {})

    def labels(self) -> list[int]:
        labels: list[int] = []
        prefix = self
        while prefix.parent:
            labels.append(prefix.label)
            prefix = prefix.parent
        return labels[::-1]


def _advanced(beam: list[_Prefix], scores: list[float], width: int) -> list[_Prefix]:
    """One time step. The beam is best first, and the blank's score is last."""
    before = {prefix: (prefix.blank, prefix.total) for prefix in beam}

    def leading_to(parent: _Prefix, label: int) -> float:
        blank, total = before.get(parent, (IMPOSSIBLE, IMPOSSIBLE))
        return blank if label == parent.label else total

    for prefix in beam:
        if prefix.parent:
            prefix.labelled = np.logaddexp(prefix.labelled, leading_to(prefix.parent, prefix.label))
            prefix.labelled += scores[prefix.label]
        prefix.blank = prefix.total + scores[-1]
        prefix.total = np.logaddexp(prefix.blank, prefix.labelled)
    arrival = count()
    heap = sorted((prefix.total, next(arrival), prefix) for prefix in beam)

    def qualifies(total: float) -> bool:
        return total > (heap[0][0] if len(heap) == width else IMPOSSIBLE)

    for prefix in beam:
        if prefix not in before or not qualifies(before[prefix][1]):
            continue
        for label, score in enumerate(scores[:-1]):
            child, total = prefix.children.get(label), score + leading_to(prefix, label)
            if child and child.total > IMPOSSIBLE:
                continue
            if qualifies(total):
                child = prefix.children[label] = child or _Prefix(prefix, label)
                child.blank, child.labelled, child.total = IMPOSSIBLE, total, total
                if len(heap) == width:
                    heapq.heappop(heap)[2].total = IMPOSSIBLE
                heapq.heappush(heap, (total, next(arrival), child))
            elif child:
                before.pop(child, None)  # as in TensorFlow, one that has just left the beam now grows no further
    return [prefix for _, _, prefix in sorted(heap, reverse=True)]


def beam_search(scores: Array, lengths: Array, *, beam_width: int, top_paths: int, merge_repeated: bool) -> list[Array]:
    winners: list[list[_Prefix]] = []
    for example in _examples(scores, lengths):
        beam = [_Prefix(blank=0, total=0)]
        for step in example.astype(np.float64):
            beam = _advanced(beam, (step - np.logaddexp.reduce(step)).tolist(), beam_width)
        if len(beam) < top_paths:
            raise KernelError(f"{top_paths} paths are wanted, and the beam holds {len(beam)}")
        winners.append(beam[:top_paths])
    ranks = ([_merged(best[rank].labels(), merge_repeated) for best in winners] for rank in range(top_paths))
    paths = by_output(sparse_matrix(rows, dtypes.INT64) for rows in ranks)
    totals = np.array([[prefix.total for prefix in best] for best in winners], scores.dtype)
    return [*paths, totals.reshape(-1, top_paths)]


def _path_sums(scores: Array, stays: Array, skips: Array) -> Array:
    """For each time and place in the labelling, the log probability of arriving there, before that step's score."""
    sums = np.full(scores.shape, IMPOSSIBLE)
    sums[0, :2] = 0
    for time in range(1, len(scores)):
        before, now = sums[time - 1] + scores[time - 1], sums[time]
        now[stays] = before[stays]
        now[1:] = np.logaddexp(now[1:], before[:-1])
        now[2:] = np.logaddexp(now[2:], np.where(skips, before[:-2], IMPOSSIBLE))
    return sums


def _example_loss(logits: Array, labels: list[int], merge: bool) -> tuple[float, Array]:
    """And its gradient."""
    scores = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    blank = logits.shape[1] - 1
    places = np.full(2 * len(labels) + 1, blank)
    places[1::2] = labels
    stays = (places == blank) | merge
    skips = (places[2:] != blank) & ((places[2:] != places[:-2]) | (not merge))
    along = scores[:, places]
    through = _path_sums(along, stays, skips) + along + np.flip(_path_sums(np.flip(along), stays[::-1], skips[::-1]))
    total, gradient = np.logaddexp.reduce(through[0]), np.exp(scores)
    if total > IMPOSSIBLE:
        np.subtract.at(gradient.T, places, np.exp(through - total).T)
    return -total, gradient


def loss_types(scores: TensorType, _indices: TensorType, _labels: TensorType, lengths: TensorType) -> list[TensorType]:
    return [TensorType(None, (_batch(scores, lengths),)), TensorType(None, ranked(scores.shape, 3))]


def loss(
    scores: Array,
    indices: Array,
    labels: Array,
    lengths: Array,
    *,
    preprocess_collapse_repeated: bool,
    ctc_merge_repeated: bool,
    ignore_longer_outputs_than_inputs: bool,
) -> list[Array]:
    examples = _examples(scores, lengths)
    require_rank(labels.shape, "the labels", 1)
    require_ordered(indices)
    require_indices(indices[:, 0], len(examples), "a label's row")
    require_indices(labels, scores.shape[2] - 1, "a label")
    losses, gradient = np.zeros(len(examples), scores.dtype), np.zeros(scores.shape, scores.dtype)
    for row, example in enumerate(examples):
        given = labels[indices[:, 0] == row].tolist()
        wanted = _merged(given, preprocess_collapse_repeated)
        if not wanted:
            raise KernelError(f"example {row} has no labels")
        if len(example) >= len(given):
            losses[row], gradient[: len(example), row] = _example_loss(
                example.astype(float), wanted, ctc_merge_repeated
            )
        elif not ignore_longer_outputs_than_inputs:
            raise KernelError(f"{len(given)} labels do not fit in {len(example)} time steps")
    return [losses, gradient]


OPS = [
    Op("CTCGreedyDecoder", Effects.NONE, infer=decoded_types, kernel=greedy),
    Op("CTCBeamSearchDecoder", Effects.NONE, infer=decoded_types, kernel=beam_search, costly=True),
    Op("CTCLoss", Effects.NONE, infer=loss_types, kernel=loss, costly=True),
]
