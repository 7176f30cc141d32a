import os

import numpy as np
import pytest

import regraft
from regraft import Pass, VerificationError, rule
from regraft.graph.formats import save
from regraft.optimizer.plugins.discovery import installed
from regraft.optimizer.verify.compare import Tolerance, difference
from regraft.testing import assert_rewrites
from support.commands import assert_refused
from support.commands import regraft as command
from support.graphs import parse


@rule("Abs")
def abs_is_idle(node, new):
    return node.inputs[0]


WRONG = Pass.from_rules("wishful", [abs_is_idle], after=["constfold"], before=["arithmetic"])


def long_graph():
    lines = ["h0 = Placeholder() : f32[?,4]"]
    for i in range(200):
        op = "Abs" if i == 137 else "Identity"
        lines += [
            f"k{i} = Mul(0.001, {i}.0)",
            f"c{i} = {op}(h{i})",
            f"o{i} = Mul(c{i}, 1.0)",
            f"h{i + 1} = Sub(k{i}, o{i})",
        ]
    return parse("\n".join(lines))


def test_one_wrong_rewrite_among_hundreds_is_named_with_its_node():
    right = regraft.optimize(long_graph(), verify=True)
    assert sum(record.changes for record in right.passes) > 400
    assert right.report["verified"]["runs"] == 2
    with pytest.raises(VerificationError, match="the rule 'abs_is_idle' of the pass 'wishful' at the node 'c137'"):
        regraft.optimize(long_graph(), verify=True, plugins=[WRONG])


def test_the_users_inputs_and_tolerances_are_used():
    module = parse("x = Placeholder() : f32[2]\ny = Abs(x)")
    assert regraft.optimize(module, verify={"x": [1, 2]}, plugins=[WRONG]).report["verified"]["largest_error"] == 0
    with pytest.raises(VerificationError, match=r"'y:0' differs in 1 of 2 values, by up to 0\.02"):
        regraft.optimize(module, verify={"x": [1, -0.01]}, plugins=[WRONG])
    assert (
        regraft.optimize(module, verify={"x": [1, -0.01]}, atol=0.03, plugins=[WRONG]).report["verified"]["runs"] == 1
    )


def test_final_state_counts_whatever_the_order_of_the_targets():
    module = parse("""
        x = Placeholder() : f32[8]
        v = VarHandleOp(shared_name="v") : f32[8]
        init = AssignVariableOp(v, 0.0:f32[8])
        step = Abs(x)
        train = AssignAddVariableOp(v, step)
    """)
    with pytest.raises(VerificationError, match="the variable 'v' differs"):
        regraft.optimize(module, targets=["train", "init"], verify=True, plugins=[WRONG])


def test_both_sides_of_a_flag_are_tried():
    module = parse(
        "x = Placeholder() : f32[8]\np = Placeholder() : bool[]\ns = Switch(x, p)\na = Abs(s:1)\ny = Merge(s, a)"
    )
    with pytest.raises(VerificationError):
        regraft.optimize(module, "y", verify=True, plugins=[WRONG])


@pytest.mark.parametrize(
    "source",
    [
        "i = Placeholder() : i64[?,?]\ny = GatherV2(random:f32[3,2], i, 0)",
        "x = Placeholder() : f32[?]\ny = Log(x)",
        "x = Placeholder() : f32[*]\ny = MatMul(x, random:f32[3,2])",
        "n = RandomUniform([4], dtype=f32)\nc = Identity(n)\ny = Neg(c)",
        "x = Placeholder() : f32[*]\ny = MatMul(x, random:f32[7,2])",
        "x = Placeholder() : f32[?,?]\ny = Reshape(x, [-1,7,5])",
        "x = Placeholder() : f32[*]\ny = Reshape(x, [3,7,5])",
        'x = Placeholder() : f32[*]\ny = Conv2D(x, random:f32[3,3,5,2], strides=[1,1,1,1], padding="SAME")',
        "s = Placeholder() : string[*]\ny = DecodeWav(s, desired_samples=50)",
        "s = Placeholder() : string[?]\ny = StringLength(s)",
    ],
)
def test_made_up_inputs_suit_the_model(source):
    assert regraft.optimize(parse(source), "y", verify=True).report["verified"]["tensors"] > 0


