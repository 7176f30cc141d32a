"""The nodes that read only a part of a tensor, and how each reads it once the rest is gone."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from attrs import frozen

from ... import Builder, Exactness, Graph, Node, Value
from ...analysis import overrides_gradient
from ...tensors import Array, Dim, Shape, dims, dtypes
from ..common.operands import axes_of, from_front, integers, small_constant
from .picks import LAST, Demand, Pick, Places, as_places, every, has_steps

SLICES = ("Slice", "StridedSlice", "Gather", "GatherV2")
PIECES = ("Split", "Unpack")
WINDOWS = ("Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool")
HASHES = ("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong")
MAX_LISTED = 1 << 16  # places, of readers that differ
MAX_FOLLOWED = 8  # nodes between an index and what bounds it

Edit: TypeAlias = tuple[dict[int, Array], dict[str, Any]]  # new operands by position, and new attributes


@frozen
class Reader:
    """`edit` takes, for some axes, the positions at which the places that it reads will lie."""

    node: Node
    places: Mapping[int, Places]
    edit: Callable[[Mapping[int, Places]], Edit]
    adapts: bool = True  # whether it can also read from among more places than its own

    def retarget(self, part: Value, demand: Demand) -> None:
        """Make the node read `part`, which holds just that demand of its input."""
        node, graph = self.node, self.node.graph
        if node.op in PIECES:
            _keep_read_pieces(node, part)
            return
        operands, attrs = self.edit({p.axis: _positions(self.places[p.axis], p.places) for p in demand})
        inputs = [part, *node.inputs[1:]]
        for position, array in operands.items():
            old = inputs[position]
            inputs[position] = graph.constant(
                array.astype(old.dtype), name=old.node.name, device=old.node.device, controls=old.node.controls
            )
        graph.update(node, inputs=inputs, attrs=attrs)

    def loses_steps(self, demand: Demand) -> bool:
        """Whether it is a slice with steps, and has none left once it reads that part."""
        if self.node.op != "StridedSlice":
            return False
        steps = sum(step != 1 for step in integers(self.node.inputs[3]) or ())
        return 0 < steps <= sum(has_steps(pick.places) and self.places[pick.axis] == pick.places for pick in demand)

    def can_read(self, pick: Pick) -> bool:
        own = self.places[pick.axis]
        if own == pick.places:
            return True
        return self.adapts and (isinstance(_positions(own, pick.places), range) or self.node.op.startswith("Gather"))


def candidates(graph: Graph) -> list[Value]:
    """The values that a reader may take a part of. No type is inferred for this."""
    nodes = graph.find(*SLICES)
    nodes += [node for node in graph.find(*WINDOWS) if _skips_pixels(node)]
    nodes += [node for node in graph.find(*PIECES) if not all(piece.readers for piece in node.outputs)]
    values = dict.fromkeys(_data(node) for node in nodes if node.inputs)
    return [value for value in values if value.op != "Shape" and value.node.pure and not value.node.preserved]


def demands(value: Value) -> Iterator[tuple[list[Reader], Demand]]:
    """The parts that would do for all of the value's readers: strides on several axes at once, then each axis."""
    if any(n > 1 or node.op not in _PARSERS or _data(node) is not value for node, n in value.readers.items()):
        return
    shape = value.type.shape
    if not shape or 0 in shape:
        return
    readers = [reader for node in value.readers if (reader := _reader(node, shape))]
    if not readers or len(readers) < len(value.readers):
        return
    found = (_union(readers, axis, shape[axis]) for axis in sorted(readers[0].places))
    picks = [pick for pick in found if pick and all(reader.can_read(pick) for reader in readers)]
    strides = tuple(pick for pick in picks if pick.stride(shape[pick.axis]))
    if len(strides) > 1:
        yield readers, strides
    if all(reader.node.op in SLICES for reader in readers) or len(readers[0].places) == 1:
        yield from ((readers, (pick,)) for pick in picks)


def _union(readers: list[Reader], axis: int, size: Dim) -> Pick | None:
    if any(not reader.places.get(axis) for reader in readers):
        return None
    places, *others = dict.fromkeys(reader.places[axis] for reader in readers)
    if others:
        if not isinstance(size, int) or len(places) + sum(map(len, others)) > MAX_LISTED:
            return None
        places = as_places(sorted(set(places).union(*others)))
    return None if len(places) == size else Pick(axis, places)


