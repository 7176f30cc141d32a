"""Changing the batch size without mixing or dropping rows.

Shapes are inferred twice: with the old batch size, and with a multiple of it. The axis that grows by that factor holds
the rows. A node that spells out the old size is mended, and one that would mix or drop rows is refused.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, NoReturn

from ....graph import Effects, Graph, Module, Node, TensorType, Value
from ....graph.analysis.axes import axis_map
from ....graph.errors import ShapeError, listing
from ....graph.ir.node import IFS, MERGES, NEXT_ITERATIONS, TWO_WAY, WHILES
from ....graph.ir.shape_inference.infer import Types
from ....graph.ir.topological import reachable, topological
from ....graph.ir.work import SHAPE_READERS
from ....graph.tensors import dims, dtypes
from . import resizing
from .reshaping import NewShape

FACTOR = 101  # a prime, so that no other size is likely to grow by it
_MAX_BODIES = 10_000  # a function that calls itself may do so with ever new shapes
_GATHERING = ("Gather", "GatherV2", "GatherNd")
_SELECTING = ("Slice", "StridedSlice", "SplitV")
_REPEATING = ("Concat", "ConcatV2", "Tile", "SpaceToBatch", "SpaceToBatchND")
_DIVIDING = ("Split", "BatchToSpace", "BatchToSpaceND")
_TRANSPOSED_CONVOLUTIONS = ("Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput")
# These keep the size of an axis that they work along. The number is the position of the input that names the axis.
_ALONG_GIVEN_AXES = {"Cumsum": 1, "Cumprod": 1, "CumulativeLogsumexp": 1, "ReverseV2": 1, "Roll": 2}
_UNSTACKING = {"TensorListFromTensor": 0, "TensorArrayScatterV3": 2}  # with the position of the tensor
_ALONG_LAST_AXIS = ("Softmax", "LogSoftmax", "LRN", "FFT", "IFFT", "TopKV2")


class Rows(NamedTuple):
    """Where a tensor has the batch. The axis may merge it with others, and `outer` is the size of those before it."""

    axis: int
    outer: int = 1


def change_batch(module: Module, changes: list[NewShape], roots: Iterable[Node], notes: list[str]) -> None:
    """An input's batch is its first axis. Raises ShapeError for a node that cannot follow the new size."""
    sizes = {change.value: size for change in changes if (size := change.old_batch)}
    if not sizes:
        return
    shapes = {change.value: change.after for change in changes}

    def given(factor: int) -> dict[Value, TensorType]:
        batched = {v: TensorType(v.dtype, (size * factor, *shapes[v][1:])) for v, size in sizes.items()}
        return {**module.graph.types.given, **batched}

    main = _Walk(module.graph, math.gcd(*sizes.values()), given(1), given(FACTOR))
    pending, seen = main.run(roots), set[object]()
    while pending:
        walk = pending.pop()
        if (key := (walk.graph, *walk.new.given.values())) not in seen and len(seen) < _MAX_BODIES:
            seen.add(key)
            pending += walk.run(walk.graph)
    if main.mended:
        notes.append(f"The batch size that these nodes spelled out now follows their input: {listing(main.mended)}.")
    if main.lost:
        notes.append(f"The rows of the batch cannot be followed past {listing(main.lost)}, so check what comes after.")


