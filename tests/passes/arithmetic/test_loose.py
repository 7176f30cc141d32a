import pytest

from regraft.passes.arithmetic import loose
from regraft.testing import assert_rewrites
from support.identities import BLOCK, FLOATS, INTEGERS, TWO_FLOATS, Case, assert_covers, case_name, check

CASES = [
    Case(loose.regroup_constants, FLOATS, "a = AddV2(x, 1.0); y = Sub(a, 3.0)", "y = AddV2(x, -2.0)"),
    Case(loose.regroup_constants, FLOATS, "a = Mul(x, 1e30); y = Mul(a, 1e30)"),
    Case(loose.multiply_by_reciprocal, FLOATS, "y = RealDiv(x, 5.0)", "y = Mul(x, 0.2)"),
    Case(loose.multiply_by_reciprocal, FLOATS, "y = RealDiv(x, 0.0)"),
    Case(loose.float_zero, "x: f64[3]", "y = Sub(x, x)", "y = ZerosLike(x)"),
    Case(loose.float_zero, "x: f64[3]", "y = Mul(x, 0.0:f64[2,3])"),
    Case(
        loose.hoist_common_factor,
        TWO_FLOATS,
        "a = Mul(x, w); b = Mul(3.0, x); y = Sub(a, b)",
        "d = Sub(w, 3.0); y = Mul(x, d)",
    ),
    Case(loose.hoist_common_factor, TWO_FLOATS, "a = Mul(x, 2.0); b = Mul(w, 3.0); y = Sub(a, b)"),
    Case(loose.named_power, FLOATS, "y = Pow(x, 2.0)", "y = Square(x)"),
    Case(loose.named_power, FLOATS, "y = Pow(x, -0.5)", "y = Rsqrt(x)"),
    Case(loose.named_power, FLOATS, "y = Pow(x, 3.0)"),
    Case(loose.multiply_by_rsqrt, TWO_FLOATS, "s = Sqrt(w); y = RealDiv(x, s)", "r = Rsqrt(w); y = Mul(x, r)"),
    Case(loose.multiply_by_rsqrt, FLOATS, "s = Sqrt(x); y = Reciprocal(s)", "y = Rsqrt(x)"),
    Case(loose.multiply_by_rsqrt, TWO_FLOATS, "s = Sqrt(w); y = RealDiv(s, x)"),
    Case(loose.log1p, FLOATS, "a = AddV2(1.0, x); y = Log(a)", "y = Log1p(x)"),
    Case(loose.log1p, FLOATS, "a = AddV2(2.0, x); y = Log(a)"),
    Case(loose.cancel_inverse_function, FLOATS, "e = Exp(x); y = Log(e)", "y = Identity(x)"),
    Case(loose.cancel_inverse_function, INTEGERS, "r = Reciprocal(n); y = Reciprocal(r)"),
    Case(loose.invert_float_comparison, FLOATS, "c = Less(x, 1.0); y = LogicalNot(c)", "y = GreaterEqual(x, 1.0)"),
    Case(loose.invert_float_comparison, FLOATS, "c = Less(x, 1.0); y = LogicalNot(c); return y, c"),
    Case(loose.skip_increasing_function, FLOATS, "s = Softmax(x); y = ArgMax(s, -1)", "y = ArgMax(x, -1)"),
    Case(loose.skip_increasing_function, FLOATS, "s = Softmax(x); y = ArgMax(s, 0)"),
    Case(loose.skip_increasing_function, FLOATS, "r = Relu(x); y = ArgMax(r, 1)"),
    Case(loose.reduce_without_transpose, BLOCK, "t = Transpose(x, [1,2,0]); y = Sum(t, [0,1])", "y = Sum(x, [1,2])"),
    Case(loose.reduce_without_transpose, BLOCK, "t = Transpose(x, [1,2,0]); y = Sum(t, 0)"),
]


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_rule(case):
    check(case, special=False, tolerance=1e-5)


def test_every_rule_has_a_rewrite_and_a_near_miss():
    assert_covers(CASES, loose.RULES)


@pytest.mark.parametrize("case", [case for case in CASES if case.after], ids=case_name)
def test_nothing_loose_happens_by_default(case):
    assert_rewrites("arithmetic", case.source(case.before))
