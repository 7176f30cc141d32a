"""Every story names only nodes that exist, and every count adds up.

REGRAFT_CORPUS may name a folder of more cases, each a folder with a `case.json` like those of `fixtures/traps`.
"""

import json
import os
import re
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

import regraft
from support import saved_models
from support.memory_graphs import training_step

FIXTURES = Path(__file__).parents[3] / "fixtures"
CORPUS = os.environ.get("REGRAFT_CORPUS")
BOUNDARY = ("_Arg", "_Retval")


def cases(folder):
    return [pytest.param(file.parent, id=file.parent.name) for file in sorted(Path(folder).rglob("case.json"))]


def read_nodes(page):
    data = json.loads(re.search(r'id="data">(.*?)</script>', page, re.DOTALL)[1])
    texts = data["texts"]
    return [
        SimpleNamespace(
            function=texts[graph["name"]],
            side=side,
            name=texts[row[0]],
            op=texts[row[1]],
            status=texts[row[2]],
            steps=[[texts[at] for at in step] for step in row[9]],
            replacement=row[11],
        )
        for graph in data["graphs"]
        for side, rows in enumerate(graph["sides"])
        for row in rows
    ]


def check(result):
    page = result.html()
    nodes = read_nodes(page)
    names = {repr(node.name) for node in nodes}
    for node in nodes:
        told = " ".join(action for _, _, action in node.steps)
        assert set(re.findall(r"'[^']*'", told)) <= names, node
        assert node.steps or node.status not in ("removed", "added") or node.op in BOUNDARY, node
        assert "renamed" not in re.sub(r"'[^']*'", "", told) or node.status in ("renamed", "changed"), node
        assert node.replacement < 0 or (node.status, nodes[node.replacement].side) == ("removed", 1), node

    cards = re.findall(r'id="(\w+)" type="button" data-query="is:.*?<b>([\d,]+)</b>', page, re.DOTALL)
    shown = {word.replace("unchanged", "same"): int(count.replace(",", "")) for word, count in cards}
    for side, absent, total in ((0, "added", result.before.nodes), (1, "removed", result.after.nodes)):
        counted = Counter(node.status for node in nodes if node.side == side and node.op not in BOUNDARY)
        assert counted == +Counter({**shown, absent: 0})
        assert counted.total() == total
    told_rules = {f"{pass_name}/{rule}" for node in nodes for pass_name, rule, _ in node.steps}
    assert set(re.findall(r'data-query="rule:([^"]*)"', page)) == told_rules


def check_case(folder):
    case = json.loads((folder / "case.json").read_text())
    options = {"checkpoint": folder / case["checkpoint"]} if "checkpoint" in case else {}
    model = regraft.load(folder / case["model"], tags=case.get("tags"), **options)
    if case["model"] == "saved_model":
        check(regraft.optimize(model))
        check(regraft.optimize(model, freeze=True))
    else:
        targets = [*case.get("init", ()), *case.get("targets", ())]
        check(regraft.optimize(model, case["fetches"], feeds=case["feeds"], targets=targets))


@pytest.mark.parametrize("folder", cases(FIXTURES / "traps"))
def test_a_trap(folder):
    check_case(folder)


@pytest.mark.parametrize("path", [FIXTURES / "demo" / "shapes.pb", FIXTURES / "parsers" / "functions.pb"])
def test_a_graph(path):
    check(regraft.optimize(regraft.load(path)))


@pytest.mark.parametrize("write", [saved_models.write_tf1_model, saved_models.write_tf2_model])
def test_a_saved_model(write, tmp_path):
    write(tmp_path / "model")
    for freeze in (False, True):
        check(regraft.optimize(regraft.load(tmp_path / "model"), freeze=freeze))


def test_a_budget():
    check(regraft.optimize(training_step(), "g0", budget="1.2MiB"))


@pytest.mark.skipif(not CORPUS, reason="REGRAFT_CORPUS names no folder")
@pytest.mark.parametrize("folder", cases(CORPUS) if CORPUS else [None])
def test_the_corpus(folder):
    assert folder
    check_case(folder)
