import json

import pytest
from click.testing import CliRunner

import regraft
from regraft.graph.proto.file_range import FileRange
from regraft.optimizer import cli
from regraft.optimizer.api.diff import diff
from regraft.testing import parse

X = "x = Placeholder() : f32[2]\n"


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        regraft.save(parse(X + text), tmp_path / name)
        return str(tmp_path / name)

    return save


def layers(count, middle):
    text = "".join(f"i{n} = Identity(r{n})\n" * middle + f"r{n + 1} = Relu({'ri'[middle]}{n})\n" for n in range(count))
    return "r0 = Relu(x)\n" + text


def test_equal_models_exit_with_0(saved, capsys):
    assert cli.invoke(["diff", saved("a.pb", "y = Neg(x)"), saved("a.pbtxt", "y = Neg(x)")]) == 0
    assert capsys.readouterr().out == "No difference.\n"


def test_repeated_changes_are_grouped(saved, capsys):
    paths = [saved("a.pb", layers(53, middle=True)), saved("b.pb", layers(53, middle=False))]
    assert cli.invoke(["diff", *paths]) == 1
    printed = capsys.readouterr().out
    assert printed.splitlines() == [
        "108 -> 55 nodes: 53 removed, 0 added, 53 changed, 0 renamed",
        "",
        "53 times: removed Identity; changed Relu",
        "- i0 = Identity(r0)",
        "- r1 = Relu(i0)",
        "+ r1 = Relu(r0)",
    ]
    assert printed == f"{diff(*map(regraft.load, paths))}\n"
    cli.invoke(["diff", "--all", *paths])
    assert capsys.readouterr().out.count("= Identity(") == 53


def test_json_is_strict_even_for_an_infinite_difference(saved, capsys):
    assert (
        cli.invoke(["diff", "--json", saved("a.pb", "w = Const(1.0)"), saved("b.pb", "w = Const(nan)\ny = Neg(x)")])
        == 1
    )
    report = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert ([entry["name"] for entry in report["added"]], report["removed"]) == (["y"], [])
    assert (report["changed"][0]["name"], report["changed"][0]["largest_difference"]) == ("w", "inf")


def test_colour_is_for_terminals(saved):
    arguments = ["diff", saved("a.pb", "y = Neg(x)"), saved("b.pb", "y = Abs(x)")]
    assert "\x1b[31m- y = Neg(x)" in CliRunner().invoke(cli.regraft, arguments, color=True).output
    assert "\x1b" not in CliRunner().invoke(cli.regraft, arguments).output


def test_the_page_never_replaces_an_input(saved, capsys):
    model = saved("a.pb", "y = Neg(x)")
    assert cli.invoke(["diff", model, model, "--html", model]) == 2
    assert "would change the input" in capsys.readouterr().err
    assert "y" in regraft.load(model).graph


def test_explain_takes_the_options_of_optimize(saved, capsys):
    model = saved("a.pb", "n = Neg(x)\ny = Relu(x)")
    assert cli.invoke(["explain", model, "n", "--fetch", "y"]) == 0
    assert "pruning (unneeded) removed it." in capsys.readouterr().out
    assert cli.invoke(["explain", model, "n", "--fetch", "y", "--keep-all"]) == 0
    assert "preserved by --keep-all" in capsys.readouterr().out
    assert cli.invoke(["explain", model, "missing"]) == 2


@pytest.mark.parametrize("command", ["diff", "explain"])
def test_markup_and_escapes_stay_text(command, saved):
    model = saved("a.pb", r'%"[bold]\x1b[2J" = Neg(x, _note="\x1b]0;title\x07") on "\x1b[5m"')
    arguments = [model, saved("b.pb", "") if command == "diff" else "[bold]\x1b[2J"]
    output = CliRunner().invoke(cli.regraft, [command, *arguments], color=True).output
    assert r'%"[bold]\x1b[2J" = Neg(x, _note="\x1b]0;title\x07") on "\x1b[5m"' in output
    assert not any(code in output for code in ("\x1b[2J", "\x1b]", "\x1b[5m", "\x07"))


def test_a_tag_applies_however_the_saved_model_is_named(saved, capsys):
    folder, graph = saved("model", "y = Neg(x)"), saved("a.pb", "y = Neg(x)")
    assert cli.invoke(["diff", f"{folder}/saved_model.pb", graph, "--tag", "serve"]) == 0
    for first in (folder, f"{folder}/saved_model.pb", graph):
        assert cli.invoke(["diff", first, graph, "--tag", "train"]) == 2
        assert "no MetaGraph tagged 'train'" in capsys.readouterr().err


def test_noted_shapes_are_shown_only_on_request(saved, capsys):
    paths = [saved(name, f"y = Neg(x, _output_shapes=[shape[{size}]])") for name, size in (("a.pb", 2), ("b.pb", "?"))]
    cli.invoke(["diff", *paths])
    assert capsys.readouterr().out.endswith("~ y = Neg(x)  # _output_shapes\n")
    cli.invoke(["diff", "--all", *paths])
    assert capsys.readouterr().out.endswith("+ y = Neg(x, _output_shapes=[shape[?]])\n")


def test_what_the_api_hands_out_shows_no_internals():
    def public(item):
        return {name for name in dir(item) if not name.startswith("_")}

    model = parse(X + "i = Identity(x)\ny = Neg(i)")
    result = regraft.optimize(model, "y")
    found, story = diff(model, result.module), regraft.explain(result, "i")
    assert public(found) == {"added", "removed", "changed", "renamed", "report", "html"}
    differences = {"aspects", "attributes", "largest_difference"}
    assert public(found.removed[0]) == {"name", "function", "status", "before", "after", *differences}
    assert public(story) == {"before", "after", "replacement", "steps", "reasons"}
    assert public(story.steps[0]) == {"pass_name", "rule", "action"}


def test_an_asset_whose_name_is_not_utf8_is_shown():
    before, after = parse(X), parse(X)
    after.assets = {"assets/a\udcff": FileRange.of(b"1")}
    assert str(diff(before, after)).endswith(r"+ asset 'assets/a\udcff'")


def test_a_long_name_leaves_room_for_the_definition_and_a_long_constant_is_cut():
    name = "scope/" * 80 + "w"
    found = diff(parse(X), parse(f"{X}{name} = Const({list(range(100, 140))})"))
    assert str(found).endswith(f"+ {name} = Const([100,101,102,103,104,105,106,107,108,109,110,...]:i32[40])")
