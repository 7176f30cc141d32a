"""Giving a saver one small form, whichever TensorFlow wrote it."""

from ... import Module, Node
from ...analysis import Barriers, inline_calls, topological
from ...metadata import outside_saver, saver_nodes


def inline_saver(module: Module) -> None:
    """Inline the functions that only the saver calls, leaving one read and one assignment for each variable."""
    graph = module.graph
    if not (calls := [node for node in _own_nodes(module) if node.callees()]):
        return
    with graph.rewrite("inline_saver") as step:
        inline_calls(calls, Barriers(graph), savers=True)
        for node in _own_nodes(module) if step.changed else ():
            if node.op == "DisableCopyOnRead":  # it changes no value, and only spares a copy while saving
                graph.move_controls(node, list(node.controls))
                graph.remove(node)
            elif node.op == "Identity" and node.inputs[0].op == "ReadVariableOp" and not node.controls:
                graph.replace(node, node.inputs[0])
            elif node.op in ("ReadVariableOp", "AssignVariableOp") and node.inputs[0].op == "VarHandleOp":
                # Outside a function, a saver's request for the CPU would draw the variable there too.
                graph.update(node, device=node.inputs[0].node.device)


def _own_nodes(module: Module) -> list[Node]:
    others = outside_saver(module)
    return [node for node in topological(saver_nodes(module)) if node not in others]
