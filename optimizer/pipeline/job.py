"""The whole job: surgery, settling what must survive, the passes, and the checks on their result."""

from __future__ import annotations

import functools
import glob
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import asdict, evolve

from ...graph import Module, Node
from ...graph.errors import GraphError, listing, suggestion
from ...graph.formats import Format, Progress, check_output, complete_model, read_model, write_completed
from ...graph.ir.finalize import finalize
from ...graph.ir.graph import split_name
from ...graph.ir.node import PLACEHOLDERS
from ...graph.ir.topological import reachable
from ...graph.metadata import collection_defs, endpoints
from ..config.arguments import Shapes
from ..config.request import Request
from ..errors import ConfigError
from ..interface.preserve import (
    Interface,
    choose_objects,
    clear_marks,
    fit_to_format,
    is_for_training,
    mark_preserved,
    narrow_signatures,
    require_something_to_call,
    resolve,
)
from ..manager.pass_manager import PassManager
from ..plugins.discovery import Plugins
from ..plugins.hooks import Target
from .grappler import guard_against_grappler
from .peaks import Peaks
from .result import JobResult, OpCounts
from .spare_weights import spare_weights_note

if TYPE_CHECKING:
    from ..memory.estimate import Estimate
    from ..verify import Tolerance, Trial, Verified
    from .budget import BudgetCheck


