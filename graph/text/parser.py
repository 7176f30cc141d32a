"""From the text form to a module."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..errors import Error, FormatError
from ..ir.function import BOUNDARY_OPS, Function
from ..ir.graph import Graph, output
from ..ir.module import Module
from ..ir.node import DO_NOT_REMOVE, Node, Value
from ..ir.topological import topological
from ..proto import schema, wire
from ..registry.attr_value import FunctionRef
from ..registry.op import Effects, Op, Registry
from ..tensors.dtypes import Array
from ..tensors.tensor import ArrayTensor
from .spelling import DECLARED
from .tokens import Line

PRODUCER = 2000  # a GraphDef version with none of the legacy meanings


def parse(text: str, registry: Registry) -> Module:
    """What `return` and `feed` name is preserved. Define a function before its callers."""
    module = Module(registry)
    module.producer = PRODUCER
    module.extra = (wire.field(wire.tag(4), schema.message("VersionDef")(producer=PRODUCER).SerializeToString()),)
    scopes = [_Scope(module.graph)]
    number = 0
    try:
        for number, line in _lines(text):  # noqa: B007 - a fault is reported with it
            if len(scopes) == 1 and line.accept("def"):
                scopes.append(_FunctionScope(module, line))
            elif len(scopes) == 2 and line.accept("}"):
                scopes.pop().finish()
            else:
                scopes[-1].statement(line)
            line.expect("")
        if len(scopes) > 1:
            raise FormatError("a function has no closing brace")
        scopes[0].finish()
    except (Error, ValueError, TypeError, OverflowError) as error:
        raise FormatError(f"Line {number} of the graph's text is wrong: {str(error).rstrip('.')}.") from None
    module.journal.forget()
    return module


def _lines(text: str) -> Iterator[tuple[int, Line]]:
    lines = ((number, Line(line)) for number, line in enumerate(text.splitlines(), 1))
    return ((number, line) for number, line in lines if line.peek())


class _Scope:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._back_edges: list[tuple[Node, int, str, int]] = []

    def statement(self, line: Line) -> None:
        if line.accept("return"):
            self._return(line)
        elif line.accept("feed"):
            for _ in line.items(""):
                value = self._value(line, "feed")
                value.fed = True
                self.graph.preserve(value.node)
        else:
            self._node(line)

    def finish(self) -> None:
        for node, position, name, port in self._back_edges:
            self.graph.set_input(node, position, self._output(name, port))
        topological(self.graph)
        self.graph.types.clear()  # `feed` is no edit

    def _return(self, line: Line) -> None:
        for _ in line.items(""):
            if line.accept("^"):
                self.graph.preserve(self.graph[line.name()])
            else:
                value = self._value(line, "return")
                self.graph.preserve(value.node, [value.index])

    def _node(self, line: Line) -> None:
        graph, name = self.graph, line.name()
        line.expect("=")
        op = line.name()
        if graph.name and op in BOUNDARY_OPS:
            raise FormatError(f"a function's {op} comes from its `def` or its `return`")
        line.expect("(")
        inputs: list[Value] = []
        controls: list[Node] = []
        later: list[tuple[int, str, int]] = []
        attrs: dict[str, Any] = {}
        for _ in line.items(")"):
            if line.accept("^"):
                controls.append(graph[line.name()])
            elif line.peek(1) == "=":
                key = line.name()
                line.expect("=")
                attrs[key] = line.attribute()
            elif op == "Const":
                attrs |= _constant(line.tensor(name))
            elif op.endswith("Merge") and inputs and line.at_name() and line.peek() not in graph:
                later.append((len(inputs), *_port(line)))
                inputs.append(inputs[0])  # until the loop's body has been read
            else:
                inputs.append(self._value(line, f"{name}/{len(inputs)}"))
        if op in DECLARED and line.accept(":"):
            attrs |= {"dtype": line.dtype(), "shape": line.shape()}
        device = line.string().decode() if line.accept("on") else ""
        if name in graph:
            raise FormatError(f"two nodes are named {name!r}")
        info = graph.module.op_info(op)
        node = graph.build(name, op, inputs, info.attrs(self._result_types(info, attrs) | attrs), device=device)
        for source in controls:
            graph.set_control(node, source, node.controls.get(source, 0) + 1)
        self._back_edges += [(node, *edge) for edge in later]

    def _result_types(self, info: Op, attrs: dict[str, Any]) -> dict[str, Any]:
        """A call's `Tout` follows from its function."""
        named = [attrs.get("f"), attrs.get("then_branch"), *attrs.get("branches", ())]
        functions = [self.graph.module.functions.get(ref.name) for ref in named if isinstance(ref, FunctionRef)]
        if info.effects is Effects.CALLS and functions and functions[0]:
            return {"Tout": [result.attrs["T"] for result in functions[0].results]}
        return {}

    def _value(self, line: Line, literal_name: str) -> Value:
        if line.at_name():
            return self._output(*_port(line))
        attrs = self.graph.module.op_info("Const").attrs(_constant(line.tensor(literal_name)))
        return self.graph.build(literal_name, "Const", (), attrs).outputs[0]

    def _output(self, name: str, port: int) -> Value:
        return output(self.graph[name], port) or self.graph.value(f"{name}:{port}")


class _FunctionScope(_Scope):
    def __init__(self, module: Module, line: Line) -> None:
        name = line.name()
        if name in module.functions or module.registry[name].known or module.graph.has(name):
            raise FormatError(f"{name!r} is already the name of a function or an op")
        super().__init__(Graph(module, name))
        attrs: dict[str, Any] = {}
        line.expect("(")
        for _ in line.items(")"):
            key = line.name()
            if line.accept("="):
                attrs[key] = line.attribute()
            else:
                line.expect(":")
                self._boundary("_Arg", key, (), line.dtype())
        line.expect("{")
        self._function = Function(module, name, schema.message("OpDef")(), Op(name, Effects.CALLS).attrs(attrs))
        self._function.body = self.graph

    def finish(self) -> None:
        super().finish()
        for node in self.graph:
            if DO_NOT_REMOVE in node.attrs.stored:
                self.graph.preserve(node)
        signatures = (node.info.op_def for node in self.graph if node.op not in BOUNDARY_OPS)
        self._function.op_def.is_stateful = any(s is None or s.proto.is_stateful for s in signatures)
        self.graph.module.insert_function(self._function)

    def _return(self, line: Line) -> None:
        for index, _ in enumerate(line.items(""), len(self.graph.find("_Retval"))):
            if line.accept("^"):
                node = self.graph[line.name()]
                self.graph.preserve(node)
                self._function.control_results = {**self._function.control_results, node.name: node.name}
            else:
                value = self._value(line, f"return/{index}")
                self._boundary("_Retval", f"result_{index}_RetVal", (value,), value.dtype)

    def _boundary(self, op: str, name: str, inputs: tuple[Value, ...], dtype: Any) -> None:
        attrs = self.graph.module.op_info(op).attrs({"T": dtype, "index": len(self.graph.find(op))})
        self.graph.preserve(self.graph.build(name, op, inputs, attrs))


def _port(line: Line) -> tuple[str, int]:
    return line.name(), line.port() if line.accept(":") else 0


def _constant(array: Array) -> dict[str, Any]:
    return {"dtype": array.dtype, "value": ArrayTensor(array)}
