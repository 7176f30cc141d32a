"""Where a change of rounding, or of the sign of a zero, would become a different answer.

Each is a walk backwards from the ops that show it, through calls, branches, loops and state. It is made once for a
module and then follows the journal, so all the questions of a pass together take linear time. Ask before building.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import cast

from ..ir.function import BOUNDARY_OPS
from ..ir.graph import Graph
from ..ir.journal import Changes
from ..ir.module import Module
from ..ir.node import BRANCHINGS, MERGES, WHILES, Node, Value
from ..ir.shape_inference.rounding import rounds
from ..registry.op import Effects, Exactness
from ..tensors import dtypes
from .learned import BATCH_NORMS, PRODUCTS, Origin, Origins

MAX_EXAMINED = 16_384  # elements of a constant
_STATE = Effects.HANDLE | Effects.READS | Effects.WRITES | Effects.UNKNOWN
_CONTINUOUS = PRODUCTS | MERGES | {"Const", "IdentityN", "Add", "AddV2", "Sub", "Mul", "BiasAdd", "Relu"}
_COMPARISONS = frozenset({"Less", "LessEqual", "Greater", "GreaterEqual"})
_BRANCH_CUTS = frozenset({"Sqrt", "Log", "Log1p", "Pow", "Acos", "Asin", "Atan", "Acosh", "Asinh", "Atanh"})
_EVEN_AT_ZERO = frozenset(
    {
        *("Abs", "ComplexAbs", "Square", "SquaredDifference", "EuclideanNorm", "L2Loss", "Cos", "Cosh", "Erfc"),
        *("Exp", "Log", "Sigmoid", "Softplus", "Softmax", "LogSoftmax"),
    }
)


def rounding_shows(value: Value) -> bool:
    """Whether the value may be exact, and reaches an op that jumps: a Floor, say, an integer cast or a comparison."""
    return _may_hold_floats(value) and value.node.graph.module.analysis(_Rounding).reaches(value)


def zero_sign_shows(value: Value) -> bool:
    """Whether the value reaches an op that tells -0.0 from 0.0, such as Atan2, a division or AsString."""
    return _may_hold_floats(value) and value.node.graph.module.analysis(_ZeroSign).reaches(value)


def is_learned(value: Value) -> bool:
    """Whether the value is learned weights, or has been computed with some."""
    return value.node.graph.module.analysis(Origins).of(value) >= Origin.WEIGHTS


class _Walk(ABC):
    """The values that reach an op of some kind. Edits only add to them, which errs on the safe side."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._changes = Changes(module.journal.edited)
        self._marked: set[Value] = set()
        self._reached: set[Node] = set()  # those with a marked output
        self._pending: dict[Node, None] = {}
        self._pending_calls: dict[Node, None] = {}  # a call may be wide, so it waits until nothing else does
        self._graphs: set[Graph] = set()
        self._callers: dict[str, dict[Node, None]] = {}
        self._writers: dict[Node, None] = {}
        self._state_is_read = False
        self._include(module.graph)

    @abstractmethod
    def shown_by(self, node: Node) -> Sequence[Value]:
        """The inputs in which the node shows a change."""

    @abstractmethod
    def passes(self, node: Node) -> bool:
        """Whether a change in the node's inputs can reach its outputs."""

    def matters(self, value: Value) -> bool:
        return _may_hold_floats(value)

    def reaches(self, value: Value) -> bool:
        pending = self._pending
        self._include(value.node.graph)
        edited = cast("list[object]", self._changes.take())
        pending.update({node: None for node in edited if isinstance(node, Node) and node.op != "Const" and node.alive})
        while pending or self._pending_calls:
            node, _ = (pending or self._pending_calls).popitem()
            if node.alive:
                for source in self._reached_through(node):
                    self._mark(source)
        return value in self._marked

    def _include(self, graph: Graph) -> None:
        if graph not in self._graphs:
            self._graphs.add(graph)
            self._pending.update({node: None for node in graph if node.op != "Const"})

    def _mark(self, value: Value) -> None:
        if value not in self._marked and self.matters(value):
            self._marked.add(value)
            node = value.node
            if node.info.may_call:
                self._pending_calls[node] = None
            if node not in self._reached:
                self._reached.add(node)
                self._pending[node] = None

    def _reached_through(self, node: Node) -> Iterator[Value]:
        op, effects, pure = node.op, node.info.effects, node.info.pure  # tests of flags are slow
        if op in BOUNDARY_OPS:
            self._pending_calls.update(self._callers.get(node.graph.name, {}))
            return
        if node.info.shape_only or op == "Const":
            return
        if node.info.may_call and (names := node.callees()):
            yield from self._through_call(node, names)
            return
        if not pure and Effects.UNKNOWN in effects:
            yield from node.inputs
        elif op not in _CONTINUOUS and node.info.exactness is not Exactness.REARRANGES:
            yield from self.shown_by(node)
        if not pure and Effects.WRITES in effects:
            self._writers[node] = None
            if self._state_is_read:
                yield from node.inputs
        if node in self._reached and self.passes(node):
            yield from node.inputs
            if not pure and effects & _STATE and not self._state_is_read:  # any write may be the one that it sees
                self._state_is_read = True
                self._pending.update(self._writers)

    def _through_call(self, node: Node, names: list[str]) -> Iterator[Value]:
        first = 1 if node.op in BRANCHINGS else 0
        yield from node.inputs[:first]
        for name in names:
            function = self.module.functions.get(name)
            if function is None or function.body is None:
                yield from node.inputs
                continue
            self._include(function.body)
            self._callers.setdefault(name, {})[node] = None
            arguments = [argument.outputs[0] for argument in function.arguments]
            results = [result.inputs[0] for result in function.results]
            if node.info.effects is not Effects.CALLS:  # a dataset, say, which calls it in some way of its own
                yield from (*node.inputs, *results)
                continue
            marked = self._marked
            if node.op in WHILES:
                # Each loop variable is an input, an argument of both functions, a result of the body and an output.
                for argument, output in zip(arguments, node.outputs, strict=False):
                    if argument in marked or output in marked:
                        yield from (output, node.inputs[output.index])
                if name == node.attrs["cond"].name:
                    yield from results
                    continue
            yield from (value for value, inner in zip(node.inputs[first:], arguments, strict=False) if inner in marked)
            yield from (inner for inner, value in zip(results, node.outputs, strict=False) if value in marked)


