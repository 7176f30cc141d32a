import pytest

from support.folded import fold, ops

X = "x = Placeholder() : f32[?,6]"
IMAGE = "x = Placeholder() : f32[1,5,5,4]"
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
    assert ops(fold(statements)) == expected


@pytest.mark.parametrize(
    "statements",
    [
        f"{X}; h = MatMul(x, random:f32[6,2]); y = MatMul(h, random:f32[2,6])",
        f"{FIRST}; r = Relu(h); y = MatMul(r, random:f32[12,5])",
        f"{FIRST}; m = MatMul(h, random:f32[12,12]); y = AddV2(m, h)",
        f"{FIRST}; y = MatMul(h, 2.0:f32[12,5])",
        f"{FIRST}; b = BiasAdd(h, -900.0:f32[12]); m = MatMul(b, random:f32[12,5]); y = BiasAdd(m, random:f32[5])",
        f"{FIRST.replace('?', '12')}; y = MatMul(h, random:f32[12,5], transpose_a=true)",
        f"{IMAGE}; h = Conv2D(x, random:f32[1,1,4,8], {SAME}); y = Conv2D(h, random:f32[3,3,8,3], {SAME})",
        f"{IMAGE}; h = Conv2D(x, random:f32[1,1,4,8], {SAME}); y = Conv2D(h, random:f32[1,1,8,3], {STRIDED})",
        f"{IMAGE}; h = Conv2D(x, random:f32[1,1,2,8], {SAME}); y = Conv2D(h, random:f32[1,1,8,4], {SAME})",
    ],
)
def test_a_near_miss_keeps_both(statements):
    assert sum(op in ("MatMul", "Conv2D") for op in ops(fold(statements))) == 2
