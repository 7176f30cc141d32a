import pytest

from regraft.passes.arithmetic import padding
from support.identities import FLOATS, Case, assert_covers, case_name, check

SIGNAL = "x: f32[?,6,2]; w: f32[1,3,2,2]"
CAUSAL = 'padding="EXPLICIT", explicit_paddings=[0,0,0,0,2,0,0,0], strides=[1,1,1,1]'
UNPADDED = 'padding="VALID", strides=[1,1,1,1]'

CASES = [
    Case(
        padding.explicit_pad_in_convolution,
        SIGNAL,
        f"p = Pad(x, [[0,0],[2,0],[0,0]]); e = ExpandDims(p, -3); y = Conv2D(e, w, {UNPADDED})",
        f"e = ExpandDims(x, -3); y = Conv2D(e, w, {CAUSAL})",
    ),
    Case(
        padding.explicit_pad_in_convolution,
        SIGNAL,
        f"p = Pad(x, [[0,0],[2,0],[0,0]]); e = Reshape(p, [-1,1,8,2]); y = Conv2D(e, w, {UNPADDED})",
        f"e = Reshape(x, [-1,1,6,2]); y = Conv2D(e, w, {CAUSAL})",
    ),
    Case(
        padding.explicit_pad_in_convolution,
        SIGNAL,
        f"p = Pad(x, [[0,0],[2,0],[0,0]]); e = Reshape(p, [-1,2,4,2]); y = Conv2D(e, w, {UNPADDED})",
    ),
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
        padding.explicit_pad_in_convolution,
        "x: f32[1,4,4,2]; w: f32[3,3,2,2]",
        'p = Pad(x, [[0,0],[1,1],[1,1],[0,0]]); y = Conv2D(p, w, padding="VALID", strides=[1,2,2,1])',
        'y = Conv2D(x, w, padding="EXPLICIT", strides=[1,2,2,1], explicit_paddings=[0,0,1,1,1,1,0,0])',
    ),
    Case(
        padding.pad_in_convolution,
        "x: f32[?,?,?,2]; w: f32[3,3,2,2]",
        'p = Pad(x, [[0,0],[1,1],[1,1],[0,0]]); y = DepthwiseConv2dNative(p, w, padding="VALID", strides=[1,2,2,1])',
    ),
    Case(
        padding.explicit_pad_in_convolution,
        "x: f32[1,9,9,2]; w: f32[3,3,2,2]",
        'p = Pad(x, [[0,0],[1,1],[1,1],[0,0]]); y = Conv2D(p, w, padding="VALID", strides=[1,4,4,1])',
        'y = Conv2D(x, w, padding="EXPLICIT", strides=[1,4,4,1], explicit_paddings=[0,0,1,1,1,1,0,0])',
    ),
    Case(
        padding.pad_in_convolution,
        "x: f32[1,9,9,2]; w: f32[3,3,2,2]",
        'p = Pad(x, [[0,0],[1,1],[1,1],[0,0]]); y = DepthwiseConv2dNative(p, w, padding="VALID", strides=[1,4,4,1])',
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
