"""Who calls each function, and what may be done to it."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping

from attrs import frozen

from .. import Effects, Function, Graph, Module, Node
from ..ir.function import BOUNDARY_OPS
from ..ir.node import CALLS
from ..registry.attr_value import Attrs
from ..tensors.tensor import Tensor

WEIGHT_BYTES = 4096  # a larger constant is never stored twice
# Copying a function for each caller may add FREE_GROWTH nodes; with few callers, such as signatures, MAX_GROWTH.
FREE_GROWTH, FEW_CALLERS, MAX_GROWTH = 1000, 4, 30_000
LAYER_NODES = 24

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
    """The callers of each function. It follows the module's edits by itself."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._seen = len(module.edited_calls)
        self._callers: defaultdict[str, Counter[Node]] = defaultdict(Counter)
        self._callees: dict[Node, list[str]] = {}
        self._pinned = Counter[str]()
        self._pins: dict[Function | None, list[str]] = {}  # by the function that names them; None for the module
        self._tables: tuple[object, ...] = (None, None, None)
        for node in module.calls_in(module.graph):
            self._update_node(node)
        for function in module.functions.values():
            self._update_function(function)

    @staticmethod
    def of(module: Module) -> CallGraph:
        """The call graph that the passes of a module share."""
        return module.analysis(CallGraph)

    @property
    def callers(self) -> Mapping[str, Counter[Node]]:
        """By a function's name, the nodes that mention it and how often each does."""
        self._catch_up()
        return self._callers

    @property
    def pinned(self) -> Container[str]:
        """The functions that something other than a node may call: the `fixed` ones, and the module's entry points."""
        self._catch_up()
        return self._pinned

    @property
    def fixed(self) -> Container[str]:
        """The functions whose callers cannot be told of a change: gradients, and callees of a body that is unread.

        A gradient that the object graph lists is not among them.
        """
        self._catch_up()
        entry_points = self.module.entry_points
        return {name for name, count in self._pinned.items() if count > (name in entry_points)}

    def has_private_state(self, function: Function) -> bool:
        """Whether all the function's calls share some state that copies of it would not."""
        return self.module.summaries.of(function, _summarize).has_private_state

    def is_shared(self, function: Function) -> bool:
        callers = self.callers[function.name]
        return function.name in self._pinned or len(callers) > 1 or callers.total() > 1

    def can_repeat(self, function: Function) -> bool:
        """Whether each caller may have the function's nodes to itself. Its weights are another matter."""
        if not self.is_shared(function):
            return True
        summary, callers = self.module.summaries.of(function, _summarize), len(self._callers[function.name])
        if entry_points := self.module.entry_points:
            # Python imports every copy. One pays only in a frozen model, where a layer must come to its weights.
            is_layer = self.module.packaging.constant_bytes is not None and function.name not in entry_points
            is_cheap = _is_wrapper(function) or (is_layer and summary.size <= LAYER_NODES)
            return is_cheap and not (entry_points.get(function.name) or summary.has_private_state)
        growth = summary.size * max(callers - 1, 1)
        return not summary.has_private_state and growth <= (MAX_GROWTH if callers <= FEW_CALLERS else FREE_GROWTH)

    def can_edit(self, function: Function) -> bool:
        """Whether one caller may change the function, or a copy of it."""
        if function.name in self.module.entry_points:
            return False
        return not self.is_shared(function) or (self.can_repeat(function) and not weights(function))

    def remove_uncalled(self, names: Iterable[str]) -> None:
        """Remove those of the functions that nothing calls, then their callees likewise."""
        pending = list(names)
        while pending:
            function = self.module.functions.get(pending.pop())
            if function and function.body is not None and not self._is_wanted(function):
                pending += function.callees()
                self.module.remove_function(function)

    def _is_wanted(self, function: Function) -> bool:
        return bool(self.callers[function.name]) or function.name in self._pinned or "api_implements" in function.attrs

    def _catch_up(self) -> None:
        module = self.module
        if self._seen < len(module.edited_calls):
            edited, self._seen = module.edited_calls[self._seen :], len(module.edited_calls)
            for item in dict.fromkeys(edited):
                if isinstance(item, Node):
                    self._update_node(item)
                else:
                    self._update_function(item)
        tables = module.gradients, module.registered_gradients, module.entry_points
        if any(old is not new for old, new in zip(self._tables, tables, strict=True)):
            self._tables = tables
            registered = [name for name in module.registered_gradients.values() if name not in module.entry_points]
            self._pin(None, [*module.gradients, *module.gradients.values(), *registered, *module.entry_points])

    def _update_node(self, node: Node) -> None:
        graph = node.graph
        function = self.module.functions.get(graph.name)
        is_present = node.alive and (function.body is graph if function else graph is self.module.graph)
        old, new = self._callees.pop(node, []), node.callees() if is_present else []
        if new:
            self._callees[node] = new
        if new != old:
            for name in old:
                self._callers[name].pop(node, None)
            for name in new:
                self._callers[name][node] += 1

    def _update_function(self, function: Function) -> None:
        module, body = self.module, function.body
        direct = [node for graph in module.graphs_by_op.get(function.name, ()) for node in graph.find(function.name)]
        for node in direct if body is None else [*direct, *module.calls_in(body)]:
            self._update_node(node)
        names = [function.attrs.get(f"{way}_function_name", "") for way in ("forward", "backward")]
        names += function.callees() if body is None else []
        self._pin(function, names if module.functions.get(function.name) is function else [])

    def _pin(self, owner: Function | None, names: list[str]) -> None:
        for name in self._pins.pop(owner, ()):
            self._pinned[name] -= 1
            if not self._pinned[name]:
                del self._pinned[name]
        if names := [name for name in names if name]:
            self._pins[owner] = names
            self._pinned.update(names)


