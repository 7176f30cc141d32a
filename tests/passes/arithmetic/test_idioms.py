import pytest

from regraft.passes.arithmetic import idioms
from regraft.passes.common import activations
from support.identities import FLOATS, INTEGERS, TWO_FLOATS, Case, assert_covers, case_name, check

CASES = [
    Case(
        idioms.zeros_like_for_fill,
        FLOATS,
        "s = Shape(x); z = Fill(s, 0.0); y = Sub(z, x)",
        "z = ZerosLike(x); y = Sub(z, x)",
    ),
    Case(idioms.zeros_like_for_fill, FLOATS, "s = Shape(x); z = Fill(s, -0.0); y = Sub(z, x)"),
    Case(idioms.zeros_like_for_fill, FLOATS, "s = Shape(x); y = Fill(s, 0.0)"),
    Case(idioms.square_for_product, FLOATS, "y = Mul(x, x)", "y = Square(x)"),
    Case(idioms.square_for_product, INTEGERS, "y = Mul(n, n)"),
    Case(
        idioms.squared_difference,
        TWO_FLOATS,
        "d = Sub(x, w); s = Square(d); y = Tile(s, [1,2])",
        "s = SquaredDifference(x, w); y = Tile(s, [1,2])",
    ),
    Case(idioms.squared_difference, TWO_FLOATS, "d = Sub(x, w); y = Square(d)"),
    Case(idioms.squared_difference, TWO_FLOATS, "d = Sub(x, w); s = Square(d); y = Tile(s, [1,2]); return y, d"),
    Case(activations.relu_for_maximum, FLOATS, "y = Maximum(x, 0.0)", "y = Relu(x)"),
    Case(activations.relu_for_maximum, FLOATS, "y = Maximum(0.0, x)"),
    Case(activations.relu_for_maximum, FLOATS, "m = Minimum(x, 1.0); y = Maximum(m, 0.0)"),
    Case(activations.relu6_for_clip, FLOATS, "r = Relu(x); y = Minimum(r, 6.0)", "y = Relu6(x)"),
    Case(activations.relu6_for_clip, FLOATS, "m = Minimum(x, 6.0); y = Relu(m)", "y = Relu6(x)"),
    Case(idioms.relu_in_relu6, FLOATS, "r = Relu(x); y = Relu6(r)", "y = Relu6(x)"),
    Case(idioms.relu_in_relu6, FLOATS, "r = Abs(x); y = Relu6(r)"),
    Case(idioms.leaky_relu_for_maximum, FLOATS, "m = Mul(0.1, x); y = Maximum(x, m)"),
    Case(idioms.leaky_relu_for_select, FLOATS, "p = GreaterEqual(x, 0.0); m = Mul(x, 0.1); y = SelectV2(p, x, m)"),
    Case(activations.any_leaky_relu, FLOATS, "m = Mul(0.1, x); y = Maximum(x, m)", "y = LeakyRelu(x, alpha=0.1)"),
    Case(
        activations.any_leaky_relu,
        FLOATS,
        "p = GreaterEqual(x, 0.0); m = Mul(x, 0.1); y = SelectV2(p, x, m)",
        "y = LeakyRelu(x, alpha=0.1)",
    ),
    Case(activations.any_leaky_relu, FLOATS, "m = Mul(2.0, x); y = Maximum(x, m)"),
    Case(activations.relu6_for_clip, FLOATS, "r = Relu(x); y = Minimum(r, 6.0001)"),
    Case(idioms.leaky_relu_for_maximum, FLOATS, "m = Mul(0.1, x); y = Maximum(m, x)", "y = LeakyRelu(x, alpha=0.1)"),
    Case(idioms.leaky_relu_for_maximum, FLOATS, "m = Mul(2.0, x); y = Maximum(m, x)"),
    Case(idioms.leaky_relu_for_maximum, FLOATS, "m = Mul(0.0, x); y = Maximum(m, x)"),
    Case(idioms.leaky_relu_for_maximum, "x: f64[3]", "m = Mul(0.1:f64, x); y = Maximum(m, x)"),
    Case(
        idioms.leaky_relu_for_select,
        FLOATS,
        "p = Greater(x, 0.0); m = Mul(x, 0.1); y = SelectV2(p, x, m)",
        "y = LeakyRelu(x, alpha=0.1)",
    ),
    Case(idioms.leaky_relu_for_select, FLOATS, "p = Greater(x, 1.0); m = Mul(x, 0.1); y = SelectV2(p, x, m)"),
    Case(idioms.merge_power_of_two, FLOATS, "m = Mul(0.3, x); y = Mul(m, 0.5)", "y = Mul(x, 0.15)"),
    Case(idioms.merge_power_of_two, FLOATS, "m = Mul(x, 4.0); y = Mul(m, -3.0)", "y = Mul(x, -12.0)"),
    Case(idioms.merge_power_of_two, FLOATS, "m = Mul(x, 3.0); y = Mul(m, 0.25)"),
    Case(idioms.merge_power_of_two, FLOATS, "m = Mul(x, 3.0); y = Mul(m, 3.0)"),
    Case(idioms.merge_power_of_two, FLOATS, "m = Mul(x, 1.1805916e+21); y = Mul(m, 1.1805916e+21)"),
    Case(activations.relu_for_maximum, FLOATS, "y = Maximum(x, -0.0)"),
    Case(activations.relu_for_maximum, "x: f32[3,2]", "y = Maximum(x, [0.0,-0.0])"),
    Case(idioms.merge_doubling, FLOATS, "s = AddV2(x, x); y = Mul(-1.5, s)", "y = Mul(x, -3.0)"),
    Case(idioms.merge_doubling, FLOATS, "t = Tanh(x); s = Add(t, t); y = Mul(s, 0.3)", "t = Tanh(x); y = Mul(t, 0.6)"),
    Case(idioms.merge_doubling, FLOATS, "s = AddV2(x, x); y = Mul(s, 0.3)"),
    Case(idioms.merge_doubling, FLOATS, "s = AddV2(x, x); y = Mul(s, 3e38)"),
    Case(idioms.merge_doubling, FLOATS, "s = AddV2(x, x); y = Mul(s, 3.0); return y, s"),
    Case(idioms.merge_doubling, TWO_FLOATS, "s = AddV2(x, w); y = Mul(s, 3.0)"),
]


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_rule(case):
    check(case)


def test_every_rule_has_a_rewrite_and_a_near_miss():
    assert_covers(CASES, idioms.RULES)
