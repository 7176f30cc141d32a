"""Gathering the control edges that cross from one device, or one host, into a single edge."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable

from ... import Graph, Node


def group_cross_device_edges(graph: Graph) -> None:
    for place in (str, _host):
        for node in graph:
            if node.device and len(node.controls) > 1:
                _group(node, place)


def _host(device: str) -> str:
    return "".join(re.findall(r"/(?:job|replica|task):[^/]*", device))


def _group(node: Node, place: Callable[[str], str]) -> None:
    graph, here = node.graph, place(node.device)
    elsewhere: dict[str, list[Node]] = {}
    for source in node.controls:
        if here and (there := place(source.device)) not in ("", here):
            elsewhere.setdefault(there, []).append(source)
    names = (f"GroupCrossDeviceControlEdges_{number}/{node.name}" for number in itertools.count())
    for device, sources in elsewhere.items():
        if len(sources) > 1:
            with graph.rewrite("group_cross_device", node):
                name = next(name for name in names if name not in graph)
                for source in sources:
                    graph.remove_control(node, source)
                graph.add_control(node, graph.add("NoOp", name=name, device=device, controls=sources))
