"""The page that shows a diff, or the work of `optimize`."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

from ...graph import Module, Node
from ...graph.diff import Comparison, compare_modules, subject
from ...graph.formats.saved_model.unsupported import LOST_FUNCTIONS, LOST_VARIABLES
from ...graph.ir.function import BOUNDARY_OPS
from ...graph.metadata.trace_signatures import python_names
from ..explain.history import History, Place
from ..explain.inventory import Inventory, Item
from ..explain.reasons import Reasons
from ..plugins.hooks import PROJECT
from . import curves, diff_text, summary
from .page import model_title, render_page
from .report_data import Narrator, PageData

if TYPE_CHECKING:
    from ..pipeline.result import JobResult

MAX_OP_ROWS = 14
_LISTED_NOTES = (LOST_FUNCTIONS, LOST_VARIABLES)  # the page has the complete lists, which these cut short


class _PassRow(NamedTuple):
    name: str
    remark: str
    seconds: float | None
    rules: list[tuple[str, int]]
    rewrites: int


class _OpRow(NamedTuple):
    op: str
    before: int
    after: int


class _Part(NamedTuple):
    key: str
    title: str
    rows: list[Item]  # losses first
    lost: list[Item]


def diff_page(found: Comparison, title: str) -> str:
    return _page(found, None, title=title, result=None)


def result_page(original: Module, result: JobResult) -> str:
    """`original` is the module as it was before it was optimized."""
    history = History(result.module)

    def later_name(node: Node) -> str | None:
        place = history.later_name(Place.of(node))
        return place and place.name

    found, budget = compare_modules(original, result.module, later_name), result.details.get("budget", {})
    copies = curves.copies(budget)
    labels = {**python_names(original), **python_names(result.module)}
    return _page(
        found,
        Narrator(history, Reasons(result.module, result.interface), copies, labels),
        contents=_contents(original, result, history),
        drawn={graph.name: at for at, pair in enumerate(found.graphs) for graph in (pair.before, pair.after) if graph},
        listed_notes=_LISTED_NOTES,
        plot=result.estimates and curves.plot(*result.estimates, budget),
        budget=budget and summary.budget_sentence(budget),
        title=model_title(original.files[0]) if original.files else "A model",
        result=result,
        passes=_pass_rows(result),
    )


def _page(found: Comparison, narrator: Narrator | None, **context: Any) -> str:
    data = PageData(found, narrator)
    sections, left_out = diff_text.sections(found)
    ops = _op_rows(found)
    return render_page(
        "report.html",
        data=data.document,
        diff=found,
        counts=_counts(found),
        told_rules=data.rules,
        marks=data.marks,
        ops=ops[:MAX_OP_ROWS],
        more_ops=ops[MAX_OP_ROWS:],
        most_nodes=max((max(row.before, row.after) for row in ops), default=1),
        remarks=diff_text.remark_lines(found.remarks, everything=True),
        sections=[(section, data.numbers[section.focus]) for section in sections],
        left_out=left_out,
        **context,
    )


def _contents(original: Module, result: JobResult, history: History) -> list[_Part]:
    if not (original.signatures or original.checkpoint or original.object_graph):
        return []
    found = Inventory(original, result, history)
    lists = {
        "Signatures": found.signatures,
        "Python functions": found.python_functions,
        "Variables": found.variables,
        "Assets": found.assets,
        "Graph functions": found.graph_functions,
    }
    parts: list[_Part] = []
    for title, items in lists.items():
        lost = [] if items is found.graph_functions else [item for item in items if item.fate != "kept"]
        rows = sorted(items, key=lambda item: (item.fate == "kept", item.fate == "dropped"))
        parts += [_Part(title.lower().replace(" ", "-"), title, rows, lost)] if items else []
    return parts


def _counts(found: Comparison) -> dict[str, int]:
    """Each node has one status: all but `added` add up to the nodes before, all but `removed` to those after."""
    changes = (change for pair in found.graphs for change in pair.changes)
    counts = Counter(change.status for change in changes if subject(change).op not in BOUNDARY_OPS)
    differing = {status: counts[status] for status in found.by_status}
    return {**differing, "same": found.nodes_before - counts.total() + counts["added"]}


def _pass_rows(result: JobResult) -> list[_PassRow]:
    rules: dict[str, Counter[str]] = {record.name: Counter() for record in result.passes}
    for rewrite in result.module.journal.rewrites:
        rules.setdefault(rewrite.pass_name or rewrite.rule, Counter())[rewrite.rule] += 1
    records = {record.name: record for record in result.passes}
    rows: list[_PassRow] = []
    for name, counts in rules.items():
        record = records.get(name)
        remarks = [f"from {record.origin}"] if record and record.origin != PROJECT else []
        remarks += ["failed"] if record and record.failed else []
        rows.append(_PassRow(name, ", ".join(remarks), record and record.seconds, counts.most_common(), counts.total()))
    return rows


def _op_rows(found: Comparison) -> list[_OpRow]:
    """Each op's count before and after. Those whose counts changed most come first."""
    before = Counter(node.op for pair in found.graphs for node in pair.before or ())
    after = Counter(node.op for pair in found.graphs for node in pair.after or ())
    rows = [_OpRow(op, before[op], after[op]) for op in sorted(before | after) if op not in BOUNDARY_OPS]
    return sorted(rows, key=lambda row: (-abs(row.before - row.after), -row.before))
