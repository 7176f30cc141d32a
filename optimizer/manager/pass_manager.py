"""The pass manager: rounds to a fixed point, with a failing pass rolled back and named."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial

from attrs import define

from ...graph import Graph, Module, Node
from ...graph.analysis.lowered_writes import spared_functions
from ...graph.errors import FormatError, listing
from ...graph.ir.restraints import ActiveRestraints, Held
from ...graph.ir.verify import verify, verify_nodes
from ..config.rewriter_config import Config, Toggle
from ..errors import ConfigError, PluginError
from ..plugins.discovery import Plugins, first_line
from ..plugins.hooks import Context, Pass
from .new_calls import admit_new_calls, check_removed_functions
from .new_nodes import check_new_nodes
from .pass_order import order_warnings, schedule
from .snapshot import Snapshot

MAX_ROUNDS = 30


@define
class PassRecord:
    name: str
    origin: str
    seconds: float = 0.0
    changes: int = 0
    failed: bool = False


class PassManager:
    """Runs a configuration's passes on a module, in place. `notes` and `faults` are sentences for the user."""

    def __init__(self, module: Module, config: Config, plugins: Plugins) -> None:
        self.module, self.config, self.plugins = module, config, plugins
        self.plan = schedule(config, plugins)
        self.notes = self.plan.notes
        self.faults = order_warnings(plugins)
        self.rounds = 0
        self.on_change: Callable[[str], None] | None = None  # is told the name of each pass that changed something
        # Whether every pass may change gradients. One that is set to AGGRESSIVE may in any case.
        self.inference_only = _is_for_inference(self.plan.options.get("shape", {}))
        self.targets = list(plugins.targets.values())  # the runtimes whose restraints hold
        self.held = set[str]()  # the names of the main graph's nodes that no pass may respell
        chosen = [*self.plan.rounds, *self.plan.finals]
        self.records = {item: PassRecord(item.name, plugins.origins[item]) for item in chosen}
        self.contexts = {item: self.context(item) for item in chosen}
        timeout = config.meta_optimizer_timeout_ms
        self._deadline = time.monotonic() + timeout / 1000 if timeout > 0 else None
        self._timed_out = False
        self._spared = -1, set[str]()  # the functions that no pass may rewrite, after so many edits
        self._idle_at: dict[Pass, int] = {}  # the journal's position when each last found nothing to do

    def context(self, item: Pass) -> Context:
        options = self.plan.options.get(item.name, {})
        return Context(self.module, item.name in self.plan.aggressive, options, self.config, self.notes)

    def run(self) -> None:
        for fault in [*self.plugins.faults, *self.plan.faults]:
            self._fault(fault)
        if len(self.module.graph) < self.config.min_graph_nodes:
            self.notes.append(
                f"No pass ran: the graph has fewer nodes than min_graph_nodes, {self.config.min_graph_nodes}."
            )
            return
        self.run_rounds()
        for item in self.plan.finals:
            self._run_pass(item)
        for sentence, cause in self.module.op_bugs.values():
            self._fault(sentence, cause)
        counts = Counter(rewrite.pass_name for rewrite in self.module.journal.rewrites)
        for item, record in self.records.items():
            record.changes = counts[item.name]

    def run_early(self, name: str) -> None:
        """Run one of the scheduled passes now, to its own fixed point."""
        for _ in range(MAX_ROUNDS):
            if not any(self._run_pass(item) for item in self.plan.rounds if item.name == name):
                return

    def run_rounds(self) -> None:
        start, limit = self.module.journal.position, self.config.meta_optimizer_iterations or MAX_ROUNDS
        busy: list[Pass] = []
        for self.rounds in range(1, limit + 1):
            busy = [item for item in self.plan.rounds if self._run_pass(item)]
            if not busy or len(self.module.graph) < self.config.min_graph_nodes:
                return
        if limit < MAX_ROUNDS:
            return
        third_party = [item for item in busy if not self.plugins.is_builtin(item)]
        if not third_party:
            self.notes.append(f"Stopped after {limit} rounds, with {listing(p.name for p in busy)} still finding work.")
            return
        for item in third_party:
            self.records[item].failed = True
            self._fault(f"{self.plugins.title(item)} was left out: it still changed the graph after {limit} rounds.")
        self._roll_back(start)
        self.run_rounds()

    def _run_pass(self, item: Pass) -> bool:
        """Says whether it changed anything."""
        journal, record = self.module.journal, self.records[item]
        start, began = journal.position, time.perf_counter()
        if record.failed or self._idle_at.get(item) == start or self._out_of_time():
            return False
        trusted = self.plugins.is_builtin(item)
        snapshot = None if trusted else Snapshot(self.module)
        try:
            self._apply(item)
            if snapshot:
                snapshot.check()
                check_new_nodes(self.module, start, snapshot)
                check_removed_functions(self.module, start)
                admit_new_calls(self.module, start)
                self._note_objections(item)
            self._verify(start, whole=not trusted or _verifies_each_pass(self.config))
        except ConfigError:
            raise
        except FormatError as error:  # weights are read late, and a corrupt one is no fault of the pass that meets it
            raise FormatError(f"The model is damaged: {first_line(error)}.") from None
        except (Exception, SystemExit) as error:
            where = f" in the rule {journal.rule}" if journal.rule else ""
            self._roll_back(start, snapshot)
            verify(self.module)  # a fault that was there before is the model's, and no pass is to blame
            record.failed = True
            self._fault(
                f"{self.plugins.title(item)} failed{where}, and its changes were undone: {first_line(error)}.", error
            )
        finally:
            journal.pass_name = journal.rule = ""
            self.module.keeps_gradients, self.module.restraints = True, ActiveRestraints()
            record.seconds += time.perf_counter() - began
        self.contexts[item].since = journal.position
        if journal.position == start:
            self._idle_at[item] = start
        elif self.on_change:
            self.on_change(item.name)
        return journal.position > start

    def _apply(self, item: Pass) -> None:
        module, context = self.module, self.contexts[item]
        module.journal.pass_name = item.name
        # A pass that prepares for one runtime may write what only that one takes.
        owners = [target for target in self.plugins.targets.values() if item.name in target.passes]
        targets = owners if owners and not item.default else self.targets
        held = [partial(Held, names=self.held)] if self.held else []
        module.restraints = ActiveRestraints([*(target.restraints for target in targets if target.restraints), *held])
        module.keeps_gradients = not (self.inference_only or context.aggressive)
        _run_on(module.graph, item, context)
        graphs = module.graphs() if item.scope == "graph" else []
        spared = set[str]() if item.final or len(graphs) < 2 else self._spared_functions()
        for graph in graphs[1:]:
            function = module.functions.get(graph.name)  # the pass may have removed it on the way
            if function and function.body is graph and graph.name not in spared:
                _run_on(graph, item, context)
        for graph in module.graphs():
            graph.unplaced.clear()

    def _spared_functions(self) -> set[str]:
        if self._spared[0] != (edits := len(self.module.journal.edited)):
            self._spared = edits, spared_functions(self.module)
        return self._spared[1]

    def _note_objections(self, item: Pass) -> None:
        """A plugin's author cannot tell by looking why a rule that matched changed nothing."""
        for rule, objection in self.module.restraints.objections.items():
            sentence = f"The rule {rule} was held back {objection}. --for keeps only one runtime's restraints."
            self.contexts[item].note(sentence, key=f"held back {rule}")

    def _verify(self, start: int, *, whole: bool) -> None:
        touched = self.module.journal.touched(start)
        verify_nodes([node for node in touched if isinstance(node, Node)])
        if touched and whole:
            verify(self.module)

    def _roll_back(self, position: int, snapshot: Snapshot | None = None) -> None:
        if snapshot:
            snapshot.restore()
        else:
            self.module.journal.rollback(position)
        self._idle_at.clear()
        for context in self.contexts.values():
            context.since = None
            context.memo.clear()
        for graph in self.module.graphs():
            graph.unplaced.clear()

    def _out_of_time(self) -> bool:
        if not self._timed_out and self._deadline is not None and time.monotonic() > self._deadline:
            self._timed_out = True
            self._fault(
                f"Optimizing stopped early: meta_optimizer_timeout_ms is {self.config.meta_optimizer_timeout_ms}."
            )
        return self._timed_out

    def _fault(self, sentence: str, cause: BaseException | None = None) -> None:
        if self.config.fail_on_optimizer_errors:
            raise PluginError(sentence) from cause
        self.faults.append(sentence)


def _is_for_inference(options: Mapping[str, object]) -> bool:
    value = str(options.get("inference_only", False))
    if value.lower() not in ("true", "false"):
        raise ConfigError(f"The option inference_only of the pass 'shape' is true or false, not {value!r}.")
    return value.lower() == "true"


def _verifies_each_pass(config: Config) -> bool:
    return (config.inter_optimizer_verifier_config or {}).get("structure_verifier") in (Toggle.ON, "ON")


def _run_on(graph: Graph, item: Pass, context: Context) -> None:
    """Nodes that were built and never used go again, and are no change."""
    journal, start = graph.journal, graph.journal.position
    item.run(graph.module if item.scope == "module" else graph, context)
    if graph.unplaced and graph.unplaced.keys() >= {*journal.touched(start)}:
        journal.rollback(start)
    graph.remove_unused(sorted(graph.unplaced, key=lambda built: built.serial))
    journal.commit()
