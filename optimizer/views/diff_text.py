"""A diff as text: a summary, then hunks in the text form."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from attrs import evolve, frozen

from ...graph import Node
from ...graph.diff import Change, Comparison, Remark, subject
from ...graph.diff.hunks import Hunk, grouped_hunks
from ...graph.ir.topological import forward_sources, topological
from ...graph.metadata.trace_signatures import python_names
from ...graph.tensors import dims
from ...graph.tensors.dtypes import DType
from ...graph.text import render_node
from ...graph.text.spelling import dtype_word, name_word
from .printable import printable

MAX_GROUPS = 30
MAX_LINES = 14  # of one hunk, or of one kind of remark
MAX_WIDTH = 400
MAX_CONST_WIDTH = 48  # of its values
MAX_OPS = 4  # in a hunk's title, for each status
_NUMBERS = re.compile(r'Const\((\[[^ "]*\])(:\w+)?(?=[,)])')
_NOTED_SHAPES = "_output_shapes"
_PLUMBING = ("Const", "Identity", "NoOp")  # the first to be left out of a long hunk
_SIGNS = {"removed": "-", "added": "+", "changed": "~", "renamed": "~"}


class Line(NamedTuple):
    text: str
    style: str = ""  # "title", "muted", or a status


@frozen
class Section:
    """One hunk, standing for `count` that are alike."""

    count: int
    title: str
    lines: list[Line]
    focus: Node  # where a drawing of it opens


def diff_lines(found: Comparison, *, everything: bool = False) -> list[Line]:
    """With `everything`, nothing is grouped or cut short."""
    if not found:
        return [Line("No difference.")]
    lines = [Line(summary(found), "title")]
    if found.remarks:
        lines += [Line(""), *remark_lines(found.remarks, everything=everything)]
    shown, left_out = sections(found, everything=everything)
    for section in shown:
        times = f"{section.count:,} times: " if section.count > 1 else ""
        lines += [Line(""), Line(times + section.title, "title"), *section.lines]
    if left_out:
        lines += [Line(""), Line(f"... and {left_out:,} more hunks; --all shows everything.", "muted")]
    return lines


def summary(found: Comparison) -> str:
    counts = ", ".join(f"{len(changes):,} {status}" for status, changes in found.by_status.items())
    return f"{found.nodes_before:,} -> {found.nodes_after:,} nodes: {counts}"


def sections(found: Comparison, *, everything: bool = False) -> tuple[list[Section], int]:
    """The sections to show, and the number of hunks that they leave out."""
    groups = grouped_hunks(found)
    modules = dict.fromkeys(graph.module for pair in found.graphs for graph in (pair.before, pair.after) if graph)
    labels = {name: label for module in modules for name, label in python_names(module).items()}
    if everything:
        return [_section(hunk, 1, labels, everything) for group in groups for hunk in group], 0
    shown = [_section(group[0], len(group), labels, everything) for group in groups[:MAX_GROUPS]]
    return shown, sum(map(len, groups[MAX_GROUPS:]))


def remark_lines(remarks: list[Remark], *, everything: bool = False) -> list[Line]:
    groups: dict[tuple[str, str], list[Remark]] = {}
    for remark in remarks:
        groups.setdefault((remark.kind, remark.status), []).append(remark)
    lines: list[Line] = []
    for (kind, status), group in groups.items():
        shown = group if everything else group[: MAX_LINES if status == "changed" else MAX_LINES // 4]
        for remark in shown:
            details = ", ".join(filter(None, [remark.detail, _largest(remark.largest_difference)]))
            text = f"{kind} {remark.name!r}" + (f": {details}" if details else "")
            lines.append(_line(status, text))
        if len(group) > len(shown):
            lines.append(Line(f"  ... and {len(group) - len(shown):,} more {status}", "muted"))
    return lines


def describe(change: Change) -> str:
    """What differs in a node that both models have."""
    words = [aspect.replace("controls", "control inputs") for aspect in change.aspects if aspect != "attributes"]
    if "op" not in change.aspects:
        words += map(name_word, change.attributes)
    return ", ".join(filter(None, [*words, _largest(change.largest_difference)]))


def node_line(node: Node, *, everything: bool = False) -> str:
    return f"{name_word(node.name)} = {definition(node, everything=everything)}"


def definition(node: Node, *, everything: bool = False) -> str:
    """The node in the text form. Without `everything`, a long one is cut, and recorded shapes are left out."""
    if not everything and _NOTED_SHAPES in node.attrs.stored:
        node = evolve(node, attrs=node.attrs.without(_NOTED_SHAPES))
    text = render_node(node, inline=False).removeprefix(f"{name_word(node.name)} = ")
    tensor = node.attrs.tensor("value") if node.op == "Const" else None
    if tensor and not everything and (found := _NUMBERS.match(text)) and len(found[1]) > MAX_CONST_WIDTH:
        start = found[1][:MAX_CONST_WIDTH].rpartition(",")[0]
        text = f"Const({start},...]:{type_words(tensor.dtype, tensor.shape)}{text[found.end() :]}"
    return printable(text if everything or len(text) <= MAX_WIDTH else f"{text[: MAX_WIDTH - 4]} ...")


def type_words(dtype: DType | None, shape: dims.Shape | None) -> str:
    return dtype_word(dtype) + dims.describe(shape)


def _section(hunk: Hunk, count: int, labels: Mapping[str, str], everything: bool) -> Section:
    ordered = _in_order(hunk)
    if everything or len(ordered) <= MAX_LINES:
        lines = _hunk_lines(ordered, everything)
    else:
        telling = sorted(ordered, key=lambda change: subject(change).op not in _PLUMBING or bool(change.aspects))
        kept = set(telling[-MAX_LINES:])
        lines = [Line(f"  ... {len(ordered) - MAX_LINES:,} nodes not shown", "muted")]
        lines += _hunk_lines([change for change in ordered if change in kept], everything)
    return Section(count, _title(hunk, labels), lines, subject(ordered[-1]))


def _in_order(hunk: Hunk) -> list[Change]:
    """What goes and then what comes, each sources first; then the nodes that were rewired to it."""
    changes = {subject(change): change for change in hunk}

    def sources(node: Node) -> list[Node]:
        return [source for source in forward_sources(node) if source in changes]

    ordered = [changes[node] for node in topological(sorted(changes, key=lambda node: node.serial), sources)]
    return sorted(ordered, key=lambda change: change.after is not None)


def _hunk_lines(changes: list[Change], everything: bool) -> list[Line]:
    return [_line(status, text) for change in changes for status, text in _change_lines(change, everything)]


def _change_lines(change: Change, everything: bool) -> Iterator[tuple[str, str]]:
    if change.before is None or change.after is None:
        yield change.status, node_line(subject(change), everything=everything)
    elif not change.aspects:
        yield "renamed", f"{name_word(change.before.name)} -> {name_word(change.name)}"
    else:
        was, now = (node_line(node, everything=everything) for node in (change.before, change.after))
        if was == now:
            yield "changed", f"{now}  # {describe(change)}"
        else:
            largest = _largest(change.largest_difference)
            yield "removed", was
            yield "added", f"{now}  # {largest}" if largest else now


def _line(status: str, text: str) -> Line:
    return Line(f"{_SIGNS[status]} {printable(text)}", status)


def _title(hunk: Hunk, labels: Mapping[str, str]) -> str:
    """`labels` holds Python's name for each function that has one."""
    ops = {status: Counter[str]() for status in _SIGNS}
    for change in hunk:
        was = f"{name_word(change.before.op)} -> " if change.before and "op" in change.aspects else ""
        ops[change.status][was + name_word(subject(change).op)] += 1
    title = "; ".join(f"{status} {_commonest(counts)}" for status, counts in ops.items() if counts)
    function = hunk[0].function
    return title + (f" (in {labels.get(function) or name_word(function)})" if function else "")


def _commonest(counts: Counter[str]) -> str:
    words = [f"{count:,} {op}" if count > 1 else op for op, count in counts.most_common(MAX_OPS)]
    rest = sum(count for _, count in counts.most_common()[MAX_OPS:])
    return ", ".join(words) + (f" and {rest:,} more" if rest else "")


def _largest(difference: float | None) -> str:
    return "" if difference is None else f"largest difference {difference:.3g}"
