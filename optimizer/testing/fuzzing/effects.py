"""Variables, checks and random draws. Accesses to variables form one chain, so that their outcome is certain."""

from __future__ import annotations

import numpy as np
from attrs import evolve

from .algebra import combine
from .operands import FLOATS, NUMBERS, Facts, Operand, Shape, listed
from .scope import Scope

CARRIED_TYPES = ("f32", "i32")
_LIMIT = 8


def carried(scope: Scope, name: str, dtype: str, shape: Shape) -> Operand:
    """A value that a variable holds or a loop carries round. `tame` makes anything fit these facts."""
    facts = Facts(_LIMIT, 4, 0.0, not scope.draft.special, signed=False) if dtype in FLOATS else Facts(_LIMIT)
    return Operand(name, dtype, shape, facts)


def tame(scope: Scope, x: Operand) -> Operand:
    """`x` must be exact, and finite unless the graph has NaN and Inf."""
    if x.facts.fraction > 4:
        x = scope.op("Floor", x, facts=evolve(x.facts, fraction=0))
    if x.facts.bound > _LIMIT:
        x = combine(scope, "Minimum", x, scope.constant(_LIMIT, x.dtype))
        x = combine(scope, "Maximum", x, scope.constant(-_LIMIT, x.dtype))
    return x


def can_carry(scope: Scope, x: Operand) -> bool:
    return x.dtype in CARRIED_TYPES and x.facts.exact and (x.facts.finite or scope.draft.special) and x.size <= 64


def carriable(scope: Scope, model: Operand) -> Operand:
    """A new value for a variable."""
    found = scope.find(lambda x: (x.dtype, x.shape) == (model.dtype, model.shape) and can_carry(scope, x))
    return tame(scope, found or scope.fresh(model.dtype, model.shape))


def declare_variables(scope: Scope) -> None:
    """Resource variables are declared up front, so that any scope can be handed them."""
    for _ in range(scope.one_of(0, 1, 1, 2)):
        scope.variables.append(_resource(scope, scope.one_of(*CARRIED_TYPES), scope.shape(scope.one_of(0, 1, 2))))
    if scope.chance(0.6):
        scope.tally, _ = _resource(scope, "i32", ())


def _resource(scope: Scope, dtype: str, shape: Shape) -> tuple[str, Operand]:
    handle = _declare(scope, "VarHandleOp", dtype, shape)
    scope.draft.init.append(scope.node("AssignVariableOp", handle, _initial(scope, dtype, shape)))
    scope.draft.final.append(carried(scope, scope.node("ReadVariableOp", handle, dtype=dtype), dtype, shape))
    return handle, carried(scope, handle, dtype, shape)


def _declare(scope: Scope, op: str, dtype: str, shape: Shape) -> str:
    name = scope.node(op, shared_name=scope.draft.name("shared").encode())
    scope.lines[-1] += f" : {dtype}{listed(shape)}"
    return name


def _initial(scope: Scope, dtype: str, shape: Shape) -> Operand:
    """It waits for nothing, since init ops are run without feeds."""
    return Scope(scope.draft, scope.lines).constant(scope.array(dtype, shape), dtype)


def in_order(scope: Scope, op: str, *inputs: Operand | str, **attrs: object) -> str:
    controls = [scope.last_effect, scope.pivot]
    if scope.last_effect and scope.chance(0.25):
        controls = [scope.node("NoOp", controls=controls)]
        scope.draft.vital.add(str(controls[0]))
    scope.last_effect = scope.node(op, *inputs, controls=controls, **attrs)
    scope.draft.vital.add(scope.last_effect)
    return scope.last_effect


def resource_access(scope: Scope) -> None:
    for _ in range(scope.one_of(1, 2, 3) if scope.variables else 0):
        handle, held = scope.random.choice(scope.variables)
        if scope.chance(0.5):
            scope.add(held.named(in_order(scope, "ReadVariableOp", handle, dtype=held.dtype)))
        elif scope.chance(0.5):
            in_order(scope, "AssignVariableOp", handle, carriable(scope, held))
        else:
            step = scope.constant(scope.array(held.dtype, held.shape), held.dtype)
            in_order(scope, scope.one_of("AssignAddVariableOp", "AssignSubVariableOp"), handle, step)


