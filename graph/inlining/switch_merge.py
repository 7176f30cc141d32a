"""Inlining a body with Switch and Merge, as a TensorFlow 1 graph has once it is wrapped in a function.

Nothing can wait for an effect that may be dead, or is inside a loop. So such a call ends when its results are there.
"""

from __future__ import annotations

from .. import Effects, Graph, Node, Value
from ..ir.node import ENTERS, MERGES, NEXT_ITERATIONS
from .inliner import Inliner


class SwitchMergeInliner(Inliner):
    _has_effects = False

    def _copy_body(self) -> None:
        super()._copy_body()
        for node, copy in self.copies.items():
            if node.op in MERGES:
                self._close_loop(node, copy)
        self._rename_frames()
        if self._has_effects:
            self._end_with_results()

    def _note_order(self, node: Node, controls: list[Node], is_effect: bool) -> None:
        self._has_effects |= is_effect and node.info.effects is not Effects.CONTROL

    def _inputs(self, node: Node) -> list[Value]:
        """The inputs for a node's copy. Another input of a Merge stands in for a back edge until that is copied."""
        if node.op not in MERGES:
            return super()._inputs(node)
        forward = {value: self._after_start(value) for value in node.inputs if value in self.values}
        stand_in = next(iter(forward.values()))
        return [forward.get(value, stand_in) for value in node.inputs]

    def _after_start(self, value: Value) -> Value:
        """A Merge's input, made to die with the call. A dead control input on the Merge would not kill it."""
        if self.start is None or value.node in self.started:
            return self.values[value]
        return self._identity(value.node.name, self.values[value], self.start)

    def _close_loop(self, merge: Node, copy: Node) -> None:
        for position, value in enumerate(merge.inputs):
            if value.node.op in NEXT_ITERATIONS:
                self.graph.set_input(copy, position, self.values[value])

    def _rename_frames(self) -> None:
        enters = [copy for copy in self.copies.values() if copy.op in ENTERS]
        if not enters:
            return
        prefix = _unused_prefix(self.graph, self.call.name, set(enters))
        for enter in enters:
            self.graph.update(enter, attrs={"frame_name": prefix + enter.attrs["frame_name"]})

    def _end_with_results(self) -> None:
        for node in dict.fromkeys(result.inputs[0].node for result in self.function.results):
            if node in self.copies:
                self.read_after[node] = 1 << len(self.effects)
                self.effects.append(self.copies[node])


def _unused_prefix(graph: Graph, name: str, own: set[Node]) -> str:
    """A prefix that makes the copied frame names new, since loops with one frame name are one loop."""
    taken = {enter.attrs["frame_name"] for enter in graph.find(*ENTERS) if enter not in own}
    while any(frame.startswith(f"{name}/") for frame in taken):
        name += "_"
    return f"{name}/"
