"""What `regraft optimize` prints."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...graph.errors import listing
from ..pipeline.result import JobResult
from ..plugins.hooks import PROJECT
from . import terminal
from .terminal import change, count, size

MAX_OP_ROWS = 16
MAX_DOUBTS = 3


def show(result: JobResult, output: Path) -> None:
    terminal.table(
        ["", "Before", "After", "Change"], [*_op_rows(result), ["", "", "", ""], *_totals(result)], right=[1, 2, 3]
    )
    terminal.say()
    busy = [f"{p.name} {p.changes:,}" for p in result.passes if p.changes]
    terminal.say(f"Rewrites: {', '.join(busy) or 'none'}.")
    if third_party := [f"{p.name} (from {p.origin})" for p in result.passes if p.origin != PROJECT and not p.failed]:
        terminal.say(f"Plugins that ran: {', '.join(third_party)}.")
    for note in result.notes:
        terminal.say(note)
    if budget := result.details.get("budget"):
        terminal.say(budget_sentence(budget), fg="green")
    if refused := result.details.get("refused"):
        _show_refusals(f"{refused['runtime']} {refused['version']}".strip(), refused["nodes"])
    if verified := result.details.get("verified"):
        runs, error = verified["runs"], verified["largest_error"]
        outcome = (
            f"the largest error is {error:.2g} of its tensor's largest value" if error else "the results are identical"
        )
        counted = f"{runs} run{'s' * (runs != 1)}"
        if functions := verified.get("functions"):
            counted += f", with the function{'s' * (len(functions) != 1)} {listing(functions, 4)}"
        if doubts := verified.get("doubts"):
            more = f", and so are {len(doubts) - MAX_DOUBTS} more" if len(doubts) > MAX_DOUBTS else ""
            terminal.say(
                f"No difference showed on {counted}, but that is no proof: {'; '.join(doubts[:MAX_DOUBTS])}{more}. "
                "Give --inputs on which the model shows more.",
                fg="yellow",
            )
        else:
            terminal.say(f"Verified on {counted}: {outcome}.", fg="green")
        if blank := verified.get("blank_runs"):
            terminal.say(f"Not counted: {blank} more, on which the original gave only NaNs, infinities or nothing.")
    terminal.say(f"Wrote {output} in {sum(result.seconds.values()):.2f} s.")


def _op_rows(result: JobResult) -> list[list[object]]:
    """The ops whose counts changed most, then the rest together."""
    before, after = result.before.ops, result.after.ops
    counts = [(op, before.get(op, 0), after.get(op, 0)) for op in sorted({*before, *after})]
    counts.sort(key=lambda row: (-abs(row[1] - row[2]), -row[1]))
    if len(counts) > MAX_OP_ROWS:
        rest = counts[MAX_OP_ROWS - 1 :]
        counts[MAX_OP_ROWS - 1 :] = [
            (f"{len(rest)} other ops", sum(row[1] for row in rest), sum(row[2] for row in rest))
        ]
    return [[op, old, new, change(old, new)] for op, old, new in counts]


def _totals(result: JobResult) -> list[list[object]]:
    before, after = result.before, result.after
    rows: list[list[object]] = [["Nodes", before.nodes, after.nodes, change(before.nodes, after.nodes)]]
    if before.functions or after.functions:
        rows.append(["Functions", before.functions, after.functions, change(before.functions, after.functions)])
    for key, title in (("bytes", "Bytes stored"), ("peak_bytes", "Peak memory")):
        if pair := result.details.get(key):
            exact = "" if pair.get("exact", True) else f" ({pair['assuming']})"
            rows.append(
                [title + exact, size(pair["before"]), size(pair["after"]), change(pair["before"], pair["after"])]
            )
    if (flops := result.details.get("flops")) and flops["before"]:
        rows.append(["FLOPs", count(flops["before"]), count(flops["after"]), change(flops["before"], flops["after"])])
    return rows


def budget_sentence(budget: Mapping[str, Any]) -> str:
    done = [f"{len(budget[mark]):,} {mark}" for mark in ("split", "recomputed") if budget[mark]]
    return (
        f"It fits in {size(budget['bytes'])}: on any number of cores it needs {size(budget['needed_bytes'])}, "
        f"of which the weights take {size(budget['persistent_bytes'])}."
        + (f" Nodes: {', '.join(done)}." if done else "")
    )


def _show_refusals(runtime: str, nodes: dict[str, list[str]]) -> None:
    terminal.say(f"{runtime} may still refuse:" if nodes else f"Nothing is left that {runtime} is known to refuse.")
    for reason, names in nodes.items():
        terminal.say(f"  {reason}: {listing(names, 4)}")
