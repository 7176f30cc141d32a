"""Putting a function's body in the place of a call.

A call starts when all its inputs are there, and ends when all its effects are done. The copies keep both orders, with
control edges only where the data edges do not say as much already.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from .. import Effects, Graph, Node, Value
from ..analysis.barriers import NONE, Barriers
from ..analysis.call_graph import has_branches, is_weight
from ..analysis.call_site import CallSite, body_of
from ..analysis.lowered_sites import loose_ports
from ..ir.control_deps import control_pivot, gating_inputs, is_lowered, is_transparent, look_through
from ..ir.function import BOUNDARY_OPS, change_preserved, has_lasting_effects
from ..ir.node import COLOCATION, DO_NOT_REMOVE, ENTERS, SWITCHES
from ..ir.topological import topological
from ..ir.work import is_work
from ..tensors.tensor import Tensor

_HOST = re.compile(r"(/(job|replica|task):[^/]*)*")


class Inliner:
    def __init__(self, site: CallSite, barriers: Barriers, placed_weights: dict[Tensor, Node]) -> None:
        self.site, self.call, self.function = site, site.node, site.functions[0]
        self.graph: Graph = site.node.graph
        self.barriers, self.placed_weights = barriers, placed_weights
        self.in_loop = bool(self.graph.frames.of_inputs(self.call))
        self.may_be_dead = self.graph.has(*SWITCHES, *ENTERS)
        self.start: Node | None = None  # a control input that stands for all the call's inputs
        self.values: dict[Value, Value] = {}  # these and the rest are keyed by the body's own values and nodes
        self.copies: dict[Node, Node] = {}
        self.started: set[Node] = set()  # those that come after `start`, or after what it stands for
        self.effects: list[Node] = []
        # Sets of effects, one bit each: those that are done when a node's outputs are there, and when it has ended.
        self.read_after: dict[Node, int] = {}
        self.ended_after: dict[Node, int] = {}
        self.followed = 0  # the effects that another effect waits for

    def run(self) -> list[Node]:
        """Inline the call, and return the copies of the body's nodes in topological order."""
        sources = self.call.sources()
        self._bind_arguments()
        self._copy_body()
        self._rename_colocations()
        if marked := [copy.name for copy in self.copies.values() if DO_NOT_REMOVE in copy.attrs.stored]:
            change_preserved(self.graph, (), marked)
        earlier = [source for source in self.call.controls if _follows_work(source)]
        self._order_later_work()
        end = self._hand_over()
        self._order_after(earlier)
        spare = [*sources, self.start, end, *(value.node for value in self.values.values()), *self.copies.values()]
        self.graph.remove_unused(node for node in spare if node)
        return list(self.copies.values())

    def _bind_arguments(self) -> None:
        call, barriers = self.call, self.barriers
        dependencies = [(barriers.of_value(value), value) for value in self._awaited_inputs()]
        dependencies = [*dependencies, *((barriers.of_node(source), source) for source in call.controls)]
        everything, sources = NONE, list[Node]()
        for found, dependency in sorted(dependencies, key=lambda pair: -len(pair[0])):
            if not found <= everything:
                everything |= found
                sources.append(control_pivot(dependency) if isinstance(dependency, Value) else dependency)
        self.start = self._joined("start", sources)
        for argument, value in zip(self.function.arguments, call.inputs, strict=True):
            if value.is_reference or barriers.of_value(value) >= everything:
                self.started.add(argument)
            # A reference variable is read when the call starts.
            given = self._identity(argument.name, value, self.start) if value.is_reference else value
            self.values[argument.outputs[0]] = given

    def _awaited_inputs(self) -> Sequence[Value]:
        return self.call.inputs

    def _copy_body(self) -> None:
        for node in topological(self.function.running()):
            if node.op not in BOUNDARY_OPS:
                self._copy(node)

    def _copy(self, node: Node) -> None:
        controls = [source for source in node.controls if source.op != "_Arg"]
        copy = self.copies[node] = self._placed(node, controls)
        self.values.update(zip(node.outputs, copy.outputs, strict=True))
        is_effect = not is_transparent(copy)
        if not self.started.isdisjoint([*(value.node for value in _awaited(node)), *controls]):
            self.started.add(node)
        elif self.start and (is_effect or self.in_loop or (self.may_be_dead and node.inputs)):
            self.graph.add_control(copy, self.start)
            self.started.add(node)
        self._note_order(node, controls, is_effect)

    def _note_order(self, node: Node, controls: list[Node], is_effect: bool) -> None:
        before = 0
        for value in _awaited(node):
            before |= self.read_after.get(value.node, 0)
        for source in controls:
            before |= self.ended_after[source]
        self.read_after[node] = self.ended_after[node] = before
        if is_effect:
            self.followed |= before
            self.ended_after[node] = before | 1 << len(self.effects)
            self.effects.append(self.copies[node])
            # Where TensorFlow inlines or lowers a call, its results do not wait for its effects.
            if not (node.info.effects is Effects.CALLS and has_lasting_effects(node)):
                self.read_after[node] = self.ended_after[node]
            if is_lowered(node) and (site := CallSite.of(node)):
                self.effects += [control_pivot(self.values[node.outputs[port]]) for port in loose_ports(site)]

    def _inputs(self, node: Node) -> list[Value]:
        return [self.values[value] for value in node.inputs]

    def _placed(self, node: Node, controls: list[Node]) -> Node:
        graph = self.graph
        tensor = node.outputs[0].tensor if node.op == "Const" and not (controls or self.in_loop) else None
        if tensor and (known := self.placed_weights.get(tensor)) and known.alive:
            return known
        # The recorded shapes are those of the call that was traced, and outside a function TensorFlow checks them.
        # Python needs them in a function that it imports, where it knows no variable's shape.
        keeps_shapes = "_output_shapes" not in node.attrs.stored or (graph.name and graph.module.entry_points)
        attrs = node.attrs if keeps_shapes else node.attrs.without("_output_shapes")
        name = graph.unique_name(f"{self.call.name}/{node.name}")
        copy = graph.make(name, node.info, attrs, self._device(node), node.extra)
        copy.inputs = tuple(self._inputs(node))
        copy.controls = dict.fromkeys([self.copies[source] for source in controls], 1) or copy.controls
        if tensor and is_weight(tensor):
            self.placed_weights[tensor] = copy
        return graph.insert(copy)

    def _device(self, node: Node) -> str:
        outer = self.call.device
        if self.site.is_direct or not node.device:  # a direct call runs on one device
            return outer
        return node.device if _host(node.device) else _host(outer) + node.device

    def _rename_colocations(self) -> None:
        """Point colocations at the copies. Drop any that names no node of the body: it might match another here."""
        renamed = {COLOCATION + node.name: COLOCATION + copy.name for node, copy in self.copies.items()}
        for node, copy in self.copies.items():
            if "_class" in node.attrs.stored:
                entries = [renamed[entry] for entry in node.attrs["_class"] if entry in renamed]
                self.graph.update(copy, attrs={"_class": entries} if entries else None, remove_attrs="_class")

    def _order_later_work(self) -> None:
        """Make the call's control users follow its results. Of other stateful calls, they follow only the effects."""
        call, site = self.call, self.site
        if not call.control_users or not site.is_call or not (call.pure or site.is_direct):
            return
        if not has_branches(body_of(self.function)):  # or else a result may be dead
            for user in call.control_users:
                for result in self.function.results:
                    self.graph.add_control(user, self.values[result.inputs[0]])

    def _order_after(self, sources: list[Node]) -> None:
        """Give control inputs that order real work to the first copies that do some, or that enter a loop."""
        if not sources:
            return
        frames, ordered = self.graph.frames, set[Node]()
        frame = frames.of_outputs(sources[0])
        for copy in self.copies.values():
            if not ordered.isdisjoint(copy.sources()):
                ordered.add(copy)
            elif (copy.op in ENTERS or is_work(copy)) and frames.of_inputs(copy) == frame:
                ordered.add(copy)
                for source in sources:
                    self.graph.add_control(copy, source)

    def _hand_over(self) -> Node | None:
        """Move the call's users to the copies. Return the node that stands for its end, if anything must be awaited."""
        graph, call = self.graph, self.call
        last = [node for bit, node in enumerate(self.effects) if not self.followed >> bit & 1]
        end = self._joined("end", last) or self.start
        results = [result.inputs[0] for result in self.function.results]
        after = self._result_waits_for(end)
        for output, result in zip(call.outputs, results, strict=True):
            if output.readers:
                value = self.values[result]
                graph.replace_uses(output, value if self._is_final(result) else self._identity("result", value, after))
        for control_user in list(call.control_users):
            graph.remove_control(control_user, call)
            if end:
                graph.add_control(control_user, end)
        if call.preserved:
            self._keep_name(results, end)
        else:
            graph.discard(call)
        return end

    def _result_waits_for(self, end: Node | None) -> Node | None:
        return end

    def _keep_name(self, results: list[Value], end: Node | None) -> None:
        graph, call = self.graph, self.call
        count = max((output.index + 1 for output in call.outputs if output.fetched), default=0)
        shapes = call.attrs.get("_output_shapes", [])[:count]
        attrs = {"_output_shapes": shapes} if count and len(shapes) == count else None
        op = "NoOp" if count == 0 else "Identity" if count == 1 else "IdentityN"
        for source in list(call.controls):
            graph.remove_control(call, source)
        graph.update(call, op=op, inputs=[self.values[result] for result in results[:count]], attrs=attrs)
        if end and not any(map(self._is_final, results[:count])):
            graph.add_control(call, end)

    def _is_final(self, result: Value) -> bool:
        """Whether a result already comes after everything that the call's outputs came after."""
        all_effects = (1 << len(self.effects)) - 1
        is_started = self.start is None or result.node in self.started
        return is_started and self.read_after.get(result.node, 0) == all_effects

    def _joined(self, name: str, sources: list[Node]) -> Node | None:
        return self._add(name, "NoOp", [], sources) if len(sources) > 1 else next(iter(sources), None)

    def _identity(self, name: str, value: Value, after: Node | None) -> Value:
        return self._add(name, "Identity", [value], [after] if after else []).outputs[0]

    def _add(self, name: str, op: str, inputs: list[Value], controls: Iterable[Node]) -> Node:
        return self.graph.add(op, inputs, name=f"{self.call.name}/{name}", device=self.call.device, controls=controls)


def _follows_work(source: Node) -> bool:
    """Whether a control input may come after real work. The answer is yes if the search stops short."""
    return any(isinstance(found, Node) and (is_work(found) or is_transparent(found)) for found in look_through(source))


def _awaited(node: Node) -> Sequence[Value]:
    return gating_inputs(node) if is_lowered(node) else node.inputs


def _host(device: str) -> str:
    match = _HOST.match(device)
    return match[0] if match else ""
