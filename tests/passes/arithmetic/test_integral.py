import pytest

from regraft.passes.arithmetic import integral
from support.identities import FLOATS, INTEGERS, Case, assert_covers, case_name, check

CASES = [
    Case(integral.divide_integer_by_one, INTEGERS, "y = FloorDiv(n, 1)", "y = Identity(n)"),
    Case(integral.divide_integer_by_one, FLOATS, "y = FloorDiv(x, 1.0)"),
    Case(integral.integer_zero, INTEGERS, "y = Mul(0, n)", "y = ZerosLike(n)"),
    Case(integral.integer_zero, INTEGERS, "y = Sub(n, n)", "y = ZerosLike(n)"),
    Case(integral.integer_zero, INTEGERS, "y = FloorMod(n, 1)", "y = ZerosLike(n)"),
    Case(integral.integer_zero, FLOATS, "y = Mul(x, 0.0)"),
    Case(integral.integer_zero, INTEGERS, "y = Mul(n, [[0],[0]])"),
    Case(
        integral.absorb_truth_value,
        "p: bool[2]",
        "y = LogicalOr(p, [true,true])",
        "c = Const([true,true]); y = Identity(c)",
    ),
    Case(integral.absorb_truth_value, "p: bool[2]", "y = LogicalAnd(p, false)"),
    Case(integral.cancel_integer_term, "n: i32[6]; m: i32[]", "s = AddV2(m, n); y = Sub(s, m)", "y = Identity(n)"),
    Case(integral.cancel_integer_term, "n: i32[6]; m: i32[]", "s = AddV2(m, n); y = Sub(s, n)"),
    Case(integral.cancel_integer_term, "x: f32[6]; w: f32[6]", "s = AddV2(x, w); y = Sub(s, w)"),
    Case(integral.merge_integer_constants, INTEGERS, "s = AddV2(5, n); y = Sub(s, 2)", "y = AddV2(n, 3)"),
    Case(integral.merge_integer_constants, INTEGERS, "s = Mul(n, 65537); y = Mul(s, 65537)", "y = Mul(n, 131073)"),
    Case(integral.merge_integer_constants, INTEGERS, "s = Sub(5, n); y = AddV2(s, 2)"),
    Case(integral.merge_integer_constants, INTEGERS, "s = Mul(n, 5); y = AddV2(s, 2)"),
    Case(integral.merge_integer_constants, FLOATS, "s = AddV2(x, 5.0); y = AddV2(s, 2.0)"),
    Case(integral.invert_comparison, INTEGERS, "c = Less(n, 7); y = LogicalNot(c)", "y = GreaterEqual(n, 7)"),
    Case(integral.invert_comparison, FLOATS, "c = Equal(x, x); y = LogicalNot(c)", "y = NotEqual(x, x)"),
    Case(integral.invert_comparison, FLOATS, "c = Less(x, 7.0); y = LogicalNot(c)"),
]


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_rule(case):
    check(case)


def test_every_rule_has_a_rewrite_and_a_near_miss():
    assert_covers(CASES, integral.RULES)
