import pytest

from regraft.passes.arithmetic import signs
from support.identities import FLOATS, INTEGERS, TWO_FLOATS, Case, assert_covers, case_name, check

CASES = [
    Case(signs.cancel_involution, FLOATS, "n = Neg(x); y = Neg(n)", "y = Identity(x)"),
    Case(signs.cancel_involution, INTEGERS, "m = Invert(n); y = Invert(m)", "y = Identity(n)"),
    Case(signs.cancel_involution, INTEGERS, "m = Invert(n); y = Neg(m)"),
    Case(
        signs.cancel_involution_around_moves,
        FLOATS,
        "n = Neg(x); t = Transpose(n, [1,0]); r = Reshape(t, [-1]); y = Neg(r)",
        "t = Transpose(x, [1,0]); y = Reshape(t, [-1])",
    ),
    Case(signs.cancel_involution_around_moves, FLOATS, "n = Neg(x); t = Transpose(n, [1,0]); y = Neg(t); return y, t"),
    Case(signs.cancel_involution_around_moves, INTEGERS, "m = Invert(n); r = ReverseV2(m, [0]); y = Neg(r)"),
    Case(signs.cancel_reversal, FLOATS, "r = ReverseV2(x, [1]); y = ReverseV2(r, [1])", "y = Identity(x)"),
    Case(signs.cancel_reversal, FLOATS, "r = ReverseV2(x, [0]); y = ReverseV2(r, [1])"),
    Case(signs.drop_idempotent, FLOATS, "r = Relu6(x); y = Relu(r)", "r = Relu6(x); y = Identity(r)"),
    Case(signs.drop_idempotent, FLOATS, "r = Round(x); y = Floor(r)", "r = Round(x); y = Identity(r)"),
    Case(signs.drop_idempotent, FLOATS, "r = Relu(x); y = Relu6(r)"),
    Case(signs.drop_idempotent, INTEGERS, "a = Abs(n); y = Relu(a)"),
    Case(signs.drop_sign_under_even, FLOATS, "a = Abs(x); y = Square(a)", "y = Square(x)"),
    Case(signs.drop_sign_under_even, INTEGERS, "m = Neg(n); y = Abs(m)", "y = Abs(n)"),
    Case(signs.drop_sign_under_even, FLOATS, "r = Relu(x); y = Square(r)"),
    Case(signs.subtract_for_negation, TWO_FLOATS, "n = Neg(x); y = AddV2(n, w)", "y = Sub(w, x)"),
    Case(signs.subtract_for_negation, TWO_FLOATS, "n = Neg(w); y = Add(x, n)", "y = Sub(x, w)"),
    Case(signs.subtract_for_negation, TWO_FLOATS, "n = Neg(w); y = AddV2(x, n); feed n"),
    Case(signs.add_for_negation, TWO_FLOATS, "n = Neg(w); y = Sub(x, n)", "y = AddV2(x, w)"),
    Case(
        signs.add_for_negation, TWO_FLOATS, "a = Add(x, w); n = Neg(w); y = Sub(a, n)", "a = Add(x, w); y = Add(a, w)"
    ),
    Case(signs.add_for_negation, TWO_FLOATS, "n = Neg(x); y = Sub(n, w)"),
    Case(signs.swap_for_negation, TWO_FLOATS, "d = Sub(x, w); y = Neg(d)", "y = Sub(w, x)"),
    Case(signs.swap_for_negation, TWO_FLOATS, "d = Sub(x, w); y = Neg(d); return y, d"),
    Case(signs.cancel_signs, TWO_FLOATS, "a = Neg(x); b = Neg(w); y = Mul(a, b)", "y = Mul(x, w)"),
    Case(signs.cancel_signs, FLOATS, "a = Neg(x); y = RealDiv(3.0, a)", "y = RealDiv(-3.0, x)"),
    Case(signs.cancel_signs, TWO_FLOATS, "a = Neg(x); y = Mul(a, w)"),
    Case(
        signs.negate,
        "x: f32[?,8]; w: f32[8]",
        "a = Cumsum(w, 0); y = Mul(-1.0, x); return y, a",
        "a = Cumsum(w, 0); y = Neg(x); return y, a",
    ),
    Case(signs.negate, INTEGERS, "y = Sub(0, n)", "y = Neg(n)"),
    Case(signs.negate, FLOATS, "y = Mul(x, -1.0)"),
    Case(signs.negate, "n: u8[3]", "y = Sub(0:u8, n)"),
]


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_rule(case):
    check(case)


def test_every_rule_has_a_rewrite_and_a_near_miss():
    assert_covers(CASES, signs.RULES)
