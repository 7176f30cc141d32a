"""Journaled edits of the object graph. Each keeps the checkpoint's own list of objects in step."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from attrs import evolve

from ..ir.function import Function, change_preserved
from ..ir.graph import split_name
from ..ir.module import Module
from ..ir.node import Node
from ..proto import schema
from ..proto.messages import copied
from ..registry import attr_value
from ..tensors import dtypes
from ..tensors.tensor import Tensor
from . import object_graph
from .companions import companions
from .object_graph import VARIABLE_VALUE, closure, parents, saver_functions, signature_objects, trace_names
from .saver import restored_variables

_STORE = "_captured_variables"  # a list on the root; Python restores only the variables that attributes lead to
KERAS_BOOKKEEPING = ("call_and_return_all_conditional_losses", "_default_save_signature")
_LIST = {"identifier": "trackable_list_wrapper", "version": {"producer": 1, "min_consumer": 1}}


def drop(module: Module) -> None:
    """Leave the object graph out. Python then finds only the signatures and the collections of variables."""
    if (objects := module.object_graph) is not None:
        served = set(signature_objects(objects).values())
        _note_lost(
            module, [index for index, item in enumerate(objects.nodes) if trace_names(item) and index not in served]
        )
        _store(module, None, {})


def narrow(module: Module, *, methods: bool, variables: bool) -> None:
    """Keep the module's signatures and what they need, and if so told the root's functions and all the variables."""
    if (objects := module.object_graph) is None:
        return
    nodes, needs = objects.nodes, _needs(objects)
    lists = [c.node_id for c in nodes[0].children if _lists_variables(c.local_name, nodes[c.node_id])]
    kinds = ("resource", "asset", *(["variable"] if variables else []))
    wanted = {0, *lists, *(index for index, item in enumerate(nodes) if item.WhichOneof("kind") in kinds)}
    wanted |= {index for key, index in signature_objects(objects).items() if key in module.signatures}
    for child in nodes[0].children:
        is_method = trace_names(nodes[child.node_id]) and child.local_name not in KERAS_BOOKKEEPING
        if child.local_name == object_graph.SIGNATURES or (methods and is_method):
            wanted.add(child.node_id)
    if variables:  # every path to them stays
        edges: dict[int, list[int]] = {}
        for index, item in enumerate(nodes):
            for child in () if trace_names(item) else item.children:
                edges.setdefault(child.node_id, []).append(index)
        wanted |= closure([index for index in wanted if nodes[index].HasField("variable")], edges)
    names: set[str] = set()
    while True:  # a gradient function captures objects too
        wanted = closure(wanted, needs)
        called = module.called([*names, *(name for index in wanted for name in trace_names(nodes[index]))])
        gradients = set(companions(module, called)) - names
        if not gradients:
            break
        names |= gradients
        wanted |= {i for name in gradients & {*objects.concrete_functions} for i in _bound(objects, name)}
    names |= {name for index in wanted for name in trace_names(nodes[index])}
    _remove(module, copied(objects), set(range(len(nodes))) - wanted, {*objects.concrete_functions} - names)


def remove_traces(module: Module, names: Collection[str]) -> None:
    """Take these functions of the library away from Python. They stay in the library."""
    if module.object_graph is None or module.entry_points.keys().isdisjoint(names):
        return
    objects, gone = copied(module.object_graph), set[int]()
    shortened: list[int] = []
    for index, item in enumerate(objects.nodes):
        left = [name for name in trace_names(item) if name not in names]
        if len(left) < len(trace_names(item)):
            (shortened.append if left else gone.add)(index)
            if left:
                item.function.concrete_functions[:] = left
    _note_lost(module, shortened, " (some traces)")
    _remove(module, objects, gone, names)


def remove_variables(module: Module, variables: Collection[Node]) -> None:
    """Remove the objects of these variables. A trace that captured one must by then have let go of it."""
    if gone := _objects_of(module, variables):
        _remove(module, copied(module.object_graph), gone, ())


def make_untrainable(module: Module, variables: Collection[Node]) -> None:
    """Have Python load these variables as not trainable."""
    objects, chosen = module.object_graph, _objects_of(module, variables)
    if objects is None or not any(objects.nodes[index].variable.trainable for index in chosen):
        return
    objects = copied(objects)
    for index in chosen:
        objects.nodes[index].variable.trainable = False
    for child in (child for item in objects.nodes for child in item.children):
        if child.local_name.lstrip("_").startswith("trainable_"):
            _keep_children(objects.nodes[child.node_id], chosen, close_gaps=True)
    _store(module, objects, module.packaging.saved_objects)


def release_captures(module: Module, positions: Mapping[str, Collection[int]]) -> None:
    """Have these traces stop capturing the objects at these positions among their captures."""
    objects = copied(module.object_graph)
    for name, gone in positions.items():
        bound = objects.concrete_functions[name].bound_inputs
        bound[:] = [index for position, index in enumerate(bound) if position not in gone]
    _remove(module, objects, set(), ())


def add_captures(module: Module, variables: Mapping[str, Tensor], captures: Mapping[str, Sequence[str]]) -> None:
    """Add variables that are not trainable, by their keys in the checkpoint, and have traces capture them last."""
    objects, saved = copied(module.object_graph), dict(module.packaging.saved_objects)
    indices = {key: len(objects.nodes) + offset for offset, key in enumerate(variables)}
    for key, tensor in variables.items():
        variable = {"dtype": dtypes.to_number(tensor.dtype), "shape": attr_value.shape_to_proto(tensor.shape)}
        name = key.partition("/.ATTRIBUTES")[0]
        objects.nodes.add(variable={**variable, "name": name})
        attribute = {"name": VARIABLE_VALUE, "full_name": name, "checkpoint_key": key}
        saved[indices[key]] = schema.message("TrackableObjectGraph.TrackableObject")(attributes=[attribute])
    for name, keys in captures.items():
        objects.concrete_functions[name].bound_inputs.extend(indices[key] for key in keys)
    _give_paths(objects)
    _store(module, objects, saved)


def merge_traces(trace: Function, into: Function) -> bool:
    """Have Python call `into` in place of an equal `trace`, and say whether it could.

    Python keeps the names of a function's parameters on the trace, so the two must be known to it in the same way.
    """
    module, names = trace.module, (trace.name, into.name)
    objects = module.object_graph
    if objects is None or not all(name in objects.concrete_functions for name in names):
        return False
    users = [[item for item in objects.nodes if name in trace_names(item)] for name in names]
    specs = [copied(item.bare_concrete_function) for items in users for item in items]
    for spec in specs:
        spec.ClearField("concrete_function_name")
    is_alike = objects.concrete_functions[trace.name] == objects.concrete_functions[into.name]
    is_bare = all(users) and not any(item.HasField("function") for items in users for item in items)
    if trace.name in object_graph.aliased(module):
        return False
    if not (is_alike and is_bare and all(spec == specs[0] for spec in specs)):
        return False
    objects = copied(objects)
    del objects.concrete_functions[trace.name]
    for item in objects.nodes:
        if trace.name in trace_names(item):
            item.bare_concrete_function.concrete_function_name = into.name
    object_graph.store(module, objects)
    return True


def rename_constants(module: Module, names: Mapping[str, str]) -> None:
    if not names.keys().isdisjoint(object_graph.constants(module)):
        objects = copied(module.object_graph)
        for item in objects.nodes:
            if item.constant.operation in names:
                item.constant.operation = names[item.constant.operation]
        object_graph.store(module, objects)


def _objects_of(module: Module, variables: Collection[Node]) -> set[int]:
    keys = object_graph.variable_keys(module)
    nodes = restored_variables(module) if keys else {}
    return {index for index, key in keys.items() if nodes.get(key) in variables}


def _is_tensor(item: schema.Message) -> bool:
    """Whether the object exists only to be captured. A trace may list it as a child, but it needs no path."""
    return item.WhichOneof("kind") in ("constant", "captured_tensor")


def _node_names(tensors: Iterable[str]) -> set[str]:
    return {split_name(name)[0] for name in tensors}


def _bound(objects: schema.Message, name: str) -> Sequence[int]:
    return objects.concrete_functions[name].bound_inputs


def _needs(objects: schema.Message) -> dict[int, list[int]]:
    """For each object, the others without which it cannot be loaded or found."""
    needs = {index: [parent] for index, (parent, _) in parents(objects).items() if not _is_tensor(objects.nodes[index])}
    captured = {index for name in objects.concrete_functions for index in _bound(objects, name)}
    for index, item in enumerate(objects.nodes):
        found = needs.setdefault(index, [])
        found += [*(edge.node_id for edge in item.dependencies), *saver_functions(item)]
        found += [bound for name in trace_names(item) for bound in _bound(objects, name)]
        if index and (index in captured or item.registered_name or not item.HasField("user_object")):
            found += [child.node_id for child in item.children]
        for slot in item.slot_variables:
            needs.setdefault(slot.slot_variable_node_id, []).extend([index, slot.original_variable_node_id])
    return needs


def _lists_variables(name: str, item: schema.Message) -> bool:
    """Whether the object is a list such as `trainable_variables`, in which a position means nothing."""
    return name.endswith(("variables", "weights")) and item.user_object.identifier == _LIST["identifier"]


def _keep_children(item: schema.Message, gone: Collection[int], *, close_gaps: bool) -> None:
    children = [(child.node_id, child.local_name) for child in item.children if child.node_id not in gone]
    if len(children) < len(item.children):
        del item.children[:]
        for position, (index, name) in enumerate(children):
            item.children.add(node_id=index, local_name=str(position) if close_gaps else name)


def _remove(module: Module, objects: schema.Message, gone: set[int], traces: Collection[str]) -> None:
    """Store this edited copy less some objects and traces, and less the tensors that only those captured."""
    for name in {*objects.concrete_functions} & {*traces}:
        del objects.concrete_functions[name]
    left = [(index, item) for index, item in enumerate(objects.nodes) if index not in gone]
    used = {index for name in objects.concrete_functions for index in _bound(objects, name)}
    used |= {edge.node_id for _, item in left for edge in item.dependencies}
    used |= {child.node_id for _, item in left if not trace_names(item) for child in item.children}
    gone = gone | {index for index, item in left if _is_tensor(item) and index not in used}
    if not gone:
        if objects != module.object_graph:
            object_graph.store(module, objects)
        return
    _note_lost(module, gone)
    lists = {
        c.node_id for _, item in left for c in item.children if _lists_variables(c.local_name, objects.nodes[c.node_id])
    }
    new = {old: new for new, old in enumerate(index for index, _ in left if index not in gone)}
    result = schema.message("SavedObjectGraph")(concrete_functions=objects.concrete_functions)
    for index in new:
        item = objects.nodes[index]
        _keep_children(item, gone, close_gaps=index in lists)
        _renumber(item, new)
        result.nodes.append(item)
    for trace in result.concrete_functions.values():
        trace.bound_inputs[:] = [new[index] for index in trace.bound_inputs]
    _give_paths(result)
    saved = {new[index]: item for index, item in module.packaging.saved_objects.items() if index in new}
    # Tensors come after all other objects, so losing only those moves none.
    _store(
        module,
        result,
        saved,
        moved=any(new.get(i) != i for i, item in enumerate(objects.nodes) if not _is_tensor(item)),
    )


def _renumber(item: schema.Message, new: Mapping[int, int]) -> None:
    for edges in (item.children, item.dependencies):
        pairs = [(new[edge.node_id], edge.local_name) for edge in edges if edge.node_id in new]
        del edges[:]
        for index, name in pairs:
            edges.add(node_id=index, local_name=name)
    slots = [(s.original_variable_node_id, s.slot_name, s.slot_variable_node_id) for s in item.slot_variables]
    del item.slot_variables[:]
    for original, name, slot in slots:
        if original in new and slot in new:
            item.slot_variables.add(
                original_variable_node_id=new[original], slot_name=name, slot_variable_node_id=new[slot]
            )
    for pair in item.saveable_objects.values():
        pair.save_function, pair.restore_function = new[pair.save_function], new[pair.restore_function]


def _give_paths(objects: schema.Message) -> None:
    """List on the root the variables that nothing else leads to."""
    found = {
        0,
        *parents(objects),
        *(slot.slot_variable_node_id for item in objects.nodes for slot in item.slot_variables),
    }
    lost = [index for index, item in enumerate(objects.nodes) if item.HasField("variable") and index not in found]
    root = objects.nodes[0]
    if lost and not any(child.local_name == _STORE for child in root.children):
        root.children.add(node_id=len(objects.nodes), local_name=_STORE)
        objects.nodes.add(user_object=_LIST)
    for holder in (objects.nodes[child.node_id] for child in root.children if child.local_name == _STORE):
        for index in lost:
            holder.children.add(node_id=index, local_name=str(len(holder.children)))


def _note_lost(module: Module, indices: Iterable[int], remark: str = "") -> None:
    """Remember for the summary which of these objects are functions or variables that a program could reach."""
    objects, chosen, old = module.object_graph, set(indices), module.packaging
    assert objects is not None
    above, names = parents(objects), object_graph.paths(objects)
    lost = [i for i in above if i in chosen and objects.nodes[above[i][0]].HasField("user_object")]
    functions = (*old.lost_functions, *(names[index] + remark for index in lost if trace_names(objects.nodes[index])))
    variables = (*old.lost_variables, *(names[index] for index in lost if objects.nodes[index].HasField("variable")))
    if lost:
        module.set("packaging", evolve(old, lost_functions=functions, lost_variables=variables))


def _store(
    module: Module, objects: schema.Message | None, saved: Mapping[int, schema.Message], *, moved: bool = True
) -> None:
    """Store the object graph. If objects `moved`, the checkpoint's list of them is rebuilt when it is written."""
    before = module.entry_points
    object_graph.store(module, objects)
    old = module.packaging
    module.set("packaging", evolve(old, saved_objects=saved, objects_moved=moved or old.objects_moved))
    for name, tensors in before.items():
        function = module.functions.get(name)
        released = _node_names(tensors) - _node_names(module.entry_points.get(name, ()))
        if released and function and function.body is not None:
            staying = {*function.control_results.values(), *(node.name for node in function.arguments)}
            change_preserved(function.body, released, released & staying)
