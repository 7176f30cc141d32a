import pytest

from regraft.passes.arithmetic import padding
from support.identities import Case, assert_covers, case_name, check

FLOATS = "x: f32[?,8]"

CASES = [
    Case(
        padding.merge_pads,
        FLOATS,
        "p = Pad(x, [[1,0],[0,2]]); y = PadV2(p, [[1,1],[0,0]], 0.0)",
        "y = Pad(x, [[2,1],[0,2]])",
    ),
    Case(padding.merge_pads, FLOATS, "p = Pad(x, [[1,0],[0,2]]); y = PadV2(p, [[1,1],[0,0]], 1.0)"),
    Case(
        padding.pad_in_convolution,
        "x: f32[?,?,?,2]; w: f32[3,3,2,2]",
        'p = Pad(x, [[0,0],[1,1],[1,1],[0,0]]); y = Conv2D(p, w, padding="VALID", strides=[1,1,1,1])',
        'y = Conv2D(x, w, padding="SAME", strides=[1,1,1,1])',
    ),
    Case(
        padding.pad_in_convolution,
        "x: f32[1,4,4,2]; w: f32[3,3,2,2]",
        'p = Pad(x, [[0,0],[1,1],[1,1],[0,0]]); y = Conv2D(p, w, padding="VALID", strides=[1,2,2,1])',
        'y = Conv2D(x, w, padding="EXPLICIT", strides=[1,2,2,1], explicit_paddings=[0,0,1,1,1,1,0,0])',
    ),
    Case(
        padding.pad_in_convolution,
        "x: f32[?,?,?,2]; w: f32[3,3,2,2]",
        'p = Pad(x, [[0,0],[1,1],[1,1],[0,0]]); y = DepthwiseConv2dNative(p, w, padding="VALID", strides=[1,2,2,1])',
        'y = DepthwiseConv2dNative(x, w, padding="EXPLICIT", strides=[1,2,2,1], explicit_paddings=[0,0,1,1,1,1,0,0])',
    ),
    Case(
        padding.pad_in_convolution,
        "x: f32[1,4,4,2]; w: f32[3,3,2,2]",
        'p = Pad(x, [[0,0],[0,1],[0,1],[0,0]]); y = DepthwiseConv2dNative(p, w, padding="VALID", strides=[1,2,2,1])',
        'y = DepthwiseConv2dNative(x, w, padding="SAME", strides=[1,2,2,1])',
    ),
    Case(
        padding.pad_in_convolution,
        "x: f32[1,4,4,2]; w: f32[3,3,2,2]",
        'p = Pad(x, [[0,0],[1,1],[1,1],[0,0]]); y = Conv2D(p, w, padding="SAME", strides=[1,1,1,1])',
    ),
    Case(
        padding.pad_in_convolution,
        "x: f32[1,4,4,2]; w: f32[3,3,2,2]",
        'p = Pad(x, [[1,0],[1,1],[1,1],[0,0]]); y = Conv2D(p, w, padding="VALID", strides=[1,1,1,1])',
    ),
    Case(
        padding.pad_in_convolution,
        "x: f32[1,4,4,2]; w: f32[3,3,2,2]",
        'p = PadV2(x, [[0,0],[1,1],[1,1],[0,0]], 3.0); y = Conv2D(p, w, padding="VALID", strides=[1,1,1,1])',
    ),
]


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_rule(case):
    check(case, special=False, tolerance=1e-5)


def test_every_rule_has_a_rewrite_and_a_near_miss():
    assert_covers(CASES, padding.RULES)
