"""`regraft.Executor`: a session that can optimize what it runs."""

from __future__ import annotations

from collections.abc import Iterable

from ...graph import Module, Node, Value
from ..config.arguments import as_module
from ..config.rewriter_config import Config
from ..runtime.devices.placement import DeviceList
from ..runtime.planning.prune import Selection
from ..runtime.profiling.watches import NodeObserver, ValueObserver
from ..runtime.session import Session


class Executor(Session):
    """Runs a module, which it never changes, and which must not change while the executor is in use.

    With a `config`, each new combination of fetches, feeds and targets is optimized first. `plugins` are as for
    `optimize`. `devices` are Devices or names such as "/device:GPU:0", by default one CPU. `on_node(name, has_outputs)`
    is told of each node that finishes, and `on_value(name, slot, value, is_reference)` of each of its outputs.
    """

    def __init__(
        self,
        module: Module,
        config: Config | None = None,
        devices: DeviceList = None,
        *,
        on_node: NodeObserver | None = None,
        on_value: ValueObserver | None = None,
        plugins: Iterable[object] = (),
    ) -> None:
        self._plugins = list(plugins)
        if self._plugins:
            from ..plugins.discovery import installed

            registry = installed().extended(self._plugins).registry(as_module(module).registry)
            module = module if registry is module.registry else module.copy(registry)
        super().__init__(module, config, devices, on_node=on_node, on_value=on_value)
        self._config = config

    def _prepare(self, fed: list[Value], fetches: list[Value], targets: list[Node]) -> Selection:
        if self._config is None:
            return super()._prepare(fed, fetches, targets)
        from .optimize import optimize

        fed_names, fetched_names = ([f"{v.node.name}:{v.index}" for v in values] for values in (fed, fetches))
        target_names = [f"^{node.name}" for node in targets]
        result = optimize(
            self.module,
            fetched_names,
            feeds=fed_names,
            targets=target_names,
            config=self._config,
            plugins=self._plugins,
        )
        graph = result.module.graph
        nodes = [graph[node.name] for node in targets]
        return Selection.of(graph, map(graph.value, fed_names), map(graph.value, fetched_names), nodes)
