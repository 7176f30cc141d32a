import pytest

from regraft.passes.arithmetic import transposes
from support.identities import BLOCK, Case, assert_covers, case_name, check

CASES = [
    Case(transposes.transpose_by_flag, "x: f32[2,3]", "t = Transpose(x, [1,0]); y = MatMul(t, x)"),  # OpenCV may run it
    Case(
        transposes.merge_transposes,
        BLOCK,
        "t = Transpose(x, [1,0,2]); y = Transpose(t, [0,2,1])",
        "y = Transpose(x, [1,2,0])",
    ),
    Case(transposes.merge_transposes, BLOCK, "t = Transpose(x, [1,2,0]); y = Transpose(t, [2,0,1])", "y = Identity(x)"),
    Case(transposes.merge_transposes, BLOCK, "y = Transpose(x, [0,1,2])", "y = Identity(x)"),
    Case(transposes.merge_transposes, "x: c64[2,2]", "t = ConjugateTranspose(x, [1,0]); y = Transpose(t, [1,0])"),
    Case(transposes.reshape_for_transpose, "x: f32[?,1,8]", "y = Transpose(x, [1,0,2])", "y = Reshape(x, [1,-1,8])"),
    Case(transposes.reshape_for_transpose, "x: f32[?,1,8]", "y = Transpose(x, [2,1,0])"),
    Case(transposes.reshape_for_transpose, "x: f32[?,1,?]", "y = Transpose(x, [1,0,2])"),
    Case(transposes.reshape_for_transpose, "x: f32[1,4,4,1]", "y = Transpose(x, [0,3,1,2])"),
    Case(
        transposes.transpose_by_flag,
        "x: f64[1,3]; w: f64[1,3]",
        "t = Transpose(x, [1,0]); y = MatMul(t, w)",
        "y = MatMul(x, w, transpose_a=true)",
    ),
    Case(
        transposes.transpose_by_flag,
        "x: f32[2,3,1]; w: f32[2,1,4]",
        "t = Transpose(w, [0,2,1]); y = BatchMatMulV2(x, t, adj_y=true)",
        "y = BatchMatMulV2(x, w, adj_y=false)",
    ),
    Case(transposes.transpose_by_flag, "x: f32[2,2,2]", "t = Transpose(x, [1,0,2]); y = BatchMatMulV2(x, t)"),
    Case(transposes.transpose_by_flag, "x: c64[2,2,2]", "t = Transpose(x, [0,2,1]); y = BatchMatMulV2(x, t)"),
    Case(
        transposes.sink_transpose,
        BLOCK,
        "t = Transpose(x, [1,2,0]); a = AddV2(t, [1.0,2.0]); y = Transpose(a, [2,0,1])",
        "a = AddV2(x, [[[1.0]],[[2.0]]]); t = Transpose(a, [1,2,0]); y = Transpose(t, [2,0,1])",
    ),
    Case(
        transposes.sink_transpose,
        BLOCK,
        "t = Transpose(x, [1,2,0]); p = Pad(t, [[1,0],[0,2],[0,0]]); y = Transpose(p, [2,0,1])",
        "p = Pad(x, [[0,0],[1,0],[0,2]]); t = Transpose(p, [1,2,0]); y = Transpose(t, [2,0,1])",
    ),
    Case(
        transposes.sink_transpose,
        BLOCK,
        "t = Transpose(x, [1,2,0]); c = ConcatV2(t, t, -1); y = Transpose(c, [2,0,1])",
        "c = ConcatV2(x, x, 0); t = Transpose(c, [1,2,0]); y = Transpose(t, [2,0,1])",
    ),
    Case(transposes.sink_transpose, BLOCK, "t = Transpose(x, [1,2,0]); y = Relu(t)"),
    Case(
        transposes.sink_transpose,
        BLOCK,
        "t = Transpose(x, [1,2,0]); r = Relu(t); y = Transpose(r, [2,0,1]); return y, t",
    ),
    Case(
        transposes.sink_transpose,
        "x: f32[2,2,2]",
        "t = Transpose(x, [1,2,0]); a = AddV2(t, x); y = Transpose(a, [2,0,1])",
    ),
    Case(
        transposes.sink_transpose,
        "x: f32[2,2,2,2,2,2]",
        "t = Transpose(x, [0,2,4,1,3,5]); a = AddV2(t, random:f32[2,2,2]); y = Transpose(a, [0,3,1,4,2,5])",
    ),
    Case(
        transposes.sink_transpose,
        "x: f32[2,2,2,2,2,2,2]",
        "t = Transpose(x, [0,2,4,6,1,3,5]); p = Pad(t, [[0,0],[0,0],[0,0],[0,0],[1,0],[1,0],[1,0]]);"
        "y = Transpose(p, [0,4,1,5,2,6,3])",
    ),
]


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_rule(case):
    check(case)


def test_every_rule_has_a_rewrite_and_a_near_miss():
    assert_covers(CASES, transposes.RULES)
