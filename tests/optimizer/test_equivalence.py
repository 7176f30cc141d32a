import numpy as np
import pytest

import regraft
from regraft import Pass, VerificationError, rule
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
