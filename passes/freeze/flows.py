"""Following a variable to everything that uses it, through control flow and into functions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache
from operator import attrgetter

from attrs import Factory, define

from ... import Function, Module, Node, Value
from ...analysis import FRAME_OPS, MERGES, TWO_WAY, CallGraph, CallSite, has_lasting_effects, variable_key
from ...metadata import VARIABLE_OPS, Stored, traces
from ...tensors import dtypes
from ..common.operands import VARIABLE_READS

QUERIES = ("VarIsInitializedOp", "IsVariableInitialized", "VariableShape", "DisableCopyOnRead")
_WRITTEN = "is written by"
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
        self._site, self.sites = cache(CallSite.of), cache(self._calling)
        self._arguments: Callable[[Function], list[Node]] = cache(attrgetter("arguments"))
        self._results: Callable[[Function], list[Node]] = cache(attrgetter("results"))
        self._by_key, self._by_name = defaultdict[str, list[Node]](list), defaultdict[object, list[Node]](list)
        for variable, item in stored.items():
            self._by_key[item.key].append(variable)
        for graph in module.graphs():
            for variable in graph.find(*VARIABLE_OPS):
                self._by_name[variable_key(variable)].append(variable)
        self._fixed, self.traces = self._library.fixed, traces(module)
        self._captured: dict[Value, Node] = {}  # what Python passes for an argument
        self._capturing = defaultdict[Node, list[Value | str]](list)
        for trace in self.traces.values():
            arguments = trace.function.arguments[len(trace.inputs) :]
            for position, capture in enumerate(trace.captures):
                if capture.node and arguments:
                    self._captured[arguments[position].outputs[0]] = capture.node
                    self._capturing[capture.node].append(arguments[position].outputs[0])
                elif capture.node:
                    self._capturing[capture.node].append("is captured by a function that cannot be read")

    def all(self) -> list[Flow]:
        flows, seen = list[Flow](), set[Node]()
        for variable in self._module.graph.find(*VARIABLE_OPS):
            if variable not in seen:
                flows.append(self._followed(variable))
                seen.update(flows[-1].variables)
        return flows

    def source(self, value: Value) -> Node | None:
        """The one variable or constant that a value always comes from, if there is one."""
        pending, seen, sources = [value], {value}, set[Node]()
        for current in pending:
            if current.node.op in (*VARIABLE_OPS, "Const"):
                sources.add(current.node)
                continue
            for found in self._backwards(current, current.node):
                if isinstance(found, str):
                    return None
                if found not in seen:
                    seen.add(found)
                    pending.append(found)
        return sources.pop() if len(sources) == 1 else None

    def writers(self, optional: Collection[str]) -> set[str]:
        """The `optional` traces that write a variable which nothing else writes."""
        found: set[str] = set()
        for variable in self._stored if optional else ():
            arguments = [value for value in self._capturing[variable] if isinstance(value, Value)]
            writing = {value.node.graph.name for value in arguments if self._is_written(value, variable)}
            if writing and writing <= set(optional) and not self._is_written(variable.outputs[0], variable):
                found |= writing
        return found

    def can_narrow(self, function: Function) -> bool:
        """Whether it is only ever called plainly, so that it can do with fewer arguments."""
        sites = self.sites(function)
        is_known = "_implements" in function.attrs and function.name not in self.traces
        return sites is not None and not is_known and all(site.is_call for site in sites)

    def _is_written(self, value: Value, variable: Node) -> bool:
        pending, seen = [value], {value}
        for current in pending:
            for found in self._onwards(current, variable):
                if isinstance(found, str):
                    if found.startswith(_WRITTEN):
                        return True
                elif found not in seen:
                    seen.add(found)
                    pending.append(found)
        return False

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
        for value in filter(self._captured.__contains__, flow.values):
            function = self._module.functions[value.node.graph.name]
            if not self.can_narrow(function) or (len(flow.variables) > 1 and not self.source(value)):
                flow.obstacle = flow.obstacle or "is captured by a function that is also given other variables"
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
            if reader.op in VARIABLE_READS and reader.attrs["dtype"] == variable.attrs["dtype"]:
                continue
            if reader.op in _RELAYS:
                yield from reader.outputs[: 2 if reader.op in TWO_WAY else 1]
            elif reader.op == "IdentityN":
                yield reader.outputs[position]
            elif reader.op == "_Retval":
                if reader.graph.name in self.traces:
                    yield "has its handle returned to Python"
                sites = self.sites(self._module.functions[reader.graph.name]) or ()
                yield from (port for site in sites for port in site.node.outputs[reader.attrs["index"] :][:1])
            elif (site := self._site(reader)) and position >= site.first:
                yield from self._entering(site, position - site.first)
            else:
                writes = reader.info.known and has_lasting_effects(reader) and not reader.callees()
                yield f"{_WRITTEN if writes else 'is used by'} {reader.op}"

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
            sites = self.sites(self._module.functions[node.graph.name])
            if sites is None:
                yield "is passed to a function whose signature must not change"
            yield from (site.arguments[node.attrs["index"]] for site in sites or ())
            if value in self._captured:
                yield self._captured[value].outputs[0]
            elif node.graph.name in self.traces:
                yield "is passed to a function in the same place as an argument from Python"
            yield from (site.node.outputs[node.attrs["index"]] for site in sites or () if site.is_loop)
        elif site := self._site(node):
            for function in site.producers:
                yield self._results(function)[value.index].inputs[0]
                if self.sites(function) is None:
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
        yield from self._capturing[node]
        if stored:
            yield from (other.outputs[0] for other in self._by_key[stored.key])

    def _entering(self, site: CallSite, index: int) -> Iterator[Value]:
        yield from (self._arguments(function)[index].outputs[0] for function in site.functions)
        if site.is_loop:
            yield site.node.outputs[index]

    def _calling(self, function: Function) -> list[CallSite] | None:
        """The call sites of a function. None if something else depends on its signature."""
        callers = self._library.callers[function.name]
        sites = [site for node in callers if (site := self._site(node))]
        is_fixed = function.name in self._fixed or "api_implements" in function.attrs
        return None if is_fixed or len(sites) < len(callers) else sites


def _is_dereferenced(value: Value, reader: Node, position: int) -> bool:
    op_def = reader.info.op_def
    if not value.is_reference or op_def is None:
        return False
    takes_references = any(argument.is_reference for argument in op_def.inputs)
    return not (takes_references and op_def.input_arguments(reader.attrs)[position].is_reference)
