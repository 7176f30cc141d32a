"""The manual's examples are run as they are written, page by page, in a folder with the files that they name."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import regraft
import regraft.testing
from support.commands import ROOT
from support.commands import regraft as command
from support.graphs import v1

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TESTED_WITH_THEIR_RUNTIMES = ["runtimes.md"]
BLOCK = re.compile(r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
BATCH = np.ones((2, 4), np.float32)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 4], "x")
        training = v1.placeholder_with_default(False, [], "is_training")
        hidden = tf.nn.relu(x @ v1.Variable(tf.ones([4, 4]), name="w"), name="hidden")
        logits = tf.multiply(hidden, tf.where(training, 0.5, 2.0), name="logits")
        y = tf.identity(tf.nn.softmax(logits, name="probs"), name="y")
        loss = tf.reduce_sum(tf.split(y, 2, 1, name="z")[1], name="loss")
        v1.train.GradientDescentOptimizer(0.1).minimize(loss, name="train")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(folder / "model"))
        v1.saved_model.simple_save(session, str(folder / "saved_model"), {"x": x}, {"logits": logits})
        frozen = v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["loss"])
    (folder / "model.pb").write_bytes(frozen.SerializeToString())
    for name in ("in.npz", "batch.npz"):
        np.savez(folder / name, x=BATCH)
    shutil.copytree(ROOT / "fixtures" / "demo", folder / "fixtures" / "demo")
    return folder


def without_times(text):
    return re.sub(r"in [\d.]+ s|error is \S+", "", text).split()


def run_transcript(text):
    """`$ regraft ...` and what it prints. A line of three dots stands for any lines."""
    for line, shown in re.findall(r"^\$ regraft (.*)\n((?:(?!\$).*\n)*)", text, re.MULTILINE):
        outcome = command(*shlex.split(line))
        assert outcome.status == 0, outcome
        for part in shown.split("...\n"):
            assert " ".join(without_times(part)) in " ".join(without_times(outcome.out))


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if BLOCK.search(p.read_text()) and p.name not in TESTED_WITH_THEIR_RUNTIMES],
    ids=lambda p: p.name,
)
def test_examples(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    names = {"regraft": regraft, "batch": BATCH, "feeds": {"x": BATCH}}
    for language, title, text in BLOCK.findall(page.read_text()):
        if title:
            (tmp_path / "work" / title).write_text(text)
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "console":
            run_transcript(text)
        for line in re.findall(r"^regraft (.*)", text, re.MULTILINE) if language == "sh" else ():
            outcome = command(*shlex.split(line, comments=True))
            assert outcome.status == 0 or (outcome.status, line.split()[0]) == (1, "diff"), (line, outcome)


def test_the_text_forms_example_parses():
    [text] = [text for language, _, text in BLOCK.findall((ROOT / "docs/plugins.md").read_text()) if language == "text"]
    assert regraft.testing.parse(text).graph["y"].op == "PartitionedCall"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_list_of_ops_is_current():
    assert subprocess.run([sys.executable, ROOT / "scripts" / "list_ops.py", "--check"]).returncode == 0


def keys(document, prefix=""):
    """The paths in a report, but for those that name an op, a device, a signature or a tensor."""
    if isinstance(document, list):
        return {path for item in document for path in keys(item, prefix)}
    named = prefix.endswith((".ops", ".devices", ".flops", ".feeds", ".signatures", ".inputs", ".outputs"))
    items = document.items() if isinstance(document, dict) else ()
    return {prefix} | {path for key, item in items for path in keys(item, f"{prefix}.{'*' if named else key}")}


def version(document):
    return (document[0] if isinstance(document, list) else document)["format_version"]


REPORTS = {
    "optimize": "optimize fixtures/demo/shapes.pb -o small.pb --verify --for opencv --report report.json",
    "memory": "memory fixtures/demo/shapes.pb --feed image=1,32,32,1 --budget 1MiB --json",
    "stats": "run fixtures/demo/shapes.pb --inputs fixtures/demo/inputs.npz --stats report.json",
    "diff": "diff fixtures/demo/shapes.pb model.pb --json",
    "inspect": "inspect saved_model --json",
    "passes": "passes --json",
}


@pytest.mark.parametrize("kept", sorted(ROOT.glob("fixtures/reports/*.json")), ids=lambda path: path.stem)
def test_a_report_still_has_every_key_of_each_released_version(kept, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    line = REPORTS[kept.stem.split("-")[0]]
    outcome = command(*line.split())
    now = json.loads(outcome.out if "--json" in line else (tmp_path / "work" / "report.json").read_text())
    then = json.loads(kept.read_text())
    assert version(then) <= version(now)
    assert keys(then) - keys(now) == set()
