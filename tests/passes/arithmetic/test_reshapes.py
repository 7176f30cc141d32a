import pytest

from regraft.passes.arithmetic import reshapes
from support.identities import FLOATS, Case, assert_covers, case_name, check

CASES = [
    Case(
        reshapes.cancel_reshapes_around_formula,
        FLOATS,
        "r = Reshape(x, [-1,2,4]); m = Mul(r, 0.5); s = Abs(m); p = Mul(r, s); y = Reshape(p, [-1,8])",
        "m = Mul(x, 0.5); s = Abs(m); y = Mul(x, s)",
    ),
    Case(
        reshapes.cancel_reshapes_around_formula,
        "x: f32[?,1,8]",
        "s = Squeeze(x, squeeze_dims=[1]); r = Relu(s); y = ExpandDims(r, 1)",
        "y = Relu(x)",
    ),
    Case(
        reshapes.cancel_reshapes_around_formula,
        FLOATS,
        "r = Reshape(x, [-1,2]); m = Mul(r, [1.0,2.0]); y = Reshape(m, [-1,8])",
    ),
    Case(
        reshapes.cancel_reshapes_around_formula,
        FLOATS,
        "r = Reshape(x, [-1,2]); m = Relu(r); y = Reshape(m, [-1,8]); return y, m",
    ),
    Case(
        reshapes.cancel_reshapes_around_formula,
        "x: f32[2,2]; w: f32[2,2]",
        "a = Reshape(x, [4,1]); b = Reshape(w, [1,4]); m = Mul(a, b); y = Reshape(m, [4,4])",
    ),
]


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_rule(case):
    check(case)


def test_every_rule_has_a_rewrite_and_a_near_miss():
    assert_covers(CASES, reshapes.RULES)
