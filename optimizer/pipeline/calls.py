"""Reaching a node that is inside a function, by inlining the calls."""

from __future__ import annotations

from collections.abc import Iterable

from ...graph import Module, Node
from ...graph.errors import GraphError, listing
from ...graph.ir.graph import split_name
from ...graph.ir.node import DO_NOT_REMOVE
from ...graph.metadata import endpoints, object_edits
from ..config.rewriter_config import Config
from ..interface.preserve import Interface, clear_marks, mark_preserved
from ..interface.surgery.renaming import is_key, rename_node
from ..interface.surgery.signatures import needed_by
from ..manager.pass_manager import PassManager
from ..plugins.discovery import Plugins, installed

_WANTED = "_regraft_wanted"  # marks a node, and so its copies, while the calls are inlined


def inline_calls(module: Module, plugins: Plugins) -> None:
    """Inline what can be, whichever passes were chosen. The main graph must be marked with what to preserve."""
    PassManager(module, Config(only=["function"]), plugins).run_early("function")


def expose(module: Module, names: Iterable[str], plugins: Plugins | None = None) -> None:
    """Bring the named nodes that are inside calls into the main graph, under those names.

    A name is the node's own, after as many of the names of its calls as tell it from others: `outer/inner/node`.
    """
    graph = module.graph
    unknown = (name for name in names if not is_key(module, name, "inputs") and not is_key(module, name, "outputs"))
    missing = [name for name in dict.fromkeys(split_name(n.removeprefix("^"))[0] for n in unknown) if name not in graph]
    inner = (
        [node for body in module.graphs()[1:] for node in body if node.op not in ("_Arg", "_Retval")] if missing else []
    )
    found = {name: nodes for name in missing if (nodes := [node for node in inner if _ends(name, node.name)])}
    if not found:
        return
    object_edits.drop(module)  # a call of one of its functions would stay
    with graph.rewrite("expose"):
        for node in dict.fromkeys(node for nodes in found.values() for node in nodes):
            node.graph.update(node, attrs={_WANTED: DO_NOT_REMOVE in node.attrs.stored, DO_NOT_REMOVE: True})
    mark_preserved(module, Interface((), keep_all=True))
    inline_calls(module, plugins or installed())
    clear_marks(graph)
    module.journal.pass_name = "surgery"
    copies = [node for node in graph if _WANTED in node.attrs.stored]
    with graph.rewrite("expose"):
        for node in [node for body in module.graphs() for node in body if _WANTED in node.attrs.stored]:
            node.graph.update(node, remove_attrs=[_WANTED] if node.attrs[_WANTED] else [_WANTED, DO_NOT_REMOVE])
        for name, originals in found.items():
            if name not in graph:
                rename_node(
                    _only(module, name, [node for node in copies if _ends(node.name, name)], originals[0]), name
                )
    module.journal.pass_name = ""


def _ends(path: str, name: str) -> bool:
    return path == name or path.endswith(f"/{name}")


def _only(module: Module, name: str, copies: list[Node], original: Node) -> Node:
    if not copies:
        raise GraphError(
            f"{name!r} is no node of the main graph. {original!r} is inside the function {original.graph.name!r}, "
            "but no call that can be inlined leads to that name. A loop or a branch keeps its function: "
            "name one of its inputs or outputs instead."
        )
    signatures = endpoints.public_signatures(module).values()
    served = {node for signature in signatures for node in needed_by(module, signature)}
    copies = [node for node in copies if node in served] or copies
    if len(copies) > 1:
        raise GraphError(f"{name!r} is inside several function calls. Name one of {listing(n.name for n in copies)}.")
    return copies[0]
