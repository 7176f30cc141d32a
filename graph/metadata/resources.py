"""Which variables, tables and iterators some nodes need a value in, and which they give one, through calls too."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from functools import lru_cache

from attrs import Factory, define, field, frozen

from ..ir.function import Function
from ..ir.graph import Graph
from ..ir.module import Module
from ..ir.node import BRANCHINGS, CALLS, FRAME_OPS, MERGES, TWO_WAY, VARIABLE_OPS, WHILES, Node, Value
from ..ir.shape_inference.variable_shapes import variable_key
from ..ir.topological import reachable
from ..tensors import dtypes

QUERIES = ("VarIsInitializedOp", "IsVariableInitialized")
_MUTABLE_TABLES = ("MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable")
_KINDS = {
    **dict.fromkeys(VARIABLE_OPS, "variable"),
    **dict.fromkeys(("HashTable", "HashTableV2"), "table"),
    **dict.fromkeys((op + version for op in _MUTABLE_TABLES for version in ("", "V2")), "mutable table"),
    **dict.fromkeys(("Iterator", "IteratorV2", "MultiDeviceIterator"), "iterator"),
}
# The ops that give a resource its contents, each with the position of the input that names the resource.
_FILLS = {
    **dict.fromkeys(("Assign", "AssignVariableOp", "InitializeTableFromDataset", "DeserializeIterator"), 0),
    **{
        op + version: 0
        for op in ("InitializeTable", "InitializeTableFromTextFile", "LookupTableImport", "LookupTableInsert")
        for version in ("", "V2")
    },
    **dict.fromkeys(("MakeIterator", "MultiDeviceIteratorInit"), 1),
}
_RELAYS = FRAME_OPS | MERGES | TWO_WAY | {"RefIdentity"}
_BY_POSITION = BRANCHINGS | WHILES | {*CALLS, "BatchFunction"}


@frozen(cache_hash=True)
class Resource:
    """A variable, table or iterator. Nodes with one key name one resource, whichever function they are in."""

    kind: str
    key: tuple[str, str]
    name: str = field(eq=False)

    @staticmethod
    def of(node: Node) -> Resource:
        container, shared_name = variable_key(node)
        return Resource(_KINDS[node.op], (container, shared_name), node.name)

    @property
    def starts_empty(self) -> bool:
        """Whether the resource can be read before anything has filled it."""
        return self.kind == "mutable table"


@define
class Usage:
    """What running some nodes does to resources. In a function, an argument's index stands for what is passed."""

    needs: dict[Resource | int, None] = Factory(dict[Resource | int, None])  # read, and not filled before
    fills: dict[Resource | int, list[Node]] = Factory(
        dict[Resource | int, list[Node]]
    )  # by nodes that need no old value
    results: dict[int, list[Resource | int]] = Factory(dict[int, list[Resource | int]])

    @property
    def needed(self) -> list[Resource]:
        return [resource for resource in self.needs if isinstance(resource, Resource)]


