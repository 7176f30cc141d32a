"""A graph of nodes: the main one of a module, or the body of a function."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from ..errors import GraphError, suggestion
from ..registry.attr_value import Attrs
from ..registry.op import Op
from ..tensors.dtypes import INT32
from . import edits
from .control_deps import reads_from
from .frames import Frames
from .node import DO_NOT_REMOVE, PLACEMENT_ATTRS, Node, Value
from .replace import replace
from .shape_inference.infer import Types
from .topological import Order

if TYPE_CHECKING:
    import networkx

    from .module import Module

MAX_UNKNOWN_OUTPUTS = 65_536
MAX_LATER_OUTPUTS = 2_000_000  # a few bytes of a file can ask for any number


class Graph:
    """`replace` is the safe way to rewrite. The other edits do just what they say, right or wrong."""

    def __init__(self, module: Module, name: str = "") -> None:
        self.module = module
        self.name = name  # the function's; empty for the main graph
        self.journal = module.journal
        self.nodes: dict[str, Node] = {}
        self.by_op: dict[str, dict[Node, None]] = {}
        # Names known outside the graph, each with the ports that may be fetched: None for all of them.
        self.preserved: dict[str, set[int] | None] = {}
        self.unplaced: set[Node] = set()  # made by a Builder and not yet given to `replace`
        self.types = Types(self)
        self.frames = Frames(self)
        self._suffixes: dict[str, int] = {}
        self._order = Order(self)

    def __iter__(self) -> Iterator[Node]:
        """A snapshot, so the graph may be edited meanwhile. Check `alive` on a node that may have gone since."""
        return iter(list(self.nodes.values()))

    def __len__(self) -> int:
        return len(self.nodes)

    def __contains__(self, name: str) -> bool:
        return name in self.nodes

    def __getitem__(self, name: str) -> Node:
        node = self.nodes.get(name)
        if node is None:
            raise GraphError(f"The graph has no node {name!r}.{suggestion(name, self.nodes)}")
        return node

    def value(self, name: str) -> Value:
        """The tensor `node:port`; a bare `node` is its port 0."""
        node_name, port = split_name(name)
        node = self[node_name]
        value = output(node, port or 0)
        if value is None:
            raise GraphError(f"There is no tensor {name!r}: {node!r} has {len(node.outputs)} output(s).")
        return value

    def find(self, *ops: str) -> list[Node]:
        """A snapshot of the nodes with any of these ops."""
        return [node for op in ops for node in self.by_op.get(op, ())]

    def has(self, *ops: str) -> bool:
        return any(map(self.by_op.get, ops))

    def order(self) -> list[Node]:
        """A snapshot of the nodes, each after its sources. Cheap to ask for again after a few edits."""
        return self._order.current()

    def preserve(self, node: Node, ports: Iterable[int] | None = ()) -> None:
        known = self.preserved.get(node.name, set())
        self.preserved[node.name] = None if ports is None or known is None else {*known, *ports}

    def unique_name(self, wanted: str) -> str:
        name = wanted
        while name in self.nodes or name in self.preserved:
            self._suffixes[wanted] = suffix = self._suffixes.get(wanted, 0) + 1
            name = f"{wanted}_{suffix}"
        return name

    def replace(self, node: Node, value: Value | Sequence[Value | None]) -> bool:
        """Make everything that needs `node` use `value` instead (one per output; None for an unused one).

        The node goes, and so does whatever only it needed. Its name stays where it is preserved, and whatever it waited
        for is still waited for. Where that cannot be done safely, nothing changes and the answer is False.
        """
        return replace(node, [value] if isinstance(value, Value) else value)

    def to_networkx(self) -> networkx.MultiDiGraph[str]:
        """A copy for analysis. Nodes have `op` and `device`; edges have `port` and `position`, both -1 if control."""
        import networkx

        copy: networkx.MultiDiGraph[str] = networkx.MultiDiGraph()
        copy.add_nodes_from((node.name, {"op": node.op, "device": node.device}) for node in self)
        for node in self:
            for position, value in enumerate(node.inputs):
                copy.add_edge(value.node.name, node.name, port=value.index, position=position)
            for source in node.controls:
                copy.add_edge(source.name, node.name, port=-1, position=-1)
        return copy

    def make(self, name: str, info: Op, attrs: Attrs, device: str = "", extra: bytes = b"") -> Node:
        """A node that is not yet in the graph."""
        node = Node(self, next(self.module.serials), name, info.name, info, attrs, device, extra)
        count = _output_count(node, info, attrs)
        node.outputs = (Value(node, 0),) if count == 1 else _resized(node, count)
        return node

    def insert(self, node: Node) -> Node:
        if node.name in self.nodes:
            raise GraphError(f"Two nodes are named {node.name!r}.")
        self.journal.apply(edits.presence, node, None, True)
        return node

    def add(
        self,
        name: str,
        op: str,
        inputs: Sequence[Value] = (),
        attrs: Attrs | None = None,
        controls: Iterable[Node] = (),
        device: str = "",
    ) -> Node:
        """Add a node under an unused name like `name`. Attributes that follow from the inputs are filled in."""
        info = self.module.op_info(op)
        node = self.make(self.unique_name(name), info, _completed(info, inputs, attrs), device)
        node.inputs = tuple(inputs)
        node.controls = dict.fromkeys(controls, 1) or node.controls
        return self.insert(node)

    def remove(self, node: Node) -> None:
        """Its consumers must be gone, or go before the rewrite ends."""
        self.journal.apply(edits.presence, node, None, False)

    def remove_unused(self, nodes: Iterable[Node]) -> None:
        """Remove those of the nodes that are pure and that nothing needs, then their sources likewise."""
        pending = list(nodes)
        while pending:
            node = pending.pop()
            if node.alive and not node.control_users and not node.is_read and node.pure and not node.preserved:
                self.remove(node)
                pending += node.sources()

    def set_input(self, node: Node, position: int, value: Value) -> None:
        if node.inputs[position] is not value:
            self.journal.apply(edits.one_input, node, position, value)

    def set_inputs(self, node: Node, values: Iterable[Value]) -> None:
        values = tuple(values)
        if values != node.inputs:
            self.journal.apply(edits.all_inputs, node, None, values)

    def replace_uses(self, old: Value, new: Value) -> None:
        """Make the readers of one value read another."""
        for reader, position in old.uses:
            self.set_input(reader, position, new)

    def add_control(self, node: Node, source: Node) -> None:
        """Make `node` wait for `source`, unless it does already."""
        if source not in node.controls and not reads_from(node, source):
            self.journal.apply(edits.control, node, source, 1)

    def set_control(self, node: Node, source: Node, count: int) -> None:
        """Make `node` list `source` as a control input this many times."""
        if node.controls.get(source, 0) != count:
            self.journal.apply(edits.control, node, source, count)

    def remove_control(self, node: Node, source: Node) -> None:
        self.set_control(node, source, 0)

    def update(
        self, node: Node, *, name: str | None = None, attrs: Attrs | None = None, device: str | None = None
    ) -> None:
        if name is not None and name != node.name and name in self.nodes:
            raise GraphError(f"Two nodes are named {name!r}.")
        new_attrs = node.attrs if attrs is None else attrs
        outputs = _resized(node, _output_count(node, node.info, new_attrs)) if node.info.op_def else node.outputs
        new_device = node.device if device is None else device
        new = edits.Definition(name or node.name, node.info, new_attrs, new_device, node.extra, outputs)
        self.journal.apply(edits.definition, node, None, new)

    def morph(self, node: Node, op: str, inputs: Sequence[Value] = (), attrs: Attrs | None = None) -> None:
        """Give a node another op and inputs. It keeps its name, placement, control edges and readers."""
        info = self.module.op_info(op)
        new_attrs = _completed(info, inputs, attrs)
        stored = node.attrs.stored
        if kept := {name: stored[name] for name in stored if name in PLACEMENT_ATTRS or name == DO_NOT_REMOVE}:
            new_attrs = new_attrs.updated(kept)
        outputs = _resized(node, _output_count(node, info, new_attrs))
        self.set_inputs(node, inputs)
        self.journal.apply(
            edits.definition, node, None, edits.Definition(node.name, info, new_attrs, node.device, b"", outputs)
        )


def split_name(name: str) -> tuple[str, int | None]:
    """`node:port` as the node's name and the port, if one is written."""
    node, colon, port = name.rpartition(":")
    return (node, int(port)) if colon and port.isascii() and port.isdigit() and len(port) < 10 else (name, None)


