"""The savers that a graph holds without a SaverDef to point them out, as an Estimator's graph.pbtxt does."""

from __future__ import annotations

from collections.abc import Mapping

from attrs import evolve, frozen

from ..errors import Error, listing
from ..ir.module import Module
from ..ir.node import VARIABLE_OPS, Node, Value
from ..ir.topological import reachable
from ..tensors.tensor import Tensor
from .saver import (
    ASSIGNS,
    SAVES,
    Entry,
    add_saver,
    entries_by_name,
    filenames,
    readers_of,
    restored_by,
    set_saver,
    with_callees,
)


@frozen
class _Found:
    filename: Value
    save_tensor: Value | None
    restore_op: Node
    keys: list[str]
    entries: dict[Node, Entry]  # of the variables that a restored value goes straight into


def adopt(module: Module, tensors: Mapping[str, Tensor], restore_op: str | None) -> None:
    """Give the module a saver that takes each variable from where the graph's own restore op does.

    A variable that no saver of the graph restores is matched by name.
    """
    found = _find(module)
    if restore_op is not None:
        names = [saver.restore_op.name for saver in found]
        if restore_op not in names:
            there_are = f"It has {listing(names)}." if names else "It has none."
            raise Error(f"The graph has no saver whose restore op is {restore_op!r}. {there_are}")
        found = [found[names.index(restore_op)]]
    elif any(saver.save_tensor for saver in found):  # the others start training from some other checkpoint
        found = [saver for saver in found if saver.save_tensor]
    fitting = [saver for saver in found if all(key in tensors for key in saver.keys)]
    entries = _agreed(fitting, tensors)
    entries = _agreed(found, tensors, entries)
    by_name = entries_by_name(module)
    taken = {key for key, _ in entries.values()}
    entries |= {node: entry for node, entry in by_name.items() if node not in entries and entry[0] not in taken}
    stored = {node for node, (key, _) in entries.items() if key in tensors}
    for saver in sorted(fitting, key=lambda saver: -len(saver.keys)):
        if len(saver.entries) < len(saver.keys) or stored <= saver.entries.keys():
            set_saver(module, saver.filename, saver.save_tensor or saver.filename, saver.restore_op)
            return
    add_saver(module, entries, tensors)


def _agreed(
    found: list[_Found], tensors: Mapping[str, Tensor], settled: Mapping[Node, Entry] | None = None
) -> dict[Node, Entry]:
    """Each variable's place in the checkpoint. Raises if the savers offer two."""
    entries, owners = dict(settled or {}), dict[Node, _Found]()
    for saver in found:
        for variable, entry in saver.entries.items():
            known = entries.get(variable)
            if known is None or known[0] not in tensors:
                entries[variable], owners[variable] = entry, saver
            elif variable in owners and entry[0] in tensors and entry[0] != known[0]:
                raise Error(
                    f"The graph's savers disagree: {owners[variable].restore_op.name!r} restores {variable.name!r} "
                    f"from {known[0]!r}, and {saver.restore_op.name!r} from {entry[0]!r}. Choose one with --restore-op."
                )
    return entries


def _find(module: Module) -> list[_Found]:
    restores: dict[Value, list[Node]] = {}
    for node in module.graph:
        for filename in filenames([node]):
            restores.setdefault(filename, []).append(node)
    found = [saver for filename, nodes in restores.items() if (saver := _saver(module, filename, nodes))]
    return [evolve(saver, save_tensor=_save_tensor(module, saver.filename)) for saver in found]


def _saver(module: Module, filename: Value, restores: list[Node]) -> _Found | None:
    """The saver that these restores belong to. None unless one node runs them all, and writes nothing else."""
    fed = reachable(restores, lambda node: [reader for value in node.outputs for reader in value.readers])
    writers = [node for node in fed if not node.is_read]
    for top in reversed(reachable(writers, lambda node: [user for user in node.control_users if user.op == "NoOp"])):
        below = reachable([top], lambda node: node.controls if node.op == "NoOp" else ())
        if {node for node in below if node.op != "NoOp"} == set(writers):
            break
    else:
        return None
    keys: list[str] = []
    entries: dict[Node, Entry] = {}
    for entry, value in restored_by(module, list(reachable([top]))):
        keys.append(entry[0])
        for assign in readers_of(value):
            if assign.op in ASSIGNS and assign in fed and assign.inputs[0].op in VARIABLE_OPS:
                entries[assign.inputs[0].node] = entry
    return _Found(filename, None, top, keys, entries)


def _save_tensor(module: Module, filename: Value) -> Value | None:
    """The saver's save tensor: a copy of the filename that is ready once the files are written."""
    for reader in filename.readers:
        if reader.outputs and not reader.is_read and (reader.controls or reader.callees()):
            nodes = with_callees(module, reachable([reader]))
            if any(node.op in SAVES for node in nodes):
                return reader.outputs[0]
    return None
