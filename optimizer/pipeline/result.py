"""The result of a job, and its report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from attrs import define, field, frozen

from ...graph import Graph, Module
from ...graph.formats import Format
from ...graph.formats.graph_def.function_def import outline
from ...graph.ir.function import BOUNDARY_OPS
from ..interface.preserve import Interface
from ..plugins.hooks import Context, Pass

if TYPE_CHECKING:
    from ..manager.pass_manager import PassRecord
    from ..memory.estimate import Estimate

REPORT_VERSION = 1


@frozen
class OpCounts:
    """A module's nodes by op: the main graph's, and those of the functions that it leads to."""

    ops: dict[str, int]
    functions: int

    @staticmethod
    def of(module: Module) -> OpCounts:
        """It reads no function's body that it need not, since many will be dropped unread."""
        ops = _ops_of(module.graph)
        pending = list(dict.fromkeys([*module.callees(module.graph), *module.entry_points]))
        seen = set(pending)
        for function in filter(None, map(module.functions.get, pending)):
            found = None if function.loaded else outline(function)
            own, callees = found or (_ops_of(function.body), function.callees())
            ops.update(own)
            pending += [name for name in callees if name not in seen]
            seen.update(callees)
        return OpCounts(dict(sorted((+ops).items())), len(module.functions))

    @property
    def nodes(self) -> int:
        return sum(self.ops.values())


def _ops_of(graph: Graph | None) -> Counter[str]:
    by_op = {} if graph is None else graph.by_op
    return Counter({op: len(nodes) for op, nodes in by_op.items() if op not in BOUNDARY_OPS})


@define(repr=False)
class JobResult:
    """The optimized `module`, and an account of how it came about."""

    module: Module
    interface: Interface
    before: OpCounts
    after: OpCounts
    passes: list[PassRecord]
    rounds: int
    notes: list[str]  # what the user should know
    warnings: list[str]  # plugins and passes that failed
    seconds: dict[str, float]
    contexts: Mapping[Pass, Context]  # for `explain` to ask the passes that ran
    details: dict[str, Any] = field(factory=dict[str, Any])  # more of the report: bytes, peak memory, verification
    estimates: tuple[Estimate, Estimate] | None = None  # TensorFlow's, before and after, if they were made
    format: Format | None = None  # that it is to be written in
    original: Module | None = None  # for `html` and `explain`; the command keeps it only if they need it

    @property
    def report(self) -> dict[str, Any]:
        """The report, as `--report` writes it."""
        before, after, interface = self.before, self.after, self.interface
        return {
            "format_version": REPORT_VERSION,
            "nodes": {"before": before.nodes, "after": after.nodes},
            "functions": {"before": before.functions, "after": after.functions},
            "ops": {
                op: {"before": before.ops.get(op, 0), "after": after.ops.get(op, 0)}
                for op in sorted({*before.ops, *after.ops})
            },
            "fetches": list(interface.fetches),
            "targets": list(interface.targets),
            "feeds": None if interface.feeds is None else list(interface.feeds),
            "passes": [
                {"name": p.name, "origin": p.origin, "seconds": p.seconds, "changes": p.changes, "failed": p.failed}
                for p in self.passes
            ],
            "rounds": self.rounds,
            "seconds": self.seconds,
            "notes": self.notes,
            "warnings": self.warnings,
            **self.details,
        }
