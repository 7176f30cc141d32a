"""A MetaGraph's collections, and the nodes that their entries name."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from attrs import evolve

from ..ir.graph import Graph, split_name
from ..ir.module import Module
from ..ir.node import EXITS, PLACEHOLDERS, SWITCHES, VARIABLE_OPS, Node
from ..ir.topological import reachable
from ..proto import schema, wire
from ..proto.messages import copied, parsed, serialized
from ..tensors import dtypes
from .endpoints import exists, keep

TABLES = "table_initializer"
GLOBAL_VARIABLES, LOCAL_VARIABLES, TRAINABLE_VARIABLES = "variables", "local_variables", "trainable_variables"
VARIABLES = (
    GLOBAL_VARIABLES,
    LOCAL_VARIABLES,
    TRAINABLE_VARIABLES,
    "model_variables",
    "moving_average_variables",
    "metric_variables",
    "global_step",
)
_QUEUE_RUNNERS = "queue_runners"
_LOOPS, _BRANCHES = "while_context", "cond_context"
_PATHS = "asset_filepaths"
_NAME = "name"
# For each kind of entry, the fields that lead to names: by number, a name or the kind of a nested message.
_LAYOUTS: Mapping[str, Mapping[int, str]] = {
    "variable": dict.fromkeys((1, 2, 3), _NAME),
    "savers": dict.fromkeys((1, 2, 3), _NAME),
    _QUEUE_RUNNERS: dict.fromkeys((1, 2, 3, 4), _NAME),
    "cond_context": {2: _NAME, 3: _NAME, 5: "values", 6: "context"},
    "while_context": dict.fromkeys((5, 6, 7, 8, 10, 11), _NAME) | {9: "values", 12: "context"},
    "context": {1: "cond_context", 2: "while_context"},
    "values": {1: _NAME, 2: "pair"},
    "pair": {1: _NAME, 2: _NAME},
}
_KINDS = dict.fromkeys(VARIABLES, "variable") | {
    key: key for key in ("savers", _QUEUE_RUNNERS, "cond_context", "while_context")
}


def named_in(module: Module, *keys: str) -> list[str]:
    """The nodes and tensors that the entries of these collections cannot be imported without."""
    names: list[str] = []
    for key in keys:
        if (collection := module.packaging.collections.get(key)) is not None:
            names += [name for name in collection.node_list.value if exists(module.graph, name)]
            if key in _KINDS:
                whole = [entry for entry in collection.bytes_list.value if _is_whole(module.graph, entry, key)]
                names += [name for entry in whole for name in _names(entry, _KINDS[key])]
    return list(dict.fromkeys(names))


def initializers(module: Module) -> list[str]:
    """The names of the initializers of the local variables and the tables."""
    local = module.packaging.collections.get(LOCAL_VARIABLES)
    entries = () if local is None else local.bytes_list.value
    return [*(parsed("VariableDef", entry).initializer_name for entry in entries), *named_in(module, TABLES)]


def keep_preserved(module: Module, *, for_training: bool) -> None:
    """Before the passes: drop the entries that name a node which is not preserved, and so may come to mean another.

    A listed constant, such as a model's labels, is preserved, since that hinders no rewrite.
    A MetaGraph for training first preserves its variables, its tables, and the entries that the rest depends on.
    """
    graph, packaging = module.graph, module.packaging
    listed = [name for key, found in packaging.collections.items() if key != _PATHS for name in found.node_list.value]
    keep(graph, [name for name in listed if exists(graph, name) and graph[split_name(name)[0]].op == "Const"])
    if for_training:
        keep(graph, named_in(module, *VARIABLES, TABLES))
        keep(graph, queue_runners(module))
        listed = [name for collection in packaging.collections.values() for name in collection.node_list.value]
        needed = _needed_names(graph) if listed else ()
        keep(graph, [name for name in listed if split_name(name)[0] in needed and exists(graph, name)])
    shortened: dict[str, schema.Message] = {}
    for key, collection in packaging.collections.items():
        names = [name for name in collection.node_list.value if _keeps_its_meaning(graph, name)]
        if len(names) < len(collection.node_list.value):
            shortened[key] = schema.message("CollectionDef")(node_list={"value": names})
    with graph.rewrite("interface"):
        _shorten(module, shortened)


def hold_contexts(module: Module) -> set[str]:
    """Preserve the Switch/Merge control flow that new gradients of a trainable model would need, and name its nodes.

    TensorFlow differentiates a loop by its context, which lists every tensor in it, and so a branch that reads a
    resource. It cannot differentiate a loop that is itself a gradient, which pops what the forward loop pushed.
    """
    graph, collections = module.graph, module.packaging.collections
    keys = collections.keys() & {_LOOPS, _BRANCHES}
    if not keys or not named_in(module, TRAINABLE_VARIABLES):
        return set()
    needed, held = _needed_names(graph), set[str]()
    for key in keys:
        for entry in (entry for entry in collections[key].bytes_list.value if _is_whole(graph, entry, key)):
            nodes = {graph[split_name(name)[0]] for name in _names(entry, key)}
            is_gradient = key == _LOOPS and any(node.op in ("StackPop", "StackPopV2") for node in nodes)
            if not is_gradient and any(node.name in needed and _needs_context(node) for node in nodes):
                held.update(node.name for node in nodes)
    for name in sorted(held):
        graph.preserve(graph[name], None)
    return held


def _needs_context(node: Node) -> bool:
    if node.op in SWITCHES:  # one with a constant predicate goes altogether
        return node.inputs[0].dtype == dtypes.RESOURCE and node.inputs[1].constant is None
    return node.op in EXITS


def queue_runners(module: Module) -> list[str]:
    """The nodes of the runners that fill a needed queue. No edge leads to them, and without them its readers hang."""
    graph, collection = module.graph, module.packaging.collections.get(_QUEUE_RUNNERS)
    entries = () if collection is None else collection.bytes_list.value
    waiting = [entry for entry in entries if _is_whole(graph, entry, _QUEUE_RUNNERS)]
    names: list[str] = []
    while waiting:
        needed = _needed_names(graph, names)
        runners = [entry for entry in waiting if _queue_name(entry) in needed]
        names += [name for entry in runners for name in _names(entry, _QUEUE_RUNNERS)]
        waiting = [entry for entry in waiting if entry not in runners] if runners else []
    return names


def edit_lists(module: Module, edit: Callable[[str], str]) -> None:
    """Pass each entry of the collections that list nodes through `edit`."""
    collections = dict(module.packaging.collections)
    for key, collection in collections.items():
        if (names := list(map(edit, collection.node_list.value))) != list(collection.node_list.value):
            collections[key] = schema.message("CollectionDef")(node_list={"value": names})
    if collections != module.packaging.collections:
        module.set("packaging", evolve(module.packaging, collections=collections))


def remove_variables(module: Module, names: Collection[str]) -> None:
    """Drop the entries of these variables, by the names of their nodes."""
    packaging = module.packaging
    shortened: dict[str, schema.Message] = {}
    for key in packaging.collections.keys() & VARIABLES:
        entries = packaging.collections[key].bytes_list.value
        left = [entry for entry in entries if _variable_name(entry) not in names]
        if len(left) < len(entries):
            shortened[key] = schema.message("CollectionDef")(bytes_list={"value": left})
    _shorten(module, shortened)


def surviving(module: Module) -> tuple[dict[str, schema.Message], list[str]]:
    """The collections without the entries that name deleted nodes, and the keys of those that lost any."""
    graph = module.graph
    kept: dict[str, schema.Message] = {}
    shortened = set(module.packaging.shortened)
    for key, original in module.packaging.collections.items():
        collection = copied(original)
        kind = collection.WhichOneof("kind")
        if kind == "node_list":
            entries = collection.node_list.value
            left = [name for name in entries if exists(graph, name)]
        elif kind == "bytes_list" and key in _KINDS:
            entries = collection.bytes_list.value
            left = [entry for entry in entries if _is_whole(graph, entry, key)]
            left = [_mended_variable(graph, entry) for entry in left] if key in VARIABLES else left
        else:
            kept[key] = collection
            continue
        if len(left) < len(entries):
            shortened.add(key)
        entries[:] = left
        if left:
            kept[key] = collection
    return kept, sorted(shortened)


def _shorten(module: Module, shortened: Mapping[str, schema.Message]) -> None:
    if shortened:
        old = module.packaging
        collections = {**old.collections, **shortened}
        module.set("packaging", evolve(old, collections=collections, shortened=(*old.shortened, *sorted(shortened))))


def _needed_names(graph: Graph, more: Iterable[str] = ()) -> set[str]:
    return {node.name for node in reachable(graph[split_name(name)[0]] for name in (*graph.preserved, *more))}


def _variable_name(entry: bytes) -> str:
    return split_name(parsed("VariableDef", entry).variable_name)[0]


def _queue_name(runner: bytes) -> str:
    return dict(wire.delimited(runner)).get(1, b"").decode(errors="replace")


def _keeps_its_meaning(graph: Graph, name: str) -> bool:
    if not exists(graph, name):
        return False
    node_name, port = split_name(name)
    if node_name not in graph.preserved:
        return graph[node_name].op in PLACEHOLDERS or graph[node_name].op in VARIABLE_OPS
    ports = graph.preserved[node_name]
    return port is None or ports is None or port in ports or graph.value(name).fed


def _is_whole(graph: Graph, entry: bytes, key: str) -> bool:
    if not all(exists(graph, name) for name in _names(entry, _KINDS[key])):
        return False
    if key not in VARIABLES:
        return True
    variable = graph.nodes.get(_variable_name(entry))
    return variable is not None and variable.op in VARIABLE_OPS  # a frozen one leaves a constant of its name


def _mended_variable(graph: Graph, entry: bytes) -> bytes:
    """The variable's entry, less the name of its initial value if that is gone. It can do without."""
    variable = parsed("VariableDef", entry)
    if not exists(graph, variable.initial_value_name):
        variable.ClearField("initial_value_name")
    return serialized(variable)


def _names(entry: bytes, kind: str) -> Iterator[str]:
    pending = [(entry, kind)]
    while pending:
        data, kind = pending.pop()
        if kind != _NAME:
            layout = _LAYOUTS[kind]
            pending += [(field, layout[number]) for number, field in wire.delimited(data) if number in layout]
        elif data:
            yield data.decode(errors="replace")
