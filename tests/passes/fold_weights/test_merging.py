import numpy as np
import pytest

from support.folded import fold, ops, signed
from support.ordinary import OrdinarySession

X = "p = Placeholder() : f32[?,6]; x = Tanh(p)"
IMAGE = "p = Placeholder() : f32[1,5,5,4]; x = Tanh(p)"
UNBOUNDED = "x = Placeholder() : f32[?,6]"
SAME = 'strides=[1,1,1,1], padding="SAME"'
STRIDED = 'strides=[1,2,2,1], padding="SAME"'
FIRST = f"{X}; h = MatMul(x, random:f32[6,12])"


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        (f"{FIRST}; y = MatMul(h, random:f32[12,5])", ["MatMul"]),
        (f"{X}; h = MatMul(x, random:f32[12,6], transpose_b=true); y = MatMul(h, random:f32[12,5])", ["MatMul"]),
        (
            f"{FIRST}; b = BiasAdd(h, random:f32[12]); m = MatMul(b, random:f32[5,12], transpose_b=true);"
            "y = BiasAdd(m, random:f32[5])",
            ["MatMul", "BiasAdd"],
        ),
        (
            f"{IMAGE}; h = Conv2D(x, random:f32[3,3,4,8], {STRIDED}); y = Conv2D(h, random:f32[1,1,8,3], {SAME})",
            ["Conv2D"],
        ),
    ],
)
def test_two_layers_become_one(statements, expected):
    assert ops(fold(statements)) == ["Tanh", *expected]


def test_a_deep_stack_of_layers_becomes_one():
    rotations = np.linalg.qr(np.random.default_rng(0).normal(size=(400, 6, 6))).Q
    layers = [f"h{index + 1} = MatMul(h{index}, {weights.tolist()})" for index, weights in enumerate(rotations)]
    module = fold("; ".join([X.replace("x =", "h0 ="), *layers, "y = Tanh(h400)"]))
    assert ops(module) == ["Tanh", "MatMul", "Tanh"]


def test_an_infinite_input_still_gives_nan_after_an_activation():
    layers = f"h = MatMul(x, {signed(6, 40)}); k = MatMul(h, {signed(40, 50)}); m = MatMul(k, {signed(50, 5)})"
    module = fold(f"{UNBOUNDED}; {layers}; y = Tanh(m)")
    assert sorted(ops(module)) == ["MatMul", "Sub", "Sub", "Tanh"]
    x = np.ones((3, 6), np.float32)
    x[0, 1], x[1, 4] = np.inf, -np.inf
    [y] = OrdinarySession(module).run(["y"], {"x": x}, targets=())
    assert np.isnan(y[:2]).all() and np.isfinite(y[2]).all()


@pytest.mark.parametrize(
    "statements",
    [
        f"{X}; h = MatMul(x, random:f32[6,2]); y = MatMul(h, random:f32[2,6])",
        f"x = Placeholder() : f32[?,90]; h = MatMul(x, {signed(90, 30)}); y = MatMul(h, {signed(30, 20)})",
        f"x = Placeholder() : f32[?,2]; h = MatMul(x, {signed(2, 4)}); y = MatMul(h, {signed(4, 90)})",
        f"{FIRST}; r = Relu(h); y = MatMul(r, random:f32[12,5])",
        f"{FIRST}; m = MatMul(h, random:f32[12,12]); y = AddV2(m, h)",
        f"{FIRST}; y = MatMul(h, 2.0:f32[12,5])",
        f"{FIRST}; b = BiasAdd(h, -900.0:f32[12]); m = MatMul(b, random:f32[12,5]); y = BiasAdd(m, random:f32[5])",
        f"{FIRST.replace('?', '12')}; y = MatMul(h, random:f32[12,5], transpose_a=true)",
        f"{IMAGE}; h = Conv2D(x, random:f32[1,1,4,8], {SAME}); y = Conv2D(h, random:f32[3,3,8,3], {SAME})",
        f"{IMAGE}; h = Conv2D(x, random:f32[1,1,4,8], {SAME}); y = Conv2D(h, random:f32[1,1,8,3], {STRIDED})",
        f"{IMAGE}; h = Conv2D(x, random:f32[1,1,2,8], {SAME}); y = Conv2D(h, random:f32[1,1,8,4], {SAME})",
    ],
    ids=lambda statements: statements[:120],
)
def test_a_near_miss_keeps_both(statements):
    assert sum(op in ("MatMul", "Conv2D") for op in ops(fold(statements))) == 2
