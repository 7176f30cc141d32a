"""Runs plans. Loops and calls are generators on a stack of our own, so Python's recursion limit is no limit here."""

from __future__ import annotations

import itertools
from collections.abc import Generator, Sequence
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from ...graph.errors import Error, KernelError
from ...graph.ir.node import BRANCHINGS, ENTERS, IFS, WHILES
from ...graph.tensors.dtypes import Array
from ...graph.tensors.tensor_type import TensorType
from .errors import RunError
from .kernels import DEAD, Kernel, as_outputs, bind, branch_index, dereferenced, is_true, takes_state
from .planning.plan import DISCARD, Kind, Loop, Plan, Step
from .planning.planner import Planner, branch_names, called_name
from .resource_manager import NodeState, Store

MAX_CALL_DEPTH = 2_000
MAX_SCOPE, SCOPE_ENDS = 1000, 100  # characters
Work: TypeAlias = Generator["Work", Any, Any]  # yields other work, and is sent its result


class Monitor(Protocol):
    """An observer of each step that runs. It must keep no value: that would keep its buffer alive."""

    def started(self, step: Step) -> None: ...

    def finished(self, step: Step, scope: str, inputs: list[Any], outputs: list[Any]) -> None: ...


class Interpreter:
    """Executes one run. The memory estimator is a subclass, which computes with sizes in place of values.

    A value lives only as long as a slot or a running step holds it, and the measured peak relies on that.
    """

    def __init__(self, planner: Planner, store: Store, monitors: Sequence[Monitor] = ()) -> None:
        self._planner, self._store, self._monitors = planner, store, monitors
        self._depth = 0

    def run(self, plan: Plan, feeds: Sequence[Any]) -> list[Any]:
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
        slots: list[Any] = [None] * plan.slot_count
        _move(feeds, slots, plan.feeds)
        yield from self._block(plan, plan.steps, slots, scope)
        fetches = zip(plan.fetches, plan.selection.fetches, strict=True)
        return [self._result(slots[slot], scope + value.name) for slot, value in fetches]

    def _result(self, value: Any, name: str) -> Any:
        if value is None or value is DEAD:
            why = (
                "its inputs never all arrived" if value is None else "it is dead, being in a branch that was not taken"
            )
            raise RunError(f"{name!r} has no value: {why}.")
        try:
            return dereferenced(value)
        except KernelError as error:
            raise RunError(f"{name!r} has no value: {error}.") from None

    def _block(self, plan: Plan, steps: Sequence[Step | Loop], slots: list[Any], scope: str) -> Work:
        guarded, monitors, execute, calling = plan.has_control_flow, self._monitors, self._execute, Kind.CALL
        for step in steps:
            if isinstance(step, Loop):
                yield self._loop(plan, step, slots, scope)
                continue
            inputs = [slots[slot] for slot in step.inputs]
            runs = not guarded or _admit(step, inputs, slots)
            for slot in step.frees:
                slots[slot] = None
            if runs:
                if monitors:
                    self._announce(step)
                outputs = execute(plan, step, inputs, scope)
                if step.kind is calling:
                    inputs.clear()
                    outputs = yield self._call(step, outputs, scope)
                if len(outputs) != len(step.outputs):
                    raise failure(step, scope, KernelError(f"it gave {len(outputs)} outputs, not {len(step.outputs)}"))
                if monitors:
                    self._report(step, scope, inputs, outputs)
                _move(outputs, slots, step.outputs)
            inputs.clear()

    def _execute(self, plan: Plan, step: Step, inputs: list[Any], scope: str) -> list[Any]:
        """Compute a step's outputs. For a call, return its arguments instead."""
        try:
            kernel = step.kernel or self._bind(plan, step)
            if step.overwritable:
                returned = kernel(*inputs, out=_reused(step, inputs))
            elif step.stateful:
                call = partial(_call_for_kernel, self._planner, self._store, step)
                returned = kernel(*inputs, state=NodeState(self._store, scope, step.node, call))
            else:
                returned = kernel(*inputs)
            return [returned] if type(returned) is np.ndarray else as_outputs(returned)
        except Exception as error:  # NumPy has errors of many kinds for operands that do not fit
            raise failure(step, scope, error) from error

    def _bind(self, plan: Plan, step: Step) -> Kernel:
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
        entered = all(slots[slot] is not None for slot in loop.inputs)
        yield from self._iterations(plan, loop, slots, scope)
        for slot in loop.frees:
            slots[slot] = None
        for slot in loop.outputs:
            if entered and slots[slot] is None:
                slots[slot] = DEAD

    def _iterations(self, plan: Plan, loop: Loop, slots: list[Any], scope: str) -> Work:
        """Run a loop's iterations one at a time, each in the slots of the one before."""
        while True:
            yield from self._block(plan, loop.steps, slots, scope)
            if not go_round(loop, slots):
                return

    def _call(self, step: Step, arguments: list[Any], scope: str) -> Work:
        node = step.node
        self._depth += 1
        if self._depth > MAX_CALL_DEPTH:
            raise RunError(f"{node!r} is inside {MAX_CALL_DEPTH:,} calls. Does its recursion never end?")
        if node.op in WHILES:
            results = yield from self._while(step, arguments, scope)
        elif node.op in BRANCHINGS:
            results = yield from self._branching(step, arguments, scope)
        else:
            results = yield self._function(step, called_name(node), arguments, scope)
        self._depth -= 1
        if step.part:  # nothing reads the outputs that it did not compute
            computed = dict(zip(step.part.ports, results, strict=True))
            results.clear()
            return [computed.pop(port, DEAD) for port in range(len(step.outputs))]
        return results

    def _function(self, step: Step, name: str, arguments: list[Any], scope: str) -> Work:
        inner = f"{name}/" if step.node.op in WHILES or step.node.op in BRANCHINGS else ""
        return self._graph(self._planner.callee(step, name), arguments, f"{_bounded(scope)}{step.node.name}/{inner}")

    def _while(self, step: Step, state: list[Any], scope: str) -> Work:
        condition, body = step.node.attrs["cond"].name, step.node.attrs["body"].name
        for iteration in itertools.count():
            verdict = yield self._function(step, condition, list(state), scope)
            if len(verdict) != 1 or len(state) != len(step.part.ports if step.part else step.outputs):
                raise RunError(f"The functions of {step.node!r} must return one condition, and each loop variable.")
            if not self._continues(step, scope, verdict.pop(), iteration):
                break
            state = yield self._function(step, body, state, scope)
            self._went_round(state, iteration + 1)
        return state

    def _went_round(self, state: list[Any], iterations: int) -> None:
        """A hook after each iteration of a While, where a subclass may change the loop's variables."""

    def _continues(self, step: Step, scope: str, condition: Any, iteration: int) -> bool:
        return is_true(condition)

    def _branching(self, step: Step, arguments: list[Any], scope: str) -> Work:
        name = branch_taken(step, scope, arguments.pop(0))
        return (yield self._function(step, name, arguments, scope))