def test_what_cannot_run_is_an_error_and_nothing_is_written(tmp_path):
    regraft.save(parse("x = Placeholder() : f32[2]\ny = Mystery(x)"), tmp_path / "in.pb")
    assert_refused(
        command("optimize", tmp_path / "in.pb", "--verify", "-o", tmp_path / "out.pb"), "Cannot verify", "Mystery"
    )
    assert not (tmp_path / "out.pb").exists()


def test_a_difference_exits_with_1_and_writes_nothing(tmp_path):
    regraft.save(parse("x = Placeholder() : f32[2,200]\ny = MatMul(x, random:f32[200,200])"), tmp_path / "in.pb")
    np.savez(tmp_path / "in.npz", x=np.ones((2, 200), np.float32))
    lossy = ["optimize", tmp_path / "in.pb", "--enable", "weights_int8", "--verify", "--inputs", tmp_path / "in.npz"]
    status, _, err = command(*lossy, "--rtol", "1e-7", "-o", tmp_path / "out.pb")
    assert (status, "'weights_int8'" in err, (tmp_path / "out.pb").exists()) == (1, True, False)
    assert "the largest error is" in command(*lossy, "-o", tmp_path / "out.pb").out


def test_assert_rewrites_runs_both_graphs():
    with pytest.raises(AssertionError, match="differs from the original"):
        assert_rewrites(
            abs_is_idle,
            "x = Placeholder() : f32[8]\ny = Abs(x)\nreturn y",
            "x = Placeholder() : f32[8]\ny = Identity(x)\nreturn y",
        )


def verified(tmp_path, source, *options, output="out.pb"):
    regraft.save(parse(source), tmp_path / "in.pb")
    return command("optimize", tmp_path / "in.pb", "--verify", "-o", tmp_path / output, *options)


X = "x = Placeholder() : f32[?,4]\n"
NAN = "a = Tanh(x)\nb = Sub(a, 2.0)\ny = Log(b)"


@pytest.mark.parametrize(
    ("source", "phrase"),
    [
        (NAN, "NaN or infinite"),
        ("y = RealDiv(x, 0.0)", "NaN or infinite"),
        ("a = Tanh(x)\nb = Greater(a, 2.0)\ny = Where(b)", "is empty"),
        ("y = NoOp(^x)", "gives no values"),
    ],
)
def test_results_that_any_model_would_match_are_refused(tmp_path, source, phrase):
    assert_refused(verified(tmp_path, X + source), "Cannot verify", phrase)
    assert not (tmp_path / "out.pb").exists()


@pytest.mark.parametrize(
    ("source", "doubt"),
    [
        (NAN + "\nz = Neg(x)", "'y:0' is all NaN"),
        ("a = Tanh(x)\nb = Sub(a, 2.0)\ny = Relu(b)", "one and the same value"),
        ("a = Sub(x, 100.0)\ny = Log(a)", None),
        ("y = Slice(x, [0,0], [-1,0])\nz = Neg(x)", None),
    ],
)
def test_verified_is_said_only_if_the_outputs_showed_something(tmp_path, source, doubt):
    status, out, _ = verified(tmp_path, X + source)
    assert (status, "Verified" in out, (doubt or "") in out) == (0, doubt is None, True)


@pytest.mark.parametrize(
    ("want", "wrong"),
    [
        ([0, -1e9], 1),
        ([0.5, 1, -1e9], 0.501),
        ([3e-6, 1e-6, 1e9], 4e-6),
        ([2, *(np.arange(50) - 1e4)], 2.01),
        ([0.5, 1, 2, 3, 90, 5e3, 2e5], 0.6),
        ([0.5, 1e9, np.finfo(np.float32).min], 0.6),
        ([np.inf, 1], 3e38),
        ([np.nan, 1], 0),
    ],
)
def test_huge_values_do_not_widen_the_tolerance_of_the_rest(want, wrong):
    want = np.float32(want)
    assert difference({"y": want * np.float32(1 - 1e-6)}, {"y": want}, Tolerance()) is None
    assert "differs in 1 of" in difference({"y": np.float32([wrong, *want[1:]])}, {"y": want}, Tolerance())


