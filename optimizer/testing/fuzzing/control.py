"""Conds and loops in Switch/Merge form."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import evolve

from .algebra import combine, compare
from .effects import CARRIED_TYPES, can_carry, carriable, carried, tame
from .operands import NUMBERS, Facts, Operand, either
from .scope import RUNS, Scope

MAX_DEPTH = 2


def predicate(scope: Scope) -> Operand:
    """A constant, a fed flag, a computed one, or one that is in use already."""
    if (known := scope.find(lambda x: (x.dtype, x.shape) == ("bool", ()))) and scope.chance(0.65):
        return scope.op(scope.one_of("LogicalNot", "Identity"), known) if scope.chance(0.3) else known
    if scope.chance(0.25):
        truth = compare(scope)
        return scope.op(scope.one_of("All", "Any"), truth, scope.constant(range(truth.rank)), shape=())
    if not scope.depth and scope.chance(0.5):
        return scope.placeholder("bool", (), [np.array(flag) for flag in scope.random.sample([True, False], RUNS)])
    return scope.add(scope.constant(scope.chance(0.5), "bool"))


def fill(scope: Scope) -> None:
    for _ in range(scope.one_of(0, 1, 1, 2)):
        scope.draft.grow(scope)


def result_like(scope: Scope, model: Operand) -> Operand:
    """Of the model's type and shape, and if possible computed from the scope's latest work."""
    latest = scope.pool[-1]
    if (latest.dtype, latest.shape) == (model.dtype, model.shape):
        return latest
    result = scope.like(model.dtype, model.shape)
    if latest.dtype == model.dtype != "f16" and latest.is_modest and scope.chance(0.8):
        axes = scope.constant(range(latest.rank))
        total = scope.arithmetic("Sum", latest, axes, facts=latest.facts.summed(latest.size), shape=())
        return combine(scope, "AddV2", result, total)
    return result


def _nested(scope: Scope, pivot: str, *, in_loop: bool = False) -> Scope:
    inner = Scope(scope.draft, scope.lines, scope.depth + 1, scope.in_function, scope.in_loop or in_loop, pivot)
    inner.awaitable.append(pivot)
    scope.draft.vital.add(pivot)
    return inner


def cond(scope: Scope) -> None:
    if scope.depth >= MAX_DEPTH:
        return
    flag = predicate(scope)
    inputs = [scope.pick() for _ in range(scope.one_of(1, 1, 2))]
    results = inputs[: scope.one_of(1, 2)]
    passed = [*([flag] if scope.chance(0.5) else []), *inputs[::-1]]
    switches = [scope.node("Switch", x, flag, controls=[scope.pivot if scope.chance(0.2) else None]) for x in passed]
    pivots = (
        scope.node("Switch", flag, flag, controls=[scope.pivot]) if scope.pivot or scope.chance(0.6) else switches[0]
    )
    outcomes: list[list[Operand]] = []
    ordered = False
    for port in scope.one_of((0, 1), (1, 0)):
        branch = _nested(scope, scope.node("Identity", f"{pivots}:{port}"))
        branch.variables, branch.tally, branch.last_effect = scope.variables, scope.tally, scope.last_effect
        for x, switch in zip(passed, switches, strict=True):
            branch.add(x.named(f"{switch}:{port}"))
        fill(branch)
        outcomes.append([_leaving(branch, result_like(branch, x), first=x is results[0]) for x in results])
        ordered |= branch.last_effect != scope.last_effect
        if not scope.depth and scope.chance(0.06):
            scope.draft.targets.append(outcomes[-1][0].node)
        elif not scope.depth and scope.chance(0.04):
            scope.draft.fetches.append(outcomes[-1][0])
    merges = [_merge(scope, options) for options in zip(*outcomes, strict=True)]
    if ordered:
        scope.last_effect = merges[0]
        scope.draft.vital.add(merges[0])


def _leaving(scope: Scope, x: Operand, *, first: bool) -> Operand:
    """A result must die with its scope, and the first must follow the scope's effects."""
    follows = scope.last_effect if first else None
    if not follows and x.name.startswith("switch") and not scope.in_loop:
        return x
    if not follows and x.name.startswith("const") and f"^{scope.pivot}" in _line_of(scope, x):
        return x
    name = scope.node("Identity", x, controls=[scope.pivot, follows])
    scope.draft.vital.add(name)
    return x.named(name)


