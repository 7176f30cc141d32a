"""Attributes that a node leaves to its op's defaults."""

from ... import Node


def spell_out_defaults(node: Node) -> None:
    """Make the node state every attribute itself."""
    if missing := {name: node.attrs[name] for name in node.attrs if not node.attrs.is_explicit(name)}:
        with node.graph.rewrite("add_default_attributes", node):
            node.graph.update(node, attrs=missing)
