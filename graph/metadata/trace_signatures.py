"""Calling the object graph's functions from the main graph, so that whatever takes a signature takes them too."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..errors import Error
from ..ir.module import Module
from ..ir.node import Node, Value
from ..proto import schema
from ..registry.op import Effects
from . import object_graph
from .object_graph import Capture, Trace
from .signature_defs import tensor_info


def named_traces(module: Module) -> dict[str, Trace]:
    """Each trace that a program can call, other than by a signature.

    A function's path names its first trace that changes nothing and draws nothing. Its others are `PATH[1]` and so on.
    """
    hidden, found = object_graph.loader_functions(module), dict[str, Trace]()
    for path, traces in object_graph.python_functions(module).items():
        if not path.startswith(f"{object_graph.SIGNATURES}.") and traces[0].function.name not in hidden:
            ordered = sorted(traces, key=lambda trace: bool(effects_of(trace) & (Effects.WRITES | Effects.RANDOM)))
            found.update((f"{path}[{number}]" if number else path, trace) for number, trace in enumerate(ordered))
    return found


def python_names(module: Module) -> dict[str, str]:
    """For each function of the library that Python can call, its shortest path from the loaded object."""
    paths = reversed(object_graph.python_functions(module).items())
    return {trace.function.name: path for path, traces in paths for trace in traces}


def effects_of(trace: Trace) -> Effects:
    effects = Effects.NONE
    for node in trace.function.body or ():
        if node.op != "_Retval":
            effects |= node.effects
    return effects


def add_signature(module: Module, key: str, trace: Trace, *, own_variables: str | None = None) -> Node:
    """Add a call of the trace to the main graph, and a signature for it. Returns the call.

    With `own_variables`, the call sets its own copies of the variables, so that nothing need be restored first. Their
    names start with that prefix.
    """
    graph, function = module.graph, trace.function
    if function.body is None:
        raise Error(f"The function {key!r} has an op whose signature regraft does not know, so it cannot be called.")

    def add(op: str, label: str, *inputs: Value, **attrs: object) -> Value:
        name = re.sub(r"[^A-Za-z0-9_./]", "_", f"{key.strip('_')}/{label}")
        return graph.add(op, inputs, name=name, attrs=attrs).outputs[0]

    with graph.rewrite("add_signature"):
        inputs = {label: add("Placeholder", label, dtype=t.dtype, shape=t.shape) for label, t in trace.inputs.items()}
        assignments: list[Node] = []
        captured = [_captured(module, key, capture, own_variables, assignments) for capture in trace.captures]
        attrs = {"f": function.name, "Tout": [result.attrs["T"] for result in function.results]}
        arguments = [*inputs.values(), *captured]
        call = graph.add("StatefulPartitionedCall", arguments, name="call", attrs=attrs, controls=assignments)
        results = zip(_output_keys(module, trace), call.outputs, strict=True)
        outputs = {label: add("Identity", f"outputs/{label}", value) for label, value in results}
        signature = schema.message("SignatureDef")(
            inputs={label: tensor_info(value) for label, value in inputs.items()},
            outputs={label: tensor_info(value) for label, value in outputs.items()},
        )
        module.set("signatures", {**module.signatures, key: signature})
    return call


def _captured(module: Module, key: str, capture: Capture, prefix: str | None, assignments: list[Node]) -> Value:
    graph, stored = module.graph, module.checkpoint.get(capture.key)
    if stored is not None and (prefix is not None or capture.node is None):
        attrs = {"dtype": stored.dtype, "shape": stored.shape, "shared_name": f"{prefix or ''}{capture.key}"}
        [handle] = graph.add("VarHandleOp", name="variable", attrs=attrs).outputs
        assignments.append(graph.add("AssignVariableOp", [handle, graph.constant(stored)]))
        return handle
    if capture.node is None:
        raise Error(f"The function {key!r} uses the {capture.kind} {capture.path!r}, which only Python can make.")
    return capture.node.outputs[0]


def _output_keys(module: Module, trace: Trace) -> list[str]:
    """The keys of a dict of tensors. Any other results are numbered, as TensorFlow numbers a signature's."""
    assert module.object_graph is not None
    fields = module.object_graph.concrete_functions[trace.function.name].output_signature.dict_value.fields
    keys: list[str] = [key for key in sorted(fields) if fields[key].HasField("tensor_spec_value")]
    count = len(trace.function.results)
    return keys if len(keys) == count else [f"output_{number}" for number in range(count)]


def counterparts(original: Module, optimized: Module) -> Iterator[tuple[str, Trace, Trace]]:
    """Each trace that the optimized module keeps, once: its name, the original's trace for those arguments, and it."""

    def arguments(module: Module, trace: Trace) -> object:
        assert module.object_graph is not None
        return module.object_graph.concrete_functions[trace.function.name].canonicalized_input_signature

    olds, hidden = object_graph.python_functions(original), object_graph.loader_functions(optimized)
    seen: set[tuple[str, str]] = set()
    for path, traces in object_graph.python_functions(optimized).items():
        for new in traces:
            alike = [old for old in olds.get(path, ()) if arguments(original, old) == arguments(optimized, new)]
            for old in [old for old in alike if old.function.name == new.function.name] or alike[:1]:
                if new.function.name not in hidden and (pair := (old.function.name, new.function.name)) not in seen:
                    seen.add(pair)
                    yield path, old, new
