"""A function of a module's library."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from attrs import Factory, define, field

from ..errors import GraphError
from ..proto import schema, wire
from ..proto.messages import serialized
from ..registry.attr_value import Attrs, encode, shape_to_proto
from ..registry.op import Effects, Op
from ..registry.op_def import OpDef
from ..tensors.dims import Shape
from ..tensors.dtypes import DType
from ..tensors.tensor_type import TensorType
from . import edits
from .node import DO_NOT_REMOVE, Node, Value
from .topological import reachable

if TYPE_CHECKING:
    from .graph import Graph
    from .module import Module

BOUNDARY_OPS = ("_Arg", "_Retval")
# These matter even when nothing reads the node. A random draw does not: only its own results show its generator.
_LASTING = Effects.WRITES | Effects.RAISES | Effects.UNKNOWN
_HANDLE_ATTRS = ("_handle_dtypes", "_handle_shapes", "_resource_arg_unique_id")


@define(eq=False, repr=False, slots=False)
class Function:
    """A function. Its body has an `_Arg` node for each argument and a `_Retval` for each result, numbered by `index`.

    Those nodes are the truth about the signature. An `_Arg` has its argument's name and attributes, and `extra` of
    either is its ArgDef. A stored body is read when first asked for, since most of a SavedModel's never are.
    Edits are journaled. One that changes the signature leaves the calls for its caller to update, in the same step.
    """

    module: Module
    name: str
    op_def: schema.Message  # as stored; arguments and results are written from the body
    attrs: Attrs = field(factory=Attrs)
    control_results: Mapping[str, str] = field(factory=dict[str, str])  # each control output's node, by name
    extra: bytes = b""  # the FunctionDef's other fields
    stored: wire.Payload | None = None
    read_body: Callable[[Function], Graph | None] | None = None
    mentions: frozenset[str] = frozenset()  # for a function without a body, the names that may be its callees
    serial: int = field(init=False, default=Factory(lambda self: next(self.module.serials), takes_self=True))
    _declared_at: int | None = field(init=False, default=None)  # the length of `body.edited` at the first `declare`

    @cached_property
    def body(self) -> Graph | None:
        """The function's graph. None if it is generic or has an op without an OpDef: it is then kept as it came."""
        return self.read_body(self) if self.read_body else None

    @property
    def loaded(self) -> bool:
        return "body" in self.__dict__

    @property
    def arguments(self) -> list[Node]:
        return self._numbered("_Arg")

    @property
    def results(self) -> list[Node]:
        return self._numbered("_Retval")

    @property
    def edited_since_declared(self) -> bool:
        """Whether the body may rely on what `declare` told it."""
        return self._declared_at is not None and self._declared_at < len(self._editable().edited)

    @cached_property
    def info(self) -> Op:
        """The op info of the nodes whose op is this function's name."""
        return Op(self.name, Effects.CALLS, op_def=OpDef.from_proto(self.current_op_def()))

    def _renew_info(self) -> None:
        self.module.journal.apply(edits.cached, self, "info", None)

    def callees(self) -> list[str]:
        if self.body is None:
            return [name for name in self.module.functions if name in self.mentions]
        return self.module.callees(self.body)

    def running(self) -> dict[Node, None]:
        """The nodes that matter to a call. TensorFlow runs a stateful node even if no result needs it."""
        nodes = self.body if self.body is not None else ()
        return reachable(node for node in nodes if node.preserved or (has_lasting_effects(node) and _is_stateful(node)))

    def add_argument(self, name: str, dtype: DType) -> Value:
        """Append an argument, and return its value in the body."""
        return self._append("_Arg", name, [], dtype).outputs[0]

    def add_result(self, value: Value) -> None:
        """Append a value of the body to the results."""
        self._append("_Retval", f"result_{len(self.results)}_RetVal", [value], value.dtype)

    def keep_arguments(self, indices: Iterable[int]) -> None:
        """Remove the other arguments, which nothing may read, and renumber these."""
        arguments, kept = self.arguments, sorted(set(indices))
        with self._editable().rewrite():
            if self._keep(arguments, kept) and "_input_shapes" in self.attrs:
                shapes = self.attrs["_input_shapes"]
                self._set_input_shapes([shapes[index] for index in kept] if len(shapes) == len(arguments) else None)

    def keep_results(self, indices: Iterable[int]) -> None:
        """Remove the other results, and renumber these. The nodes that computed them stay."""
        with self._editable().rewrite():
            self._keep(self.results, sorted(set(indices)))

    def retype(self, node: Node, dtype: DType, shape: Shape | None = None) -> None:
        """Give one of `arguments` or `results` another type. `shape` replaces whatever shape was recorded for it."""
        self.retype_all({node: (dtype, None if shape is None else tuple(shape))})

    def retype_all(self, types: Mapping[Node, tuple[DType, Shape | None]]) -> None:
        """As `retype`, for many at once. One by one, the time would grow with the square of their number."""
        body = self._editable()
        arg_def = schema.message("OpDef.ArgDef")  # its other fields describe the old type
        shapes = {shape: encode([shape], "list(shape)") for shape in {shape for _, shape in types.values()}}
        with body.rewrite(node=next(iter(types), None)):
            for node, (dtype, shape) in types.items():
                if node.graph is not body or node.op not in BOUNDARY_OPS or not node.alive:
                    raise GraphError(f"{node!r} is neither an argument nor a result of the {self!r}.")
                changes = {"T": encode(dtype, "type")}
                if node.outputs and "_output_shapes" in node.attrs:
                    changes["_output_shapes"] = shapes[shape]
                extra = arg_def(name=arg_def.FromString(node.extra).name).SerializeToString()
                body.redefine(node, attrs=node.attrs.without(*_HANDLE_ATTRS).updated(changes), extra=extra)
            arguments = [node for node in types if node.outputs]
            self._change_input_shapes({node.attrs["index"]: types[node][1] for node in arguments})
            for node in arguments:
                if node.outputs[0] in body.types.given:
                    self.declare(node, TensorType(types[node][0]))
            self._renew_info()
            for graph in self.module.graphs_by_op.get(self.name, ()):
                for call in graph.find(self.name):
                    graph.redefine(call, info=self.info)

    def declare(self, argument: Node, given: TensorType, *, quietly: bool = False) -> None:
        """Tell shape inference what every call passes for an argument. Nothing of this is saved.

        It counts as a change, so that passes look at the body again, unless it is made `quietly`.
        """
        body, value = self._editable(), argument.outputs[0]
        if given == body.types.given.get(value, TensorType(value.dtype)):
            return
        if self._declared_at is None:
            self._declared_at = len(body.edited)
        if quietly:
            body.types.declare(value, given)
            return
        with body.rewrite():
            body.journal.apply(_declaration, body, value, given)

    def update_attrs(self, attrs: Mapping[str, Any], *, remove: Iterable[str] = ()) -> None:
        """Merge plain values into the function's attributes."""
        given = attrs if isinstance(attrs, Attrs) else Op(self.name, Effects.CALLS).attrs(attrs)
        new = self.attrs.without(*remove).updated(given.stored)
        if new.stored != self.attrs.stored:
            with self._editable().rewrite():
                self.module.set("attrs", new, self)
                self.module.edited_calls.append(self)  # an attribute may name its gradient

    def set_control_results(self, nodes: Iterable[Node]) -> None:
        """Make just these nodes of the body its control outputs."""
        body, old = self._editable(), self.control_results
        names = dict.fromkeys(node.name for node in nodes)
        results = {output: name for output, name in old.items() if name in names}
        known = set(old.values())
        for name in [name for name in names if name not in known]:
            output = name
            while output in results:
                output += "_"
            results[output] = name
        dropped = (body[name] for name in known if name not in names and not body.preserved.get(name))
        released = [node.name for node in dropped if node.op not in BOUNDARY_OPS and DO_NOT_REMOVE not in node.attrs]
        with body.rewrite():
            self.module.set("control_results", results, self)
            change_preserved(body, released, names)

    def current_op_def(self) -> schema.Message:
        op_def = schema.message("OpDef").FromString(self.op_def.SerializeToString())
        op_def.name = self.name
        if self.loaded and self.body is not None:
            del op_def.input_arg[:], op_def.output_arg[:], op_def.control_output[:]
            op_def.input_arg.extend(_arg_def(node, node.name) for node in self.arguments)
            op_def.output_arg.extend(_arg_def(node, None) for node in self.results)
            op_def.control_output.extend(self.control_results)
            if self.stored is None:
                op_def.is_stateful |= any(_is_stateful(node) for node in self.body if node.op not in BOUNDARY_OPS)
        return op_def

    def _editable(self) -> Graph:
        if self.body is None:
            raise GraphError(f"The {self!r} cannot be edited: it is generic, or holds an unknown op.")
        return self.body

    def _append(self, op: str, name: str, inputs: list[Value], dtype: DType | None) -> Node:
        body = self._editable()
        with body.rewrite():
            node = body.add(op, inputs, name=name, attrs={"T": dtype, "index": len(body.by_op.get(op, ()))})
            change_preserved(body, (), [node.name])
            self._renew_info()
        return node

    def _keep(self, boundary: list[Node], indices: list[int]) -> bool:
        """Remove the `_Arg` or `_Retval` nodes at other indices, and say whether there were any."""
        body, kept = self._editable(), set(indices)
        if wrong := kept.difference(range(len(boundary))):
            raise GraphError(f"The {self!r} has {len(boundary)} of these, and none at index {min(wrong)}.")
        gone = [node for index, node in enumerate(boundary) if index not in kept]
        if gone:
            change_preserved(body, {node.name for node in gone}.difference(self.control_results.values()))
            body.remove(gone)
            for new, old in enumerate(indices):
                body.update(boundary[old], attrs={"index": new})
            self._renew_info()
        return bool(gone)

    def _set_input_shapes(self, shapes: list[Shape | None] | None) -> None:
        stored = {} if shapes is None else {"_input_shapes": encode(shapes, "list(shape)")}
        self.update_attrs(Attrs(stored), remove=["_input_shapes"])

    def _change_input_shapes(self, shapes: Mapping[int, Shape | None]) -> None:
        """Set some arguments' recorded shapes. The others stay undecoded."""
        stored = self.attrs.stored.get("_input_shapes")
        value = schema.message("AttrValue").FromString(stored if isinstance(stored, bytes) else b"")
        if shapes and len(value.list.shape) == len(self._editable().by_op["_Arg"]):
            protos = {shape: shape_to_proto(shape) for shape in set(shapes.values())}
            for index, shape in shapes.items():
                value.list.shape[index].CopyFrom(protos[shape])
            self.update_attrs(Attrs({"_input_shapes": serialized(value)}), remove=["_input_shapes"])

    def _numbered(self, op: str) -> list[Node]:
        return sorted(self.body.find(op), key=lambda node: node.attrs["index"]) if self.body is not None else []

    def __repr__(self) -> str:
        return f"function {self.name!r}"


