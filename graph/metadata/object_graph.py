"""TensorFlow 2's object graph: the Python objects and functions that tf.saved_model.load makes of a SavedModel.

Objects are known by their position in `Module.object_graph.nodes`. The root is 0.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from attrs import frozen

from ..errors import Error, listing
from ..ir.function import Function
from ..ir.graph import split_name
from ..ir.module import Module
from ..ir.node import Node
from ..proto import schema
from ..proto.messages import parsed
from ..registry import attr_value
from ..tensors import dtypes
from ..tensors.dims import Shape
from ..tensors.tensor_type import TensorType
from .saver import Entry, restored_variables

SIGNATURES = "signatures"  # the root's child that holds them
VARIABLE_VALUE = "VARIABLE_VALUE"  # the name under which the checkpoint lists a variable's key


@frozen
class Capture:
    """An object that a function captured, and that Python passes as an extra argument."""

    kind: str  # "variable", "constant", "resource", "asset", "captured_tensor" or "user_object"
    path: str  # such as "layer.kernel"; empty if no attribute leads to it
    node: Node | None  # what stands for it in the main graph, if that is known
    key: str = ""  # a variable's key in `Module.checkpoint`
    content: TensorType | None = None  # a variable's declared type


@frozen
class Trace:
    """One concrete function. Its arguments are the `inputs`, flattened as tf.nest does, and then the `captures`."""

    function: Function
    inputs: Mapping[str, TensorType]  # by the name that Python gave each, or else the argument's own
    captures: tuple[Capture, ...]


def python_functions(module: Module) -> dict[str, list[Trace]]:
    """The traces of each function that Python can call, by its shortest path from the loaded object.

    The names are such as "serve", "__call__", "encoder.embed" and "signatures.serving_default", nearest the root
    first. A function has a trace for each set of Python arguments that it was saved with, such as `training=True`.
    The result is empty for a model without an object graph, and holds until the module is next edited.
    """
    if (objects := module.object_graph) is None:
        return {}
    found, names, inner = traces(module), paths(objects), _inside_functions(objects)
    # An object with several attributes of the root answers to each.
    named = {child.local_name: child.node_id for child in objects.nodes[0].children}
    named |= {f"{SIGNATURES}.{key}": index for key, index in signature_objects(objects).items()}
    named |= {path: index for index, path in names.items() if index not in inner}
    listed = {path: [found[name] for name in trace_names(objects.nodes[index])] for path, index in named.items()}
    return {path: items for path, items in listed.items() if items}


def traces(module: Module) -> dict[str, Trace]:
    """All the concrete functions by their names in the library, saved gradients included."""
    if (objects := module.object_graph) is None:
        return {}
    names, keys, variables = paths(objects), variable_keys(module), restored_variables(module)
    passed = {index: node for node, index in _passed_by_calls(module).items()}
    assets = [module.graph.nodes.get(split_name(name)[0]) for name in module.asset_feeds]

    def capture(index: int) -> Capture:
        item, path = objects.nodes[index], names.get(index, "")
        match kind := item.WhichOneof("kind"):
            case "variable":
                held = TensorType(
                    dtypes.from_number(item.variable.dtype), attr_value.shape_from_proto(item.variable.shape)
                )
                return Capture(kind, path, variables.get(keys.get(index, "")), keys.get(index, ""), held)
            case "constant":
                return Capture(kind, path, module.graph.nodes.get(item.constant.operation))
            case "asset":
                return Capture(kind, path, assets[int(item.asset.asset_file_def_index)])
            case _:
                return Capture(kind, path, passed.get(index))

    bound = {name: objects.concrete_functions[name].bound_inputs for name in sorted(objects.concrete_functions)}
    captures = {index: capture(index) for index in {index for indices in bound.values() for index in indices}}
    found: dict[str, Trace] = {}
    for name, indices in bound.items():
        function = module.functions[name]
        own = function.arguments[: len(function.arguments) - len(indices)]
        labels = [str(node.attrs.get("_user_specified_name", node.name)) for node in own]
        labels = labels if len(set(labels)) == len(labels) else [node.name for node in own]
        inputs = dict(zip(labels, map(recorded_type, own), strict=True))
        found[name] = Trace(function, inputs, tuple(captures[index] for index in indices))
    return found


def recorded_type(argument: Node) -> TensorType:
    """The type for which an argument of a function was traced."""
    function, index = argument.graph.module.functions[argument.graph.name], int(argument.attrs["index"])
    shapes: list[Shape | None] = function.attrs.get("_input_shapes", [])[index : index + 1]
    if isinstance(argument.attrs.get("_output_shapes"), list):
        shapes = argument.attrs["_output_shapes"]
    return TensorType(argument.outputs[0].dtype, next(iter(shapes), None))


def store(module: Module, objects: schema.Message | None) -> None:
    """Make this the module's object graph, and its functions the module's entry points."""
    names: list[str] = sorted([*objects.concrete_functions, *aliased(module)]) if objects else []
    entry_points: dict[str, tuple[str, ...]] = dict.fromkeys(names, ())
    for item in objects.nodes if objects else ():
        if item.HasField("captured_tensor"):
            name = item.captured_tensor.concrete_function
            entry_points[name] = (*entry_points.get(name, ()), item.captured_tensor.name)
    module.set("object_graph", objects)
    module.set("entry_points", entry_points)


def aliased(module: Module) -> list[str]:
    """The functions to which the model's author gave names, by which Python and converters can ask for them."""
    aliases = parsed("MetaGraphDef.MetaInfoDef", module.packaging.info).function_aliases
    return sorted(name for name in aliases if name in module.functions)


