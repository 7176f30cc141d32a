"""Who calls each function, and what may be done to it."""

from __future__ import annotations

import math
from collections import Counter, defaultdict

from attrs import frozen

from .. import Effects, Function, Graph, Module, Node
from ..registry.attr_value import Attrs
from ..tensors.tensor import Tensor

WEIGHT_BYTES = 4096  # a larger constant is never stored twice
# Copying a function for each caller may add FREE_GROWTH nodes; with few callers, such as signatures, MAX_GROWTH.
FREE_GROWTH, FEW_CALLERS, MAX_GROWTH = 1000, 4, 30_000

SAVES = ("SaveV2", "Save", "SaveSlices")
RESTORES = ("RestoreV2", "Restore", "RestoreSlice")
# Converters and compilers know a function, or a call, by one of these.
_WHOLE_MARKS = (
    *("_implements", "api_implements", "_XlaMustCompile", "_XlaCompile"),
    *("_xla_compile_id", "_tpu_replicate", "_replication_info", "_xla_outside_compilation"),
)


@frozen
class _Summary:
    size: float  # nodes once all its calls are expanded; infinite if it recurses
    has_private_state: bool


class CallGraph:
    """Whoever adds or removes a node that mentions a function says so. A removal not told only makes it cautious."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.callers: defaultdict[str, Counter[Node]] = defaultdict(Counter)
        self.pinned = {*module.gradients, *module.gradients.values(), *module.registered_gradients.values()}
        self._summaries: dict[str, _Summary] = {}
        self._count(module.graph, 1)
        for function in module.functions.values():
            if function.body is None:
                self.pinned.update(function.callees())
            else:
                self._count(function.body, 1)
            self.pinned.update(function.attrs.get(f"{way}_function_name", "") for way in ("forward", "backward"))

    def add(self, node: Node) -> None:
        self._record(node, node.callees(), 1)

    def release(self, node: Node, names: list[str]) -> None:
        """The node no longer calls these. Any that is left without a caller goes."""
        self._record(node, names, -1)
        pending = list(names)
        while pending:
            function = self.module.functions.get(pending.pop())
            if function and function.body is not None and not self._is_wanted(function):
                self.module.remove_function(function)
                self._summaries.pop(function.name, None)
                pending += self._count(function.body, -1)

    def is_shared(self, function: Function) -> bool:
        callers = self.callers[function.name]
        return function.name in self.pinned or len(callers) > 1 or callers.total() > 1

    def can_repeat(self, function: Function) -> bool:
        """Whether each caller may have the function's nodes to itself. Its weights are another matter."""
        if not self.is_shared(function):
            return True
        summary, callers = self._summary(function), len(self.callers[function.name])
        growth = summary.size * max(callers - 1, 1)
        return not summary.has_private_state and growth <= (MAX_GROWTH if callers <= FEW_CALLERS else FREE_GROWTH)

    def can_edit(self, function: Function) -> bool:
        """Whether one caller may change it, or a copy of it."""
        return not self.is_shared(function) or (self.can_repeat(function) and not weights(function))

    def copy(self, function: Function) -> Function:
        twin = self.module.copy_function(function, f"{function.name}_specialized")
        assert twin.body is not None
        self._count(twin.body, 1)
        return twin

    def _record(self, node: Node, names: list[str], step: int) -> None:
        for name in names:
            callers = self.callers[name]
            callers[node] += step
            if callers[node] <= 0:
                del callers[node]

    def _is_wanted(self, function: Function) -> bool:
        return bool(self.callers[function.name]) or function.name in self.pinned or "api_implements" in function.attrs

    def _count(self, graph: Graph, step: int) -> list[str]:
        mentioned: list[str] = []
        for op, nodes in graph.by_op.items():
            if nodes and not next(iter(nodes)).info.pure:
                for node in graph.find(op):
                    names = node.callees()
                    self._record(node, names, step)
                    mentioned += names
        return mentioned

    def _summary(self, root: Function) -> _Summary:
        if root.name not in self._summaries:
            for function in reversed(self.module.called([root.name])):
                if function.name not in self._summaries:
                    self._summaries[function.name] = self._summarized(function)
        return self._summaries[root.name]

    def _summarized(self, function: Function) -> _Summary:
        unknown = _Summary(math.inf, True)
        if function.body is None:
            return unknown
        active = [node for node in function.body if not node.info.pure]
        callees = [self._summaries.get(name, unknown) for node in active for name in node.callees()]
        has_state = any(map(_has_private_state, active)) or any(callee.has_private_state for callee in callees)
        return _Summary(len(function.body) + sum(callee.size for callee in callees), has_state)


def is_marked(attrs: Attrs) -> bool:
    """Whether a function, or a call, has a mark by which it must stay whole."""
    return any(attrs[mark] is not False for mark in _WHOLE_MARKS if mark in attrs.stored)


def is_saver(body: Graph) -> bool:
    return bool(body.name) and body.has(*SAVES, *RESTORES)


def has_branches(body: Graph) -> bool:
    """Whether it has Switch, Merge or the like, so that some of its nodes may be dead or in a frame."""
    return any(nodes and next(iter(nodes)).info.effects is Effects.CONTROL for nodes in body.by_op.values())


def is_weight(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.size * tensor.dtype.itemsize > WEIGHT_BYTES and not tensor.compact


def weights(function: Function) -> list[Node]:
    constants = function.body.find("Const") if function.body is not None else []
    return [node for node in constants if is_weight(node.outputs[0].tensor)]


def is_known_by_name(node: Node) -> bool:
    """Whether its state may be looked up by the node's own name."""
    return not node.info.pure and (node.attrs.get("shared_name") == "" or node.op == "TemporaryVariable")


def _has_private_state(node: Node) -> bool:
    """State that all calls of a function share, and that copies of it would not."""
    if node.info.effects is Effects.RANDOM:
        return bool(node.attrs.get("seed") or node.attrs.get("seed2"))
    return node.info.effects is Effects.UNKNOWN or is_known_by_name(node)
