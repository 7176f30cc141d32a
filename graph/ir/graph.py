"""A graph of nodes: the main one of a module, or the body of a function."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from ..errors import GraphError, suggestion
from ..registry.attr_value import Attrs
from ..registry.op import Op
from . import edits
from .control_deps import control_pivot, is_pivot_of, needs_pivot, reads_from
from .frames import Frames
from .journal import Changes, Step
from .node import ENTERS, NO_EDGES, Node, Value, WideInputs
from .node_attrs import carried_over, completed, constant_attrs, encoded
from .replace import replace
from .restraints import Restraints
from .shape_inference.infer import Types
from .topological import Order

if TYPE_CHECKING:
    import networkx

    from .module import Module

MAX_UNKNOWN_OUTPUTS = 65_536
MAX_LATER_OUTPUTS = 2_000_000  # a few bytes of a file can ask for any number


class Graph:
    """A mutable graph. `replace` is the safe way to say that two values are equal; other edits do just what they say.

    Every edit is journaled. Attributes are plain Python values, and those that the inputs imply are filled in.
    """

    def __init__(self, module: Module, name: str = "") -> None:
        self.module = module
        self.name = name  # the function's; empty for the main graph
        self.journal = module.journal
        self.nodes: dict[str, Node] = {}
        self.by_op: dict[str, dict[Node, None]] = {}
        # Names known outside the graph, each with the ports that may be fetched: None for all of them.
        self.preserved: dict[str, set[int] | None] = {}
        # Made by a Builder and not yet given to `replace`; each with the node whose name it is to keep, if any.
        self.unplaced: dict[Node, Node | None] = {}
        self.edited: list[Node] = []  # the node of each edit or undoing, for `changes`
        self.wide_inputs: dict[Node, WideInputs] = {}
        self.types = Types(self)
        self.frames = Frames(self)
        self._suffixes: dict[str, int] = {}
        self._order = Order(self)

    def __iter__(self) -> Iterator[Node]:
        """Iterate over a snapshot, so the graph may be edited meanwhile. Check `alive` on a node that may be gone."""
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

    @property
    def restraints(self) -> Restraints:
        """What the runtimes that may read the result need the running pass to leave alone."""
        return self.module.restraints.of(self)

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

    def rewrite(self, name: str = "", node: Node | None = None) -> Step:
        """A context manager that makes one named step of the edits inside it. `node` is what the step is about."""
        return Step(self.journal, name, node)

    def changes(self) -> Changes:
        """A cursor that gives the nodes that are edited from now on."""
        return Changes(self.edited)

    def add(
        self,
        op: str,
        inputs: Iterable[Value] = (),
        *,
        name: str | None = None,
        attrs: Mapping[str, Any] | None = None,
        device: str | None = None,
        controls: Iterable[Node | Value] = (),
    ) -> Node:
        """Add a node of any op. A name that is taken gets a suffix."""
        info, inputs = self.module.known_op(op), self.own_values(op, inputs)
        with self.rewrite():
            pivots = list(map(self._pivot, controls))
            self._bring_constants_into_loop(inputs)
            return self.build(name or op, op, inputs, encoded(info, attrs or {}), pivots, device or "")

    def constant(
        self, array: Any, *, name: str | None = None, device: str | None = None, controls: Iterable[Node | Value] = ()
    ) -> Value:
        """Add a Const that holds an array or a Tensor. Python numbers become int32 and float32."""
        return self.add("Const", name=name, attrs=constant_attrs(array), device=device, controls=controls).outputs[0]

    def copy(
        self,
        node: Node,
        inputs: Iterable[Value] | None = None,
        *,
        name: str | None = None,
        device: str | None = None,
        controls: Iterable[Node | Value] | None = None,
    ) -> Node:
        """Add a node with the op and attributes of `node`, which may be in another graph. None keeps the original's."""
        values = self.own_values(node.op, node.inputs if inputs is None else inputs)
        attrs = node.attrs
        if [value.dtype for value in values] != [value.dtype for value in node.inputs]:
            attrs = completed(node.info, values, Attrs(), attrs)
        with self.rewrite():
            device = node.device if device is None else device
            copy = self.make(self.unique_name(name or node.name), node.info, attrs, device, node.extra)
            if not node.info.known:
                output(copy, max(len(node.outputs) - 1, 0))
            copy.inputs = values
            copy.controls = (
                dict.fromkeys(map(self._pivot, node.controls if controls is None else controls), 1) or NO_EDGES
            )
            return self.insert(copy)

    def update(
        self,
        node: Node,
        *,
        op: str | None = None,
        inputs: Iterable[Value] | None = None,
        attrs: Mapping[str, Any] | None = None,
        remove_attrs: str | Iterable[str] = (),
        name: str | None = None,
        device: str | None = None,
    ) -> None:
        """Change a node in place; it keeps its readers and control edges. `attrs` is merged into those that it has.

        Under a new `op` it keeps its placement, and the attributes that the new op has too.
        """
        self._require(node)
        info = node.info if op is None else self.module.known_op(op) if op != node.op else self.module.op_info(op)
        values = node.inputs if inputs is None else self.own_values(info.name, inputs)
        kept = carried_over(node, info, [remove_attrs] if isinstance(remove_attrs, str) else list(remove_attrs))
        given = encoded(info, attrs or {}, kept.stored)
        new = kept.updated(given.stored) if inputs is None and op is None else completed(info, values, given, kept)
        same = new.stored == node.attrs.stored and info is node.info
        with self.rewrite(node=node):
            self._bring_constants_into_loop(() if inputs is None else values)
            if not same or name not in (None, node.name) or device not in (None, node.device):
                self.redefine(node, info=info, attrs=None if same else new, name=name, device=device)
            self.set_inputs(node, values)

    def set_input(self, node: Node, position: int, value: Value) -> None:
        if not -len(node.inputs) <= position < len(node.inputs):
            raise GraphError(f"{node!r} has {len(node.inputs)} input(s), and none at position {position}.")
        if node.inputs[position] is not value:
            self._require(node)
            self.own_values(node.op, [value])
            with self.rewrite(node=node):
                self.journal.apply(edits.one_input, node, position % len(node.inputs), value)

    def replace_uses(self, old: Value, new: Value, *, where: Callable[[Node, int], object] | None = None) -> None:
        """Make the readers of `old` read `new`, except `new`'s own node. `where(node, position)` chooses among them."""
        self.own_values("reader", [old, new])
        if old is new or not old.readers:
            return
        with self.rewrite(node=old.node):
            for reader, position in old.uses:
                if reader is not new.node and (where is None or where(reader, position)):
                    self.journal.apply(edits.one_input, reader, position, new)

    def add_control(self, node: Node, on: Node | Value) -> None:
        """Make `node` wait for `on`, unless it does already. A Value tells which side of a Switch is meant."""
        self._require(node)
        with self.rewrite(node=node):
            source = self._pivot(on)
            if source not in node.controls and not reads_from(node, source):
                self.journal.apply(edits.control, node, source, 1)

    def remove_control(self, node: Node, on: Node | Value) -> None:
        """Of a Value, this removes whichever control input stands for it."""
        sources = [on] if isinstance(on, Node) else [source for source in node.controls if is_pivot_of(source, on)]
        with self.rewrite(node=node):
            for source in sources:
                self.set_control(node, source, 0)

    def move_controls(self, old: Node, new: Node | Value | Iterable[Node | Value]) -> None:
        """Make the nodes that wait for `old` wait for `new` instead: one node or value, or any number of them."""
        if not old.control_users:
            return
        with self.rewrite(node=old):
            sources = list(map(self._pivot, [new] if isinstance(new, Node | Value) else new))
            for user in [user for user in old.control_users if user not in sources]:
                self.set_control(user, old, 0)
                for source in sources:
                    self.add_control(user, source)

    def remove(self, nodes: Node | Iterable[Node]) -> None:
        """Remove a node, or several that may need each other. It refuses any that is preserved or still needed."""
        going = dict.fromkeys([nodes] if isinstance(nodes, Node) else nodes)
        for node in going:
            self._require(node)
            if node.preserved:
                raise GraphError(f"{node!r} cannot be removed: it is preserved.")
            for consumer in node.consumers():
                if consumer not in going:
                    raise GraphError(f"{node!r} cannot be removed: {consumer.name!r} still needs it.")
        with self.rewrite(node=nodes if isinstance(nodes, Node) else None):
            for node in going:
                self.discard(node)

    def remove_unused(self, nodes: Iterable[Node]) -> None:
        """Remove those of the nodes that are pure and that nothing needs, then their sources likewise."""
        pending = list(nodes)
        with self.rewrite():
            while pending:
                node = pending.pop()
                if node.alive and not node.control_users and not node.is_read and node.pure and not node.preserved:
                    self.journal.apply(edits.presence, node, None, False)
                    pending += node.sources()

    # The rest is private: the unchecked edits on which those above, the loaders and `replace` are built.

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

    def build(
        self, name: str, op: str, inputs: Sequence[Value], attrs: Attrs, controls: Iterable[Node] = (), device: str = ""
    ) -> Node:
        info = self.module.op_info(op)
        node = self.make(self.unique_name(name), info, completed(info, inputs, attrs), device)
        node.inputs = tuple(inputs)
        node.controls = dict.fromkeys(controls, 1) or NO_EDGES
        return self.insert(node)

    def discard(self, node: Node) -> None:
        """Take a node out, unchecked. Its consumers must be gone, or go before the step ends."""
        self.journal.apply(edits.presence, node, None, False)

    def set_inputs(self, node: Node, values: Iterable[Value]) -> None:
        values = tuple(values)
        if values != node.inputs:
            self.journal.apply(edits.all_inputs, node, None, values)

    def set_control(self, node: Node, source: Node, count: int) -> None:
        """Make `node` list `source` as a control input this many times."""
        if node.controls.get(source, 0) != count:
            self.journal.apply(edits.control, node, source, count)

    def redefine(
        self,
        node: Node,
        *,
        info: Op | None = None,
        attrs: Attrs | None = None,
        name: str | None = None,
        device: str | None = None,
        extra: bytes | None = None,
    ) -> None:
        """Replace any of a node's fields but its edges."""
        if name is not None and name != node.name and name in self.nodes:
            raise GraphError(f"Two nodes are named {name!r}.")
        info, attrs = info or node.info, node.attrs if attrs is None else attrs
        outputs = _resized(node, _output_count(node, info, attrs)) if info.known else node.outputs
        device = node.device if device is None else device
        extra = (node.extra if info is node.info else b"") if extra is None else extra
        new = edits.Definition(name or node.name, info, attrs, device, extra, outputs)
        self.journal.apply(edits.definition, node, None, new)

    def own_values(self, op: str, values: Iterable[Value]) -> tuple[Value, ...]:
        """The inputs for a node of this op, checked to be in this graph."""
        values = tuple(values)
        for value in values:
            if type(value) is not Value or not value.node.alive or value.node.graph is not self:
                raise GraphError(f"The inputs of a {op} must be values of the same graph, not {value!r}.")
        return values

    def _require(self, node: Node) -> Node:
        if not isinstance(cast(object, node), Node) or not node.alive or node.graph is not self:
            raise GraphError(f"{node!r} is not a node of this graph.")
        return node

    def _pivot(self, on: Node | Value) -> Node:
        if isinstance(on, Value):
            self._require(on.node)
            return control_pivot(on)
        return self._require(on)

    def _bring_constants_into_loop(self, inputs: Sequence[Value]) -> None:
        """Give new Consts a control input in their reader's Enter/Exit loop. Without one they are outside it."""
        if not self.has(*ENTERS):
            return
        inside = [value for value in inputs if self.frames.of_outputs(value.node)]
        for value in inputs if inside else ():
            if value.op == "Const" and not (value.node.controls or value.readers or value.node.preserved):
                self.add_control(value.node, min(inside, key=needs_pivot))


def split_name(name: str) -> tuple[str, int | None]:
    """`node:port` as the node's name and the port, if one is written."""
    node, colon, port = name.rpartition(":")
    return (node, int(port)) if colon and port.isascii() and port.isdigit() and len(port) < 10 else (name, None)


def output(node: Node, port: int) -> Value | None:
    """The node's output at a port, or None. An unknown op gets as many outputs as are asked for."""
    if not node.info.known and len(node.outputs) <= port < MAX_UNKNOWN_OUTPUTS:
        node.outputs = _resized(node, port + 1)
    return node.outputs[port] if port < len(node.outputs) else None


def _resized(node: Node, count: int) -> tuple[Value, ...]:
    if count == len(node.outputs):
        return node.outputs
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
