"""Non-maximum suppression: choosing the best boxes that do not overlap much."""

import heapq
from collections.abc import Iterator
from itertools import islice

import numpy as np

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Op
from ...tensors import dims, dtypes
from ...tensors.dims import Dim
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common.checks import known_count, numbers, ranked, scalar, stated_size

OVERLAP_FLOPS = 12
SPARE_SCORE = -1  # TensorFlow ranks the places that a class leaves unfilled among the boxes, with this score


def _selected_count(inputs: tuple[TensorType, ...], padded: bool) -> Dim:
    boxes, scores, limit, *thresholds = inputs
    count, corners = ranked(boxes.shape, 2, "the boxes")
    dims.merge(corners, 4)
    count = dims.merge(count, ranked(scores.shape, 1, "the scores")[0])
    for setting in (limit, *thresholds):
        ranked(setting.shape, 0, "each of max_output_size and the thresholds")
    [most] = limit.elements or [None]
    if isinstance(most, int) and most < 0:
        raise ShapeError(f"max_output_size must not be negative, but is {most}")
    if padded:
        return most
    return 0 if 0 in (count, most) else None


def indices_type(*inputs: TensorType) -> TensorType:
    return TensorType(dtypes.INT32, (_selected_count(inputs, False),))


def v4_types(*inputs: TensorType, pad_to_max_output_size: bool) -> list[TensorType]:
    return [TensorType(dtypes.INT32, (_selected_count(inputs, pad_to_max_output_size),)), TensorType(dtypes.INT32, ())]


def v5_types(*inputs: TensorType, pad_to_max_output_size: bool) -> list[TensorType]:
    indices, valid = v4_types(*inputs, pad_to_max_output_size=pad_to_max_output_size)
    return [indices, TensorType(inputs[1].dtype, indices.shape), valid]


def _select(*inputs: Array, padded: bool = False) -> tuple[Array, Array, Array]:
    """The indices, their scores and their number. The inputs are those of V5, of which the last two may be missing."""
    _selected_count(tuple(map(TensorType.of_array, inputs)), padded)
    boxes, scores, limit, most_overlap, *rest = inputs
    least_score = np.array(rest[0] if rest else np.finfo(scores.dtype).min, scores.dtype)
    sigma = float(rest[1]) if len(rest) > 1 else 0.0
    if not 0 <= most_overlap <= 1:
        raise KernelError(f"iou_threshold must be in [0, 1], but is {most_overlap}")
    if not sigma >= 0:
        raise KernelError(f"soft_nms_sigma must not be negative, but is {sigma}")
    ends = boxes.astype(np.float32).reshape(-1, 2, 2)
    boxes = np.stack([ends.min(1), ends.max(1)], 1)
    candidates = np.flatnonzero(scores > least_score)
    candidates = candidates[np.argsort(-scores[candidates], kind="stable")]
    if sigma:
        choices = _soft_choices(boxes, scores, candidates, least_score, sigma)
    else:
        choices = _hard_choices(boxes, scores, candidates, most_overlap.astype(scores.dtype))
    chosen = dict(islice(choices, int(limit)))
    spare = (0, int(limit) - len(chosen) if padded else 0)
    indices, kept_scores = np.array([*chosen], np.int32), np.array([*chosen.values()], scores.dtype)
    return np.pad(indices, spare), np.pad(kept_scores, spare), np.array(len(chosen), np.int32)


def _hard_choices(boxes: Array, scores: Array, candidates: Array, most_overlap: Array) -> Iterator[tuple[int, Array]]:
    while candidates.size:
        best, rest = candidates[0], candidates[1:]
        yield best, scores[best]
        candidates = rest[_overlaps(boxes[best], boxes[rest]).astype(scores.dtype) <= most_overlap]


def _soft_choices(
    boxes: Array, scores: Array, candidates: Array, least_score: Array, sigma: float
) -> Iterator[tuple[int, Array]]:
    """A score decays only when its box heads the queue. That matters for a negative score, which rises as it decays."""
    queue = [(-scores[index], index, 0) for index in candidates.tolist()]  # sorted, and so a heap
    chosen: list[int] = []
    while queue:
        negated, index, compared = heapq.heappop(queue)
        overlaps = _overlaps(boxes[index], boxes[chosen[compared:]]).astype(scores.dtype)
        score = -negated
        for weight in np.exp(-0.5 / sigma * overlaps * overlaps)[::-1]:
            score *= weight
        if score == -negated:
            chosen.append(index)
            yield index, score
        elif score > least_score:
            heapq.heappush(queue, (-score, index, len(chosen)))


