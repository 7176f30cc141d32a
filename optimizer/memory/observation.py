"""Runs a model on real inputs, to learn the sizes, branches and loop lengths that depend on data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np

from ...graph import Error, Module, Node, TensorType, Value
from ...graph.tensors import dtypes
from ...graph.tensors.dtypes import Array
from ..runtime.errors import RunError
from ..runtime.planning.plan import Kind, Step
from ..runtime.session import Session
from .containers import MAX_ROWS
from .size_interpreter import CUT_SHORT, MAX_PUSHING_STEPS, Observed, Walk

MAX_OBSERVED_STEPS = 2 * MAX_PUSHING_STEPS  # more than a walk follows


def observe(
    module: Module, guessing: Walk, fed: Mapping[Value, TensorType], fetches: Iterable[Value], targets: Iterable[Node]
) -> Observed | None:
    """What each node gave in one run. None if the walk guessed nothing, or if the model cannot be run on `fed`."""
    arrays = {_full_name(value): found.constant for value, found in fed.items()}
    if not guessing.assumptions.keys() - {CUT_SHORT} or not arrays or any(item is None for item in arrays.values()):
        return None
    session = _ObservedSession(module)
    try:
        session.run(list(map(_full_name, fetches)), arrays, targets=[f"^{node.name}" for node in targets])
    except Error:  # an op has no kernel, or a variable no value
        return session.observed if session.steps > MAX_OBSERVED_STEPS else None
    return session.observed


class _ObservedSession(Session):
    """A session with variables of its own, so that the run changes nothing outside it."""

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._observers = [self]
        self.observed: dict[str, list[list[TensorType | None]]] = {}
        self.steps = 0

    def started(self, step: Step) -> None:
        self.steps += 1
        if self.steps > MAX_OBSERVED_STEPS:
            raise RunError("The run is too long to follow.")

    def finished(self, step: Step, scope: str, inputs: list[Any], outputs: list[Any]) -> None:
        if step.kind is Kind.KERNEL:
            self.observed.setdefault(scope + step.node.name, []).append(list(map(_type, outputs)))


def _type(output: Any) -> TensorType | None:
    """With its values, if they may be sizes, indices or predicates, or if they are strings."""
    array = cast(Array, output)
    if not isinstance(output, np.ndarray) or dtypes.is_handle(array.dtype):
        return None
    is_small = array.size <= (MAX_ROWS if dtypes.is_integer(array.dtype) else 1)
    if is_small or array.dtype == dtypes.STRING:
        return TensorType.of_array(array.copy())
    return TensorType(array.dtype, array.shape)


def _full_name(value: Value) -> str:
    """With its port, so that no signature's key is taken for it."""
    return f"{value.node.name}:{value.index}"
