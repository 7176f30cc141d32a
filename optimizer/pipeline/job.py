"""The whole job: surgery, settling what must survive, the passes, and the checks on their result."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import asdict, evolve

from ...graph import Module, Node
from ...graph.errors import GraphError, listing, suggestion
from ...graph.formats import Format, read_model
from ...graph.ir.finalize import finalize
from ...graph.ir.node import PLACEHOLDERS
from ...graph.ir.topological import reachable
from ...graph.metadata import endpoints
from ..config.arguments import Shapes
from ..config.request import Request
from ..errors import ConfigError
from ..interface.preserve import Interface, clear_marks, fit_to_format, mark_preserved, narrow_signatures, resolve
from ..manager.pass_manager import PassManager
from ..plugins.discovery import Plugins
from ..plugins.hooks import Target
from .result import JobResult, OpCounts

if TYPE_CHECKING:
    from ..verify import Tolerance, Trial


class Job:
    """One request, carried out on the module itself. Each step may be taken alone, as `explain` does."""

    def __init__(
        self, module: Module, request: Request, catalog: Plugins, watch: Callable[[Interface], object] = lambda _: None
    ) -> None:
        """`watch` is called just before the passes and just after them."""
        self._watch = watch
        self._began = time.perf_counter()
        self.module, self.request, self.catalog = module, request, catalog
        self.before = OpCounts.of(module)
        self.target = _target(request.runtime, catalog)
        freeze = request.freeze or (request.form is Format.GRAPH_DEF and bool(module.checkpoint))
        extra = [*(["freeze"] if freeze else []), *(self.target.passes if self.target else ())]
        enable = [name for name in extra if name not in request.config.disable]
        self.manager = PassManager(module, evolve(request.config, enable=[*request.config.enable, *enable]), catalog)
        self.manager.inference_only |= self.target is not None and self.target.inference_only
        if self.target and self.target.restraints:
            self.manager.targets = [self.target]
        self.details: dict[str, Any] = {}
        self._trials: tuple[list[Trial], int, Tolerance] | None = None

    def run(self) -> JobResult:
        interface = self.rewrite()
        clear_marks(self.module.graph)
        manager = self.manager
        return JobResult(
            self.module,
            interface,
            self.before,
            OpCounts.of(self.module),
            list(manager.records.values()),
            manager.rounds,
            manager.notes,
            manager.faults,
            {"optimize": time.perf_counter() - self._began},
            manager.contexts,
            self.details,
        )

    def rewrite(self) -> Interface:
        """Leaves the main graph marked with what was preserved and fed."""
        module, notes = self.module, self.manager.notes
        request = self.request
        if module.functions and request.names:
            from .calls import expose

            expose(module, request.names, self.catalog)
        if request.pins or request.cuts or request.renames:
            from ..interface.surgery import operate

            request = self.request = operate(module, request, notes)
        feeds = None if request.feeds is None else list(request.feeds)
        interface = resolve(module, request.fetches, request.targets, feeds, request.keep_all)
        if interface.guessed:
            notes.append(endpoints.ends_note([*interface.fetches, *interface.targets]))
        mark_preserved(module, interface)
        if request.drop_writes:
            from ..interface.surgery import writes
            from . import calls

            calls.inline_calls(module, self.catalog)
            writes.drop_writes(module, interface, notes)
        named = [*request.cuts.items(), *(request.feeds or {}).items()]
        if shapes := {name: shape for name, shape in named if shape is not None}:
            self._with_new_shapes(shapes, interface)
        else:
            self._run_checked(interface)
        if self.target and self.target.refusal:
            self._list_refusals(self.target, self.target.refusal, interface)
        return interface

    def _with_new_shapes(self, shapes: Shapes, interface: Interface) -> None:
        from ..interface.surgery import batch, reshaping

        module = self.module
        module.journal.pass_name = "surgery"
        changes = reshaping.declare_shapes(module, shapes)
        if not all(change.narrows for change in changes):
            self.manager.run_early("function")  # a Reshape that spells out the old batch size may be in a function
            module.journal.pass_name = "surgery"
            batch.change_batch(module, changes, self._roots(), self.manager.notes)
        had_calls = bool(module.called())
        reshaping.check_shapes(module, changes, self._roots())
        self._run_checked(interface)
        if had_calls:
            reshaping.check_shapes(module, changes, self._roots())
        module.journal.pass_name = "surgery"
        reshaping.restate_signatures(module, changes)
        module.journal.pass_name = ""

    def _run_passes(self, interface: Interface) -> None:
        module, manager, form = self.module, self.manager, self.request.form
        self._watch(interface)
        inputs = [node.name for node in module.graph.find(*sorted(PLACEHOLDERS)) if interface.feeds is None]
        manager.notes += narrow_signatures(module, interface)
        manager.run_early("freeze")
        if form is Format.GRAPH_DEF and module.checkpoint:
            manager.run_rounds()  # what is left to restore may yet freeze, or turn out to be unneeded
        fit_to_format(module, interface, form)
        manager.run()
        finalize(module)
        if gone := [name for name in inputs if name not in module.graph]:
            manager.notes.append(
                f"These inputs are not needed, and are gone unless --feed names them: {listing(gone)}."
            )
        self._watch(interface)

    def _run_checked(self, interface: Interface) -> None:
        module, request = self.module, self.request
        if not request.verify:
            self._run_passes(interface)
            return
        from .. import verify as equivalence

        for name in request.inputs or ():
            if not (value := endpoints.find_input(module, name)).fed and value.op not in PLACEHOLDERS:
                raise GraphError(f"The inputs to verify with hold {name!r}, which is no feed. Add --feed for it.")
        start, trials = module.journal.position, equivalence.plan_trials(module, interface, request.inputs)
        equivalence.require_evidence(trials)
        self._run_passes(interface)
        lossy = max((item.tolerance for item, record in self.manager.records.items() if record.changes), default=0.0)
        self._trials = trials, start, equivalence.Tolerance(request.rtol, request.atol, lossy)
        if request.form is None:
            self.details["verified"] = asdict(equivalence.check(module, *self._trials))

    def verify_written(self, path: Path) -> None:
        """A request with a `form` is verified by this call, on the files that were made of its result."""
        from .. import verify as equivalence

        assert self._trials is not None
        verified = equivalence.check_written(lambda: read_model(path, self.module.registry), self.module, *self._trials)
        self.details["verified"] = asdict(verified)

    def _roots(self) -> list[Node]:
        return [node for node in self.module.graph if node.preserved]

    def _list_refusals(self, target: Target, refusal: Callable[[Node], str | None], interface: Interface) -> None:
        """Of the nodes that a converter will see: those between the inputs and the outputs."""
        module, graph = self.module, self.module.graph
        ends = [*(graph.value(name).node for name in interface.fetches), *(graph[name] for name in interface.targets)]
        needed = reachable(ends, lambda node: [*(v.node for v in node.inputs if not v.fed), *node.controls])
        called = module.called(name for node in needed for name in node.callees())
        refused: dict[str, list[str]] = {}
        for node in [*needed, *(node for function in called for node in function.body or ())]:
            if reason := refusal(node):
                refused.setdefault(reason, []).append(node.name)
        self.details["refused"] = {"runtime": target.name, "version": target.version, "nodes": refused}


def _target(name: str | None, catalog: Plugins) -> Target | None:
    if name is not None and name not in catalog.targets:
        hint = suggestion(name, catalog.targets) or f" There are: {listing(catalog.targets)}."
        raise ConfigError(f"regraft cannot prepare a model for {name!r}.{hint}")
    return None if name is None else catalog.targets[name]
