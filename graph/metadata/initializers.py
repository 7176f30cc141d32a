"""What gives a model's variables, tables and iterators their contents, and seeing to it that a written model has it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cached_property

from ..errors import Error, listing
from ..formats.files.detect import Format
from ..ir.graph import split_name
from ..ir.module import Module
from ..ir.node import PLACEHOLDERS, Node
from ..ir.topological import reachable
from . import collection_defs, endpoints
from . import saver as savers
from .resources import Resource, Resources, has_resources, may_fill


def wanted_nodes(module: Module) -> list[Node]:
    """What the module was optimized for, or else its signatures' outputs, or else its ends."""
    names = [*module.outputs, *module.targets] or endpoints.offered_names(module, "outputs")
    return nodes_named(module, names) if names else savers.free_ends(module)


def needed_nodes(module: Module) -> dict[Node, None]:
    return reachable(wanted_nodes(module))


def nodes_named(module: Module, names: Iterable[str]) -> list[Node]:
    return [module.graph[split_name(name)[0]] for name in names if endpoints.exists(module.graph, name)]


def state_of(module: Module, nodes: Collection[Node]) -> dict[str, Node]:
    """The state of any kind, a custom op's too, among these nodes and in their functions, by shared name."""
    stateful = [node for node in savers.with_callees(module, nodes) if not node.pure and "shared_name" in node.attrs]
    return {str(node.attrs["shared_name"] or node.name): node for node in stateful}


def filled_by(module: Module, steps: Iterable[Node], state: Collection[str]) -> list[str]:
    """The part of the state that running these nodes involves."""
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
        """What these nodes need, and loading does not fill."""
        return [resource for resource in self.resources.usage(roots).needed if resource not in self.loaded]

    def of(self, resource: Resource) -> list[Node]:
        """The nodes that fill it. An assignment of some input counts only if there is nothing else."""
        fillers = [node for node in self._fills.get(resource, ()) if not self._overwrites(node)]
        plain = [node for node in fillers if not self.inputs(node)]
        return plain if plain or resource.starts_empty else fillers

    def inputs(self, node: Node) -> list[Node]:
        """The placeholders that must be fed for it to run. A loader feeds those of the assets."""
        return [found for found in reachable([node]) if found.op in PLACEHOLDERS and found not in self._assets]

    def groups(self, fillers: Iterable[Node]) -> list[Node]:
        """The nodes by which people run these, such as `init` and `init_all_tables`."""
        above = reachable(fillers, lambda node: [user for user in node.control_users if user.op == "NoOp"])
        return [node for node in above if node.op == "NoOp" and self.is_one(node) and not self._overwrites(node)]

    def is_one(self, node: Node) -> bool:
        """Whether the node does nothing but fill resources."""
        below = reachable([node], lambda node: node.controls if node.op == "NoOp" else ())
        members = [member for member in below if member.op != "NoOp"]
        return bool(members) and all(may_fill(member) and member in self._fillers for member in members)

    def _overwrites(self, node: Node) -> bool:
        """Whether running it would undo what loading has done."""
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
    found, saver = Initializers(module, feeds), nodes_named(module, module.saver.names if module.saver else ())
    roots = [graph[name] for name in graph.preserved if graph[name] not in saver]
    roots = [node for node in roots if not node.fed or any(v.fetched and not v.fed for v in node.outputs)]
    while True:
        filled = found.resources.usage(roots).fills if (lacking := found.lacking(roots)) else {}
        unfilled = [resource for resource in lacking if set(filled.get(resource, ())).isdisjoint(found.of(resource))]
        fillers = [node for resource in unfilled for node in found.of(resource)]
        more = [node for node in dict.fromkeys([*fillers, *found.groups(fillers)]) if not node.preserved]
        if not more:
            return
        for node in more:
            graph.preserve(node)
        for filename in savers.filenames(reachable(more)):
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
        options = ([node for node in found.of(resource) if not _restores(node)] for resource in lacking)
        more = [nodes[0] for nodes in options if len(nodes) == 1 and nodes[0] not in steps]
        if not more:
            return steps
        steps = [*more, *steps]


def plan(module: Module, form: Format) -> tuple[list[Node], list[str]]:
    """The nodes that a SavedModel's init op must also run, and notes on what is left to the user.

    Raises unless every resource that an output needs will be restored, initialized or fed.
    """
    steps = _listed_steps(module) if form is Format.SAVED_MODEL else []
    if not has_resources(module):
        return steps, []
    found = Initializers(module, [*module.inputs, *endpoints.offered_names(module, "inputs")])
    wanted = wanted_nodes(module)
    listed = found.resources.running(nodes_named(module, collection_defs.initializers(module)))
    targeted = found.resources.running(nodes_named(module, module.targets))
    fetched = set(nodes_named(module, [*module.outputs, *endpoints.offered_names(module, "outputs")]))
    outputs = [node for node in wanted if form is not Format.SAVED_MODEL or node in fetched or not found.is_one(node)]
    running = found.resources.running(outputs)
    own_saver = module.saver is not None and form is Format.META_GRAPH and not module.checkpoint
    done = set(found.resources.usage(savers.restoring(module) if own_saver else steps).fills)
    manual: dict[Resource, list[Node]] = {}
    stuck: list[Resource] = []
    while lacking := [r for r in found.lacking([*outputs, *steps]) if r not in done]:
        done.update(lacking)
        for resource in lacking:
            fillers = found.of(resource)
            chosen = [node for node in fillers if node in targeted] or [node for node in fillers if node in listed]
            if form is Format.SAVED_MODEL:
                # Only the user can say that a variable is to have its initial value, which is seldom the trained one,
                # or that a table which a SavedModel served empty is not to be.
                is_choice = resource.kind == "variable" or (resource.starts_empty and module.packaging.is_saved_model)
                offered = chosen or ([] if is_choice else [node for node in fillers if node not in running])
                automatic = [node for node in offered if not found.inputs(node) and not _restores(node)]
                if len(automatic) == 1:
                    steps += automatic
                    continue
                is_left = bool(chosen) or (module.packaging.is_saved_model and bool(fillers))
            else:  # it is run as it was before, unless the user gave weights and takes them to be all
                is_left = bool(chosen) or not (resource.kind == "variable" and _had_checkpoint(module))
                is_left = is_left or (form is Format.META_GRAPH and bool(fillers))
            if not (is_left or resource.starts_empty):
                stuck.append(resource)
            elif not (chosen and form is not Format.SAVED_MODEL) and (fillers or not resource.starts_empty):
                manual[resource] = chosen or fillers
    if stuck:
        raise Error(_refusal(module, found, stuck))
    _check_order(found, [step for step in steps if step not in listed], steps)
    steps = list(dict.fromkeys(steps))
    added = [f"Loading the SavedModel will run {listing(step.name for step in steps)}."] if steps else []
    return steps, [*added, *_left_to_user(found, manual)]


