"""Runs plans. Loops and calls are generators on a stack of our own, so Python's recursion limit is no limit here."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from ...graph.dtypes import Array
from ...graph.errors import Error, KernelError
from ...graph.node import ENTERS
from .errors import RunError
from .kernels import DEAD, as_outputs, bind, dereferenced, is_true, takes_state
from .plan import DISCARD, Kind, Loop, Plan, Step
from .planner import BRANCHINGS, WHILES, Planner, branch_names, called_name
from .store import NodeState, Store

MAX_CALL_DEPTH = 2_000
Work: TypeAlias = Generator["Work", Any, Any]  # yields other work, and is sent its result


class Monitor(Protocol):
    """Told of each step that runs. It must keep no value: that would keep its buffer alive."""

    def started(self, step: Step) -> None: ...

    def finished(self, step: Step, scope: str, inputs: list[Any], outputs: list[Any]) -> None: ...


class Interpreter:
    """For one run."""

    def __init__(self, planner: Planner, store: Store, monitors: Sequence[Monitor] = ()) -> None:
        self._planner, self._store, self._monitors = planner, store, monitors
        self._depth = 0

    def run(self, plan: Plan, feeds: list[Array]) -> list[Array]:
        stack = [self._graph(plan, list(feeds), "")]
        result: Any = None
        with np.errstate(all="ignore"):
            while stack:
                try:
                    stack.append(stack[-1].send(result))
                    result = None
                except StopIteration as stop:
                    stack.pop()
                    result = stop.value
        return result

    def _graph(self, plan: Plan, feeds: list[Any], scope: str) -> Work:
        """Empties `feeds`, so that each can be freed at its last use."""
        slots: list[Any] = [None] * plan.slot_count
        _store(slots, plan.feeds, feeds)
        feeds.clear()
        yield from self._block(plan, plan.steps, slots, scope)
        results: list[Array] = []
        for slot, value in zip(plan.fetches, plan.selection.fetches, strict=True):
            if slots[slot] is None or slots[slot] is DEAD:
                why = "its inputs never all arrived" if slots[slot] is None else "it is dead, in a branch not taken"
                raise RunError(f"{scope + value.name!r} has no value: {why}.")
            try:
                results.append(dereferenced(slots[slot]))
            except KernelError as error:
                raise RunError(f"{scope + value.name!r} has no value: {error}.") from None
        return results

    def _block(self, plan: Plan, steps: Sequence[Step | Loop], slots: list[Any], scope: str) -> Work:
        guarded, monitors, calling = plan.has_control_flow, self._monitors, Kind.CALL
        for step in steps:
            if isinstance(step, Loop):
                yield self._loop(plan, step, slots, scope)
                continue
            inputs = [slots[slot] for slot in step.inputs]
            runs = not guarded or _admit(step, inputs, slots)
            for slot in step.frees:
                slots[slot] = None
            if not runs:
                del inputs
                continue
            if monitors:
                self._announce(step)
            try:
                kernel = step.kernel or self._bind(plan, step)
                if step.overwritable:
                    outputs = kernel(*inputs, out=_reused(step, inputs))
                elif step.stateful:
                    outputs = kernel(*inputs, state=NodeState(self._store, scope, step.node.name))
                else:
                    outputs = kernel(*inputs)
                outputs = [outputs] if type(outputs) is np.ndarray else as_outputs(outputs)
                if step.kind is calling:
                    inputs = []
                    outputs = yield self._call(step, outputs, scope)
                if len(outputs) != len(step.outputs):
                    raise KernelError(f"it gave {len(outputs)} output(s), not {len(step.outputs)}")
            except RunError:
                raise
            except Exception as error:  # NumPy has errors of many kinds for operands that do not fit
                raise _failure(step, scope, error) from error
            if monitors:
                self._report(step, scope, inputs, outputs)
            _store(slots, step.outputs, outputs)
            del inputs, outputs

    def _bind(self, plan: Plan, step: Step) -> Any:
        step.stateful = step.kind is Kind.KERNEL and takes_state(step.node)
        step.kernel = bind(step, self._store, plan.selection.fed)
        return step.kernel

    def _announce(self, step: Step) -> None:
        for monitor in reversed(self._monitors):
            monitor.started(step)

    def _report(self, step: Step, scope: str, inputs: list[Any], outputs: list[Any]) -> None:
        for monitor in self._monitors:
            monitor.finished(step, scope, inputs, outputs)

    def _loop(self, plan: Plan, loop: Loop, slots: list[Any], scope: str) -> Work:
        """One iteration at a time, each in the slots of the one before."""
        entered = all(slots[slot] is not None for slot in loop.inputs)
        again = True
        while again:
            yield from self._block(plan, loop.steps, slots, scope)
            again = False
            for left, read in loop.carried:
                if slots[left] is not None and slots[left] is not DEAD:
                    slots[read], again = slots[left], True
                slots[left] = slots[DISCARD] = None
        for slot in loop.frees:
            slots[slot] = None
        for slot in loop.outputs:
            if entered and slots[slot] is None:
                slots[slot] = DEAD

    def _call(self, step: Step, arguments: list[Array], scope: str) -> Work:
        node = step.node
        self._depth += 1
        if self._depth > MAX_CALL_DEPTH:
            raise RunError(f"{node!r} is inside {MAX_CALL_DEPTH:,} calls. Does its recursion never end?")
        inner = f"{scope}{node.name}/"
        if node.op in WHILES:
            names = node.attrs["cond"].name, node.attrs["body"].name
            condition, body = (self._planner.callee(step, name) for name in names)
            if len(condition.fetches) != 1 or len(body.fetches) != len(arguments):
                raise RunError(f"The functions of {node!r} do not return one condition, and each loop variable.")
            while is_true((yield self._graph(condition, list(arguments), f"{inner}{names[0]}/"))[0]):
                arguments = yield self._graph(body, arguments, f"{inner}{names[1]}/")
        elif node.op in BRANCHINGS:
            name = _chosen_branch(step, scope, arguments.pop(0))
            arguments = yield self._graph(self._planner.callee(step, name), arguments, f"{inner}{name}/")
        else:
            arguments = yield self._graph(self._planner.callee(step, called_name(node)), arguments, inner)
        self._depth -= 1
        return arguments


def branch_taken(step: Step, selector: Array) -> str:
    names = branch_names(step.node)
    if step.node.op.endswith("If"):
        return names[0 if is_true(selector) else 1]
    if selector.ndim:
        raise KernelError("the branch index must be a scalar")
    return names[selector.item() if 0 <= selector.item() < len(names) else -1]


def _chosen_branch(step: Step, scope: str, selector: Array) -> str:
    try:
        return branch_taken(step, selector)
    except KernelError as error:
        raise _failure(step, scope, error) from None


def _store(slots: list[Any], places: Sequence[int], values: list[Any]) -> None:
    for place, value in zip(places, values):  # noqa: B905 (the lengths are checked, and `strict` doubles the cost)
        slots[place] = value
    slots[DISCARD] = None


def _reused(step: Step, inputs: list[Any]) -> Array | None:
    position = step.reused_input([dereferenced(value).shape for value in inputs])
    return inputs[position] if position is not None and inputs[position].flags.carray else None


def _admit(step: Step, inputs: list[Any], slots: list[Any]) -> bool:
    """Whether a step runs. If it is dead instead, this marks what it would have given."""
    dead = False
    for slot in step.waits:
        if slots[slot] is None:
            return False
        dead = dead or slots[slot] is DEAD
    if step.kind is Kind.MERGE:
        dead = all(value is None or value is DEAD for value in inputs)
        if dead and not _merge_dies(step, inputs):
            return False
    else:
        for value in inputs:
            if value is None:
                return False
            dead = dead or value is DEAD
    if not dead or step.kind is Kind.TRIGGER:
        slots[step.signal] = True
        return True
    if step.kind is not Kind.EXIT:  # a dead Exit says nothing until its loop ends
        slots[step.signal] = DEAD
        for slot in step.outputs:
            slots[slot] = DEAD
    return False


def _merge_dies(step: Step, inputs: list[Any]) -> bool:
    """Without a live input: whether none can still come."""
    if all(value is DEAD for value in inputs):
        return True
    return any(
        value is DEAD and source.node.op in ENTERS for value, source in zip(inputs, step.node.inputs, strict=True)
    )


def _failure(step: Step, scope: str, error: Exception) -> RunError:
    cause = str(error).rstrip(". ")
    if isinstance(error, MemoryError):
        cause = "there is not enough memory"
    elif not isinstance(error, Error):
        cause = f"{cause} ({type(error).__name__})"
    return RunError(f"{step.node.op} {scope + step.node.name!r} failed: {cause}.")