def _summarize(function: Function, callees: dict[str, _Summary]) -> _Summary:
    unknown = _Summary(math.inf, True)
    if function.body is None:
        return unknown
    active = [node for node in function.body if not node.info.pure]
    below = [callees.get(name, unknown) for node in active for name in node.callees()]
    has_state = any(map(_has_private_state, active)) or any(callee.has_private_state for callee in below)
    return _Summary(
        len(function.body) - len(function.body.find(*BOUNDARY_OPS)) + sum(callee.size for callee in below), has_state
    )


def _is_wrapper(function: Function) -> bool:
    """Whether the function does no more than call one other."""
    body, idle = function.body, (*BOUNDARY_OPS, "Identity", "NoOp")
    work = [] if body is None else body.find(*(op for op in body.by_op if op not in idle))
    return len(work) == 1 and work[0].op in CALLS


def is_marked(attrs: Attrs) -> bool:
    """Whether a function, or a call, has a mark by which it must stay whole."""
    return any(attrs[mark] is not False for mark in _WHOLE_MARKS if mark in attrs.stored)


def is_saver(body: Graph) -> bool:
    return bool(body.name) and body.has(*SAVES, *RESTORES)


def has_branches(body: Graph) -> bool:
    """Whether the graph has Switch, Merge or the like, so that some of its nodes may be dead or in a frame."""
    return any(nodes and next(iter(nodes)).info.effects is Effects.CONTROL for nodes in body.by_op.values())


def is_weight(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.size * tensor.dtype.itemsize > WEIGHT_BYTES and not tensor.compact


def weights(function: Function) -> list[Node]:
    constants = function.body.find("Const") if function.body is not None else []
    return [node for node in constants if is_weight(node.outputs[0].tensor)]


def is_known_by_name(node: Node) -> bool:
    """Whether the node's state may be looked up by the node's own name."""
    return not node.info.pure and (node.attrs.get("shared_name") == "" or node.op == "TemporaryVariable")


def _has_private_state(node: Node) -> bool:
    """Whether the node has state that all calls of its function share, and that copies of the function would not."""
    if node.info.effects is Effects.RANDOM:
        return bool(node.attrs.get("seed") or node.attrs.get("seed2"))
    return node.info.effects is Effects.UNKNOWN or is_known_by_name(node)