def _call_for_kernel(planner: Planner, store: Store, step: Step, name: str, arguments: Sequence[Array]) -> list[Array]:
    """Call a function for a kernel, as a run of its own that no monitor sees.

    A dataset's function may run long after its node did.
    """
    types = tuple([TensorType(argument.dtype) for argument in arguments])
    return Interpreter(planner, store).run(planner.function(step, name, types), arguments)


def branch_taken(step: Step, scope: str, selector: Array) -> str:
    names = branch_names(step.node)
    if step.node.op in IFS:
        return names[0 if is_true(selector) else 1]
    try:
        index = branch_index(selector)
    except KernelError as error:
        raise failure(step, scope, error) from None
    return names[index if 0 <= index < len(names) else -1]


def go_round(loop: Loop, slots: list[Any]) -> bool:
    """Hand what the NextIterations left to the next iteration, and say whether there is one."""
    again = False
    for left, read in loop.carried:
        if slots[left] is not None and slots[left] is not DEAD:
            slots[read], again = slots[left], True
        slots[left] = slots[DISCARD] = None
    return again


def _move(values: list[Any], slots: list[Any], places: Sequence[int]) -> None:
    """Move `values` into their slots and empty the list, so that only the slots keep them alive."""
    for place in reversed(places):
        slots[place] = values.pop()
    slots[DISCARD] = None


def _reused(step: Step, inputs: list[Any]) -> Array | None:
    position = step.reused_input([dereferenced(value).shape for value in inputs])
    return inputs[position] if position is not None and inputs[position].flags.carray else None


def _admit(step: Step, inputs: list[Any], slots: list[Any]) -> bool:
    """Whether a step runs. If it is dead instead, this marks what it would have given."""
    dead = False
    for slot in step.control_slots:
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
    """Whether a Merge that has no live input can no longer get one."""
    if all(value is DEAD for value in inputs):
        return True
    return any(
        value is DEAD and source.node.op in ENTERS for value, source in zip(inputs, step.node.inputs, strict=True)
    )


def failure(step: Step, scope: str, error: Exception) -> RunError:
    cause = str(error).rstrip(". ")
    if isinstance(error, MemoryError):
        cause = "there is not enough memory"
    elif not isinstance(error, Error):
        cause = f"{cause} ({type(error).__name__})"
    return RunError(f"{step.node.op} {scope + step.node.name!r} failed: {cause}.")


def _bounded(scope: str) -> str:
    """A hash stands for the middle of a long scope. Otherwise, names would take the square of the depth of calls."""
    if len(scope) <= MAX_SCOPE:
        return scope
    from hashlib import sha256

    return f"{scope[:SCOPE_ENDS]}...{sha256(scope.encode()).hexdigest()[:24]}...{scope[-SCOPE_ENDS:]}"
