import pytest

from regraft.passes.arithmetic import reductions
from support.identities import FLOATS, Case, assert_covers, case_name, check

CASES = [
    Case(reductions.drop_trivial_reduction, FLOATS, "y = Sum(x, []:i32[0])", "y = Identity(x)"),
    Case(reductions.drop_trivial_reduction, "x: f32[24,1]", "y = Mean(x, -1, keep_dims=true)", "y = Identity(x)"),
    Case(reductions.drop_trivial_reduction, "x: f64[24,1]", "y = Max(x, [1])", "y = Squeeze(x, squeeze_dims=[1])"),
    Case(reductions.drop_trivial_reduction, FLOATS, "y = Sum(x, 0, keep_dims=true)"),
    Case(reductions.drop_trivial_reduction, "x: f32[0,2]", "y = Sum(x, 0, keep_dims=true)"),
    Case(
        reductions.reshape_by_keep_dims,
        "x: f32[?,2,2,8]",
        "m = Mean(x, [1,2]); y = Reshape(m, [-1,1,1,8])",
        "y = Mean(x, [1,2], keep_dims=true)",
    ),
    Case(
        reductions.reshape_by_keep_dims,
        FLOATS,
        "m = Sum(x, 1, keep_dims=true); y = Squeeze(m, squeeze_dims=[1])",
        "y = Sum(x, 1, keep_dims=false)",
    ),
    Case(reductions.reshape_by_keep_dims, FLOATS, "m = Sum(x, 1); y = ExpandDims(m, 0)"),
    Case(reductions.reshape_by_keep_dims, FLOATS, "m = Sum(x, 1, keep_dims=true); y = Squeeze(m)"),
    Case(
        reductions.reduce_without_flattening, "n: i32[?,2]", "f = Reshape(n, [-1]); y = Max(f, 0)", "y = Max(n, [0,1])"
    ),
    Case(reductions.reduce_without_flattening, "n: i32[?,2]", "f = Reshape(n, [-1]); y = Max(f, 0, keep_dims=true)"),
]


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_rule(case):
    check(case)


def test_every_rule_has_a_rewrite_and_a_near_miss():
    assert_covers(CASES, reductions.RULES)