def change_preserved(graph: Graph, released: Iterable[str], added: Iterable[str] = ()) -> None:
    """Change which names are preserved, as part of a rewrite. Unlike `Graph.preserve`, this is journaled."""
    gone = set(released)
    preserved = {name: ports for name, ports in graph.preserved.items() if name not in gone}
    preserved.update({name: set[int]() for name in added if name not in preserved})
    graph.journal.apply(edits.setting, graph, "preserved", preserved)


def _declaration(body: Graph, value: Value, given: TensorType) -> TensorType:
    old = body.types.given.get(value, TensorType(value.dtype))
    body.types.declare(value, given)
    return old


def has_lasting_effects(node: Node) -> bool:
    """Whether the node must run even if its outputs go unread."""
    return not node.info.pure and node.op != "_Retval" and bool(node.effects & _LASTING)


def _is_stateful(node: Node) -> bool:
    return node.info.op_def is None or node.info.op_def.proto.is_stateful


def _arg_def(node: Node, name: str | None) -> schema.Message:
    arg_def = schema.message("OpDef.ArgDef").FromString(node.extra)
    arg_def.name = name or arg_def.name or f"result_{node.attrs['index']}"
    arg_def.type = schema.message("AttrValue").FromString(node.attrs.stored["T"]).type
    return arg_def
