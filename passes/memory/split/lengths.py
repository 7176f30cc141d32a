"""The lengths of tensors' axes, as formulas that need none of the tensors that a split does away with."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from .... import Node, Value
from ....analysis import MemoryProfile, Reach, axis_map
from ....tensors import Dim, Symbol
from .integers import Integer, Integers, least, most


class Lengths:
    """An unknown size is computed from its op's inputs where the op says how, and else is read off its tensor."""

    def __init__(self, profile: MemoryProfile, nodes: Iterable[Node]) -> None:
        """`nodes` are in order, and outside all loops."""
        self.pool = Integers()
        self.measured: dict[Node, None] = {}  # the nodes off whose outputs a size is read
        self._profile = profile
        self._shapes: dict[Value, tuple[Integer | None, ...]] = {}
        self._unknowns: dict[object, Integer] = {}
        self._broadcasts: dict[Integer, frozenset[Integer]] = {}
        for node in nodes:
            for value in node.outputs:
                self._note(value)

    def of(self, value: Value, axis: int) -> Integer:
        """The length of an axis. `knows(value)` must be true."""
        found = self._shapes[value][axis]
        assert found
        return found

    def shape(self, value: Value) -> list[Integer]:
        return [self.of(value, axis) for axis in range(len(self._shapes[value]))]

    def knows(self, value: Value) -> bool:
        return value in self._shapes and all(self._shapes[value])

    def of_dim(self, dim: Dim) -> Integer | None:
        if isinstance(dim, int):
            return self.pool.of(dim)
        if dim is None or any(unknown not in self._unknowns for unknown in dim.unknowns):
            return None
        return self.pool.product([self.pool.of(dim.factor), *(self._unknowns[unknown] for unknown in dim.unknowns)])

    def _note(self, value: Value) -> None:
        found, shape = self._profile.type(value), value.type.shape
        planned = found.static_shape if found else None
        if planned is None or shape is None or len(planned) != len(shape):
            return
        for axis, dim in enumerate(shape):
            if isinstance(dim, Symbol) and dim.unknowns[0] not in self._unknowns and _begins_at(dim, value):
                derived = self._derived(value, axis)
                if derived is None:
                    self.measured[value.node] = None
                self._unknowns[dim.unknowns[0]] = derived or self.pool.size(value, axis, planned[axis])
        self._shapes[value] = tuple(map(self.of_dim, shape))

    def _derived(self, value: Value, axis: int) -> Integer | None:
        found = axis_map(value, axis)
        pairs = [(x, along) for x, along in zip(value.inputs, found.inputs, strict=True) if along] if found else []
        if not found or not pairs or not all(self.knows(x) for x, _ in pairs):
            return None
        sizes, along = [self.of(x, along.axis) for x, along in pairs], pairs[0][1]
        if found.reach is Reach.SAME:
            fixed = [size for size, (_, along) in zip(sizes, pairs, strict=True) if not along.may_broadcast]
            return fixed[0] if fixed else self._broadcast(sizes) if len(sizes) > 1 else None
        gain = 0 if found.reach is Reach.SCALED else along.gain
        if gain is None or not isinstance(along.stride, int) or not isinstance(along.divisor, int):
            return None
        return most((sizes[0] * along.divisor + gain) // along.stride, 0)

    def _broadcast(self, sizes: list[Integer]) -> Integer:
        """The same sizes give the same formula, however often and in whatever order they meet."""
        atoms = frozenset[Integer]().union(*(self._broadcasts.get(size, {size}) for size in sizes))
        ordered = sorted(atoms, key=lambda size: size.serial)
        found = functools.reduce(lambda a, b: most(a, b) * least(least(a, b), 1), ordered)
        self._broadcasts[found] = atoms
        return found


def _begins_at(dim: Symbol, value: Value) -> bool:
    """Whether a size first appears in this value, so that all that has the size comes after it."""
    earlier = (other for x in value.inputs for other in (*(x.type.shape or ()), *(x.type.elements or ())))
    return dim == Symbol(dim.unknowns[:1]) and dim not in earlier
