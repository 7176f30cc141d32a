"""Checking what a third-party pass wrote into nodes: names, devices and attribute values that TensorFlow would refuse.

What the model itself already had is no fault of the pass.
"""

from __future__ import annotations

import re
from typing import cast

from ...graph import Module, Node
from ...graph.errors import GraphError
from .snapshot import Snapshot

_NAME = re.compile(r"[\w.][\w./>-]*", re.ASCII)
_DEVICE = re.compile(
    r"/?|(/job:(\*|[a-z]\w*)|/(replica|task|cpu|gpu|CPU|GPU):(\*|\d+)|/device:(\*|[A-Za-z]\w*)(:(\*|\d+))?)+", re.ASCII
)


def check_new_nodes(module: Module, start: int, before: Snapshot) -> None:
    """Raise for a node that was added or changed since the journal position `start`."""
    touched = [node for node in module.journal.touched(start) if isinstance(node, Node) and node.alive]
    if not touched:
        return
    # A new node is named after an old one, so it inherits an odd name.
    checks_names = all(map(_NAME.fullmatch, before.values_of("name")))
    devices, attrs = set(before.values_of("device")), set(map(id, before.values_of("attrs")))
    for node in touched:
        device = cast(object, node.device)
        try:
            if checks_names and not _NAME.fullmatch(node.name):
                raise GraphError("a name holds only letters, digits and . _ / - >")
            if device not in devices and not (isinstance(device, str) and _DEVICE.fullmatch(device)):
                raise GraphError(f"its device must be a name such as '/cpu:0' or '/device:GPU:1', not {device!r}")
            if node.info.op_def and id(node.attrs) not in attrs:
                node.info.op_def.check_values(node.attrs)
        except GraphError as error:
            raise GraphError(f"{node!r} is invalid: {error}.") from None
