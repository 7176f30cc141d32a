import json

import pytest

import regraft
from regraft.optimizer.cli import invoke as run
from support import saved_models
from support.graphs import parse


def inspect(capsys, *arguments):
    assert run(["inspect", *map(str, arguments)]) == 0
    return capsys.readouterr().out


def test_a_saved_model_shows_signatures_variables_and_assets(tmp_path, capsys):
    model = saved_models.write_tf2_model(tmp_path / "model")
    facts = json.loads(inspect(capsys, model, "--json"))
    assert (facts["form"], facts["tags"]) == ("SavedModel", ["serve"])
    assert list(facts["signatures"]) == ["count", "look_up", "serving_default"]
    x = {"tensor": "serving_default_x:0", "components": [], "dtype": "float32", "shape": [None, 2]}
    assert facts["signatures"]["serving_default"]["inputs"] == {"x": x}
    assert {"name": "w/.ATTRIBUTES/VARIABLE_VALUE", "dtype": "float32", "shape": [2, 2], "bytes": 16} in facts[
        "variables"
    ]
    assert facts["assets"] == [
        {"name": "assets/vocabulary.txt", "bytes": 11},
        {"name": "assets.extra/warmup/requests", "bytes": 2},
    ]
    assert not any("OBJECT_GRAPH" in variable["name"] for variable in facts["variables"])
    assert list(facts["functions"][0]) == ["name", "arguments", "results", "called"]
    assert facts["ops"]["MatMul"] == 1
    text = inspect(capsys, model, "--signature", "look_up")
    assert ["input", "words", "string[?]", "look_up_words:0"] in [line.split() for line in text.splitlines()]
    assert "serving_default" not in text


def test_a_meta_graph_shows_its_ends_and_not_its_saver(tmp_path, capsys):
    facts = json.loads(inspect(capsys, saved_models.write_meta(tmp_path / "model"), "--json"))
    assert (facts["form"], facts["targets"]) == ("MetaGraph", ["train", "init"])
    assert [tensor["tensor"] for tensor in facts["inputs"] if tensor["op"] == "Placeholder"] == ["x"]
    assert {"tensor": "chosen", "op": "Identity", "dtype": "float32", "shape": [None, 2]} in facts["outputs"]
    assert [variable["name"] for variable in facts["variables"]] == ["b", "w"]


def test_a_graph_def_shows_its_names_as_text(tmp_path, capsys):
    module = parse("x = Placeholder() : f32[?,3]\ny = Neg(x)")
    module.graph.update(module.graph["y"], name="\x1b[31my")
    regraft.save(module, tmp_path / "graph.pb")
    text = inspect(capsys, tmp_path / "graph.pb")
    assert text.startswith("GraphDef of 2 nodes")
    assert ["\\x1b[31my", "float32[?,3]", "Neg"] in [line.split() for line in text.splitlines()]


@pytest.mark.parametrize(("option", "complaint"), [("--tag", "It has no tags"), ("--signature", "It has none")])
def test_a_graph_def_has_no_tags_or_signatures(tmp_path, capsys, option, complaint):
    regraft.save(parse("x = Placeholder() : f32[]"), tmp_path / "graph.pb")
    assert run(["inspect", str(tmp_path / "graph.pb"), option, "serve"]) == 2
    assert complaint in capsys.readouterr().err