def _positions(places: Places, among: Places) -> Places:
    if places == among:
        return range(len(places))
    index = {place: position for position, place in enumerate(among)}
    return as_places([index[place] for place in places])


def _reader(node: Node, shape: Shape) -> Reader | None:
    if node.fed or overrides_gradient(node) or not node.outputs or node.outputs[0].type.shape is None:
        return None
    return _PARSERS[node.op](node, shape)


def _data(node: Node) -> Value:
    return node.inputs[-1 if node.op == "Split" else 0]


def _slice(node: Node, shape: Shape) -> Reader | None:
    begin, sizes = integers(node.inputs[1]), integers(node.inputs[2])
    if begin is None or sizes is None or not len(begin) == len(sizes) == len(shape):
        return None
    places: dict[int, Places] = {}
    for axis, (first, count, size) in enumerate(zip(begin, sizes, shape, strict=True)):
        stop = dims.known(size) if count == -1 else first + count
        if first < 0 or (isinstance(size, int) and (stop or 0) > size):
            return None
        if stop is not None:
            places[axis] = range(first, stop)

    def edit(positions: Mapping[int, Places]) -> Edit:
        starts, counts = np.array(begin), np.array(sizes)
        for axis, at in positions.items():
            starts[axis], counts[axis] = at[0], len(at)
        return {1: starts, 2: counts}, {}

    return Reader(node, places, edit)


def _strided_slice(node: Node, shape: Shape) -> Reader | None:
    begin, end, steps = map(integers, node.inputs[1:])
    if begin is None or end is None or steps is None or not len(begin) == len(end) == len(steps):
        return None

    def has(mask: str, entry: int) -> bool:
        return bool(node.attrs[f"{mask}_mask"] >> entry & 1)

    gap = next((entry for entry in range(len(steps)) if has("ellipsis", entry)), len(steps))
    named = [entry for entry in range(len(steps)) if entry != gap and not has("new_axis", entry)]
    if len(named) > len(shape):
        return None
    entries = {index + (len(shape) - len(named)) * (entry > gap): entry for index, entry in enumerate(named)}
    places: dict[int, Places] = {}
    for axis, entry in entries.items():
        size, first, step = shape[axis], begin[entry], steps[entry]
        bounds = slice(None if has("begin", entry) else first, None if has("end", entry) else end[entry], step)
        if step <= 0:
            continue
        if has("shrink_axis", entry):
            first += size if first < 0 and isinstance(size, int) else 0
            if not has("begin", entry) and (0 <= first < size if isinstance(size, int) else first >= -1):
                places[axis] = range(first, first + 1)
        elif isinstance(size, int):
            places[axis] = range(size)[bounds]
        elif not bounds.start and bounds.stop is None and step > 1:
            places[axis] = every(step, size)
        elif (only := _only_place(bounds)) and _is_squeezed(node, axis):
            places[axis] = only

    def edit(positions: Mapping[int, Places]) -> Edit:
        bounds = np.array([begin, end, steps])
        masks = {name: node.attrs[name] for name in ("begin_mask", "end_mask")}
        for axis, at in positions.items():
            entry, is_open = entries[axis], Pick(axis, places[axis]).is_open
            bounds[:, entry] = (0, 0, 1) if is_open else (at[0], at[-1] + 1, at[1] - at[0] if len(at) > 1 else 1)
            masks = {name: mask & ~(1 << entry) | is_open << entry for name, mask in masks.items()}
        return dict(enumerate(bounds, 1)), masks

    return Reader(node, places, edit)


def _only_place(bounds: slice) -> range | None:
    first: int = bounds.start or 0
    if first == -1 and bounds.stop is None:
        return LAST
    return range(first, first + 1) if first >= 0 and bounds.stop == first + 1 else None


def _is_squeezed(node: Node, axis: int) -> bool:
    """Whether the model fails if the slice is empty along that axis, so that the place that it reads must exist."""
    [value] = node.outputs
    if node.attrs["shrink_axis_mask"] or node.attrs["new_axis_mask"] or not value.read_once:
        return False
    [reader] = value.readers
    names = {axis, axis - (value.type.rank or 0)}
    return reader.op == "Squeeze" and not names.isdisjoint(reader.attrs["squeeze_dims"])


