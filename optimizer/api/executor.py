"""`regraft.Executor`: a session that can optimize what it runs."""

from __future__ import annotations

from collections.abc import Sequence

from ...graph import Module, Node, Value
from ..config.rewriter_config import Config
from ..runtime.planning.prune import Selection
from ..runtime.profiling.watches import NodeObserver, ValueObserver
from ..runtime.session import Session


class Executor(Session):
    """Runs a module, which it never changes, and which must not change while the executor is in use.

    With a `config`, each new combination of fetches, feeds and targets is optimized first. `devices` are names such
    as "/device:GPU:0", by default one CPU. `on_node(name, has_outputs)` is told of each node
    that finishes, and `on_value(name, slot, value, is_reference)` of each of its outputs.
    """

    def __init__(
        self,
        module: Module,
        config: Config | None = None,
        devices: str | Sequence[str] | None = None,
        *,
        on_node: NodeObserver | None = None,
        on_value: ValueObserver | None = None,
    ) -> None:
        super().__init__(module, config, devices, on_node=on_node, on_value=on_value)
        self._config = config

    def _prepare(self, fed: list[Value], fetches: list[Value], targets: list[Node]) -> Selection:
        if self._config is None:
            return super()._prepare(fed, fetches, targets)
        from .optimize import optimize

        fed_names, fetched_names = ([f"{v.node.name}:{v.index}" for v in values] for values in (fed, fetches))
        target_names = [f"^{node.name}" for node in targets]
        result = optimize(self.module, fetched_names, feeds=fed_names, targets=target_names, config=self._config)
        graph = result.module.graph
        nodes = [graph[node.name] for node in targets]
        return Selection.of(graph, map(graph.value, fed_names), map(graph.value, fetched_names), nodes)