def parents(objects: schema.Message) -> dict[int, tuple[int, str]]:
    """For each object that attributes lead to, its parent on the shortest path and its name there."""
    found: dict[int, tuple[int, str]] = {}
    pending = [0]
    for index in pending:
        for child in objects.nodes[index].children:
            if child.node_id and child.node_id not in found:
                found[child.node_id] = index, child.local_name
                pending.append(child.node_id)
    return found


def paths(objects: schema.Message) -> dict[int, str]:
    """The shortest path to each object that attributes lead to, nearest the root first."""
    found = {0: ""}
    for index, (parent, name) in parents(objects).items():
        found[index] = f"{found[parent]}.{name}"[-200:] if parent else name
    return found


def closure(starts: Iterable[int], edges: Mapping[int, Iterable[int]]) -> set[int]:
    """These objects, and all that the edges lead to."""
    pending = list(dict.fromkeys(starts))
    seen = set(pending)
    for index in pending:
        fresh = set(edges.get(index, ())) - seen
        seen |= fresh
        pending += fresh
    return seen


def trace_names(item: schema.Message) -> list[str]:
    """The library's functions that an object calls."""
    if item.HasField("bare_concrete_function"):
        return [item.bare_concrete_function.concrete_function_name]
    return list(item.function.concrete_functions)


def signature_objects(objects: schema.Message) -> dict[str, int]:
    holders = [objects.nodes[child.node_id] for child in objects.nodes[0].children if child.local_name == SIGNATURES]
    return {child.local_name: child.node_id for holder in holders for child in holder.children}


def saver_functions(item: schema.Message) -> list[int]:
    return [index for pair in item.saveable_objects.values() for index in (pair.save_function, pair.restore_function)]


def loader_functions(module: Module) -> set[str]:
    """The traces that make, fill, save and restore resources. Some run before the variables have values."""
    nodes: Sequence[schema.Message] = module.object_graph.nodes if module.object_graph else []
    own = [child.node_id for item in nodes if item.HasField("resource") for child in item.children]
    own += [index for item in nodes for index in saver_functions(item)]
    return {name for index in own for name in trace_names(nodes[index])}


def methods(module: Module) -> set[str]:
    """The traces of the root's own functions, other than those that are also signatures or serve the loader."""
    if (objects := module.object_graph) is None:
        return set()
    own = {name for child in objects.nodes[0].children for name in trace_names(objects.nodes[child.node_id])}
    served = {name for index in signature_objects(objects).values() for name in trace_names(objects.nodes[index])}
    return own - served - loader_functions(module)


def variable_keys(module: Module) -> dict[int, str]:
    """The checkpoint's key for each object that is a variable."""
    saved = module.packaging.saved_objects.items()
    return {
        i: tensor.checkpoint_key for i, item in saved for tensor in item.attributes if tensor.name == VARIABLE_VALUE
    }


def checkpoint_keys(module: Module) -> set[str]:
    """The keys from which Python restores the objects."""
    return {tensor.checkpoint_key for item in module.packaging.saved_objects.values() for tensor in item.attributes}


def trainable_names(module: Module) -> frozenset[str]:
    """The names of the main graph's variables that the object graph calls trainable."""
    if (objects := module.object_graph) is None:
        return frozenset()
    nodes = restored_variables(module)
    keys = [key for index, key in variable_keys(module).items() if objects.nodes[index].variable.trainable]
    return frozenset(nodes[key].name for key in keys if key in nodes)


def entries(module: Module) -> dict[Node, Entry]:
    """The checkpoint's key for each variable that a signature uses, in a model that was saved without a saver."""
    saved = module.packaging.saved_objects
    stored = {node: saved[index].attributes for node, index in _passed_by_calls(module).items() if index in saved}
    if others := [node.name for node, attributes in stored.items() if attributes and node.op != "VarHandleOp"]:
        raise Error(
            f"The SavedModel has no saver, so only Python's objects can restore {listing(others)}. "
            "Save it again without experimental_skip_saver."
        )
    return {node: (attributes[0].checkpoint_key, "") for node, attributes in stored.items() if attributes}


def _passed_by_calls(module: Module) -> dict[Node, int]:
    """The object that each node stands for. A call passes what its function captured as its last inputs."""
    found: dict[Node, int] = {}
    concrete: Mapping[str, schema.Message] = module.object_graph.concrete_functions if module.object_graph else {}
    for call in module.graph.find("StatefulPartitionedCall", "PartitionedCall"):
        for name in filter(concrete.__contains__, call.callees()):
            pairs = zip(reversed(call.inputs), reversed(concrete[name].bound_inputs), strict=False)
            found.update((value.node, index) for value, index in pairs)
    return found


def _inside_functions(objects: schema.Message) -> set[int]:
    """The objects that are children of a function, which lists its traces a second time that way."""
    return {child.node_id for item in objects.nodes if item.HasField("function") for child in item.children}


def constants(module: Module) -> Iterator[str]:
    """The names of the main graph's Const nodes whose values Python reads."""
    nodes = module.object_graph.nodes if module.object_graph else ()
    return (item.constant.operation for item in nodes if item.HasField("constant"))