class Resources:
    """Finds how nodes use resources in the module as it is now. `fed` are the main graph's fed tensors."""

    def __init__(self, module: Module, fed: Collection[Value] = ()) -> None:
        self._fed = fed = frozenset(fed)
        # Marking what is preserved and planning the start-up ask the same questions of the same graph.
        answers = module.graph_analysis(_answers)
        self._usages = answers.setdefault(fed, {})
        self._module = module
        self._functions: dict[str, Usage] = {}

    def running(self, roots: Iterable[Node]) -> dict[Node, None]:
        """The nodes that run when these are asked for."""
        fed = self._fed
        readers = {reader for value in fed for reader in value.readers}

        def sources(node: Node) -> list[Node]:
            if node in readers:
                return [*(value.node for value in node.inputs if value not in fed), *node.controls]
            return node.sources()

        return reachable(roots, sources)

    def usage(self, roots: Iterable[Node]) -> Usage:
        """What running these nodes does to resources. The result is cached, and must not be changed."""
        roots = dict.fromkeys(roots)
        if (key := tuple(roots)) not in self._usages:
            nodes = self.running(roots)
            for function in reversed(self._called(nodes)):
                if function.body is not None:
                    if function.name not in self._usages:
                        self._usages[function.name] = self._usage(function.running(), ())
                    self._functions[function.name] = self._usages[function.name]
            self._usages[key] = self._usage(nodes, roots)
        return self._usages[key]

    def within_reach(self, roots: Iterable[Node]) -> set[Resource]:
        """All the resources that running these nodes could touch. It is quicker to find than their `usage`."""
        nodes = self.running(roots)
        inner = [node for function in self._called(nodes) if function.body for node in function.body.find(*_KINDS)]
        return {Resource.of(node) for node in (*nodes, *inner) if node.op in _KINDS}

    def _called(self, nodes: Iterable[Node]) -> list[Function]:
        if not self._module.functions:
            return []
        return self._module.called([name for node in nodes if node.info.may_call for name in node.callees()])

    def _usage(self, nodes: Mapping[Node, None], fetched: Container[Node]) -> Usage:
        usage = Usage()
        reads: dict[Resource | int, dict[Node, None]] = {}
        fills: dict[Resource | int, dict[Node, None]] = {}
        pending: list[tuple[Value, Resource | int]] = []
        for node in nodes:
            if node.op in _KINDS:
                pending.append((node.outputs[0], Resource.of(node)))
            elif node.op == "_Arg" and dtypes.is_handle(node.outputs[0].dtype):
                pending.append((node.outputs[0], int(node.attrs["index"])))
            for callee in self._callees(node) if node.info.may_call else ():
                for found, resources in ((reads, callee.needs), (fills, callee.fills)):
                    for resource in resources:
                        if isinstance(resource, Resource):
                            found.setdefault(resource, {})[node] = None
                for index, resources in callee.results.items():
                    own = [resource for resource in resources if isinstance(resource, Resource)]
                    pending += [(value, resource) for value in node.outputs[index : index + 1] for resource in own]
        seen = set(pending)
        pending.reverse()
        while pending:
            value, resource = pending.pop()
            if value in self._fed:
                continue
            if value.node in fetched and value.node.op in ("Variable", "VariableV2"):
                usage.needs[resource] = None
            for reader, position in value.uses:
                if reader not in nodes:
                    continue
                if reader.op == "_Retval":
                    usage.results.setdefault(reader.attrs["index"], []).append(resource)
                    continue
                for effect in self._effects(value, reader, position):
                    if isinstance(effect, str):
                        (reads if effect == "read" else fills).setdefault(resource, {})[reader] = None
                    elif (effect, resource) not in seen:
                        seen.add((effect, resource))
                        pending.append((effect, resource))

        for resource, readers in reads.items():
            filled = _downstream(fills.get(resource, ()), nodes)
            if early := [reader for reader in readers if reader not in filled]:
                usage.needs[resource] = None
                reads[resource] = dict.fromkeys(early)
            else:
                reads[resource] = {}
        upstream = lru_cache(maxsize=4)(_upstream)  # one call may fill every variable
        for resource, fillers in fills.items():
            early = reads.get(resource, {})
            if first := [node for node in fillers if not any(reader in upstream(node) for reader in early)]:
                usage.fills[resource] = first
        return usage

    def _callees(self, node: Node) -> list[Usage]:
        return [self._functions[name] for name in node.callees() if name in self._functions]

    def _effects(self, value: Value, reader: Node, position: int) -> Iterator[str | Value]:
        """What a node does with a handle or a reference: "read", "fill", or the values that it passes it on as."""
        if reader.op in QUERIES:
            return
        if _FILLS.get(reader.op) == position:
            yield "fill"
        elif reader.op in _RELAYS or (reader.op == "Identity" and dtypes.is_handle(value.dtype)):
            yield from reader.outputs[: 2 if reader.op in TWO_WAY else 1]
        elif reader.op == "IdentityN" and dtypes.is_handle(value.dtype):
            yield reader.outputs[position]
        elif (callees := self._callees(reader)) and not value.is_reference and _passes_in_order(reader):
            index = position - (reader.op in BRANCHINGS)
            for callee in callees:
                yield from ["read"] if index in callee.needs else ()
                yield from ["fill"] if index in callee.fills else ()
                ports = [port for port, resources in callee.results.items() if index in resources]
                yield from (output for port in ports for output in reader.outputs[port : port + 1])
        else:
            yield "read"


def _answers(_module: Module) -> dict[frozenset[Value], dict[str | tuple[Node, ...], Usage]]:
    """The cache of usages: for each set of fed tensors, that of each function and of each set of roots."""
    return {}


def _downstream(starts: Iterable[Node], within: Container[Node]) -> dict[Node, None]:
    def consumers(node: Node) -> list[Node]:
        return [*filter(within.__contains__, node.consumers())]

    return reachable((consumer for node in starts for consumer in consumers(node)), consumers)


def _upstream(node: Node) -> dict[Node, None]:
    return reachable([node])


def _passes_in_order(call: Node) -> bool:
    return call.op in _BY_POSITION or call.op in call.graph.module.functions


def may_fill(node: Node) -> bool:
    return node.op in _FILLS or bool(node.callees())


def possible_fillers(graph: Graph) -> list[Node]:
    return list(filter(may_fill, [*graph.find(*_FILLS), *graph.module.calls_in(graph)]))


def has_resources(module: Module) -> bool:
    return module.graph.has(*_KINDS) or any(graph.has(*_KINDS) for graph in module.graphs())
