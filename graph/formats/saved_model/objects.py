"""Checking an object graph that was read, and completing one that is to be written."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
from attrs import evolve

from ...errors import FormatError
from ...ir.function import Function
from ...ir.module import Module
from ...metadata import endpoints, object_graph
from ...metadata.object_graph import parents, saver_functions, trace_names
from ...metadata.saver import OBJECT_GRAPH_KEY
from ...metadata.stored_variables import add_to_saver
from ...proto import schema
from ...proto.messages import parsed, serialized
from ...tensors import dtypes
from ...tensors.tensor import ArrayTensor, Tensor

_FUNCTIONS = ("function", "bare_concrete_function")


def attach(module: Module, objects: schema.Message) -> None:
    """Make this the module's object graph. Raises if it names what the model lacks."""
    if fault := next(_faults(module, objects), None):
        raise FormatError(f"its object graph is damaged: {fault}. Export the model again")
    object_graph.store(module, objects)
    for name, captured in module.entry_points.items():
        if captured and (body := module.functions[name].body) is not None:
            for value in map(body.value, captured):
                body.preserve(value.node, [value.index])


def match_checkpoint(module: Module, tensors: Mapping[str, Tensor], name: str) -> None:
    """Find each object in the checkpoint's own list, by following the same attributes in both, as Python does."""
    if (objects := module.object_graph) is None or OBJECT_GRAPH_KEY not in tensors:
        return
    listing, mismatch = tensors[OBJECT_GRAPH_KEY], f"The checkpoint {name} does not match the object graph"
    try:
        saved = parsed(
            "TrackableObjectGraph", b"".join(listing.array().flat) if listing.dtype == dtypes.STRING else b""
        )
    except FormatError as error:
        raise FormatError(f"{mismatch}: {error}. Export the model again.") from None
    found, pending = {0: 0}, [0]
    for index in pending:
        if not 0 <= found[index] < len(saved.nodes):
            raise FormatError(f"{mismatch}: its own list of objects is damaged. Export the model again.")
        theirs = {child.local_name: child.node_id for child in saved.nodes[found[index]].children}
        for child in objects.nodes[index].children:
            if child.local_name in theirs and child.node_id not in found:
                found[child.node_id] = theirs[child.local_name]
                pending.append(child.node_id)
    for index in pending:
        slots = saved.nodes[found[index]].slot_variables
        theirs = {(slot.original_variable_node_id, slot.slot_name): slot.slot_variable_node_id for slot in slots}
        for slot in objects.nodes[index].slot_variables:
            if (
                0
                <= (other := theirs.get((found.get(slot.original_variable_node_id), slot.slot_name), -1))
                < len(saved.nodes)
            ):
                found[slot.slot_variable_node_id] = other
    stored = {index: saved.nodes[other] for index, other in found.items()}
    stored = {index: item for index, item in stored.items() if item.attributes or item.registered_saver.name}
    module.packaging = evolve(module.packaging, saved_objects=stored)
    keys = object_graph.variable_keys(module)
    for index, path in object_graph.paths(objects).items():
        is_missing = index not in found or (index in keys and keys[index] not in tensors)
        if is_missing and objects.nodes[index].HasField("variable"):
            raise FormatError(f"{mismatch}: it lacks the variable {path!r}. Give the one that was saved with it.")


def complete(module: Module) -> None:
    """Give a module the checkpoint, the saver and the function results that its object graph needs."""
    assert module.object_graph is not None
    if module.packaging.objects_moved or OBJECT_GRAPH_KEY not in module.checkpoint:
        listing = ArrayTensor(np.array(serialized(_checkpoint_objects(module)), dtypes.STRING))
        module.checkpoint = {**module.checkpoint, OBJECT_GRAPH_KEY: listing}
        add_to_saver(module, {})
    for name in module.object_graph.concrete_functions:
        _separate_results(module.functions[name])


def _checkpoint_objects(module: Module) -> schema.Message:
    """The checkpoint's list of objects, numbered as the object graph is."""
    objects, saved = module.object_graph, module.packaging.saved_objects
    assert objects is not None
    holders: dict[int, list[int]] = {}
    for index, item in enumerate(objects.nodes):
        for other in (*(c.node_id for c in item.children), *(s.slot_variable_node_id for s in item.slot_variables)):
            holders.setdefault(other, []).append(index)
    with_values, result = object_graph.closure(saved, holders), schema.message("TrackableObjectGraph")()
    for index, item in enumerate(objects.nodes):
        new = result.nodes.add(children=item.children, slot_variables=item.slot_variables)
        new.has_checkpoint_values.value = index in with_values
        if index in saved:
            new.attributes.extend(saved[index].attributes)
            if saved[index].registered_saver.name:
                new.registered_saver.CopyFrom(saved[index].registered_saver)
    return result


def _separate_results(function: Function) -> None:
    """Converters name a result after the node that gives it, so no two may share one, and none may be an argument."""
    seen = set(function.arguments)
    for result in function.results:
        [value] = result.inputs
        if value.node in seen and not dtypes.is_handle(value.dtype):
            result.graph.set_input(result, 0, result.graph.add("Identity", [value]).outputs[0])
        seen.add(value.node)


def _faults(module: Module, objects: schema.Message) -> Iterator[str]:
    nodes, concrete = objects.nodes, objects.concrete_functions
    if not nodes:
        yield "it has no root"
    named = [index for name in concrete for index in concrete[name].bound_inputs]
    for item in nodes:
        named += [*(edge.node_id for edge in (*item.children, *item.dependencies)), *saver_functions(item)]
        named += [
            i for slot in item.slot_variables for i in (slot.original_variable_node_id, slot.slot_variable_node_id)
        ]
    yield from (f"it names object {index}, and has {len(nodes)}" for index in named if not 0 <= index < len(nodes))
    for name in sorted(concrete):
        if name not in module.functions:
            yield f"it names the function {name!r}, which the graph lacks"
        bound, arguments = concrete[name].bound_inputs, module.functions[name].op_def.input_arg
        if len(bound) > len(arguments):
            yield f"{name!r} captures {len(bound)} objects, and has {len(arguments)} arguments"
        for index, argument in zip(reversed(bound), reversed(arguments), strict=False):
            kind = nodes[index].WhichOneof("kind")
            if kind in _FUNCTIONS or (kind == "variable" and dtypes.from_number(argument.type) != dtypes.RESOURCE):
                yield f"{name!r} captures a {kind.replace('_', ' ')} for its argument {argument.name!r}"
    above = parents(objects)
    for index, item in enumerate(nodes):
        who = repr(above[index][1]) if index in above else f"object {index}"
        yield from (
            f"{who} has the trace {name!r}, which it lacks" for name in trace_names(item) if name not in concrete
        )
        match item.WhichOneof("kind"):
            case None if not item.registered_name:
                yield f"{who} is of no known kind"
            case "variable" if not item.variable.dtype:
                yield f"{who} is a variable of no known type"
            case "asset" if not 0 <= item.asset.asset_file_def_index < len(module.asset_feeds):
                yield f"{who} is an asset that the model lacks"
            case "constant" if getattr(module.graph.nodes.get(item.constant.operation), "op", "") != "Const":
                yield f"it names the constant {item.constant.operation!r}, which the graph lacks"
            case "captured_tensor":
                name, function = item.captured_tensor.name, module.functions.get(item.captured_tensor.concrete_function)
                body = function and function.body
                if not function or (
                    body is not None and not endpoints.exists(body, name if ":" in name else f"{name}:0")
                ):
                    yield f"it names {name!r} in {item.captured_tensor.concrete_function!r}, which the graph lacks"
            case _:
                pass