def with_init_op(module: Module, steps: Collection[Node]) -> Module:
    """The module, or a copy whose init op also runs these nodes. The C++ loader of a SavedModel runs nothing else."""
    if not steps:
        return module
    names = [*([module.init_op] if module.init_op else []), *(node.name for node in steps)]
    module = module.copy()
    module.init_op = module.graph.add("NoOp", name="init_op", controls=[module.graph[name] for name in names]).name
    module.signatures = {key: found for key, found in module.signatures.items() if key != endpoints.INIT_SIGNATURE}
    return module


def _listed_steps(module: Module) -> list[Node]:
    """The needed initializers of tables and local variables, which whoever imports a .meta finds in its collections."""
    listed = [] if module.init_op else nodes_named(module, collection_defs.initializers(module))
    state = state_of(module, needed_nodes(module)) if listed else {}
    return [node for node in listed if filled_by(module, [node], state)]


def _had_checkpoint(module: Module) -> bool:
    return bool(module.checkpoint) or module.packaging.had_checkpoint


def _restores(node: Node) -> bool:
    return bool(savers.filenames(reachable([node])))


def _check_order(found: Initializers, added: list[Node], steps: list[Node]) -> None:
    """An init op runs its steps all at once. An iterator reads nothing until it is asked for an element."""
    for step in added:
        usage = found.resources.usage([step])
        if any(isinstance(resource, Resource) and resource.kind == "iterator" for resource in usage.fills):
            continue
        if early := [r.name for r in usage.needed if r not in found.loaded and not r.starts_empty and len(steps) > 1]:
            raise Error(
                f"A SavedModel's init op cannot fill {listing(early)} before it runs {step.name!r}. "
                "Write a .pb or a .meta file, and run its initializers in order."
            )


def _handles(found: Initializers, fillers: Iterable[Node]) -> list[str]:
    """The fewest names by which to run these nodes."""
    fillers = list(fillers)
    groups = found.groups(fillers)
    grouped = {member for group in groups for member in group.controls}
    return [node.name for node in dict.fromkeys([*groups, *fillers]) if node not in grouped]


def _left_to_user(found: Initializers, manual: dict[Resource, list[Node]]) -> list[str]:
    notes: list[str] = []
    if filled := [resource.name for resource, fillers in manual.items() if fillers]:
        names = _handles(found, (node for fillers in manual.values() for node in fillers))
        notes.append(f"Loading does not fill {listing(filled)}. What does was kept, to be run first: {listing(names)}.")
    if empty := [resource.name for resource, fillers in manual.items() if not fillers]:
        notes.append(f"Nothing in the model, as given or as written, fills {listing(empty)}. Your program must.")
    return notes


def _refusal(module: Module, found: Initializers, stuck: list[Resource]) -> str:
    kind = stuck[0].kind
    stuck = [resource for resource in stuck if resource.kind == kind]
    names = listing(resource.name for resource in stuck)
    options = [[node for node in found.of(resource) if not _restores(node)] for resource in stuck]
    if kind != "variable":
        start = f"The outputs need the {kind} {names}, which a SavedModel's loader could not fill."
        if not all(options):
            return f"{start} The graph has no initializer for it. Export the graph again, with its initializer."
        if inputs := [placeholder.name for nodes in options for node in nodes for placeholder in found.inputs(node)]:
            return (
                f"{start} Its initializer must be fed {listing(inputs)}. Write a .pb or a .meta file, which keeps it."
            )
        return f"{start} Choose its initializer with --target: {listing(n.name for nodes in options for n in nodes)}."
    if _had_checkpoint(module):
        start = f"The outputs need the variables {names}, which are not restored from the checkpoint."
        start += " Give a model and a --checkpoint that were saved with them."
    else:
        start = f"The outputs need the variables {names}, and the model has no values for them. Give --checkpoint."
    if not all(options):
        return start
    chosen = [nodes[0] for nodes in options]
    whole = [group for group in found.groups(chosen) if group.controls.keys() >= set(chosen)]
    targets = " ".join(f"--target {node.name!r}" for node in whole[:1] or chosen)
    return f"{start} To use their initial values instead, add {targets}."
