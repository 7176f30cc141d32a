"""Nodes and the values that they produce. Both are changed only through their Graph, which keeps the journal."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple, cast

from attrs import define

from ..registry.attr_value import Attrs
from ..registry.op import Effects, Op
from ..tensors import dims, dtypes
from ..tensors.dtypes import Array, DType
from ..tensors.tensor import Tensor
from ..tensors.tensor_type import TensorType

if TYPE_CHECKING:
    from .graph import Graph

# Edges map a node to how often it occurs. All nodes without any share this one.
NO_EDGES: Mapping[Node, int] = MappingProxyType({})

TWO_WAY = frozenset({"Switch", "RefSwitch"})
SWITCHES = TWO_WAY | {"_SwitchN"}
MERGES = frozenset({"Merge", "RefMerge", "_XlaMerge"})
ENTERS = frozenset({"Enter", "RefEnter"})
EXITS = frozenset({"Exit", "RefExit"})
NEXT_ITERATIONS = frozenset({"NextIteration", "RefNextIteration"})
FRAME_OPS = ENTERS | EXITS | NEXT_ITERATIONS
IFS = frozenset({"If", "StatelessIf"})
CASES = frozenset({"Case", "StatelessCase"})
WHILES = frozenset({"While", "StatelessWhile"})
BRANCHINGS = IFS | CASES
CALLS = ("PartitionedCall", "StatefulPartitionedCall")
VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")
PLACEHOLDERS = frozenset({"Placeholder", "PlaceholderV2"})

# These attributes say where and how a node runs, whatever its op, so its replacement inherits them.
PLACEMENT_ATTRS = frozenset(
    {"_class", "_XlaCompile", "_XlaScope", "_tpu_replicate", "_replication_info", "_xla_outside_compilation"}
)
DO_NOT_REMOVE = "_grappler_do_not_remove"
COLOCATION = "loc:@"  # an entry of `_class` is this and a node's name
WIDE = 256  # inputs; see WideInputs


class Use(NamedTuple):
    node: Node
    position: int


@define(eq=False, repr=False, weakref_slot=False)
class Node:
    graph: Graph
    serial: int  # unique in the module
    name: str
    op: str
    info: Op
    attrs: Attrs
    device: str = ""
    extra: bytes = b""  # the NodeDef's other fields; for a function's argument or result, its ArgDef
    inputs: tuple[Value, ...] = ()
    outputs: tuple[Value, ...] = ()
    controls: Mapping[Node, int] = NO_EDGES  # what it waits for
    control_users: Mapping[Node, int] = NO_EDGES  # what waits for it
    alive: bool = False  # whether it is in the graph

    @property
    def preserved(self) -> bool:
        """Whether something outside the graph knows it by name."""
        return self.name in self.graph.preserved

    @property
    def fed(self) -> bool:
        outputs = self.outputs
        if len(outputs) == 1:
            return outputs[0].fed
        return bool(outputs) and any(value.fed for value in outputs)

    @property
    def effects(self) -> Effects:
        """Its op's effects; for a call, those of the functions that it runs."""
        effects = self.info.effects
        return self.graph.module.effects_of_call(self) if effects is Effects.CALLS else effects

    @property
    def pure(self) -> bool:
        return self.info.pure or (self.info.effects is Effects.CALLS and self.effects is Effects.NONE)

    @property
    def is_read(self) -> bool:
        outputs = self.outputs
        if len(outputs) == 1:
            return bool(outputs[0].readers)
        return bool(outputs) and any(value.readers for value in outputs)

    def sources(self) -> list[Node]:
        """The nodes behind its data inputs, then its control inputs. One may occur several times."""
        sources: list[Node] = []
        for value in self.inputs:  # quicker than a comprehension, for so few
            sources.append(value.node)
        if self.controls:
            sources += self.controls
        return sources

    def consumers(self) -> list[Node]:
        """The node's readers, then its control users, each once."""
        outputs = self.outputs
        if not outputs:
            return [*self.control_users]
        if len(outputs) == 1 and not self.control_users:
            return [*outputs[0].readers]
        found: dict[Node, int] = {}
        for value in outputs:
            found.update(value.readers)
        found.update(self.control_users)
        return list(found)

    def callees(self) -> list[str]:
        """The names of the functions that it mentions."""
        if not self.info.may_call:
            return []
        direct = [self.op] if self.op in self.graph.module.functions else []
        return direct + [ref.name for ref in self.attrs.functions()]

    def colocated(self) -> list[Node]:
        """The nodes of its graph whose device its `_class` tells it to share."""
        entries = self.attrs["_class"] if "_class" in self.attrs.stored else None
        listed = cast("list[object]", entries) if isinstance(entries, list) else []
        names = [str(entry).removeprefix(COLOCATION) for entry in listed]
        return [self.graph.nodes[name] for name in names if name in self.graph.nodes]

    def __repr__(self) -> str:
        return f"{self.op} {self.name!r}"


