import json
import os

import numpy as np
import pytest

import regraft
from regraft.optimizer.cli import FAILED, invoke
from support.graphs import parse

MODEL = """
    x = Placeholder() : f32[2]
    v = VariableV2() : f32[2]
    init = Assign(v, [0.0,0.0])
    file = AssignAdd(v, x)
    y = Neg(file)
    words = Const(["a","bc"])
    half = Cast(x, DstT=bf16)
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    regraft.save(parse(MODEL), "model.pb")
    np.savez("in.npz", x=np.array([1, 2], np.float32))
    return lambda words: invoke(["run", "model.pb", *words.split()])


@pytest.mark.parametrize("options", ["", "--optimize", "--device /GPU:0"])
def test_steps_follow_init_and_outputs_keep_their_names(run, options):
    fetches = "--fetch y:0 --fetch file --fetch words --fetch half"
    assert run(f"--inputs in.npz --init init --steps 3 {fetches} -o out.npz {options}") == 0
    with np.load("out.npz") as arrays:
        got = {name: array.tolist() for name, array in arrays.items()}
    assert got == {"y:0": [-3, -6], "file": [3, 6], "words": [b"a", b"bc"], "half": [1, 2]}


def test_the_output_can_be_thrown_away(run):
    assert run(f"--fetch words -o {os.devnull}") == 0


def test_watches_statistics_and_the_trace(run, tmp_path, capsys):
    assert run("--inputs in.npz --init init --fetch y --steps 2 --watch file --stats s.json --trace t.json") == 0
    assert capsys.readouterr().out.splitlines()[:2] == ["file:0 = float32[2] 1.0 2.0", "file:0 = float32[2] 2.0 4.0"]
    stats, trace = (json.loads((tmp_path / name).read_text()) for name in ("s.json", "t.json"))
    assert stats["devices"] == {"/device:CPU:0": {"peak_bytes": 16, "persistent_bytes": 8, "scratch_bytes": 0}}
    assert {node["name"]: node["executions"] for node in stats["nodes"]} == {"v": 1, "file": 1, "y": 1}
    assert [event["name"] for event in trace["traceEvents"] if event["ph"] == "X"] == ["v", "file", "y"]
    assert [event["args"]["bytes"] for event in trace["traceEvents"] if event["ph"] == "C"] == [8, 16]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--fetch y", "not fed: 'x'"),
        ("--inputs in.npz --fetch y", "'v' is not initialized"),
        ("--inputs in.npz --fetch wordz", "Did you mean 'words'"),
        ("--inputs missing.npz", "Cannot read missing.npz"),
        ("--inputs model.pb", "not an .npz file"),
        ("--inputs pickled.npz", "'x' in pickled.npz holds pickled objects"),
        ("--inputs text.npz", "'x' in text.npz holds text that has no UTF-8 form"),
        ("--inputs in.npz --fetch words --stats in.npz", "would change the input"),
        ("--fetch words --trace model.pb", "would change the input"),
        ("--fetch words --stats out.npz", "named for two outputs"),
        ("--fetch words --stats /dev/null/s.json", "is not a folder"),
    ],
)
def test_bad_input_is_told_and_nothing_is_written(run, tmp_path, capsys, options, complaint):
    np.savez("pickled.npz", x=np.array([{}], object))
    np.savez("text.npz", x=np.array(["\ud800"]))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert run(f"{options} -o out.npz") == FAILED
    assert complaint in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