def _gather(node: Node, shape: Shape) -> Reader | None:
    axes = axes_of(node.inputs[2], len(shape)) if node.op == "GatherV2" else [0]
    if not axes or node.attrs.get("batch_dims"):
        return None
    axis, indices = axes[0], small_constant(node.inputs[1])
    size = dims.known(shape[axis])
    if indices is None:
        bound = _bound(node.inputs[1])
        if size is None or bound is None or not 0 < bound < size:
            return None
        return Reader(node, {axis: range(bound)}, lambda _: ({}, {}), adapts=False)
    unique = np.unique(indices)
    if not unique.size or unique[0] < 0 or unique[-1] >= (2**31 - 1 if size is None else size):
        return None
    if size is None and unique[-1] - unique[0] >= unique.size:
        return None  # a strided slice of too short an axis would not fail

    def edit(positions: Mapping[int, Places]) -> Edit:
        return {1: np.asarray(np.array(positions[axis])[np.searchsorted(unique, indices)])}, {}

    return Reader(node, {axis: as_places(unique.tolist())}, edit)


def _bound(indices: Value) -> int | None:
    """A number that all of the indices are proven to be below."""
    for _ in range(MAX_FOLLOWED):
        if indices.op in HASHES:
            return indices.node.attrs["num_buckets"]
        if (
            indices.op == "Cast"
            and indices.inputs[0].dtype == np.uint8
            and indices.dtype in (dtypes.INT32, dtypes.INT64)
        ):
            return 256
        if indices.op in ("FloorMod", "Minimum", "Maximum") and (limits := integers(indices.inputs[1])):
            if indices.op != "Maximum":
                return max(limits) + (indices.op == "Minimum")
            if max(limits) > 0:
                return None
        elif indices.fed or indices.node.info.exactness is not Exactness.REARRANGES:
            return None
        indices = indices.inputs[0]
    return None


def _skips_pixels(node: Node) -> bool:
    strides = node.attrs.get("strides", ())
    if len(strides) != 4 or max(strides) < 2 or not node.inputs:
        return False
    if "ksize" in node.attrs:
        return node.attrs["ksize"] == [1, 1, 1, 1]
    filters = node.inputs[-1].tensor
    return filters is None or filters.shape[:2] == (1, 1)


def _window(node: Node, shape: Shape) -> Reader | None:
    """A window of one pixel reads every stride-th one, since SAME pads nothing for it."""
    attrs = node.attrs
    if not _skips_pixels(node) or len(shape) != 4 or attrs["data_format"] != "NHWC" or attrs["padding"] == "EXPLICIT":
        return None
    if "ksize" not in attrs and (node.inputs[1].shape or ())[:2] != (1, 1):
        return None
    strides: list[int] = attrs["strides"]

    def edit(positions: Mapping[int, Places]) -> Edit:
        return {}, {"strides": [1 if axis in positions else step for axis, step in enumerate(strides)]}

    places = {axis: every(strides[axis], shape[axis]) for axis in (1, 2) if strides[axis] > 1}
    return Reader(node, places, edit, adapts=False)


def _pieces(node: Node, shape: Shape) -> Reader | None:
    """A Split or an Unpack reads only the places of those outputs that are read."""
    axes = axes_of(node.inputs[0], len(shape)) if node.op == "Split" else from_front([node.attrs["axis"]], len(shape))
    size = dims.known(shape[axes[0]]) if axes else None
    ports = [piece.index for piece in node.outputs if piece.readers]
    if not axes or size is None or size % len(node.outputs) or not ports or node.preserved:
        return None
    length = size // len(node.outputs)
    if length * len(ports) > MAX_LISTED:
        return None
    places = as_places([port * length + offset for port in ports for offset in range(length)])
    return Reader(node, {axes[0]: places}, lambda _: ({}, {}), adapts=False)


def _keep_read_pieces(node: Node, part: Value) -> None:
    graph, pieces = node.graph, [piece for piece in node.outputs if piece.readers]
    count = {"num_split" if node.op == "Split" else "num": len(pieces)}
    fewer = Builder(node, controls=node.controls).like(node, *node.inputs[:-1], part, **count).node
    for old, new in zip(pieces, fewer.outputs, strict=True):
        graph.replace_uses(old, new)
    graph.move_controls(node, fewer)
    graph.remove(node)


_PARSERS: dict[str, Callable[[Node, Shape], Reader | None]] = {
    "Slice": _slice,
    "StridedSlice": _strided_slice,
    **dict.fromkeys(("Gather", "GatherV2"), _gather),
    **dict.fromkeys(PIECES, _pieces),
    **dict.fromkeys(WINDOWS, _window),
}
