import numpy as np
import pytest

import regraft
import regraft.testing
from support.commands import regraft as command

PLUGIN = """
import regraft

def place(graph, context):
    for node in graph.find("Twice"):
        graph.update(node, device=context.options.get("on", "/CPU:0"))

@regraft.hookimpl
def regraft_passes():
    return [regraft.Pass(place, before=["constfolding", "remap", "constant_folding", "model_pruner"])]

@regraft.hookimpl
def regraft_ops():
    return [regraft.Op("Twice", regraft.Effects.NONE, infer=lambda x: x, kernel=lambda x: x * 2)]
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "x = Placeholder() : f32[256]\nk = Neg(2.0)\nm = Mul(x, k)\ny = Twice(m)"
    twice = regraft.Op("Twice", regraft.Effects.NONE, infer=lambda x: x)
    regraft.save(regraft.testing.parse(source, ops=[twice]), "in.pb")
    (tmp_path / "mine.py").write_text(PLUGIN)
    np.savez("in.npz", x=np.ones(256, np.float32))


def optimize(*options):
    return command("optimize", "in.pb", "-o", "out.pb", "--fetch", "y", *options)


def test_a_plugin_file_serves_every_command():
    status, text, errors = optimize("--plugin", "mine.py", "--option", "place.on=/GPU:0", "--verify")
    assert (status, regraft.load("out.pb").graph["y"].device) == (0, "/GPU:0")
    assert "place (from mine.py)" in text
    assert "Peak memory" in text
    assert errors.count("is no pass") == 1
    assert "'constfolding'" in errors
    assert "mine.py" in command("passes", "--plugin", "mine.py")[1]
    assert "place (" in command("explain", "in.pb", "y", "--plugin", "mine.py")[1]
    assert '"exact": true' in command("memory", "in.pb", "--plugin", "mine.py", "--json")[1]
    run = ("run", "in.pb", "--inputs", "in.npz", "--plugin", "mine.py")
    assert "-4.0" in command(*run, "--optimize", "--memory-limit", "8KiB")[1]
    status, _, errors = command(*run, "--memory-limit", "2000")
    assert (status, "'m' asks for 1,024 bytes" in errors) == (2, True)


@pytest.mark.parametrize(
    ("source", "phrase"),
    [
        ("def (", "SyntaxError"),
        ("\n1 / 0", "at line 2: ZeroDivisionError"),
        ("x = 1", "no function marked"),
        (PLUGIN.replace("regraft.Pass(place, ", "regraft.Pass(place, name='pruning', "), "has one of that name"),
        (PLUGIN.replace("regraft.Op(", "regraft.Opp("), "regraft_ops from mine.py failed"),
    ],
)
def test_a_broken_plugin_file_is_an_error(tmp_path, source, phrase):
    (tmp_path / "mine.py").write_text(source)
    status, _, errors = optimize("--plugin", "mine.py")
    assert (status, phrase in errors, (tmp_path / "out.pb").exists()) == (2, True, False)


def test_a_dump_replaces_the_last_one_and_keeps_the_users_files(tmp_path):
    folder = tmp_path / "steps"
    assert optimize("--dump", folder, "--only", "constfold")[0] == 0
    before, after = sorted(folder.iterdir())
    assert (before.name, after.name) == ("0000-input.txt", "0001-constfold.txt")
    assert regraft.testing.parse(before.read_text()).graph.has("Neg")
    assert "Neg" not in after.read_text()
    (folder / "0001-kept.txt").write_bytes(after.read_bytes())
    assert optimize("--dump", folder, "--only", "loop")[0] == 0
    assert sorted(path.name for path in folder.iterdir()) == ["0000-input.txt", "0001-kept.txt"]
    for own in (before.read_text() + "# a remark", "my notes"):
        before.write_text(own)
        assert optimize("--dump", folder)[0] == 2
        assert before.read_text() == own


def test_the_command_and_the_function_write_the_same_bytes(tmp_path):
    assert optimize()[0] == 0
    regraft.save(regraft.optimize(regraft.load("in.pb"), "y", format="GraphDef").module, "api.pb")
    assert (tmp_path / "api.pb").read_bytes() == (tmp_path / "out.pb").read_bytes()
    with pytest.raises(regraft.Error, match="not as a SavedModel"):
        regraft.optimize(regraft.load("in.pb"), format="SavedModel", output="other.pb")