class Job:
    """Carries out one request on the module itself."""

    def __init__(self, module: Module, request: Request, plugins: Plugins) -> None:
        self._began = time.perf_counter()
        self.module, self.request, self.plugins = module, request, plugins
        self.before = OpCounts.of(module)
        self.target = _target(request.runtime, plugins)
        freeze = request.freeze or (request.format is Format.GRAPH_DEF and bool(module.checkpoint))
        extra = [*(["freeze"] if freeze else []), *(self.target.passes if self.target else ())]
        extra += (
            ["budget"] if request.budget is not None and (not self.target or self.target.takes_control_edges) else []
        )
        enable = [name for name in extra if name not in request.config.disable]
        self.manager = PassManager(module, evolve(request.config, enable=[*request.config.enable, *enable]), plugins)
        self.manager.inference_only |= self.target is not None and self.target.inference_only
        if self.target and self.target.restraints:
            self.manager.targets = [self.target]
        self._dump: Callable[[str], None] | None = None
        self.details: dict[str, Any] = {}
        self._trials: tuple[list[Trial], int, Tolerance] | None = None
        self._original: Module | None = None  # kept only to verify the functions of an object graph
        self._peaks = Peaks(module, request.peak_nodes if request.budget is None else 0, self.manager.notes)
        self._estimates: tuple[Estimate, Estimate] | None = None
        if request.output:
            check_output(module, request.output)
        if request.dump:
            from .dump import Dump

            dump = Dump(request.dump, [*module.files, *filter(None, [request.output])])
            self._dump = self.manager.on_change = functools.partial(dump.write, module)

    def run(self, progress: Progress | None = None) -> JobResult:
        """Writes the result too, if the request has an output. `progress` is told of that."""
        module, manager = self.module, self.manager
        interface = self.rewrite()
        clear_marks(module.graph)
        if "freeze" not in manager.config.enable and not self.request.keep_all:
            manager.notes += spare_weights_note(module)
        after, seconds = OpCounts.of(module), {"optimize": time.perf_counter() - self._began}
        self.details |= self._peaks.report()
        if output := self.request.output:
            began, stored = time.perf_counter(), sum(map(_bytes_of, module.files))
            written, notes = complete_model(module, output)
            after, check = OpCounts.of(written), self._verify_written if self._trials else None
            manager.notes += notes + write_completed(written, output, progress, check)
            seconds["save"] = time.perf_counter() - began
            self.details["bytes"] = {"before": stored, "after": _bytes_written(output)}
        return JobResult(
            module,
            interface,
            self.before,
            after,
            list(manager.records.values()),
            manager.rounds,
            manager.notes,
            manager.faults,
            seconds,
            manager.contexts,
            self.details,
            self._estimates or self._peaks.estimates,
            self.request.format,
        )

    def rewrite(self) -> Interface:
        """Leaves the main graph marked with what was preserved and fed."""
        module, notes = self.module, self.manager.notes
        request = self.request
        is_part, for_converter = bool(request.names) or request.drop_writes, bool(self.target and self.target.passes)
        choose_objects(module, request.format, is_part=is_part, for_converter=for_converter)
        if module.functions and request.names:
            from .calls import expose

            expose(module, request.names, self.plugins)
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

            calls.inline_calls(module, self.plugins)
            writes.drop_writes(module, interface, notes)
        if self._dump:
            self._dump("input")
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
        module, manager, output_format = self.module, self.manager, self.request.format
        self._peaks.take(interface)
        budget = self._budget(interface)
        inputs = [node.name for node in module.graph.find(*sorted(PLACEHOLDERS)) if interface.feeds is None]
        manager.notes += narrow_signatures(module, interface)
        manager.run_early("freeze")
        if output_format is Format.GRAPH_DEF and module.checkpoint:
            manager.run_rounds()  # what is left to restore may yet freeze, or turn out to be unneeded
        fit_to_format(module, interface, output_format)
        if is_for_training(module, output_format) and not (manager.inference_only or "freeze" in manager.config.enable):
            manager.held = collection_defs.hold_contexts(module)
        manager.run()
        if "freeze" in manager.config.enable:
            require_something_to_call(module)
        if self.request.pins:
            self._detach_pins()
        if any(record.changes for record in manager.records.values()):
            guard_against_grappler(module)
        finalize(module)
        if gone := [name for name in inputs if name not in module.graph]:
            manager.notes.append(
                f"These inputs are not needed, and are gone unless --feed names them: {listing(gone)}."
            )
        self._peaks.take(interface)
        if budget:
            reports = (own.report["budget"] for own in manager.contexts.values() if "budget" in own.report)
            found = next(reports, dict[str, Any]())
            details, self._estimates = budget.finish(found, self.target, manager.notes)
            self.details |= details

    def _budget(self, interface: Interface) -> BudgetCheck | None:
        if self.request.budget is None:
            return None
        from .budget import BudgetCheck

        check = BudgetCheck(self.module, interface, self.request.budget, self.request.budget_inputs, self.manager.notes)
        for context in self.manager.contexts.values():
            context.budget = check.budget
        return check

    def _detach_pins(self) -> None:
        from ..interface.surgery.inputs import detach

        self.module.journal.pass_name = "surgery"
        for name in self.request.pins:
            if split_name(name)[0] in self.module.graph:
                detach(self.module.graph.value(name))
        self.module.journal.pass_name = ""

    def _run_checked(self, interface: Interface) -> None:
        module, request = self.module, self.request
        if not request.verify:
            self._run_passes(interface)
            return
        from .. import verify

        start, trials = module.journal.position, list["Trial"]()
        self._original = None if module.object_graph is None else module.copy()
        if self._original is None or endpoints.public_signatures(module):
            for name in request.inputs or ():
                if not (value := endpoints.find_input(module, name)).fed and value.op not in PLACEHOLDERS:
                    raise GraphError(f"The inputs to verify with hold {name!r}, which is no feed. Add --feed for it.")
            trials = verify.plan_trials(module, interface, request.inputs)
            verify.require_evidence(trials)
        self._run_passes(interface)
        lossy = max((item.tolerance for item, record in self.manager.records.items() if record.changes), default=0.0)
        self._trials = trials, start, verify.Tolerance(request.rtol, request.atol, lossy)
        if request.output is None:
            self._record_verified(verify.check(module, *self._trials), module)

    def _verify_written(self, path: Path) -> None:
        """A request with an output is verified on the written files, before they take their name."""
        from ...graph.formats.saved_model.asset_files import vocabularies_beside
        from .. import verify

        @functools.cache
        def load() -> Module:
            written = read_model(path, self.module.registry)
            if not written.packaging.is_saved_model:  # it still reads them where they are
                written.assets = vocabularies_beside(self.module)
            return written

        assert self._trials is not None
        self._record_verified(verify.check_written(load, self.module, *self._trials), load())

    def _record_verified(self, verified: Verified, result: Module) -> None:
        from ..verify import with_functions

        if self._original is not None and self._trials is not None:
            verified = with_functions(verified, self._original, result, self.request.inputs or {}, self._trials[-1])
        self.details["verified"] = asdict(verified)

    def _roots(self) -> list[Node]:
        return [node for node in self.module.graph if node.preserved]

    def _list_refusals(self, target: Target, refusal: Callable[[Node], str | None], interface: Interface) -> None:
        """List what the runtime will refuse among the nodes it sees: those between the inputs and the outputs."""
        module, graph = self.module, self.module.graph
        ends = [*(graph.value(name).node for name in interface.fetches), *(graph[name] for name in interface.targets)]
        needed = reachable(ends, lambda node: [*(v.node for v in node.inputs if not v.fed), *node.controls])
        called = module.called(name for node in needed for name in node.callees())
        refused: dict[str, list[str]] = {}
        for node in [*needed, *(node for function in called for node in function.body or ())]:
            if reason := refusal(node):
                refused.setdefault(reason, []).append(node.name)
        self.details["refused"] = {"runtime": target.name, "version": target.version, "nodes": refused}


def _target(name: str | None, plugins: Plugins) -> Target | None:
    if name is not None and name not in plugins.targets:
        hint = suggestion(name, plugins.targets) or f" There are: {listing(plugins.targets)}."
        raise ConfigError(f"regraft cannot prepare a model for {name!r}.{hint}")
    return None if name is None else plugins.targets[name]


def _bytes_written(output: Path) -> int:
    prefix = glob.escape(output.stem) if Format.of_output(output) is Format.META_GRAPH else None
    checkpoint = [*output.parent.glob(f"{prefix}.index"), *output.parent.glob(f"{prefix}.data-*")] if prefix else []
    return sum(map(_bytes_of, [output, *checkpoint]))


def _bytes_of(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())
