"""Telling the user of weights, such as an optimizer's slots, that the result stores and freezing would drop."""

from __future__ import annotations

from ...graph import Effects, Module, Node
from ...graph.errors import listing
from ...graph.ir.topological import reachable
from ...graph.metadata import initializers, object_graph, saver
from ...graph.tensors import dtypes
from ..config.parse import describe_size

_LEAST_BYTES, _LEAST_SHARE = 1024, 0.01  # a step counter is not worth a sentence


def spare_weights_note(module: Module) -> list[str]:
    if not module.checkpoint:
        return []
    roots = [*initializers.wanted_nodes(module), *initializers.nodes_named(module, [module.init_op or ""])]
    needed = reachable(roots)
    unread = {key: node for key, node in saver.restored_variables(module).items() if node not in needed}
    captured = _captured_by_methods(module) if unread else set[str]()
    sizes = {key: module.checkpoint[key].nbytes for key in unread if key in module.checkpoint and key not in captured}
    spare, total = sum(sizes.values()), sum(tensor.nbytes for tensor in module.checkpoint.values())
    if spare < max(_LEAST_BYTES, _LEAST_SHARE * total):
        return []
    largest = [unread[key].name for key in sorted(sizes, key=lambda key: -sizes[key])]
    return [
        f"No output needs {describe_size(spare)} of the checkpoint's {describe_size(total)}: {listing(largest, 3)}. "
        "If the model will not be trained further, --freeze drops that."
    ]


def _captured_by_methods(module: Module) -> set[str]:
    """The keys of the variables that Python's methods read. Freezing keeps those methods, unless they write."""
    if (objects := module.object_graph) is None:
        return set()
    keys, found = object_graph.variable_keys(module), set[str]()
    for name in object_graph.methods(module) & {*objects.concrete_functions}:
        nodes = (node for function in module.called([name]) for node in function.body or ())
        if not any(Effects.WRITES in node.info.effects and _takes_variable(node) for node in nodes):
            found |= {keys[index] for index in objects.concrete_functions[name].bound_inputs if index in keys}
    return found


def _takes_variable(node: Node) -> bool:
    return any(value.dtype == dtypes.RESOURCE for value in node.inputs)