def output(node: Node, port: int) -> Value | None:
    """An unknown op has as many outputs as anyone asks for."""
    if not node.info.known and len(node.outputs) <= port < MAX_UNKNOWN_OUTPUTS:
        node.outputs = _resized(node, port + 1)
    return node.outputs[port] if port < len(node.outputs) else None


def _resized(node: Node, count: int) -> tuple[Value, ...]:
    module = node.graph.module
    module.later_outputs += max(count - max(len(node.outputs), 1), 0)
    if module.later_outputs > MAX_LATER_OUTPUTS:
        raise GraphError(f"With {node!r}, nodes with several outputs have over {MAX_LATER_OUTPUTS:,} of them.")
    return (*node.outputs[:count], *(Value(node, port) for port in range(len(node.outputs), count)))


def _output_count(node: Node, info: Op, attrs: Attrs) -> int:
    try:
        return info.op_def.output_count(attrs) if info.op_def else info.outputs
    except GraphError as error:
        raise GraphError(f"{node!r} is invalid: {error}.") from None


def _completed(info: Op, inputs: Sequence[Value], attrs: Attrs | None) -> Attrs:
    given = Attrs(attrs.stored if attrs else {}, info.defaults)
    if not (info.op_def and (inputs or info.op_def.inputs)):
        return given
    try:
        implied = info.op_def.implied_attrs([value.dtype for value in inputs], Attrs(given.stored))
    except GraphError as error:
        raise GraphError(f"Cannot make a {info.name}: {error}.") from None
    if info.name == "Fill" and implied.get("index_type") == INT32:
        del implied["index_type"]  # it is the default, and TensorFlow before 1.6 refuses the attribute
    return info.attrs(implied).updated(given.stored)
