import pytest

import regraft
from regraft.optimizer import cli
from support.graphs import parse
from support.memory_graphs import training_step


@pytest.fixture
def printed(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def printed(command, module, *options):
        regraft.save(module, tmp_path / "model.pb")
        output = ["-o", str(tmp_path / "out.pb")] if command == "optimize" else []
        cli.invoke([command, str(tmp_path / "model.pb"), *output, *options])
        return capsys.readouterr().out

    return printed


def live_rows(text):
    return text.partition("Alive at the peak")[2].partition("\n\n")[0].splitlines()[2:]


def branches(scope, count):
    """Each branch holds two tensors until the end, and no gradient is computed."""
    layers = [f"model/{scope}{'abcdefgh'[n]}" for n in range(count)]
    lines = [f"{layer}/t = Tanh(x)\n{layer}/s = Sin({layer}/t)" for layer in layers]
    parts = ", ".join(f"{layer}/{name}" for layer in layers for name in "ts")
    return parse("\n".join(["x = Placeholder() : f32[256]", *lines, f"y = ConcatV2({parts}, 0)"]))


def test_live_tensors_are_grouped_by_layer_not_by_model(printed):
    text = printed("memory", branches("layer_", 4))
    assert [row.split()[3:] for row in live_rows(text) if "layer" in row] == [
        [f"model/layer_{letter}", "2", "tensors"] for letter in "abcd"
    ]
    assert "backward" not in text


def test_a_large_layer_stands_apart_from_its_numbered_kin(printed):
    lines = [f"block{n}/y = Tile(x, [{100 if n == 3 else 2}])" for n in range(12)]
    joined = ", ".join(f"block{n}/y" for n in range(12))
    module = parse("\n".join(["x = Placeholder() : f32[256]", *lines, f"y = ConcatV2({joined}, 0)"]))
    assert [row.split()[3] for row in live_rows(printed("memory", module))] == ["y", "block3/y", "block*", "x"]


def test_long_names_lose_their_start_to_fit_the_terminal(printed):
    rows = live_rows(printed("memory", branches("long" * 30, 4)))
    assert max(map(len, rows)) == 80
    assert sum("  ..." in row and "longlongd  2 tensors" in row for row in rows) == 1


def test_it_says_what_is_kept_for_the_backward_pass(printed):
    text = printed("memory", training_step())
    assert live_rows(text)[0].split()[3:] == ["1.9", "MiB", "block*", "16", "tensors"]
    assert "is kept for the backward pass" in text


@pytest.mark.parametrize(("budget", "advised"), [("1MiB", "1MiB"), ("1300000", "1300000"), ("1GiB", None)])
def test_a_model_that_does_not_fit_is_pointed_to_optimize(printed, budget, advised):
    text = printed("memory", training_step(), "--budget", budget)
    assert f"`regraft optimize --budget {advised}`" in text if advised else "optimize" not in text


def test_no_rewrite_is_advised_where_the_weights_are_too_much(printed):
    text = printed("memory", parse("x = Placeholder() : f32[4]\ny = Mul(x, [1.0,2.0,3.0,4.0])"), "--budget", "8")
    assert "weights alone" in text
    assert "optimize" not in text


@pytest.mark.parametrize("options", [(), ("--budget", "1.2MiB")])
def test_the_summary_has_the_peak_and_the_flops(printed, options):
    lines = printed("optimize", training_step(), *options).splitlines()
    [peak], [flops] = ([line for line in lines if line.startswith(title)] for title in ("Peak memory", "FLOPs"))
    assert ("-" in peak, "+" in flops, any("recomputed" in line for line in lines)) == (bool(options),) * 3