def _overlaps(box: Array, others: Array) -> Array:
    """Intersection over union. A box is its low corner and its high corner."""
    (low, high), lows, highs = box, others[:, 0], others[:, 1]
    area, areas = (high - low).prod(), (highs - lows).prod(1)
    shared = np.maximum(np.minimum(high, highs) - np.maximum(low, lows), 0).prod(1)
    overlaps = np.where((area <= 0) | (areas <= 0), 0, shared / (area + areas - shared))
    if np.isnan(overlaps).any():
        raise KernelError("the overlap of two boxes is NaN, and TensorFlow does not specify what it then keeps")
    return overlaps


def suppress_v1(boxes: Array, scores: Array, limit: Array, *, iou_threshold: float) -> Array:
    return _select(boxes, scores, limit, np.array(iou_threshold, np.float32))[0]


def suppress(*inputs: Array) -> Array:
    return _select(*inputs)[0]


def suppress_v4(*inputs: Array, pad_to_max_output_size: bool) -> tuple[Array, Array]:
    indices, _, valid = _select(*inputs, padded=pad_to_max_output_size)
    return indices, valid


def suppress_v5(*inputs: Array, pad_to_max_output_size: bool) -> tuple[Array, Array, Array]:
    return _select(*inputs, padded=pad_to_max_output_size)


def flops(_boxes: TensorType, scores: TensorType, limit: TensorType, *_: TensorType) -> int:
    """At most: each box that is chosen is compared with all the others."""
    count = known_count(scores.shape)
    return OVERLAP_FLOPS * count * min(count, known_count(limit.elements) or count)


def combined_types(
    boxes: TensorType, scores: TensorType, per_class: TensorType, total: TensorType, *_: TensorType, pad_per_class: bool
) -> list[TensorType]:
    batch, count, kinds, corners = ranked(boxes.shape, 4, "the boxes")
    scored_batch, scored, classes = ranked(scores.shape, 3, "the scores")
    dims.merge(corners, 4)
    dims.merge(count, scored)
    if isinstance(kinds, int) and kinds != 1:
        classes = dims.merge(kinds, classes)
    batch, size = dims.merge(batch, scored_batch), stated_size(total)
    if pad_per_class:
        room = dims.product([stated_size(per_class), classes])
        size = min(size, room) if isinstance(size, int) and isinstance(room, int) else None
    return [TensorType(None, shape) for shape in ((batch, size, 4), (batch, size), (batch, size), (batch,))]


def combined(*inputs: Array, pad_per_class: bool, clip_boxes: bool) -> list[Array]:
    """Suppression within each class of each image, and then the best of all classes.

    Equal scores go by class and index. In TensorFlow their order is arbitrary.
    """
    types = combined_types(*map(TensorType.of_array, inputs), pad_per_class=pad_per_class)
    boxes, scores, per_class, total, *thresholds = inputs
    if min(scalar(per_class, "max_output_size_per_class"), scalar(total, "max_total_size")) <= 0:
        raise KernelError("max_output_size_per_class and max_total_size must be positive")
    boxes = np.broadcast_to(boxes, (*scores.shape, 4))
    kept_boxes, kept_scores, kept_classes = (np.zeros(numbers(found.shape), np.float32) for found in types[:3])
    valid = np.zeros(len(boxes), np.int32)
    for image in range(len(boxes)):
        found = [
            (index, kind)
            for kind in range(scores.shape[2])
            for index in suppress(boxes[image, :, kind], scores[image, :, kind], per_class, *thresholds).tolist()
        ]
        indices, kinds = np.array(found, np.intp).reshape(-1, 2).T
        best = np.argsort(-scores[image, indices, kinds], kind="stable")[: kept_scores.shape[1]]
        chosen, valid[image] = (image, indices[best], kinds[best]), len(best)
        has_spare_places = len(found) < min(int(per_class), scores.shape[1]) * scores.shape[2]
        if has_spare_places and (scores[chosen] <= SPARE_SCORE).any():
            raise KernelError(f"TensorFlow gives blanks in place of boxes whose score is {SPARE_SCORE} or less")
        for output, values in ((kept_boxes, boxes[chosen]), (kept_scores, scores[chosen]), (kept_classes, kinds[best])):
            output[image, : len(best)] = values
    return [kept_boxes.clip(0, 1) if clip_boxes else kept_boxes, kept_scores, kept_classes, valid]


OPS = [
    Op("NonMaxSuppression", Effects.NONE, infer=indices_type, kernel=suppress_v1, flops=flops, costly=True),
    Op("NonMaxSuppressionV2", Effects.NONE, infer=indices_type, kernel=suppress, flops=flops, costly=True),
    Op("NonMaxSuppressionV3", Effects.NONE, infer=indices_type, kernel=suppress, flops=flops, costly=True),
    Op("NonMaxSuppressionV4", Effects.NONE, infer=v4_types, kernel=suppress_v4, flops=flops, costly=True),
    Op("NonMaxSuppressionV5", Effects.NONE, infer=v5_types, kernel=suppress_v5, flops=flops, costly=True),
    Op("CombinedNonMaxSuppression", Effects.NONE, infer=combined_types, kernel=combined, costly=True),
]
