"""Fewer arguments, results and loop variables, for the nodes that stay functional."""

from __future__ import annotations

from collections.abc import Iterable

from ... import Function, Node, Value
from ...analysis import (
    CASES,
    IFS,
    Barriers,
    CallGraph,
    CallSite,
    body_of,
    carries_gradient,
    has_branches,
    has_lasting_effects,
    is_marked,
    is_saver,
    is_transparent,
    is_volatile,
    is_weight,
    loose_ports,
    overrides_gradient,
    reachable,
)
from ...tensors import dtypes
from .narrowing import effects_of, narrow


def specialize(site: CallSite, barriers: Barriers) -> None:
    """Give the functions of a node its constant arguments, and drop the arguments and results that are unused."""
    node = site.node
    if node.fed or is_marked(node.attrs) or overrides_gradient(node) or any(map(_stays_whole, site.functions)):
        return
    _pass_through(site, barriers)
    if not node.alive or not all(map(CallGraph.of(node.graph.module).can_edit, site.functions)):
        return
    with node.graph.rewrite("specialize", node):
        site = _merge_repeated(site)
        site = _take_constants(site)
        site = _stop_counting(site)
        arguments, ports = _needed(site)
        if len(arguments) < len(site.arguments) or len(ports) < len(node.outputs):
            narrow(site.unshared(), arguments, ports, barriers)


def _stays_whole(function: Function) -> bool:
    body = body_of(function)
    if any(body[name].op == "_Arg" for name in function.control_results.values()):
        return True
    return is_marked(function.attrs) or is_saver(body) or has_branches(body)


def _returned_arguments(site: CallSite) -> dict[int, int]:
    """The outputs that always are one of the arguments, each with that argument's index."""
    found: dict[int, int] = {}
    for port, results in enumerate(zip(*(function.results for function in site.producers), strict=True)):
        sources = [result.inputs[0].node for result in results]
        indices = {source.attrs["index"] if source.op == "_Arg" else -1 for source in sources}
        if len(indices) == 1 and (index := indices.pop()) >= 0 and (index == port or not site.is_loop):
            found[port] = index
    return found


def _steady_arguments(site: CallSite) -> list[int]:
    """The arguments that have their input's value whenever a function runs."""
    if site.is_loop:
        kept = _kept_arguments(site)
        return [index for index in _returned_arguments(site) if index not in kept]
    return list(range(len(site.arguments)))


def _kept_arguments(site: CallSite) -> list[int]:
    """The arguments that must keep their places, for another runtime or for a loop's gradient."""
    node, counters = site.node, _gradient_counters(site)
    keeps_input = node.graph.restraints.keeps_input
    return [index for index in range(len(site.arguments)) if index in counters or keeps_input(node, site.first + index)]


def _gradient_counters(site: CallSite) -> range:
    """TensorFlow's gradient of a While takes its first two variables for the counter and its limit."""
    given = site.arguments
    counts = site.is_loop and len(given) > 1 and all(dtypes.is_integer(value.dtype) for value in given[:2])
    return range(2 if counts and site.node.graph.module.keeps_gradients and any(map(carries_gradient, given)) else 0)


def _pass_through(site: CallSite, barriers: Barriers) -> None:
    node, graph = site.node, site.node.graph
    for port, index in _returned_arguments(site).items():
        output, value = node.outputs[port], site.arguments[index]
        if output.readers and _adds_no_wait(node, value, barriers) and not is_volatile(value):
            with graph.rewrite("pass_through", node) as step:
                graph.replace_uses(output, value)
                step.replacement = value


def _adds_no_wait(node: Node, value: Value, barriers: Barriers) -> bool:
    if not is_transparent(node):
        return False
    return barriers.of_sources(node.inputs, node.controls) <= barriers.of_value(value)


def _readers(site: CallSite, function: Function, argument: Node) -> list[Node]:
    """The readers of an argument, except a result that hands a loop variable on unchanged."""
    readers = list(argument.outputs[0].readers)
    if not site.is_loop or function not in site.producers:
        return readers
    return [node for node in readers if node.op != "_Retval" or node.attrs["index"] != argument.attrs["index"]]


def _substitute(site: CallSite, function: Function, argument: Node, value: Value) -> None:
    readers = set(_readers(site, function, argument))
    for reader, position in argument.outputs[0].uses:
        if reader in readers:
            reader.graph.set_input(reader, position, value)


def _merge_repeated(site: CallSite) -> CallSite:
    """Merge the arguments that are given the same value into the first of them."""
    firsts: dict[Value, int] = {}
    given = site.arguments
    pairs = [(index, firsts.setdefault(given[index], index)) for index in _steady_arguments(site)]
    pairs = [(index, first) for index, first in pairs if index != first]
    if not any(_readers(site, f, f.arguments[index]) for index, _ in pairs for f in site.functions):
        return site
    site = site.unshared()
    for function in site.functions:
        arguments = function.arguments
        for index, first in pairs:
            _substitute(site, function, arguments[index], arguments[first].outputs[0])
    return site