class _Rounding(_Walk):
    def matters(self, value: Value) -> bool:
        return _may_hold_floats(value) and not is_learned(value)

    def passes(self, node: Node) -> bool:
        return True

    def shown_by(self, node: Node) -> Sequence[Value]:
        if node.op in _COMPARISONS:
            origins = self.module.analysis(Origins)
            by_chance = any(rounds(value.dtype) and origins.of(value) is Origin.ACTIVATION for value in node.inputs)
            return () if by_chance else node.inputs
        # An op that makes anything but floats out of floats jumps, whether it says so or not.
        return _stated(node, node.info.jumps) if all(map(_may_hold_floats, node.outputs)) else node.inputs


class _ZeroSign(_Walk):
    def passes(self, node: Node) -> bool:
        op = node.op
        if op in ("Add", "AddV2", "Sub", "BiasAdd", "Maximum"):
            return not any(_is_never_zero(value, positive=op == "Maximum") for value in node.inputs)
        if op in PRODUCTS or op in BATCH_NORMS:
            return not is_learned(node.outputs[0])
        return op not in _EVEN_AT_ZERO

    def shown_by(self, node: Node) -> Sequence[Value]:
        op, inputs = node.op, node.inputs
        if op in _BRANCH_CUTS and (dtype := node.outputs[0].dtype) is not None and dtype.kind == "c":
            return inputs
        if op == "Pow":
            return () if _is_never_zero(inputs[1], positive=True) else inputs[:1]
        return _stated(node, node.info.shows_zero_sign)


def _stated(node: Node, positions: bool | tuple[int, ...]) -> Sequence[Value]:
    """The inputs of which a fact holds. It may hold of any input of a pure op that has only an OpDef."""
    info = node.info
    if positions is True or (info.pure and info.infer is None and info.kernel is None):
        return node.inputs
    return [value for position, value in enumerate(node.inputs) if position in (positions or ())]


def _may_hold_floats(value: Value) -> bool:
    dtype = value.dtype
    return dtype is None or rounds(dtype) or dtypes.is_handle(dtype)


def _is_never_zero(value: Value, *, positive: bool) -> bool:
    tensor = value.tensor
    if tensor is None or tensor.size > MAX_EXAMINED or not dtypes.is_float(tensor.dtype):
        return False
    return bool((tensor.array() > 0).all() if positive else tensor.array().all())