@define(eq=False, repr=False, weakref_slot=False, match_args=False)
class Value:
    """One output of a node. `case Value("Mul", [x, y])` matches its producer's op and inputs."""

    __match_args__ = ("op", "inputs")

    node: Node
    index: int
    readers: Mapping[Node, int] = NO_EDGES
    fed: bool = False  # whether the user may supply it, so that its producer says nothing about it

    @property
    def name(self) -> str:
        """The name as a NodeDef's input spells it: `x` for port 0, else `x:1`."""
        return f"{self.node.name}:{self.index}" if self.index else self.node.name

    @property
    def op(self) -> str:
        """The producer's op. A value that may be fed passes for a Placeholder, so no pattern sees through it."""
        return "Placeholder" if self.fed else self.node.op

    @property
    def inputs(self) -> tuple[Value, ...]:
        return () if self.fed else self.node.inputs

    @property
    def uses(self) -> list[Use]:
        uses: list[Use] = []
        for reader, count in self.readers.items():
            if wide := WideInputs.of(reader):
                uses += [Use(reader, at) for at in sorted(wide.positions[self])]
                continue
            position = -1
            for _ in range(count):
                position = reader.inputs.index(self, position + 1)
                uses.append(Use(reader, position))
        return uses

    @property
    def read_once(self) -> bool:
        """Whether one input reads it and nothing else needs its producer, which will go when that reader does."""
        node = self.node
        if len(self.readers) != 1 or sum(self.readers.values()) != 1 or node.control_users or node.preserved:
            return False
        return all(other is self or not other.readers for other in node.outputs)

    @property
    def fetched(self) -> bool:
        ports = self.node.graph.preserved.get(self.node.name, ())
        return ports is None or self.index in ports

    @property
    def dtype(self) -> DType | None:
        """The element type. For an op without an OpDef, the shape rule or the readers tell it; else it is None."""
        node = self.node
        if op_def := node.info.op_def:
            return op_def.output_dtypes(node.attrs)[self.index]
        dtype = self.type.dtype
        return self._dtype_as_read() if dtype is None else dtype

    @property
    def type(self) -> TensorType:
        return self.node.graph.types.of(self)

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        """The shape, with None for an unknown dimension or rank. To prove two shapes equal, use `type.shape`."""
        shape = self.type.shape
        return None if shape is None else tuple(map(dims.known, shape))

    @property
    def tensor(self) -> Tensor | None:
        """The undecoded value of a Const."""
        node = self.node
        return node.attrs.tensor("value") if node.op == "Const" and not self.fed else None

    @property
    def constant(self) -> Array | None:
        """The value of a Const, read-only."""
        tensor = self.tensor
        return None if tensor is None or dtypes.is_handle(tensor.dtype) else tensor.array()

    @property
    def is_reference(self) -> bool:
        op_def = self.node.info.op_def
        if op_def is None or not op_def.gives_references:
            return False
        outputs = op_def.output_arguments(self.node.attrs) if op_def.has_output_lists else op_def.outputs
        return outputs[self.index].is_reference

    def _dtype_as_read(self) -> DType | None:
        for reader, position in self.uses:
            taken = reader.info.op_def.input_dtypes(reader.attrs) if reader.info.op_def else []
            if position < len(taken) and taken[position] is not None:
                return taken[position]
        return None

    def __repr__(self) -> str:
        return f"{self.node.op} {self.name!r}"


class WideInputs:
    """The inputs of a node that has many, in a form that lets them be replaced one by one in linear time."""

    def __init__(self, node: Node) -> None:
        self._node, self.values = node, list(node.inputs)
        self.positions: dict[Value, set[int]] = {}
        for position, value in enumerate(self.values):
            self.positions.setdefault(value, set()).add(position)

    @staticmethod
    def of(node: Node) -> WideInputs | None:
        known = node.graph.wide_inputs
        if node not in known and len(node.inputs) > WIDE:
            known[node] = WideInputs(node)
        return known.get(node)

    def put(self, position: int, value: Value) -> Value:
        """Set one input, and return the value that was there."""
        old, self.values[position] = self.values[position], value
        self.positions[old].remove(position)
        self.positions.setdefault(value, set()).add(position)
        self._node.__class__ = _RewiredNode
        return old


class _RewiredNode(Node):
    """A wide node until its tuple of inputs is next asked for. A property on Node itself would slow every walk."""

    __slots__ = ()

    def _rebuild(self) -> tuple[Value, ...]:
        self._settle(tuple(self.graph.wide_inputs[self].values))
        return self.inputs

    def _settle(self: Node, values: tuple[Value, ...]) -> None:
        self.__class__ = Node
        self.inputs = values

    inputs = cast("tuple[Value, ...]", property(_rebuild, _settle))
