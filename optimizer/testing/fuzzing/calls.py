"""Functions, and the ops that call them: PartitionedCall, If, Case and While."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import evolve

from .control import MAX_DEPTH, fill, initial_values, next_value, predicate, result_like, trip_count
from .effects import carried, in_order
from .operands import Facts, Operand, either, port_name
from .scope import RUNS, Scope


class _Function:
    """Its arguments are the given values, then the handles of the caller's variables if it is `stateful`."""

    def __init__(self, caller: Scope, inputs: Sequence[Operand], *, stateful: bool) -> None:
        draft = caller.draft
        self.name = draft.name("function")
        self.body = body = Scope(draft, depth=caller.depth + 1, in_function=True)
        self.arguments = [body.add(x.named(draft.name("argument"))) for x in inputs]
        if stateful:
            body.variables = [(draft.name("argument"), held) for _, held in caller.variables]
            body.tally = caller.tally and draft.name("argument")

    def finish(self, results: Sequence[Operand | str]) -> str:
        body = self.body
        words = [f"{x.name}: {x.dtype}" for x in self.arguments] + [f"{name}: resource" for name in _handles(body)]
        words += ["_noinline=true"] if body.chance(0.1) else []
        returned = [x if isinstance(x, str) else x.name for x in results]
        returned += [f"^{name}" for name in dict.fromkeys([body.last_effect, *body.loose_effects]) if name]
        lines = [f"def {self.name}({', '.join(words)}) {{", *body.lines, f"return {', '.join(returned)}", "}"]
        body.draft.functions.append("\n".join(lines))
        return f"@{self.name}"


def _handles(scope: Scope) -> list[str]:
    return [*(handle for handle, _ in scope.variables), *([scope.tally] if scope.tally else [])]


def _call(scope: Scope, op: str, inputs: Sequence[Operand], functions: Sequence[_Function], **attrs: Any) -> str:
    if _handles(functions[0].body):
        return in_order(scope, op, *inputs, *_handles(scope), **attrs)
    controls = [scope.pivot, scope.random.choice(scope.awaitable) if scope.awaitable and scope.chance(0.15) else None]
    name = scope.node(op, *inputs, controls=controls, **attrs)
    if _has_effects(functions):
        scope.loose_effects.append(name)
    return name


def _has_effects(functions: Sequence[_Function]) -> bool:
    return any(_handles(function.body) or function.body.loose_effects for function in functions)


def _offer(scope: Scope, name: str, results: Sequence[Operand]) -> None:
    for port, x in enumerate(results):
        scope.add(x.named(port_name(name, port)))


def call(scope: Scope) -> None:
    if scope.depth >= MAX_DEPTH:
        return
    inputs = [scope.pick() for _ in range(scope.one_of(1, 2))] + ([predicate(scope)] if scope.chance(0.3) else [])
    function = _Function(scope, inputs, stateful=scope.chance(0.6))
    fill(function.body)
    results = [function.body.pool[-1], *scope.random.choices(function.body.pool, k=scope.one_of(0, 1))]
    reference = function.finish(results)
    op = "StatefulPartitionedCall" if _has_effects([function]) else "PartitionedCall"
    for _ in range(scope.one_of(1, 1, 2)):
        if scope.chance(0.25):
            _offer(scope, _call(scope, function.name, inputs, [function]), results)
        else:
            _offer(scope, _call(scope, op, inputs, [function], f=reference), results)


def branches(scope: Scope) -> None:
    if scope.depth >= MAX_DEPTH:
        return
    is_case, stateful = scope.chance(0.35), scope.chance(0.6)
    selector = _case_index(scope) if is_case else _any_truth(scope)
    inputs = [scope.pick() for _ in range(scope.one_of(1, 2))]
    models = inputs[: scope.one_of(1, 2)]
    functions = [_Function(scope, inputs, stateful=stateful) for _ in range(scope.one_of(1, 2, 3) if is_case else 2)]
    outcomes: list[list[Operand]] = []
    references: list[str] = []
    for function in functions:
        fill(function.body)
        outcomes.append([result_like(function.body, x) for x in models])
        references.append(function.finish(outcomes[-1]))
    attrs = {"branches": references} if is_case else {"then_branch": references[0], "else_branch": references[1]}
    op = ("" if _has_effects(functions) or scope.chance(0.3) else "Stateless") + ("Case" if is_case else "If")
    results = [evolve(options[0], facts=either(options)) for options in zip(*outcomes, strict=True)]
    _offer(scope, _call(scope, op, [selector, *inputs], functions, **attrs), results)


def _any_truth(scope: Scope) -> Operand:
    """Not float16, on which TensorFlow's If ends the process."""
    return predicate(scope) if scope.chance(0.8) else scope.pick(("f32", "f64", "i32", "i64"), exact=True)


def _case_index(scope: Scope) -> Operand:
    if not scope.depth and scope.chance(0.5):
        return scope.placeholder("i32", (), [np.array(scope.random.randint(-1, 3), np.int32) for _ in range(RUNS)])
    return scope.constant(scope.random.randint(-1, 3))


def functional_loop(scope: Scope) -> None:
    if scope.depth >= MAX_DEPTH:
        return
    counters = [evolve(x, facts=Facts(3)) for x in (scope.constant(0), trip_count(scope))]
    initial, stateful = initial_values(scope), scope.chance(0.6)
    values = [*counters, *(carried(scope, x.name, x.dtype, x.shape) for x in initial)]
    test, function = (_Function(scope, values, stateful=stateful) for _ in range(2))
    going = test.body.node("Less", *test.arguments[:2])
    body, (count, limit, *current) = function.body, function.arguments
    fill(body)
    updates = [next_value(body, x) for x in current]
    step = body.constant(1)
    counted = body.node("AddV2", count, step)
    scope.draft.vital.update([going, step.name, counted, *(x.name for x in counters)])
    attrs = {"cond": test.finish([going]), "body": function.finish([counted, limit, *updates, *_handles(body)])}
    op = "While" if _has_effects([function]) or scope.chance(0.3) else "StatelessWhile"
    _offer(scope, _call(scope, op, values, [function], **attrs), values)


PATTERNS = {call: 4, branches: 4, functional_loop: 3}
