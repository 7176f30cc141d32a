"""A session runs a module's graph with NumPy, and keeps its state from one run to the next."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, overload

import numpy as np
from attrs import frozen

from ...graph import Module, Node, TensorType, Value
from ...graph.errors import listing
from ...graph.metadata import endpoints
from ...graph.proto import schema
from ...graph.tensors.dtypes import Array
from ..config.arguments import as_module, as_names, expect
from ..config.rewriter_config import Config, as_config
from .constant_steps import RepeatedPlan
from .devices.placement import DeviceList, Devices
from .errors import RunError
from .feeds import as_feed, signature_defaults
from .interpreter import Interpreter, Monitor
from .planning.plan import DISCARD, Plan
from .planning.planner import Planner
from .planning.prune import Selection, check_runnable
from .profiling.cost_model import CostModel, Costs
from .profiling.ledger import Ledger
from .profiling.step_stats import Measurement, Meter
from .profiling.watches import NodeObserver, Observers, Report, ValueObserver, Watch, Watcher
from .resource_manager import Store

MAX_PLANS = 16  # for one set of fetches: a plan suits one set of the feeds' shapes
HEAP_BLOCK_BYTES = 31 << 20  # just under the most that glibc will serve from its heap


class Outputs(list[Any]):
    """A run's arrays in the order of its fetches, None for a node without outputs. A fetch's name is an index too."""

    def __init__(
        self,
        names: Sequence[str],
        arrays: Iterable[Array | None],
        watched: list[Report],
        measurement: Measurement | None,
    ) -> None:
        super().__init__(arrays)
        self.names = tuple(names)
        self.watched = watched
        self.measurement = measurement

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self.names:
            raise KeyError(f"{key!r} was not fetched; the fetches are {listing(self.names)}")
        return super().__getitem__(self.names.index(key) if isinstance(key, str) else key)


@frozen(eq=False)
class _Job:
    """What one combination of fetches, feeds and targets needs."""

    feeds: list[Value]  # of the executor's own module; the selection may be of an optimized copy
    wanted: list[Value | Node]
    selection: Selection
    planner: Planner
    plans: dict[Hashable, RepeatedPlan]

    def plan(self, feeds: list[Array]) -> RepeatedPlan:
        shapes = tuple([array.shape for array in feeds])
        plan = self.plans.get(shapes)
        if plan is None:
            if len(self.plans) >= MAX_PLANS:
                self.plans.clear()
                self.planner.forget()
            types = [TensorType(array.dtype, array.shape) for array in feeds]
            plan = self.plans[shapes] = RepeatedPlan(self.planner.plan(self.selection, types))
        return plan


class Session:
    """Runs a module as it is, and keeps its variables and tables between runs. `Executor` adds the passes.

    Only the runtime's part of `config` is read: the devices, soft placement and the cost model.
    """

    def __init__(
        self,
        module: Module,
        config: Config | None = None,
        devices: DeviceList = None,
        *,
        on_node: NodeObserver | None = None,
        on_value: ValueObserver | None = None,
    ) -> None:
        self.module = as_module(module)
        self._settings = settings = as_config(config)
        self._devices = Devices(devices, settings.device_count, settings.allow_soft_placement)
        self._observers = [Observers(on_node, on_value)] if on_node or on_value else []
        self._store = Store(module)
        self._jobs: dict[Hashable, _Job] = {}
        self._started = False
        self._lock = threading.RLock()
        self._run_numbers = itertools.count(1)
        self._ledger, self._costs, self._measuring = Ledger(self._devices.all), Costs(), threading.RLock()
        self._is_metered = any(device.is_metered for device in self._devices.all)
        weakref.finalize(self, self._ledger.release, persistent_too=True)  # the caller's allocator may live on
        # Once glibc has freed a block, it reuses memory for smaller ones, and need not fault in pages for each tensor.
        np.empty(HEAP_BLOCK_BYTES, np.uint8)

    @overload
    def run(
        self,
        fetches: str,
        feeds: Mapping[str, Any] | None = None,
        *,
        targets: str | Sequence[str] = (),
        watches: Watch | str | Iterable[Watch | str] = (),
        measure: bool = False,
        trace: bool = False,
    ) -> Array: ...

    @overload
    def run(
        self,
        fetches: list[str] | tuple[str, ...] = (),
        feeds: Mapping[str, Any] | None = None,
        *,
        targets: str | Sequence[str] = (),
        watches: Watch | str | Iterable[Watch | str] = (),
        measure: bool = False,
        trace: bool = False,
    ) -> Outputs: ...

    def run(
        self,
        fetches: str | Sequence[str] = (),
        feeds: Mapping[str, Any] | None = None,
        *,
        targets: str | Sequence[str] = (),
        watches: Watch | str | Iterable[Watch | str] = (),
        measure: bool = False,
        trace: bool = False,
    ) -> Outputs | Array:
        """Compute the fetches and run the targets. A list of names gives a list of arrays, and one name one array.

        `measure` adds this run to the cost models and gives a `measurement`; with `trace`, that has a timeline too.
        """
        names, feeds = as_names(fetches), dict[str, Any]() if feeds is None else feeds
        expect(feeds, Mapping, "Give the feeds as a dict of arrays, by tensor name.")
        feeds = {**feeds, **signature_defaults(self.module, names, feeds)}
        watches = [watches] if isinstance(watches, Watch | str) else list(watches)
        watcher = Watcher(self.module, watches)
        # A pass may drop a watched node, or cut it off from what makes it run, so a watched run is not optimized.
        job = self._job(names, tuple(feeds), as_names(targets), prepared=not watches)
        arrays = _checked(job, feeds)
        repeated = job.plan(arrays)
        plan = repeated.plan
        self._start()
        for value, array, slot in zip(job.feeds, arrays, plan.feeds, strict=True):
            if slot != DISCARD:
                watcher.fed(value, array)
        monitors: list[Monitor] = [*self._observers, *([watcher] if watches else [])]
        measure = self._is_due_for_measuring() or measure or trace
        if measure or self._is_metered:
            results, measurement = self._metered(job, plan, arrays, monitors, measure, trace)
        elif monitors:
            results, measurement = Interpreter(job.planner, self._store, monitors).run(plan, arrays), None
        else:
            results, measurement = repeated.run(job.planner, self._store, arrays), None
        remaining = map(_handed_over, results)
        fetched = [next(remaining) if isinstance(item, Value) else None for item in job.wanted]
        outputs = Outputs(names, fetched, watcher.reports, measurement)
        return outputs[0] if isinstance(fetches, str) else outputs

    @property
    def cost_models(self) -> dict[str, CostModel]:
        """The cost model of each device that ran something in a measured run, by the device's name."""
        return self._costs.models

    @property
    def cost_graph(self) -> schema.Message:
        """The cost models as one CostGraphDef."""
        with self._measuring:
            return self._costs.graph()

    def variables(self) -> dict[str, Array]:
        """A copy of each initialized variable, by name."""
        self._start()
        return self._store.variables()

    def _is_due_for_measuring(self) -> bool:
        every, after = self._settings.build_cost_model, self._settings.build_cost_model_after
        count = next(self._run_numbers) - after
        return every > 0 and count > 0 and count % every == 0

    def _metered(
        self, job: _Job, plan: Plan, feeds: list[Array], monitors: list[Monitor], measure: bool, trace: bool
    ) -> tuple[list[Array], Measurement | None]:
        with self._measuring, Meter(self._devices, self._ledger, self._costs if measure else None, trace) as meter:
            feeds = [meter.fed(value, array) for value, array in zip(plan.selection.fed, feeds, strict=True)]
            results = Interpreter(job.planner, self._store, [meter, *monitors]).run(plan, feeds)
            return results, meter.measurement() if measure else None

    def _start(self) -> None:
        """Do once what a loader does: restore the variables, then fill the tables."""
        with self._lock:
            if not self._started:
                for step in self.module.startup:
                    job = self._new_job((), tuple(step.feeds), tuple(f"^{name}" for name in step.targets), False)
                    arrays = _checked(job, step.feeds)
                    Interpreter(job.planner, self._store).run(job.plan(arrays).plan, arrays)
                self._started = True

    def _job(self, fetches: tuple[str, ...], feeds: tuple[str, ...], targets: tuple[str, ...], prepared: bool) -> _Job:
        key = fetches, feeds, targets, prepared
        with self._lock:
            if key not in self._jobs:
                self._jobs[key] = self._new_job(*key)
            return self._jobs[key]

    def _new_job(self, fetches: Sequence[str], feeds: Sequence[str], targets: Sequence[str], prepared: bool) -> _Job:
        module = self.module
        fed = [endpoints.find_input(module, name) for name in feeds]
        if twice := [name for name, value in zip(feeds, fed, strict=True) if fed.count(value) > 1]:
            raise RunError(f"The same tensor is fed more than once: {listing(twice)}.")
        wanted = [endpoints.find_output(module, name) for name in fetches]
        values = [item for item in wanted if isinstance(item, Value)]
        nodes = [item for item in wanted if isinstance(item, Node)]
        nodes += [endpoints.find_target(module, name) for name in targets]
        if prepared and (values or nodes):
            selection = self._prepare(fed, values, nodes)
        else:
            selection = Selection.of(module.graph, fed, values, nodes)
        check_runnable(selection)
        return _Job(fed, wanted, selection, Planner(selection.graph.module, self._devices), {})

    def _prepare(self, fed: list[Value], fetches: list[Value], targets: list[Node]) -> Selection:
        """Selects the nodes to run. A subclass may select them from a rewritten copy of the module."""
        return Selection.of(self.module.graph, fed, fetches, targets)


def _checked(job: _Job, feeds: Mapping[str, Any]) -> list[Array]:
    return [as_feed(name, value, given) for value, (name, given) in zip(job.feeds, feeds.items(), strict=True)]


def _handed_over(array: Array) -> Array:
    """A result for the caller. It is a copy if its buffer is read-only: a constant's, a variable's or a feed's."""
    return array if array.flags.writeable else array.copy()