def _line_of(scope: Scope, x: Operand) -> str:
    return next(line for line in scope.lines if line.startswith(f"{x.node} "))


def _merge(scope: Scope, options: Sequence[Operand]) -> str:
    controls = [scope.random.choice(scope.awaitable)] if scope.awaitable and scope.chance(0.08) else []
    name = scope.node("Merge", *options, controls=controls)
    if scope.chance(0.2):
        scope.add(Operand(f"{name}:1", "i32", (), Facts()))
    scope.add(evolve(options[0], name=name, facts=either(options)))
    return name


def trip_count(scope: Scope) -> Operand:
    if not scope.depth and scope.chance(0.4):
        return scope.placeholder("i32", (), [np.array(scope.random.randint(0, 3), np.int32) for _ in range(RUNS)])
    return scope.constant(scope.one_of(0, 0, 1, 2, 3))


def initial_values(scope: Scope) -> list[Operand]:
    found = [scope.find(lambda x: can_carry(scope, x)) for _ in range(scope.one_of(1, 2, 2))]
    return [tame(scope, x or scope.fresh(scope.one_of(*CARRIED_TYPES), scope.shape())) for x in found]


def next_value(body: Scope, x: Operand) -> Operand:
    if body.chance(0.3):
        return x
    new = result_like(body, x)
    return tame(body, new) if can_carry(body, new) else carriable(body, x)


def while_loop(scope: Scope) -> None:
    if scope.depth >= MAX_DEPTH:
        return
    draft = scope.draft
    # In a function, TensorFlow stalls at this limit if the loop has an Enter that nothing reads.
    parallel = 10 if scope.in_function else scope.one_of(1, 10)
    frame: dict[str, Any] = {"frame_name": draft.name("frame").encode(), "parallel_iterations": parallel}

    def constant_enter(x: Operand | str) -> str:
        return scope.node("Enter", x, is_constant=True, **frame)

    trips, start, initial = trip_count(scope), scope.constant(0), initial_values(scope)
    captured = [scope.pick((*NUMBERS, "bool")), *([predicate(scope)] if scope.chance(0.4) else [])]
    controls = [scope.pivot, scope.last_effect]
    enters = [scope.node("Enter", x, controls=controls, **frame) for x in (start, *initial)]
    nexts = [draft.name("next") for _ in enters]
    merges = [scope.node("Merge", enter, name) for enter, name in zip(enters, nexts, strict=True)]
    limit = constant_enter(trips)
    if scope.chance(0.3):
        limit = scope.node("Const", str(scope.one_of(0, 1, 2)), controls=[scope.random.choice(merges)])
    going = scope.node("Less", merges[0], limit)
    condition = scope.node("LoopCond", going)
    switches = [scope.node("Switch", merge, condition) for merge in merges]
    current = [scope.node("Identity", f"{switch}:1") for switch in switches]

    # Effects take their turns through the counter, so a body that has any takes its pivot from there.
    has_state = bool(scope.variables) and scope.chance(0.6)
    body = _nested(scope, current[0] if has_state else scope.random.choice(current), in_loop=True)
    body.variables = [(constant_enter(handle), held) for handle, held in scope.variables if has_state]
    body.tally = scope.tally and constant_enter(scope.tally)
    for x in captured:
        body.add(x.named(constant_enter(x)))
    body.add(Operand(current[0], "i32", (), Facts(3)))
    values = [body.add(carried(body, name, x.dtype, x.shape)) for name, x in zip(current[1:], initial, strict=True)]
    fill(body)
    updates = [next_value(body, x) for x in values]
    updates = [new if new is x else _leaving(body, new, first=False) for new, x in zip(updates, values, strict=True)]
    step = body.constant(1)
    counted = body.node("AddV2", current[0], step, controls=[body.last_effect])
    for name, update in zip(nexts, [counted, *(x.name for x in updates)], strict=True):
        scope.lines.append(f"{name} = NextIteration({update})")
    draft.vital.update([trips.name, start.name, limit, going, step.name, counted, *current])

    exits = [scope.node("Exit", switch) for switch in switches]
    scope.add(Operand(exits[0], "i32", (), Facts(3)))
    for name, x in zip(exits[1:], values, strict=True):
        if scope.chance(0.85):
            scope.add(x.named(name))
    if body.last_effect:
        scope.last_effect = exits[0]


PATTERNS = {cond: 9, while_loop: 5}