def reference_variable(scope: Scope) -> None:
    """A read must copy before the next write, and `v * 1` is such a copy."""
    if scope.depth:
        return
    dtype, shape = scope.one_of(*CARRIED_TYPES), scope.shape(scope.one_of(0, 1, 2))
    held = carried(scope, _declare(scope, "VariableV2", dtype, shape), dtype, shape)
    scope.draft.init.append(scope.node("Assign", held, _initial(scope, dtype, shape)))
    scope.draft.final.append(held.named(scope.node("Identity", held)))
    for _ in range(scope.one_of(2, 3, 4)):
        source = held.name
        if scope.chance(0.5):
            source = in_order(scope, scope.one_of("Assign", "AssignAdd", "AssignSub"), held, carriable(scope, held))
            if scope.chance(0.6):
                continue
        if scope.chance(0.4):
            source = in_order(scope, "Identity", source)
        if scope.chance(0.6):
            source = _view(scope, held.named(source))
        op, *numbers = scope.one_of(("Mul", 1), ("AddV2", 0), ("Sub", 0), ("Neg",))
        if numbers and scope.chance(0.2):
            copy = _in_function(scope, held.named(source), f"{op}(given, {numbers[0]}:{dtype})")
        else:
            copy = in_order(scope, op, source, *(scope.constant(n, dtype) for n in numbers))
        scope.add(held.named(copy))
        if op == "Neg":
            scope.op("Neg", held.named(copy))
        elif scope.chance(0.5):  # the copy is read only after the next write
            write = in_order(scope, "AssignAdd", held, scope.constant(np.ones(shape), dtype))
            scope.draft.fetches.append(held.named(scope.node("Neg", copy, controls=[write])))


def _view(scope: Scope, x: Operand) -> str:
    """The whole of `x`, through an op that TensorFlow lets share its input's buffer."""
    origin, sizes, ones = ([0] * x.rank, x.shape, [1] * x.rank)
    match scope.random.randrange(7):
        case 0 if x.rank:
            return in_order(scope, "Slice", x, scope.constant(origin), scope.constant(sizes))
        case 1 if x.rank:
            return in_order(scope, "StridedSlice", x, *map(scope.constant, (origin, sizes, ones)))
        case 2 if x.rank:
            return in_order(scope, "Split", scope.constant(0), x, num_split=1)
        case 3:
            return in_order(scope, "Unpack", in_order(scope, "ExpandDims", x, scope.constant(0)), num=1)
        case 4:
            unknown = scope.constant(-1)
            empty = scope.node("EmptyTensorList", unknown, unknown, element_dtype=x.dtype)
            items = in_order(scope, "TensorListPushBack", empty, x)
            return in_order(scope, "TensorListGetItem", items, scope.constant(0), unknown, element_dtype=x.dtype)
        case 5:
            return _in_function(scope, x, "Identity(given)")
        case _:
            return in_order(scope, "Reshape", x, scope.constant(sizes))


def _in_function(scope: Scope, x: Operand, formula: str) -> str:
    name, mark = scope.draft.name("function"), ", _noinline=true" if scope.chance(0.5) else ""
    scope.draft.functions.append(f"def {name}(given: {x.dtype}{mark}) {{\nresult = {formula}\nreturn result\n}}")
    return in_order(scope, "PartitionedCall", x, f=f"@{name}")


def tally(scope: Scope) -> None:
    """An effect that only some value's ancestry keeps running."""
    if scope.tally:
        step = scope.constant(scope.one_of(1, 2, 5))
        _hang(scope, scope.node("AssignAddVariableOp", scope.tally, step, controls=[scope.pivot]))


def check(scope: Scope) -> None:
    x = scope.pick(FLOATS)
    if scope.chance(0.5):
        name = scope.node("CheckNumerics", x, controls=[scope.pivot], message=b"check")
        scope.loose_effects.append(name)
        scope.add(x.named(name))
    else:
        holds = scope.constant(True, "bool") if scope.chance(0.4) else scope.like("bool", ())
        _hang(scope, scope.node("Assert", holds, x, controls=[scope.pivot]))


def _hang(scope: Scope, effect: str) -> None:
    scope.loose_effects.append(effect)
    x = scope.pick(NUMBERS)
    if scope.chance(0.3):
        x = scope.constant(scope.array(x.dtype, ()), x.dtype)
        scope.lines[-1] = f"{scope.lines[-1][:-1]}, ^{effect})"
        scope.add(x)
    else:
        scope.add(x.named(scope.node("Identity", x, controls=[effect])))


def draw(scope: Scope) -> None:
    """Seeded, so that two sessions agree; each run draws anew."""
    if not scope.depth:
        shape = scope.shape()
        name = scope.node("RandomUniform", scope.constant(shape), dtype="f32", seed=1, seed2=scope.one_of(1, 2))
        scope.draft.draws = True
        # Fetched, so that it draws in every run whatever else becomes of it.
        scope.draft.fetches.append(scope.add(Operand(name, "f32", shape, Facts(1, 23))))


PATTERNS = {resource_access: 12, reference_variable: 3, tally: 8, check: 1.5, draw: 0.4}