class _Walk:
    """Follows the rows through one graph. Only the main graph is mended, since a function may have other callers."""

    def __init__(
        self, graph: Graph, size: int, old: Mapping[Value, TensorType], new: Mapping[Value, TensorType]
    ) -> None:
        self.graph, self.size = graph, size
        self.old, self.new = Types(graph, old), Types(graph, new)
        self.rows: dict[Value, Rows] = {}
        self.tainted: set[Node] = set()  # computed from the rows' values
        self.measured: set[Node] = set()  # integers computed from their shape or their positions
        self.loop: Node | None = None  # the While that this graph is the body of
        self.dead: set[Node | Value] = set()
        self.mended: list[str] = []
        self.lost: list[str] = []

    def run(self, roots: Iterable[Node]) -> list[_Walk]:
        """Returns the walks that the called functions need."""
        bodies: list[_Walk] = []
        for node in topological(reachable(roots)):
            if self._is_dead(node):
                continue
            sources = {value.node for value in node.inputs}
            counts = node.op == "Where" or not self.measured.isdisjoint(sources)
            if counts and any(dtypes.is_integer(value.dtype) for value in node.outputs):
                self.measured.add(node)
            if not self.tainted.isdisjoint(sources):
                (self.measured if node.op in SHAPE_READERS else self.tainted).add(node)
            if node.op not in SHAPE_READERS:
                self._visit(node)
            if node.info.effects is Effects.CALLS and node in self.tainted:
                bodies += self._bodies(node)
        self._check_loop_state()
        return bodies

    def _is_dead(self, node: Node) -> bool:
        """Whether a constant predicate, such as a flag that was set, keeps the node from running. Records it too."""
        gone = [
            value in self.dead or value.node in self.dead for value in node.inputs if value.op not in NEXT_ITERATIONS
        ]
        if all(gone) if node.op in MERGES else any(gone) or not self.dead.isdisjoint(node.controls):
            self.dead.add(node)
        elif node.op in TWO_WAY and (taken := self._predicate(node.inputs[1])) is not None:
            self.dead.add(node.outputs[not taken])
        return node in self.dead

    def _predicate(self, value: Value) -> bool | None:
        while value.op in ("Identity", "PlaceholderWithDefault") and not value.fed:
            value = value.inputs[0]
        constant = self.new.of(value).constant
        return bool(constant) if constant is not None and not constant.ndim else None

    def _check_loop_state(self) -> None:
        """A loop variable that is computed from the rows must not start with the old number of them."""
        merges = (node for node in self.graph.find(*sorted(MERGES)) if node.inputs[-1].op in NEXT_ITERATIONS)
        steps = [(node, node.inputs[0], node.inputs[-1]) for node in merges]
        if self.loop:
            function = self.graph.module.functions[self.graph.name]
            pairs = zip(function.arguments, function.results, strict=False)
            steps += [(self.loop, argument.outputs[0], result.inputs[0]) for argument, result in pairs]
        for node, first, following in steps:
            is_old = first not in self.rows and (self.new.of(first).shape or ())[:1] == (self.size,)
            if is_old and following.node in self.tainted:
                self._refuse(node, "starts a loop with a state of the old size")

    def _visit(self, node: Node) -> None:
        carried = [value for value in node.inputs if value in self.rows]
        if node.op == "Reshape" and node.inputs[0] in self.rows:
            self._reshape(node)
        elif carried:
            self._mend(node)
            self._check(node, carried[0])
        elif node.op == "Reshape" and node in self.tainted and self._spells_batch(node):
            self._refuse(node, "spells out the old size, for a tensor whose rows cannot be followed")
        for value in node.outputs:
            if value not in self.rows and (axis := self._batch_axis(value)) is not None:
                self.rows[value] = Rows(axis, self._outer(value, axis, carried))
                self.tainted.add(node)

    def _shapes(self, value: Value) -> tuple[dims.Shape, dims.Shape] | None:
        """The old shape and the new, at one rank: a Squeeze may have taken away a batch of 1."""
        old, new = self.old.of(value).shape, self.new.of(value).shape
        return None if old is None or new is None or len(old) > len(new) else ((1,) * (len(new) - len(old)) + old, new)

    def _batch_axis(self, value: Value) -> int | None:
        pairs = list(zip(*(self._shapes(value) or ((), ())), strict=True))
        axes = [axis for axis, (old, new) in enumerate(pairs) if old and dims.same(dims.product([old, FACTOR]), new)]
        return axes[0] if len(axes) == 1 else None

    def _old_length(self, value: Value, axis: int) -> int:
        """0 if it is not known."""
        shapes = self._shapes(value)
        return (shapes and dims.known(shapes[0][axis])) or 0

    def _outer(self, value: Value, axis: int, carried: list[Value]) -> int:
        length = self._old_length(value, axis)
        for source in carried:
            rows = self.rows[source]
            before = self._old_length(source, rows.axis)
            if before and (before == length or value.op in (*_REPEATING, *_DIVIDING)):
                outer, rest = divmod(rows.outer * length, before)
                if rest and value.op == "Split":
                    self._refuse(value.node, "would deal out the rows by their old number")
                return 1 if rest else max(outer, 1)
        return 1

    def _spells_batch(self, node: Node) -> bool:
        return (self.new.of(node.inputs[1]).elements or ())[:1] == (self.size,)

    def _reshape(self, node: Node) -> None:
        x, result = node.inputs[0], node.outputs[0]
        rows, shapes, old = self.rows[x], self._shapes(x), self.old.of(result).shape
        before = dims.known(dims.product([*shapes[0][: rows.axis], rows.outer])) if shapes else None
        if old is None or not before:
            self.lost.append(node.name)
            return
        growing, target = self._batch_axis(result), self.new.of(node.inputs[1]).elements or ()
        prefixes = [dims.known(dims.product(old[:axis])) or 0 for axis in range(len(old))]
        # The axes in which the batch falls, in row-major order. A batch of 1 falls on a border, so it has several.
        fitting = [
            axis
            for axis, prefix in enumerate(prefixes)
            if prefix and not before % prefix and not prefix * (dims.known(old[axis]) or 0) % (before * self.size)
        ]
        exact = [axis for axis in fitting if prefixes[axis] == before and old[axis] == self.size]
        if growing in fitting and growing < len(target) and target[growing] != -1:
            axis = growing  # the graph computes it from the batch size
        elif growing is not None and self.size > 1 and prefixes[growing] == before:
            axis = growing
        elif exact:
            axis = exact[0]
        elif not fitting or (self.size == 1 and before > 1 and old[0] == 1):
            self._refuse(node, "would mix rows")
        else:
            axis = growing if before > 1 and growing in fitting else fitting[0]
        if axis != growing:
            others = dims.static([*old[:axis], *old[axis + 1 :]])
            if others is not None and all(others):
                resizing.set_sizes(self._mendable(node), 1, [*others[:axis], -1, *others[axis:]])
            elif old[axis] == self._old_length(x, rows.axis):
                resizing.take_size(self._mendable(node), 1, axis, x, rows.axis)
            elif axis >= len(target) or target[axis] != -1:
                self._refuse(node, "would mix rows")
            self._forget(node)
        self.rows[result] = Rows(axis, before // prefixes[axis])

    def _mend(self, node: Node) -> None:
        """Let a node that takes all the rows, by their old number, take them all still."""
        if not node.outputs or self._batch_axis(node.outputs[0]) is not None:
            return
        x = node.inputs[2 if node.op in _TRANSPOSED_CONVOLUTIONS else 0]
        rows, shape = self.rows.get(x), self.old.of(x).shape
        if rows is None or shape is None or len(shape) != self.new.of(x).rank:
            return
        length, made = self._old_length(x, rows.axis), self.old.of(node.outputs[0]).shape or ()
        keeps_all = len(made) == len(shape) and made[rows.axis] == length
        if node.op == "Slice" and keeps_all and (sizes := dims.static(self.new.of(node.inputs[2]).elements)):
            resizing.set_sizes(self._mendable(node), 2, [*sizes[: rows.axis], -1, *sizes[rows.axis + 1 :]])
        elif node.op in (*_TRANSPOSED_CONVOLUTIONS, "BroadcastTo") and keeps_all:
            resizing.take_size(self._mendable(node), int(node.op == "BroadcastTo"), rows.axis, x, rows.axis)
        elif node.op == "StridedSlice" and (bit := resizing.whole_slice(node, self.old, rows.axis, length)):
            resizing.open_slice(self._mendable(node), bit)
        self._forget(node)

    def _check(self, node: Node, source: Value) -> None:
        if not node.outputs:
            return
        result, alone = node.outputs[0], self.size == 1  # a batch of several was meant to meet wherever it does
        if self.new.of(result).shape is None and self.old.of(result).shape is not None:
            try:
                node.info.output_types([self.new.of(value) for value in node.inputs], node.attrs)
            except ShapeError:
                self._refuse(node, "has a size or an operand that fits only the old one")
        if self._gathers_rows(node) or (alone and self._works_along_rows(node)):
            self._refuse(node, "would mix rows")
        if node.op in _UNSTACKING and (x := node.inputs[_UNSTACKING[node.op]]) in self.rows:
            element, shape = self.new.of(result).content, self.new.of(x).shape or ()
            if element and not dims.compatible(element.shape, shape[1:]):
                self._refuse(node, "spells out the old size")
            if not self.rows[x].axis and not any(reader.op in SHAPE_READERS for reader in x.readers):
                self._refuse(node, "hands the rows to a loop that does not count them")
            self.lost += [] if element else [node.name]
            return
        if self._batched_outputs(node) or any(self.new.of(value).content for value in node.outputs):
            info = node.info
            if alone and info.third_party and not (info.elementwise or (info.axes and info.pure)):
                self.lost.append(node.name)  # its op info does not say whether it keeps the rows apart
            return
        shapes = self._shapes(result)
        grows = shapes is not None and shapes[0] != shapes[1]
        if node.op in _SELECTING and source is node.inputs[0] and shapes and (alone or not grows):
            self._refuse(node, "would drop rows")
        given = {dim for value in node.inputs for dim in self.new.of(value).shape or ()}
        is_settled = shapes is not None and all(isinstance(dim, int) or dim in given for dim in shapes[1])
        if node.op in _GATHERING and node.inputs[1].node in self.measured:
            is_settled = False  # the indices say which rows there are
        if not is_settled or node.info.effects is Effects.CALLS:
            self.lost.append(node.name)
        elif alone and not _only_checks(node):
            self._refuse(node, "would mix rows")

    def _gathers_rows(self, node: Node) -> bool:
        """Whether it picks from all the rows, by indices that know nothing of how many there are."""
        if node.op not in _GATHERING or node.inputs[0] not in self.rows or node.inputs[1].node in self.measured:
            return False
        axis, indices = self.rows[node.inputs[0]].axis, self.new.of(node.inputs[1]).shape
        if node.op == "GatherNd":
            return bool(indices and axis < (dims.known(indices[-1]) or 0))
        return axis in self._axes(node, 2) if node.op == "GatherV2" else axis == 0

    def _works_along_rows(self, node: Node) -> bool:
        x = node.inputs[0]
        if x not in self.rows:
            return False
        axis = self.rows[x].axis
        if node.op == "Tile":
            return self._old_length(node.outputs[0], axis) != self._old_length(x, axis)
        if node.op in _ALONG_GIVEN_AXES:
            return axis in self._axes(node, _ALONG_GIVEN_AXES[node.op])
        if node.op in _ALONG_LAST_AXIS:
            return axis + 1 == self.new.of(x).rank
        if node.info.third_party and node.info.axes and node.info.pure:
            return any(value.shape and not axis_map(value, at) for value, at in self._batched_outputs(node))
        return node.op.startswith("FusedBatchNorm") and bool(node.attrs.get("is_training"))

    def _batched_outputs(self, node: Node) -> list[tuple[Value, int]]:
        return [(value, axis) for value in node.outputs if (axis := self._batch_axis(value)) is not None]

    def _axes(self, node: Node, position: int) -> list[int]:
        rank = self.new.of(node.inputs[0]).rank or 1
        return [axis % rank for axis in dims.static(self.new.of(node.inputs[position]).elements) or ()]

    def _bodies(self, call: Node) -> list[_Walk]:
        walks: list[_Walk] = []
        taken = self._predicate(call.inputs[0]) if call.op in IFS else None
        for name in call.callees() if taken is None else [call.attrs["then_branch" if taken else "else_branch"].name]:
            function = self.graph.module.functions.get(name)
            if function and function.body is not None and len(function.arguments) <= len(call.inputs):
                inputs = call.inputs[len(call.inputs) - len(function.arguments) :]
                pairs = [(node.outputs[0], value) for node, value in zip(function.arguments, inputs, strict=True)]
                old, new = ({inner: types.of(outer) for inner, outer in pairs} for types in (self.old, self.new))
                walks.append(_Walk(function.body, self.size, old, new))
                walks[-1].loop = call if call.op in WHILES and call.attrs["body"].name == name else None
                walks[-1].rows = {inner: self.rows[outer] for inner, outer in pairs if outer in self.rows}
                walks[-1].tainted = {inner.node for inner, outer in pairs if outer.node in self.tainted}
        return walks

    def _mendable(self, node: Node) -> Node:
        if self.graph.name:
            self._refuse(node, "spells out the old size")
        self.mended.append(node.name)
        return node

    def _forget(self, node: Node) -> None:
        self.old.forget(node)
        self.new.forget(node)

    def _refuse(self, node: Node, why: str) -> NoReturn:
        where = f" in the function {node.graph.name!r}" if node.graph.name else ""
        raise ShapeError(
            f"The batch size cannot change from {self.size}: {node!r}{where} {why}. "
            "Export the model with the new size, --fetch a tensor before that node, or --set a flag that skips it."
        )


def _only_checks(node: Node) -> bool:
    """Whether its values reach nothing but Asserts, which may as well look at all the rows at once."""
    readers = reachable([node], lambda found: [reader for value in found.outputs for reader in value.readers])
    return not any(
        found.preserved or found.op == "_Retval" or Effects.WRITES in found.info.effects for found in readers
    )
