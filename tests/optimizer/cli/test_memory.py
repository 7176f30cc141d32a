import json
from pathlib import Path

import numpy as np
import pytest

import regraft
from regraft.optimizer.cli import invoke as run
from support.graphs import parse

DENSE = "x = Placeholder() : f32[?,4]\nw = Const(random:f32[4,8])\nh = MatMul(x, w)\ny = Relu(h)"
BASIC = Path(__file__).parents[3] / "fixtures" / "memory" / "basic.pbtxt"


@pytest.fixture
def model(tmp_path):
    regraft.save(parse(DENSE), tmp_path / "model.pb")
    return tmp_path / "model.pb"


@pytest.fixture
def memory(capsys):
    def call(*arguments):
        status = run(["memory", *map(str, arguments)])
        return status, *capsys.readouterr()

    return call


def test_json(memory, model):
    status, out, err = memory(model, "--feed", "x=10,4", "--json")
    report = json.loads(out)
    device = report["devices"]["/device:CPU:0"]
    assert (status, err, report["format_version"], report["exact"]) == (0, "", 1, True)
    assert (device["peak_bytes"], device["persistent_bytes"], device["file_order_peak_bytes"]) == (480, 128, 480)
    live = [(entry["tensor"], entry["bytes"], entry["last_reader"]) for entry in device["live"]]
    assert live == [("h:0", 320, "y"), ("x:0", 160, "h")]
    assert (device["live"][0]["dtype"], device["live"][0]["shape"]) == ("float32", [10, 8])


def test_inputs_give_the_same_as_their_shapes(memory, model, tmp_path):
    np.savez(tmp_path / "in.npz", x=np.zeros((10, 4), np.float32))
    assert memory(model, "--inputs", tmp_path / "in.npz") == memory(model, "--feed", "x=10,4")


def test_tables(memory, model):
    lines = [" ".join(line.split()) for line in memory(model, "--feed", "x=10,4")[1].splitlines()]
    assert "/device:CPU:0 128 B 480 B 608 B 480 B" in lines
    assert "320 B 67% h float32[10,8]" in lines
    assert any(line.startswith("MatMul 640 ") for line in lines)


def test_an_unknown_dimension_is_named_with_its_option(memory, model):
    advice = "Dimension 0 of 'x' is unknown: give --feed x=N,4"
    assert advice in memory(model)[1]
    _, out, err = memory(model, "--json")
    assert advice in err
    assert not json.loads(out)["exact"]


@pytest.mark.parametrize(
    ("budget", "status", "words"),
    [
        ("608", 0, "A batch of 10 fits in 608 B, with 0 B to spare. The largest batch that fits is 10."),
        ("0.5KiB", 1, "A batch of 10 does not fit in 512 B: it needs 96 B more. The largest batch that fits is 8."),
        ("0", 1, "No batch fits."),
    ],
)
def test_budget(memory, model, budget, status, words):
    found, out, _ = memory(model, "--feed", "x=10,4", "--budget", budget)
    assert found == status
    assert words in out
    found, out, _ = memory(model, "--feed", "x=10,4", "--budget", budget, "--json")
    assert (found, json.loads(out)["budget"]["fits"]) == (status, not status)


def test_a_verdict_says_what_it_took_for_the_batch_and_whether_it_is_sure(memory, model):
    verdict = memory(model, "--budget", "1KiB")[1].splitlines()[-1]
    assert verdict.startswith("By this estimate, a batch of 1 fits")
    assert verdict.endswith("The batch is the first dimension of 'x'.")


def test_classic_says_that_it_is_no_bound(memory):
    assert "not an upper bound" in memory(BASIC, "--method", "classic")[1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--feed", "x=10,5"], "the graph takes [?,4]"),
        (["--feed", "x=ten"], "is not a shape"),
        (["--feed", "x=1,4", "--feed", "x=2,4"], "two shapes"),
        (["--feed", "z=1,4"], "no node 'z'"),
        (["--budget", "much"], "is not a size"),
        (["--device", "toaster"], "is not a device"),
        (["--inputs", "missing.npz"], "Cannot read missing.npz"),
    ],
)
def test_bad_input(memory, model, arguments, words):
    status, out, err = memory(model, *arguments)
    assert (status, out) == (2, "")
    assert words in err


def test_the_page_is_written_but_never_over_the_model(memory, model, tmp_path):
    stored = model.read_bytes()
    assert memory(model, "--html", tmp_path / "page.html")[0] == 0
    assert "Working memory over the run" in (tmp_path / "page.html").read_text()
    assert memory(model, "--html", model)[0] == 2
    assert model.read_bytes() == stored


def test_a_name_cannot_drive_the_terminal(memory, tmp_path):
    module = parse(DENSE)
    module.graph.update(module.graph["x"], name="x\x1b[2J")
    regraft.save(module, tmp_path / "odd.pb")
    _, out, _ = memory(tmp_path / "odd.pb")
    assert "x\\x1b[2J" in out
    assert "\x1b" not in out
