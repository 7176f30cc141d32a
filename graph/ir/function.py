"""A function of a module's library."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from attrs import define, field

from ..proto import schema, wire
from ..registry.attr_value import Attrs
from ..registry.op import Effects, Op
from ..registry.op_def import OpDef
from . import edits
from .node import DO_NOT_REMOVE, Node
from .topological import reachable

if TYPE_CHECKING:
    from .graph import Graph
    from .module import Module

BOUNDARY_OPS = ("_Arg", "_Retval")
# These matter even when nothing reads the node. A random draw does not: only its own results show its generator.
_LASTING = Effects.WRITES | Effects.RAISES | Effects.UNKNOWN


@define(eq=False, repr=False, slots=False)
class Function:
    """The body has an `_Arg` node for each argument and a `_Retval` node for each result, numbered by `index`.

    Those nodes are the truth about the signature. An `_Arg` has its argument's name and attributes, and `extra` of
    either is its ArgDef. A stored body is read when first asked for, since most of a SavedModel's never are.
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

    @cached_property
    def body(self) -> Graph | None:
        """None if it is generic, or holds an op whose signature is unknown. It is then kept as it came."""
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

    @cached_property
    def info(self) -> Op:
        """For nodes whose op is this function's name. After a change of signature, call `renew_info`."""
        return self._current_info()

    def renew_info(self) -> None:
        """Nodes that call it directly must then be given the new row."""
        self.module.set("info", self._current_info(), self)

    def callees(self) -> list[str]:
        if self.body is None:
            return [name for name in self.module.functions if name in self.mentions]
        return self.module.callees(self.body)

    def running(self) -> dict[Node, None]:
        """The nodes that matter to a call. TensorFlow runs a stateful node even if no result needs it."""
        nodes = self.body if self.body is not None else ()
        return reachable(node for node in nodes if node.preserved or (has_lasting_effects(node) and _is_stateful(node)))

    def set_control_results(self, nodes: Iterable[Node]) -> None:
        """Make just these nodes of the body its control outputs."""
        body, old = self.body, self.control_results
        assert body is not None
        names = dict.fromkeys(node.name for node in nodes)
        results = {output: name for output, name in old.items() if name in names}
        known = set(old.values())
        for name in [name for name in names if name not in known]:
            output = name
            while output in results:
                output += "_"
            results[output] = name
        self.module.set("control_results", results, self)
        dropped = (body[name] for name in known if name not in names)
        released = [node.name for node in dropped if node.op not in BOUNDARY_OPS and DO_NOT_REMOVE not in node.attrs]
        change_preserved(body, released, names)

    def current_op_def(self) -> schema.Message:
        op_def = schema.message("OpDef").FromString(self.op_def.SerializeToString())
        op_def.name = self.name
        if self.loaded and self.body is not None:
            del op_def.input_arg[:], op_def.output_arg[:], op_def.control_output[:]
            op_def.input_arg.extend(_arg_def(node, node.name) for node in self.arguments)
            op_def.output_arg.extend(_arg_def(node, None) for node in self.results)
            op_def.control_output.extend(self.control_results)
        return op_def

    def _current_info(self) -> Op:
        return Op(self.name, Effects.CALLS, op_def=OpDef.from_proto(self.current_op_def()))

    def _numbered(self, op: str) -> list[Node]:
        return sorted(self.body.find(op), key=lambda node: node.attrs["index"]) if self.body is not None else []

    def __repr__(self) -> str:
        return f"function {self.name!r}"


def change_preserved(graph: Graph, released: Iterable[str], added: Iterable[str] = ()) -> None:
    """Through the journal, unlike `Graph.preserve`: it is a rewrite that changes which names are known outside."""
    gone = set(released)
    preserved = {name: ports for name, ports in graph.preserved.items() if name not in gone}
    preserved.update({name: set[int]() for name in added if name not in preserved})
    graph.journal.apply(edits.setting, graph, "preserved", preserved)


def has_lasting_effects(node: Node) -> bool:
    """Whether it must run even if its outputs go unread."""
    return not node.info.pure and node.op != "_Retval" and bool(node.effects & _LASTING)


def _is_stateful(node: Node) -> bool:
    return node.info.op_def is None or node.info.op_def.proto.is_stateful


def _arg_def(node: Node, name: str | None) -> schema.Message:
    arg_def = schema.message("OpDef.ArgDef").FromString(node.extra)
    arg_def.name = name or arg_def.name or f"result_{node.attrs['index']}"
    arg_def.type = schema.message("AttrValue").FromString(node.attrs.stored["T"]).type
    return arg_def