@pytest.mark.parametrize("scale", [1e-6, 1, 300, 1e7])
@pytest.mark.parametrize("size", [3, 10, 5000])
def test_the_rounding_of_a_layer_is_no_difference_at_any_scale(scale, size):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(20, 256)) * scale / 16, rng.normal(size=(256, size))
    for want, got in zip(np.float32(x @ w), np.float32(x) @ np.float32(w), strict=True):
        assert difference({"y": got, "z": got.clip(0)}, {"y": want, "z": want.clip(0)}, Tolerance()) is None


@pytest.mark.parametrize("output", ["out.pb", "out.pbtxt", "out.meta", "out"])
def test_a_fault_in_saving_shows_and_the_old_output_stays(tmp_path, monkeypatch, output):
    assert "Verified" in verified(tmp_path, X + "y = Abs(x)", output=output).out
    files = {path: path.stat().st_ino for path in tmp_path.rglob("*")}
    other = parse(X + "y = Neg(x)")
    for name in ("write_graph_def", "write_meta_graph"):
        write = getattr(save, name)
        monkeypatch.setattr(save, name, lambda _, *rest, write=write: write(other, *rest))
    status, _, err = command("optimize", tmp_path / "in.pb", "--verify", "-o", tmp_path / output)
    assert (status, "the fault is in saving or loading" in err) == (1, True)
    assert {path: path.stat().st_ino for path in tmp_path.rglob("*")} == files


def test_a_written_model_that_does_not_load_is_a_difference(tmp_path, monkeypatch):
    regraft.save(parse(X + "y = Abs(x)"), tmp_path / "in.pb")
    monkeypatch.setattr(save, "write_graph_def", lambda _: [b"\x0a\x7f"])
    status, _, err = command("optimize", tmp_path / "in.pb", "--verify", "-o", tmp_path / "out.pb")
    assert (status, "cannot be loaded again" in err, len(list(tmp_path.iterdir()))) == (1, True, 1)


@pytest.mark.parametrize("output", ["out.pb", "out"])
def test_a_difference_in_the_written_model_is_traced_to_its_rewrite(tmp_path, monkeypatch, output):
    monkeypatch.setattr("regraft.optimizer.api.optimize.installed", lambda: installed().extended([WRONG]))
    status, _, err = verified(tmp_path, X + "a = Identity(x)\nb = Abs(a)\ny = Neg(b)", output=output)
    assert (status, "'wishful' at the node 'b'" in err, len(list(tmp_path.iterdir()))) == (1, True, 1)


def test_a_model_that_goes_to_a_device_is_verified(tmp_path):
    assert "Verified" in verified(tmp_path, X + "y = Abs(x)", output=os.devnull).out


def test_runs_that_gave_only_nans_are_not_counted(tmp_path):
    out = verified(tmp_path, X + "a = Sub(x, 100.0)\ny = Log(a)").out
    assert ("Verified on 1 run:" in out, "Not counted: 5 more" in out) == (True, True)


@pytest.mark.parametrize("detours", range(1, 5))
def test_bisection_passes_over_steps_that_leave_the_graph_invalid_or_different(detours):
    def detour(graph):
        if "y" in graph and graph["y"].op == "Neg" and not graph["y"].device:
            for _ in range(detours):
                for step, value in enumerate([graph.value("y"), graph.value("x"), graph.value("a")]):
                    with graph.rewrite(f"detour_{step}"):
                        graph.set_input(graph["y"], 0, value)
            with graph.rewrite("done"):
                graph.update(graph["y"], device="/CPU:0")

    def wrong(graph):
        for node in graph.find("Neg"):
            for name, value in (("cycle", node.outputs[0]), ("restore", node.inputs[0])):
                with graph.rewrite(name):
                    graph.set_input(node, 0, value)
            with graph.rewrite("guilty"):
                graph.update(node, op="Abs")

    module = parse("x = Placeholder() : f32[3]\na = Exp(x)\ny = Neg(a)")
    plugins = [regraft.Pass(detour), regraft.Pass(wrong, after=["detour"])]
    with pytest.raises(regraft.VerificationError) as caught:
        regraft.optimize(module, "y", plugins=plugins, verify=True)
    assert (caught.value.rewrite.pass_name, caught.value.rewrite.rule) == ("wrong", "guilty")
