"""`regraft inspect`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import click

from ...graph.errors import listing
from ...graph.tensors import dims
from ..explain.inspect import overview
from ..views import terminal
from .model_options import ModelSource, model_argument

_ROWS = 30


@click.command("inspect")
@model_argument
@click.option("--all", "everything", is_flag=True, help=f"Show every row of each table, not only {_ROWS}.")
@click.option("--json", "as_json", is_flag=True, help="Print everything as JSON.")
def command(model: ModelSource, everything: bool, as_json: bool) -> None:
    """Show MODEL's tags, signatures, variables, functions and ops."""
    facts = overview(model.load(weights_optional=True))
    if as_json:
        terminal.show_json(facts)
        return
    limit = None if everything else _ROWS
    _show_heading(facts)
    _show_interface(facts, limit)
    _show_contents(facts, limit)


def _show_heading(facts: dict[str, Any]) -> None:
    writer = f", written by TensorFlow {facts['tensorflow_version']}" if facts["tensorflow_version"] else ""
    terminal.say(f"{facts['form']} of {facts['nodes']:,} nodes{writer}", bold=True)
    if facts["tags"]:
        terminal.say(f"Tags: {','.join(facts['tags'])}")
    if facts["other_tags"]:
        terminal.say(f"Other MetaGraphs, which --tag selects: {listing(map(','.join, facts['other_tags']))}")
    if facts["weights_missing"]:
        terminal.say("The weights are missing: there is no checkpoint for the saver to restore.")
    if facts["custom_ops"]:
        terminal.say(f"Ops that are not TensorFlow's own: {listing(facts['custom_ops'], _ROWS)}")


def _show_interface(facts: dict[str, Any], limit: int | None) -> None:
    for key, signature in facts["signatures"].items():
        rows = [
            [side.removesuffix("s"), name, _type(info), info["tensor"] or ", ".join(info["components"])]
            for side in ("inputs", "outputs")
            for name, info in signature[side].items()
        ]
        method = f" ({signature['method']})" if signature["method"] else ""
        _section(f"Signature {key}{method}", ["", "Key", "Type", "Tensor"], rows, None)
    rows = [
        [name, ", ".join(f"{key}: {_type(given)}" for key, given in trace["inputs"].items()), trace["results"]]
        for name, trace in facts["python_functions"].items()
    ]
    _section("Python functions, which --signature also takes", ["Name", "Inputs", "Results"], rows, limit, [2])
    for title, key in (("Inputs", "inputs"), ("Tensors that nothing reads", "outputs")):
        _section(title, ["Tensor", "Type", "Op"], [[v["tensor"], _type(v), v["op"]] for v in facts[key]], limit)
    _section("Nodes without outputs that nothing waits for", ["Node"], [[name] for name in facts["targets"]], limit)


def _show_contents(facts: dict[str, Any], limit: int | None) -> None:
    variables = sorted(facts["variables"], key=lambda variable: -(variable["bytes"] or 0))
    stored = sum(variable["bytes"] or 0 for variable in variables)
    rows = [[v["name"], _type(v), "" if v["bytes"] is None else terminal.size(v["bytes"])] for v in variables]
    title = f"Variables: {len(rows):,}" + (f", holding {terminal.size(stored)}" if stored else "")
    _section(title, ["Name", "Type", "Size"], rows, limit, [2])
    rows = [[asset["name"], terminal.size(asset["bytes"])] for asset in facts["assets"]]
    _section("Assets", ["File", "Size"], rows, limit, [1])
    rows = [[f["name"], f["arguments"], f["results"]] for f in facts["functions"] if f["called"]]
    title = f"Functions: {len(facts['functions']):,}, of which the graph calls {len(rows):,}"
    _section(title, ["Name", "Arguments", "Results"], rows, limit, [1, 2])
    _section("Ops", ["Op", "Nodes"], Counter[str](facts["ops"]).most_common(), limit, [1])


def _section(
    title: str, header: list[str], rows: Sequence[Sequence[object]], limit: int | None, right: Iterable[int] = ()
) -> None:
    if rows:
        terminal.say()
        terminal.say(title, bold=True)
        terminal.table(header, rows[:limit], right)
        if limit and len(rows) > limit:
            terminal.say(f"and {len(rows) - limit:,} more (--all shows them)")


def _type(tensor: dict[str, Any]) -> str:
    return tensor["dtype"] + dims.describe(tensor["shape"])
