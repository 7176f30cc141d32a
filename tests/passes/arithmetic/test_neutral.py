import pytest

from regraft.passes.arithmetic import neutral
from support.identities import FLOATS, TWO_FLOATS, Case, assert_covers, case_name, check

CASES = [
    Case(neutral.drop_neutral_operand, FLOATS, "y = AddV2(0.0, x)", "y = Identity(x)"),
    Case(neutral.drop_neutral_operand, FLOATS, "y = Mul(x, 1.0:f32[1,8])", "y = Identity(x)"),
    Case(neutral.drop_neutral_operand, FLOATS, "y = Maximum(x, -inf)", "y = Identity(x)"),
    Case(neutral.drop_neutral_operand, "x: f32[*]", "z = ZerosLike(x); y = AddV2(x, z)", "y = Identity(x)"),
    Case(neutral.drop_neutral_operand, FLOATS, "s = Shape(x); o = Fill(s, 1.0); y = Mul(o, x)", "y = Identity(x)"),
    Case(neutral.drop_neutral_operand, "p: bool[4]", "y = LogicalAnd(p, true)", "y = Identity(p)"),
    Case(neutral.drop_neutral_operand, FLOATS, "y = AddV2(x, 0.0:f32[3,8])"),
    Case(neutral.drop_neutral_operand, "x: f32[*]", "y = Mul(x, [1.0])"),
    Case(neutral.drop_neutral_operand, "x: f32[3]", "y = Mul(x, [1.0,2.0,1.0])"),
    Case(neutral.drop_neutral_operand, "x: c64[3]", "y = Mul(x, 1.0:c64)"),
    Case(neutral.drop_neutral_operand, FLOATS, "c = Const(0.0); y = AddV2(x, c); feed c"),
    Case(neutral.drop_neutral_operand, FLOATS, "v = VariableV2() : f32[2]; r = Mul(v, 1.0); y = Neg(r)"),
    Case(neutral.drop_neutral_right_operand, FLOATS, "y = RealDiv(x, 1.0)", "y = Identity(x)"),
    Case(neutral.drop_neutral_right_operand, FLOATS, "y = Pow(x, 1.0)", "y = Identity(x)"),
    Case(neutral.drop_neutral_right_operand, FLOATS, "y = Sub(x, 0.0)", "y = Identity(x)"),
    Case(neutral.drop_neutral_right_operand, FLOATS, "y = Sub(0.0, x)"),
    Case(neutral.drop_neutral_right_operand, FLOATS, "y = RealDiv(1.0, x)"),
    Case(neutral.drop_zero_bias, FLOATS, "y = BiasAdd(x, 0.0:f32[8])", "y = Identity(x)"),
    Case(neutral.drop_zero_bias, FLOATS, "y = BiasAdd(x, 1e-30:f32[8])"),
    Case(neutral.shorten_sum, FLOATS, "y = AddN(x)", "y = Identity(x)"),
    Case(neutral.shorten_sum, TWO_FLOATS, "z = ZerosLike(x); y = AddN(x, z, w)", "y = AddN(x, w)"),
    Case(neutral.shorten_sum, FLOATS, "y = AddN(x, x)"),
    Case(neutral.sum_constant_terms, "x: f32[2]", "y = AddN([1.0,2.0], x, [0.5,0.0])", "y = AddN(x, [1.5,2.0])"),
    Case(neutral.sum_constant_terms, "n: i32[2]", "y = AddN([1,2], n, [3,4], n)", "y = AddN(n, n, [4,6])"),
    Case(neutral.sum_constant_terms, "x: f32[]", "y = AddN(x, 8388608.0, -8388608.0)"),
    Case(neutral.sum_constant_terms, "x: f32[]", "y = AddN(x, -1.0, 1e-6)"),
    Case(neutral.sum_constant_terms, "x: f32[]", "s = AddN(x, 0.1, 0.2); y = Floor(s)"),
    Case(neutral.drop_repeated_operand, FLOATS, "y = Minimum(x, x)", "y = Identity(x)"),
    Case(neutral.drop_repeated_operand, TWO_FLOATS, "y = Minimum(x, w)"),
    Case(neutral.select_known_branch, TWO_FLOATS, "y = Select(false, x, w)", "y = Identity(w)"),
    Case(neutral.select_known_branch, FLOATS, "y = SelectV2(true, x, 2.0)", "y = Identity(x)"),
    Case(neutral.select_known_branch, "x: f32[3,8]; p: bool[3]", "y = Select(p, x, x)", "y = Identity(x)"),
    Case(neutral.select_known_branch, FLOATS, "y = SelectV2(false, x, 2.0)"),
    Case(neutral.select_known_branch, "x: f32[2]; w: f32[2]", "y = SelectV2([[true],[true]], x, w)"),
    Case(neutral.select_known_branch, "x: f32[2]; w: f32[2]", "y = Select([true,false], x, w)"),
    Case(
        neutral.select_without_not,
        "x: f32[3,8]; w: f32[3,8]; p: bool[3]",
        "q = LogicalNot(p); y = Select(q, x, w)",
        "y = Select(p, w, x)",
    ),
    Case(
        neutral.select_without_not,
        "x: f32[3]; w: f32[3]; p: bool[3]",
        "q = LogicalNot(p); y = Select(q, x, w); return y, q",
    ),
    Case(neutral.drop_neutral_operand, FLOATS, "m = Minimum(x, inf); y = Maximum(m, 0.0)"),
    Case(neutral.drop_neutral_operand, FLOATS, "m = Minimum(x, inf); y = Maximum(m, -inf)", "y = Identity(x)"),
]


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_rule(case):
    check(case)


def test_every_rule_has_a_rewrite_and_a_near_miss():
    assert_covers(CASES, neutral.RULES)
