"""Giving a saver one form, whichever TensorFlow wrote it."""

from ... import Module
from ...analysis import Barriers, inline_calls, topological
from ...metadata import outside_saver, saver_nodes


def inline_saver(module: Module) -> None:
    """Inline the functions that only the saver calls."""
    others = outside_saver(module)
    own = [node for node in topological(saver_nodes(module)) if node not in others and not node.info.pure]
    inline_calls(own, Barriers(module.graph), savers=True)
