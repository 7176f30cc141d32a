"""What gives a model's variables and tables their contents when it is loaded."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from .. import endpoints
from ..graph import split_name
from ..module import Module
from ..node import Node
from ..order import reachable
from . import collection_defs, savers

_NEED_FILLING = (*savers.VARIABLE_OPS, "HashTable", "HashTableV2")


def needed_nodes(module: Module) -> dict[Node, None]:
    """By what the module was optimized for, or else by its signatures, or else by its ends."""
    names = [*module.outputs, *module.targets] or endpoints.offered_names(module, "outputs")
    return reachable(nodes_named(module, names) if names else savers.free_ends(module))


def nodes_named(module: Module, names: Iterable[str]) -> list[Node]:
    return [module.graph[split_name(name)[0]] for name in names if endpoints.exists(module.graph, name)]


def state_of(module: Module, nodes: Collection[Node]) -> dict[str, Node]:
    """The variables, tables and the like among these nodes and in the functions that they call, by shared name."""
    functions = module.called([name for node in nodes for name in node.callees()])
    candidates = [*nodes, *(node for function in functions for node in function.body or ())]
    stateful = [node for node in candidates if not node.pure and "shared_name" in node.attrs]
    return {str(node.attrs["shared_name"] or node.name): node for node in stateful}


def filled_by(module: Module, steps: Iterable[Node], state: Collection[str]) -> list[str]:
    """The part of the state that running these nodes involves."""
    return [name for name in state_of(module, reachable(steps)) if name in state]


def never_filled(module: Module) -> list[str]:
    """The variables and tables that the outputs need, and that no step of loading gives a value."""
    state = state_of(module, needed_nodes(module))
    steps = nodes_named(module, (name for step in module.startup for name in step.targets))
    filled = set(filled_by(module, steps, state))
    return [name for name, node in state.items() if node.op in _NEED_FILLING and name not in filled]


def with_init_op(module: Module) -> Module:
    """The module, or a copy whose init op runs the needed initializers of its tables and local variables.

    Whoever imports a .meta file finds those in its collections. The C++ loader of a SavedModel runs only the init op.
    """
    listed = [] if module.init_op else nodes_named(module, collection_defs.initializers(module))
    state = state_of(module, needed_nodes(module)) if listed else {}
    names = [node.name for node in listed if filled_by(module, [node], state)]
    if not names:
        return module
    module = module.copy()
    module.init_op = module.graph.add("init_op", "NoOp", controls=[module.graph[name] for name in names]).name
    return module
