"""Inlining the branch that a lowered If or Case is known to take, as TensorFlow does when it lowers one."""

from __future__ import annotations

from collections.abc import Sequence

from .. import Node, Value
from .inliner import Inliner


class BranchInliner(Inliner):
    """Inlines a taken branch.

    Only control inputs start the branch, its results wait for no effect, and it ends with its control results.
    """

    def _awaited_inputs(self) -> Sequence[Value]:
        return ()

    def _note_order(self, node: Node, controls: list[Node], is_effect: bool) -> None:
        if node.name in self.function.control_results.values():
            self.effects.append(self.copies[node])

    def _is_final(self, result: Value) -> bool:
        return self.start is None or result.node in self.started

    def _result_waits_for(self, end: Node | None) -> Node | None:
        return self.start

    def _keep_name(self, results: list[Value], end: Node | None) -> None:
        """Keep the call's name, and have it compute all its outputs, as a node that is run by name does."""
        others = [self._identity("result", self.values[result], None).node for result in results]
        super()._keep_name(results, end)
        for source in [*others, *filter(None, [self.start, end])]:
            self.graph.add_control(self.call, source)
