"""Which values share a buffer, and which buffers a kernel may write over."""

from __future__ import annotations

from collections.abc import Iterable

from ....graph import Effects, Node, Value
from ....graph.ir.node import SWITCHES
from ....graph.tensors import dtypes
from .prune import Selection

_HARMLESS = (Effects.NONE, Effects.RAISES, Effects.RANDOM)  # such a kernel keeps no array that it is given or gives
PERSISTENT_OPS = frozenset({"Const", "ReadVariableOp"})  # their output is a buffer that outlives the run


def aliased_input(node: Node, port: int) -> int | None:
    """The position of the input whose buffer an output shares. For a Merge, the first that it may be."""
    if node.op == "IdentityN":
        return port
    return node.info.aliases if port == 0 or node.op in SWITCHES else None


class Sharing:
    def __init__(self, selection: Selection, in_order: Iterable[Node]) -> None:
        self._origins: dict[Value, Value] = {}
        self._reusable: set[Value] = set()
        for node in in_order:
            harmless = node.info.effects in _HARMLESS and not _touches_handles(node)
            if not harmless:
                self._reusable.difference_update(map(self.origin, node.inputs))
            for value in node.outputs:
                if value in selection.fed:
                    continue
                position = aliased_input(node, value.index)
                if position is not None and position < len(node.inputs):
                    self._origins[value] = self.origin(node.inputs[position])
                elif harmless and node.op not in PERSISTENT_OPS:
                    self._reusable.add(value)
        self._reusable.difference_update(map(self.origin, selection.fetches))

    def origin(self, value: Value) -> Value:
        """The value that first had this one's buffer."""
        return self._origins.get(value, value)

    def overwritable(self, node: Node) -> list[int]:
        """The inputs that a result may overwrite, if the shape fits and its node is their buffers' last reader."""
        if not node.outputs or not node.info.pure or not node.info.in_place:
            return []
        origins, dtype = [self.origin(value) for value in node.inputs], node.outputs[0].dtype
        if dtype is None or dtype.hasobject:
            return []
        once = origins if len(set(origins)) == len(origins) else [o for o in origins if origins.count(o) == 1]
        free = self._reusable.intersection(once)
        return [at for at, origin in enumerate(origins) if origin in free and node.inputs[at].dtype == dtype]


def _touches_handles(node: Node) -> bool:
    op_def = node.info.op_def
    if op_def is None:
        return True
    return any(map(dtypes.is_handle, (*op_def.input_dtypes(node.attrs), *op_def.output_dtypes(node.attrs))))
