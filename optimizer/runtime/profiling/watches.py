"""Debug watches and observers: ways to see a run's values without changing it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
from attrs import field, frozen

from ....graph import Module, Value
from ....graph.errors import listing
from ....graph.metadata import endpoints
from ....graph.ops.array.const_identity import nan_count
from ....graph.ops.common.resources import Variable
from ....graph.tensors import dims, dtypes
from ....graph.tensors.dims import Shape
from ....graph.tensors.dtypes import Array, DType
from ...config.arguments import as_names
from ..errors import RunError
from ..kernels import DEAD
from ..planning.plan import Kind, Step

_DEBUG_OPS: dict[str, Callable[[Array], Array]] = {"DebugIdentity": np.copy, "DebugNanCount": nan_count}


@frozen
class Watch:
    """Asks for a report from each of `ops` whenever a node gives a value on this output."""

    node: str
    slot: int = 0
    ops: tuple[str, ...] = field(default=("DebugIdentity",), converter=as_names)


@frozen
class Uninitialized:
    """Stands for the value of a variable that has none yet."""

    dtype: DType
    shape: Shape | None

    def __str__(self) -> str:
        return f"uninitialized {dtypes.name(self.dtype)}{dims.describe(self.shape)}"


@frozen(eq=False)
class Report:
    node: str
    slot: int
    position: int  # of the op in its watch
    op: str
    value: Array | Uninitialized

    @property
    def name(self) -> str:
        """The report's name, as TensorFlow writes it."""
        return f"__dbg_{self.node}:{self.slot}_{self.position}_{self.op}"


NodeObserver: TypeAlias = Callable[[str, bool], object]  # a node's name, and whether it had outputs
ValueObserver: TypeAlias = Callable[[str, int, Array | Uninitialized, bool], object]  # node, slot, value, reference


class Watcher:
    """Collects one run's reports."""

    def __init__(self, module: Module, watches: Iterable[Watch | str]) -> None:
        self.reports: list[Report] = []
        self._ops: dict[Value, list[str]] = {}
        self._fed: set[Value] = set()
        for watch in watches:
            value = endpoints.find_output(module, watch if isinstance(watch, str) else f"{watch.node}:{watch.slot}")
            if not isinstance(value, Value):
                raise RunError(f"{value!r} has no output to watch.")
            ops = ("DebugIdentity",) if isinstance(watch, str) else watch.ops
            if unknown := [op for op in ops if op not in _DEBUG_OPS]:
                raise RunError(f"There is no debug op {unknown[0]!r}. There are {listing(_DEBUG_OPS)}.")
            self._ops.setdefault(value, []).extend(ops)

    def fed(self, value: Value, array: Array) -> None:
        self._fed.add(value)
        self._report(value, array)

    def started(self, step: Step) -> None:
        """There is nothing to see yet."""

    def finished(self, step: Step, scope: str, inputs: list[Any], outputs: list[Any]) -> None:
        if step.kind is not Kind.TRANSFER:
            for value, output in zip(step.node.outputs, outputs, strict=True):
                if output is not DEAD and value not in self._fed:
                    self._report(value, output)

    def _report(self, value: Value, output: Array | Variable) -> None:
        for position, op in enumerate(self._ops.get(value, ())):
            self.reports.append(Report(value.node.name, value.index, position, op, _seen(output, _DEBUG_OPS[op])))


@frozen
class Observers:
    on_node: NodeObserver | None
    on_value: ValueObserver | None

    def started(self, step: Step) -> None:
        """There is nothing to see yet."""

    def finished(self, step: Step, scope: str, inputs: list[Any], outputs: list[Any]) -> None:
        if step.kind is Kind.TRANSFER:
            return
        name = scope + step.node.name
        for slot, output in enumerate(outputs):
            if self.on_value and output is not DEAD:
                self.on_value(name, slot, _seen(output, np.copy), isinstance(output, Variable))
        if self.on_node:
            self.on_node(name, bool(outputs))


def _seen(output: Array | Variable, look: Callable[[Array], Array]) -> Array | Uninitialized:
    if not isinstance(output, Variable):
        return look(output)
    return Uninitialized(output.dtype, output.shape) if output.value is None else look(output.value)
