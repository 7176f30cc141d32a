"""Random valid graphs, each from a seed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from random import Random

import numpy as np
from attrs import evolve

from ....graph import Error, Op, text
from ....graph.registry.op import Registry
from ....graph.tensors import dtypes
from ....graph.text.spelling import dtype_word
from ...interface.preserve import clear_marks
from . import algebra, calls, control, edges, effects, gradients, layers, layout, linear, parts
from .case import Case, Run
from .operands import Facts, Operand
from .scope import RUNS, Draft, Scope

Pattern = Callable[[Scope], None]
_ATTEMPTS = 300  # at a graph that holds a favoured op
# Each graph leans toward one family, so that its patterns meet each other, and leaves some of the others out.
_FAMILIES: list[dict[Pattern, float]] = [
    dict(module.PATTERNS) for module in (algebra, layout, layers, effects, control, calls, edges)
]
_EDGE_VALUES = np.array([np.nan, np.inf, -np.inf, 0, -1, 2], np.float32)
_DIFFERENTIABLE = 0.12  # the share of graphs that are made for their gradients
_PARTLY_READ = 0.06  # the share that are larger models, of whose results only a part is read
_WIDE = 0.06  # the share that have learned layers, wide enough for a cost model


def generate(seed: int, registry: Registry, favoured: Sequence[str] = ()) -> Case:
    """With `favoured`, the graph holds one of those ops."""
    random = Random(seed)
    wanted = random.choice(favoured) if favoured else None
    for _ in range(_ATTEMPTS):
        kind = random.random()
        if differentiable := kind < _DIFFERENTIABLE:
            scope = _differentiable(random)
        elif kind > 1 - _PARTLY_READ:
            scope = _partly_read(random)
        elif kind > 1 - _PARTLY_READ - _WIDE:
            scope = _wide(random)
        else:
            scope = _grown(random, registry[wanted] if wanted else None)
        source = "\n".join([*scope.draft.functions, *scope.lines])
        if wanted is None or f" = {wanted}(" in source:
            return evolve(_case(scope, source, registry), differentiable=differentiable)
    raise Error(
        f"The fuzzer cannot make a {wanted!r}. Besides its own patterns, it makes pure ops that have a kernel, need "
        "no attribute but types, and take tensors of one shape."
    )


def _grown(random: Random, favoured: Op | None) -> Scope:
    weights: dict[Pattern, float] = {}
    leaning = random.choice(_FAMILIES)
    present = [family for family in _FAMILIES if family in (leaning, _FAMILIES[0]) or random.random() < 0.55]
    for family in present:
        weights |= {pattern: weight * (4 if family is leaning else 1) for pattern, weight in family.items()}
    if favoured:
        weights[partial(_by_signature, favoured)] = sum(weights.values()) / 4
    patterns, odds = list(weights), list(weights.values())
    draft = Draft(random, lambda scope: random.choices(patterns, odds)[0](scope), special=random.random() < 0.4)
    draft.feeds_computed = random.random() < 0.25
    scope = Scope(draft)
    if effects.tally in weights:
        effects.declare_variables(scope)
    scope.pick()
    size = random.choice((8, 16, 24, 36))
    while len(scope.lines) + sum(function.count("\n") for function in draft.functions) < size + 4 * len(draft.init):
        draft.grow(scope)
    return scope


def _wide(random: Random) -> Scope:
    patterns, odds = list(linear.PATTERNS), list(linear.PATTERNS.values())
    scope = Scope(Draft(random, lambda scope: random.choices(patterns, odds)[0](scope), special=False))
    for _ in range(2):
        scope.draft.grow(scope)
    return scope


def _differentiable(random: Random) -> Scope:
    patterns, odds = list(gradients.PATTERNS), list(gradients.PATTERNS.values())
    scope = Scope(Draft(random, lambda scope: random.choices(patterns, odds)[0](scope), special=False))
    scope.placeholder("f32", scope.shape(scope.one_of(1, 2)))
    size = random.choice((6, 10, 16))
    while len(scope.lines) < size:
        scope.draft.grow(scope)
    return scope


def _partly_read(random: Random) -> Scope:
    [pattern] = random.choices(list(parts.PATTERNS), list(parts.PATTERNS.values()))
    scope = Scope(Draft(random, pattern, special=random.random() < 0.2, feeds_computed=random.random() < 0.1))
    pattern(scope)
    return scope


def _by_signature(info: Op, scope: Scope) -> None:
    """An op that no pattern need know. Nothing is known of its conditioning, so nothing is computed from it."""
    signature = info.op_def
    if scope.depth or not (info.kernel and info.pure):
        return
    x = scope.pick(("f32", "bool"), exact=True)
    count = len(signature.inputs) if signature else scope.one_of(1, 2, 3)
    inputs = [x, *(scope.like(x.dtype, x.shape, exact=True) for _ in range(count - 1))]
    if info.elementwise and count == 2 and x.dtype == "f32" and scope.chance(0.3):
        # Rules match such a number, and go wrong on such values.
        x = scope.placeholder("f32", _EDGE_VALUES.shape, [_EDGE_VALUES] * RUNS)
        inputs = scope.random.sample([x, scope.filled(scope.one_of(0, 0, 1, 1, -1, 2), "f32", ())], 2)
    samples = [scope.array(x.dtype, x.shape, special=0) for _ in inputs]
    limits = [attr.allowed_values.list.type for attr in signature.proto.attr if attr.name == "T"] if signature else []
    if any(allowed and dtypes.to_number(samples[0].dtype) not in allowed for allowed in limits):
        return  # a kernel in NumPy takes more types than TensorFlow does
    try:
        attrs = info.attrs(signature.implied_attrs([array.dtype for array in samples], {}) if signature else {})
        if any(kind not in attrs for kind in (signature.kinds if signature else ())):
            return
        result = info.compute(samples, attrs)[0]
    except Exception:  # it takes other operands
        return
    if x.dtype == "f32" or result.dtype.kind == "b":
        facts = Facts(max(x.facts.bound, Facts.of(result).bound)).inexact(8).rounded_to(dtype_word(result.dtype))
        name = scope.node(info.name, *inputs)
        scope.draft.fetches.append(Operand(name, dtype_word(result.dtype), result.shape, facts))


def _case(scope: Scope, source: str, registry: Registry) -> Case:
    draft = scope.draft
    ends = [x for x in scope.pool if x.name not in scope.read and x.name not in draft.feeds]
    fetched = [*draft.fetches, *(x for x in ends if scope.chance(0.9)), scope.pool[-1]]
    fetches = tuple(dict.fromkeys(x.name for x in fetched))
    targets = [*draft.targets, *([scope.last_effect] if scope.last_effect and scope.chance(0.8) else [])]
    # A Switch's own deadness is not its branch's, and a placeholder that is fed does not run.
    targets = tuple(name for name in dict.fromkeys(targets) if not name.startswith("switch"))
    runs = [Run(targets=tuple(draft.init))] if draft.init else []
    for number in range(RUNS):
        feeds = {name: array for name, arrays in draft.feeds.items() if (array := arrays[number]) is not None}
        if number and not draft.draws and scope.chance(0.2):
            runs.append(Run((scope.random.choice(fetches),), (), feeds))
        else:
            runs.append(Run(fetches, targets, feeds))
    runs += [Run(tuple(x.name for x in draft.final))] if draft.final else []
    module = text.parse(source, registry)
    clear_marks(module.graph)
    facts = draft.facts | {x.name: x.facts for x in (*fetched, *draft.final)}
    names_feeds = draft.feeds_computed or scope.chance(0.6)
    return Case(module, tuple(runs), names_feeds, bool(draft.init) or draft.draws, facts, frozenset(draft.vital))
