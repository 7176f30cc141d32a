"""Writing a random graph in the text form, one node at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from random import Random
from typing import Any, TypeVar

import numpy as np
from attrs import define, evolve, field

from ....graph.tensors.dtypes import Array
from .operands import FLOATS, NUMBERS, NUMPY_TYPES, Facts, Operand, Shape, broadcast, listed, literal

T = TypeVar("T")
RUNS = 2  # each with its own feeds
MAX_CONSTANT = 64  # elements; the text form prints no more
_FLOATS = (-2.0, -1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.0, 1.5, 2.0, 3.0)
_SPECIAL = (math.nan, math.inf, -math.inf, -0.0, 0.0)
_PALETTES: dict[str, Sequence[Any]] = {
    "bool": (False, True),
    "string": (b"", b"a", b"bc"),
    "u8": (0, 1, 2, 100),
    **dict.fromkeys(("i32", "i64", "i8"), (-7, -3, -2, -1, 0, 1, 1, 2, 3, 5)),
    **dict.fromkeys(FLOATS, _FLOATS),
}
_USUAL_TYPES = {"f32": 12, "i32": 4, "f64": 1, "f16": 1, "i64": 1, "bool": 1}


@define
class Draft:
    """All of a graph in the making that belongs to no one scope."""

    random: Random
    grow: Callable[[Scope], None]  # adds one random pattern
    special: bool  # whether NaN and Inf occur
    functions: list[str] = field(factory=list[str])
    feeds: dict[str, list[Array | None]] = field(factory=dict[str, list[Array | None]])  # by run; None if not fed in it
    feeds_computed: bool = False  # whether anything but a placeholder is fed
    fetches: list[Operand] = field(factory=list[Operand])
    targets: list[str] = field(factory=list[str])
    init: list[str] = field(factory=list[str])
    final: list[Operand] = field(factory=list[Operand])  # reads of the variables
    draws: bool = False  # whether a random op keeps state
    facts: dict[str, Facts] = field(factory=dict[str, Facts])
    vital: set[str] = field(factory=set[str])  # nodes that end a loop, order effects or keep values small
    serials: itertools.count[int] = field(factory=itertools.count)

    def name(self, stem: str) -> str:
        return f"{stem.lower()}{next(self.serials)}"


@define(eq=False)
class Scope:
    """The main graph, a branch, a loop's body or a function's."""

    draft: Draft
    lines: list[str] = field(factory=list[str])
    depth: int = 0
    in_function: bool = False
    in_loop: bool = False
    pivot: str | None = None  # a node that is live just when the scope is
    last_effect: str | None = None  # what the next access to a variable must wait for
    pool: list[Operand] = field(factory=list[Operand])
    variables: list[tuple[str, Operand]] = field(factory=list[tuple[str, Operand]])  # handles, and what they hold
    tally: str | None = None  # the handle of a counter that is only added to, so in any order
    loose_effects: list[str] = field(factory=list[str])  # those that `last_effect` does not follow
    awaitable: list[str] = field(factory=list[str])
    read: set[str] = field(factory=set[str])

    @property
    def random(self) -> Random:
        return self.draft.random

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def one_of(self, *options: T) -> T:
        return self.random.choice(options)

    def node(self, op: str, *inputs: Operand | str, controls: Iterable[str | None] = (), **attrs: Any) -> str:
        """Write a node just as given, and return its name."""
        words = [item if isinstance(item, str) else item.name for item in inputs]
        self.read.update(words)
        words += [f"^{name}" for name in dict.fromkeys(controls) if name]
        words += [f"{key}={listed(value)}" for key, value in attrs.items()]
        name = self.draft.name(op + "_" if op[-1].isdigit() else op)
        self.lines.append(f"{name} = {op}({', '.join(words)})")
        return name

    def op(
        self,
        op: str,
        *inputs: Operand,
        shape: Iterable[int] | None = None,
        dtype: str | None = None,
        facts: Facts | None = None,
        attrs: dict[str, Any] | None = None,
    ) -> Operand:
        """A pure node; what is not said of its value is as for its first input.

        Now and then it also waits for something, has a copy, or is fetched or fed: the near misses of every rewrite.
        """
        controls = [self.random.choice(self.awaitable)] if self.awaitable and self.chance(0.06) else []
        name = self.node(op, *inputs, controls=controls, **attrs or {})
        shape = inputs[0].shape if shape is None else tuple(shape)
        value = Operand(name, dtype or inputs[0].dtype, shape, facts or inputs[0].facts)
        if self.chance(0.05):
            copy = self.node(op, *inputs, controls=controls if self.chance(0.7) else (), **attrs or {})
            self.add(value.named(copy))
        return self.add(self._perhaps_fed(value))

    def arithmetic(
        self, op: str, *inputs: Operand, facts: Facts, shape: Iterable[int] | None = None, **attrs: Any
    ) -> Operand:
        """An op that may round. Its inputs broadcast, unless a shape is given."""
        shape = broadcast(*inputs) if shape is None else shape
        return self.op(op, *inputs, shape=shape, facts=facts.rounded_to(inputs[0].dtype), attrs=attrs)

    def add(self, value: Operand) -> Operand:
        self.pool.append(value)
        self.draft.facts[value.name] = value.facts
        if not value.name.startswith(("switch", "argument")):
            self.awaitable.append(value.node)
        if not self.depth and self.chance(0.03):
            self.draft.fetches.append(value)
        return value

    def constant(self, values: Any, dtype: str = "i32") -> Operand:
        """One that is not in the pool, and is never fed."""
        array = np.asarray(values, NUMPY_TYPES[dtype])
        placed = self.in_loop or self.chance(0.7)
        controls = [self.pivot if placed else None]
        if self.awaitable and self.chance(0.03):
            controls.append(self.random.choice(self.awaitable))
        return Operand(
            self.node("Const", literal(array, dtype), controls=controls), dtype, array.shape, Facts.of(array)
        )

    def filled(self, number: float, dtype: str, shape: Shape) -> Operand:
        shape = shape if math.prod(shape) <= MAX_CONSTANT else shape[-1:]
        return self._perhaps_fed(self.constant(np.full(shape, number), dtype))

    def weights(self, dtype: str, shape: Shape) -> Operand:
        return self._perhaps_fed(self.constant(self.array(dtype, shape, special=0.05), dtype))

    def array(self, dtype: str, shape: Shape, special: float = 0.5) -> Array:
        palette = _PALETTES[dtype]
        if dtype in FLOATS and self.draft.special and self.chance(special):
            palette = (*palette, *_SPECIAL)
        return np.array(self.random.choices(palette, k=math.prod(shape)), NUMPY_TYPES[dtype]).reshape(shape)

    def placeholder(self, dtype: str, shape: Shape, arrays: Sequence[Array] = ()) -> Operand:
        """Only in the main scope."""
        fed: list[Array | None] = list(arrays or [self.array(dtype, shape) for _ in range(RUNS)])
        facts = Facts()
        for array in fed:
            facts |= Facts() if array is None else Facts.of(array)
        unknown = self.one_of(0, 0, 0.4, 0.4, 1)
        declared = ["*"] if self.chance(0.06) else ["?" if self.chance(unknown) else size for size in shape]
        if not arrays and math.prod(shape) <= MAX_CONSTANT and self.chance(0.08):
            default = self.constant(self.array(dtype, shape), dtype)
            name, facts = self.node("PlaceholderWithDefault", default), facts | default.facts
            fed[0] = None
        else:
            name = self.node("Placeholder")
        self.lines[-1] += f" : {dtype}{listed(declared)}"
        self.draft.feeds[name] = fed
        return self.add(Operand(name, dtype, shape, facts))

    def fresh(self, dtype: str, shape: Shape) -> Operand:
        if not self.depth and (self.chance(0.8) or math.prod(shape) > MAX_CONSTANT):
            return self.placeholder(dtype, shape)
        array = self.array(dtype, shape)
        name = self.node("Const", literal(array, dtype), controls=[self.pivot])
        return self.add(self._perhaps_fed(Operand(name, dtype, shape, Facts.of(array))))

    def shape(self, rank: int | None = None) -> Shape:
        rank = self.one_of(0, 1, 1, 2, 2, 2, 3, 3, 4) if rank is None else rank
        sizes = (1, 2, 2, 3, 3, 4) if rank < 3 else (1, 2, 2, 2, 3) if rank < 4 else (1, 1, 2, 2, 2, 3)
        return tuple(0 if self.chance(0.02) else self.random.choice(sizes) for _ in range(rank))

    def find(self, test: Callable[[Operand], object]) -> Operand | None:
        """A value of the pool, more likely a recent one."""
        found = [value for value in self.pool if value.is_modest and test(value)]
        if not found:
            return None
        return found[-1] if self.chance(0.6) else self.random.choice(found)

    def pick(self, dtypes: Sequence[str] = NUMBERS, ranks: Sequence[int] = range(6), *, exact: bool = False) -> Operand:
        found = self.find(lambda x: x.dtype in dtypes and x.rank in ranks and (x.facts.exact or not exact))
        if found and self.chance(0.93):
            return found
        [dtype] = self.random.choices(dtypes, [_USUAL_TYPES.get(dtype, 1) for dtype in dtypes])
        while len(shape := self.shape()) not in ranks:
            pass
        return self.fresh(dtype, shape)

    def like(self, dtype: str, shape: Shape, *, exact: bool = False) -> Operand:
        found = self.find(lambda x: (x.dtype, x.shape) == (dtype, shape) and (x.facts.exact or not exact))
        return found if found and self.chance(0.8) else self.fresh(dtype, shape)

    def broadcastable(self, shape: Shape) -> Shape:
        """Mostly one that leaves `shape` as it is."""
        thinned = tuple(1 if self.chance(0.5) else size for size in shape)
        widened = tuple(2 if size == 1 else size for size in shape[-2:])
        options = [(), (), (), shape, shape[-1:], thinned, (1,), widened, (self.one_of(1, 2), *thinned)]
        return self.random.choice([item for item in options if len(item) < 5 and math.prod(item) <= MAX_CONSTANT])

    def partner(self, x: Operand, *, exact: bool = False) -> Operand:
        """A second operand for an element-wise op."""

        def fits(y: Operand) -> bool:
            return y.dtype == x.dtype and (y.facts.exact or not exact) and broadcast(x, y) is not None

        found = self.find(fits) if self.chance(0.55) else None
        if found and (found is not x or self.chance(0.4)):
            return found
        shape = self.broadcastable(x.shape)
        return self.fresh(x.dtype, shape) if self.chance(0.3) else self.weights(x.dtype, shape)

    def _perhaps_fed(self, value: Operand) -> Operand:
        if self.depth or not self.draft.feeds_computed or value.dtype not in FLOATS or not self.chance(0.08):
            return value
        array = self.array(value.dtype, value.shape)
        self.draft.feeds[value.name] = [array if self.chance(0.5) else None, array]
        return evolve(value, facts=value.facts | Facts.of(array))
