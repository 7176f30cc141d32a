"""Following a variable to everything that uses it, through control flow and into functions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from operator import attrgetter

from attrs import Factory, define

from ... import Function, Module, Node, Value
from ...analysis import FRAME_OPS, MERGES, TWO_WAY, CallGraph, CallSite, has_lasting_effects, variable_key
from ...metadata import VARIABLE_OPS, Stored
from ...tensors import dtypes

READS = ("ReadVariableOp", "ResourceGather", "ResourceGatherNd")
QUERIES = ("VarIsInitializedOp", "IsVariableInitialized", "VariableShape", "DisableCopyOnRead")
_RELAYS = FRAME_OPS | MERGES | {"Identity", "RefIdentity", *TWO_WAY}


@define
class Flow:
    """The values that may be one variable's handle or reference, and all the variables that they may be.

    A function's argument has one type for all callers, and a checkpoint keeps a partitioned tensor whole. So the
    variables that meet in either are frozen together or not at all.
    """

    values: dict[Value, None] = Factory(dict[Value, None])
    variables: list[Node] = Factory(list[Node])
    obstacle: str | None = None  # completes "... stayed a variable, since it ..."


class Flows:
    def __init__(self, module: Module, stored: dict[Node, Stored]) -> None:
        self._module, self._library, self._stored = module, CallGraph.of(module), stored
        self._restores = {item.assign for item in stored.values()}
        self._site, self._sites = cache(CallSite.of), cache(self._calling)
        self._arguments: Callable[[Function], list[Node]] = cache(attrgetter("arguments"))
        self._results: Callable[[Function], list[Node]] = cache(attrgetter("results"))
        self._by_key, self._by_name = defaultdict[str, list[Node]](list), defaultdict[object, list[Node]](list)
        for variable, item in stored.items():
            self._by_key[item.key].append(variable)
        for graph in module.graphs():
            for variable in graph.find(*VARIABLE_OPS):
                self._by_name[variable_key(variable)].append(variable)

    def all(self) -> list[Flow]:
        flows, seen = list[Flow](), set[Node]()
        for variable in self._module.graph.find(*VARIABLE_OPS):
            if variable not in seen:
                flows.append(self._followed(variable))
                seen.update(flows[-1].variables)
        return flows

    def _followed(self, variable: Node) -> Flow:
        flow, pending = Flow({variable.outputs[0]: None}), [variable.outputs[0]]
        while pending:
            value = pending.pop()
            if value.node.op in VARIABLE_OPS:
                flow.variables.append(value.node)
            for found in (*self._onwards(value, variable), *self._backwards(value, variable)):
                if isinstance(found, str):
                    flow.obstacle = flow.obstacle or found
                elif found not in flow.values:
                    flow.values[found] = None
                    pending.append(found)
        return flow

    def _onwards(self, value: Value, variable: Node) -> Iterator[Value | str]:
        """The values that its readers pass it on as, and any reason why they need a variable."""
        if value.fed:
            yield "may be fed"
        if value.fetched and not value.is_reference:
            yield "has its handle fetched"
        for reader, position in value.uses:
            if reader in self._restores or reader.op in QUERIES or _is_dereferenced(value, reader, position):
                continue
            if reader.op in READS and reader.attrs["dtype"] == variable.attrs["dtype"]:
                continue
            if reader.op in _RELAYS:
                yield from reader.outputs[: 2 if reader.op in TWO_WAY else 1]
            elif reader.op == "IdentityN":
                yield reader.outputs[position]
            elif reader.op == "_Retval":
                sites = self._sites(self._module.functions[reader.graph.name]) or ()
                yield from (port for site in sites for port in site.node.outputs[reader.attrs["index"] :][:1])
            elif (site := self._site(reader)) and position >= site.first:
                yield from self._entering(site, position - site.first)
            else:
                writes = reader.info.known and has_lasting_effects(reader) and not reader.callees()
                yield f"is {'written' if writes else 'used'} by {reader.op}"

    def _backwards(self, value: Value, variable: Node) -> Iterator[Value | str]:
        """The values that it may come from."""
        node = value.node
        if node.op in VARIABLE_OPS:
            yield from self._of_variable(node, variable)
        elif node.op in _RELAYS:
            yield from node.inputs if node.op in MERGES else node.inputs[:1]
        elif node.op == "IdentityN":
            yield node.inputs[value.index]
        elif node.op == "_Arg":
            sites = self._sites(self._module.functions[node.graph.name])
            if sites is None:
                yield "is passed to a function whose signature must not change"
            yield from (site.arguments[node.attrs["index"]] for site in sites or ())
        elif site := self._site(node):
            for function in site.producers:
                yield self._results(function)[value.index].inputs[0]
                if self._sites(function) is None:
                    yield "is returned by a function whose signature must not change"
            if site.is_loop:
                yield site.arguments[value.index]
        else:
            yield f"may be exchanged for what {node.op} gives"

    def _of_variable(self, node: Node, first: Node) -> Iterator[Value | str]:
        stored, dtype = self._stored.get(node), node.attrs["dtype"]
        if stored is None or stored.tensor.dtype != dtype:
            yield "is not restored from a checkpoint"
        elif dtypes.is_handle(dtype):
            yield f"holds a {dtypes.name(dtype)}"
        elif dtype != first.attrs["dtype"]:
            yield "is passed to a function in the same place as a variable of another type"
        if len(self._by_name[variable_key(node)]) > 1:
            yield "shares its storage with another node"
        if stored:
            yield from (other.outputs[0] for other in self._by_key[stored.key])

    def _entering(self, site: CallSite, index: int) -> Iterator[Value]:
        yield from (self._arguments(function)[index].outputs[0] for function in site.functions)
        if site.is_loop:
            yield site.node.outputs[index]

    def _calling(self, function: Function) -> list[CallSite] | None:
        """None if something else depends on its signature."""
        callers = self._library.callers[function.name]
        sites = [site for node in callers if (site := self._site(node))]
        is_fixed = function.name in self._library.pinned or "api_implements" in function.attrs
        return None if is_fixed or len(sites) < len(callers) else sites


def _is_dereferenced(value: Value, reader: Node, position: int) -> bool:
    op_def = reader.info.op_def
    if not value.is_reference or op_def is None:
        return False
    takes_references = any(argument.is_reference for argument in op_def.inputs)
    return not (takes_references and op_def.input_arguments(reader.attrs)[position].is_reference)
