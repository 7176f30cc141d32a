"""What gives a model's variables, tables and iterators their contents."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cached_property

from ..ir.graph import split_name
from ..ir.module import Module
from ..ir.node import PLACEHOLDERS, Node
from ..ir.topological import reachable
from . import endpoints, saver
from .resources import Resource, Resources, has_resources, may_fill, possible_fillers


def wanted_nodes(module: Module) -> list[Node]:
    """What the module was optimized for, or else its signatures' outputs, or else its ends."""
    names = [*module.outputs, *module.targets] or endpoints.offered_names(module, "outputs")
    return nodes_named(module, names) if names or module.object_graph else saver.free_ends(module)


def needed_nodes(module: Module) -> dict[Node, None]:
    return reachable(wanted_nodes(module))


def nodes_named(module: Module, names: Iterable[str]) -> list[Node]:
    return [module.graph[split_name(name)[0]] for name in names if endpoints.exists(module.graph, name)]


def state_of(module: Module, nodes: Collection[Node]) -> dict[str, Node]:
    """The state of any kind, a custom op's too, among these nodes and in their functions, by shared name."""
    stateful = [node for node in saver.with_callees(module, nodes) if not node.pure and "shared_name" in node.attrs]
    return {str(node.attrs["shared_name"] or node.name): node for node in stateful}


def filled_by(module: Module, steps: Iterable[Node], state: Collection[str]) -> list[str]:
    """The shared names in `state` that running `steps` touches."""
    return [name for name in state_of(module, reachable(steps)) if name in state]


class Initializers:
    """The nodes of a module that can fill each resource. `feeds` name the tensors that its user supplies."""

    def __init__(self, module: Module, feeds: Iterable[str]) -> None:
        graph = module.graph
        fed = (graph.value(name) for name in feeds if endpoints.exists(graph, name))
        self._module = module
        self._assets = set(nodes_named(module, module.asset_feeds))
        self.resources = Resources(module, {value for value in fed if value.node.op != "PlaceholderWithDefault"})
        loading = self.resources.usage(nodes_named(module, (name for step in module.startup for name in step.targets)))
        self.loaded = loading.fills.keys() | loading.needs.keys()  # what a custom op takes while loading, it may fill

    @cached_property
    def _fills(self) -> dict[Resource | int, list[Node]]:
        return self.resources.usage(self._module.graph).fills

    @cached_property
    def _fillers(self) -> set[Node]:
        return {node for nodes in self._fills.values() for node in nodes}

    def lacking(self, roots: Iterable[Node]) -> list[Resource]:
        """The resources that these nodes need and that loading does not fill."""
        roots = list(roots)
        if self.loaded and self.loaded >= self.resources.within_reach(roots):
            return []
        return [resource for resource in self.resources.usage(roots).needed if resource not in self.loaded]

    def of(self, resource: Resource) -> list[Node]:
        """The nodes that fill the resource. One that needs a fed input counts only if there is no other."""
        fillers = [node for node in self._fills.get(resource, ()) if not self._overwrites(node)]
        plain = [node for node in fillers if not self.inputs(node)]
        return plain if plain or resource.starts_empty else fillers

    def inputs(self, node: Node) -> list[Node]:
        """The placeholders that must be fed for the node to run, less the assets', which a loader feeds."""
        return [found for found in reachable([node]) if found.op in PLACEHOLDERS and found not in self._assets]

    def groups(self, fillers: Iterable[Node]) -> list[Node]:
        """The group nodes through which users run these initializers, such as `init` and `init_all_tables`."""
        above = reachable(fillers, lambda node: [user for user in node.control_users if user.op == "NoOp"])
        return [node for node in above if node.op == "NoOp" and self.is_one(node) and not self._overwrites(node)]

    def is_one(self, node: Node) -> bool:
        """Whether the node does nothing but fill resources."""
        below = reachable([node], lambda node: node.controls if node.op == "NoOp" else ())
        members = [member for member in below if member.op != "NoOp"]
        return bool(members) and all(may_fill(member) and member in self._fillers for member in members)

    def _overwrites(self, node: Node) -> bool:
        """Whether running the node would undo what loading has done."""
        return bool(self.loaded) and not self.loaded.isdisjoint(self.resources.usage([node]).fills)


def are_initializers(module: Module, nodes: Collection[Node]) -> bool:
    """Whether these nodes only prepare the model to run, and so are no reason to optimize it."""
    others = [node for node in nodes if node.name != module.init_op]
    if not others or not has_resources(module):
        return not others
    found = Initializers(module, ())
    return all(found.is_one(node) for node in others)


def keep(module: Module, feeds: Iterable[str]) -> None:
    """Preserve what fills the resources that the preserved nodes need. No edge leads to it, so it would be pruned."""
    graph = module.graph
    if not has_resources(module):
        return
    saver_nodes = nodes_named(module, module.saver.names if module.saver else ())
    roots = [graph[name] for name in graph.preserved if graph[name] not in saver_nodes]
    roots = [node for node in roots if not node.fed or any(v.fetched and not v.fed for v in node.outputs)]
    found = Initializers(module, feeds)
    if not (others := set(possible_fillers(graph))) or others <= found.resources.running(roots).keys():
        return  # whatever could fill one runs already
    while True:
        filled = found.resources.usage(roots).fills if (lacking := found.lacking(roots)) else {}
        unfilled = [resource for resource in lacking if set(filled.get(resource, ())).isdisjoint(found.of(resource))]
        fillers = [node for resource in unfilled for node in found.of(resource)]
        more = [node for node in dict.fromkeys([*fillers, *found.groups(fillers)]) if not node.preserved]
        if not more:
            return
        for node in more:
            graph.preserve(node)
        for filename in saver.filenames(reachable(more)):
            filename.fed = True
            graph.preserve(filename.node)
        roots += more


def left_to_run(module: Module, roots: Collection[Node]) -> list[Node]:
    """What a program must run by name before these nodes: the one initializer of each table and iterator they need."""
    if module.packaging.is_saved_model or not has_resources(module):
        return []
    found = Initializers(module, ())
    steps: list[Node] = []
    while True:
        usage = found.resources.usage([*roots, *steps])
        lacking = [r for r in usage.needed if r.kind != "variable" and r not in found.loaded and r not in usage.fills]
        options = ([node for node in found.of(resource) if not restores(node)] for resource in lacking)
        more = [nodes[0] for nodes in options if len(nodes) == 1 and nodes[0] not in steps]
        if not more:
            return steps
        steps = [*more, *steps]


def restores(node: Node) -> bool:
    """Whether running the node reads a checkpoint."""
    return bool(saver.filenames(reachable([node])))