def _take_constants(site: CallSite) -> CallSite:
    given = site.arguments
    constants = [index for index in _steady_arguments(site) if given[index].tensor is not None]
    arguments = {function: function.arguments for function in site.functions}
    variables = _read_ports(site.node) if site.is_loop else set[int]()
    chosen = [at for at in constants if _pays(site, at, {f: arguments[f][at] for f in arguments}, at in variables)]
    if not chosen:
        return site
    site = site.unshared()
    for function in site.functions:
        body, inner = body_of(function), function.arguments
        for index in chosen:
            if _readers(site, function, inner[index]):
                constant = body.constant(given[index].tensor, name=f"{inner[index].name}/value")
                _substitute(site, function, inner[index], constant)
    return site


def _pays(site: CallSite, index: int, arguments: dict[Function, Node], stays_as_variable: bool) -> bool:
    """Whether copying a constant into the functions that read it leaves the model no larger."""
    value = site.arguments[index]
    readers = {argument: _readers(site, function, argument) for function, argument in arguments.items()}
    copies = sum(map(bool, readers.values()))
    leaves = value.read_once and not stays_as_variable and not any(argument.control_users for argument in readers)
    if not copies or is_weight(value.tensor):
        return copies == 1 and leaves and not _has_copy(value)
    if site.is_loop and _feeds_kept_input(site.node, value):
        return True  # a runtime may rewrite in place an input that it keeps, which would break this variable too
    folding = sum(_folds(site, node, argument.outputs[0]) for argument, nodes in readers.items() for node in nodes)
    return copies <= leaves + folding


def _feeds_kept_input(node: Node, value: Value) -> bool:
    keeps_input = node.graph.restraints.keeps_input
    return value.readers[node] > 1 and any(keeps_input(node, at) for at, v in enumerate(node.inputs) if v is value)


def _has_copy(constant: Value) -> bool:
    """Folding leaves several Consts of one weight, and they can be merged again only within a graph."""
    others = (node for node in constant.node.graph.find("Const") if node is not constant.node)
    return any(node.outputs[0].tensor is constant.tensor for node in others)


def _folds(site: CallSite, node: Node, argument: Value) -> bool:
    """Whether a node of a body goes once the argument is constant."""
    if node.op in IFS or node.op in CASES:
        return node.inputs[0] is argument

    def is_constant(value: Value) -> bool:
        if value.op == "_Arg" and not site.is_loop:
            value = site.arguments[int(value.node.attrs["index"])]
        return value.op == "Const" and not is_weight(value.tensor)

    return node.info.pure and node.info.kernel is not None and all(v is argument or is_constant(v) for v in node.inputs)


def _read_ports(node: Node) -> set[int]:
    """The outputs that are read or fetched. A fetched output keeps its number, so those before it count too."""
    last = max((output.index for output in node.outputs if output.fetched), default=-1)
    return {output.index for output in node.outputs if output.readers or output.index <= last}


def _wanted_ports(site: CallSite) -> list[int]:
    return sorted(_read_ports(site.node).union(loose_ports(site)))


def _stop_counting(site: CallSite) -> CallSite:
    """A loop variable that must keep its place need not be computed if nothing needs its value."""
    kept = _kept_arguments(site) if site.is_loop else []
    if not kept:
        return site
    live, steady, results = _live_variables(site, ()), _returned_arguments(site), site.functions[1].results
    counter = _gradient_counters(site)[:1]  # the gradient runs as many times as it says
    idle = [index for index in kept if index not in live and index not in steady and index not in counter]
    idle = [index for index in idle if not any(map(has_lasting_effects, reachable([results[index]])))]
    if not idle:
        return site
    site = site.unshared()
    step = site.functions[1]
    for index in idle:
        result, body = step.results[index], body_of(step)
        computed = result.inputs[0].node
        body.set_input(result, 0, step.arguments[index].outputs[0])
        body.remove_unused([computed])
    return site


def _needed(site: CallSite) -> tuple[list[int], list[int]]:
    """The arguments and the outputs that must stay."""
    node = site.node
    if site.is_loop:
        live = _live_variables(site, _kept_arguments(site))
        if not live and node.inputs:
            live = _live_variables(site, range(1))
        return sorted(live), sorted(live)
    ports = _wanted_ports(site)
    used = set(_kept_arguments(site))
    for function in site.functions:
        results = function.results
        used |= _arguments_behind([*effects_of(function), *(results[port] for port in ports)], set())
    return sorted(used), ports


def _live_variables(site: CallSite, kept: Iterable[int]) -> set[int]:
    condition, step = site.functions
    live = {*kept, *_wanted_ports(site)}
    seen: set[Node] = set()
    live |= _arguments_behind([*effects_of(condition), *condition.results, *effects_of(step)], seen)
    results, fresh = step.results, set(live)
    while fresh:
        fresh = _arguments_behind([results[index] for index in fresh], seen) - live
        live |= fresh
    return live


def _arguments_behind(roots: list[Node], seen: set[Node]) -> set[int]:
    found = reachable(roots, lambda node: [source for source in node.sources() if source not in seen])
    seen.update(found)
    return {node.attrs["index"] for node in found if node.op == "_Arg"}
