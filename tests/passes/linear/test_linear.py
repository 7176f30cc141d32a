import numpy as np
import pytest

import regraft
from regraft.testing import parse
from support.graphs import assert_close, run_tensorflow
from support.identities import assert_same_results

CONV = 'strides=[1,1,1,1], padding="SAME"'
POOL = 'ksize=[1,2,2,1], strides=[1,2,2,1], padding="SAME"'
IMAGE = "x = Placeholder() : f32[?,7,7,32]"
LAYER = f"{IMAGE}; c = Conv2D(x, random:f32[1,1,32,24], {CONV}); b = BiasAdd(c, random:f32[24])"
LARGE = f"{IMAGE}; r = ResizeBilinear(x, [20,20])"
HEADS = "p = Placeholder() : f32[2,8,3,4]; q = Placeholder() : f32[2,8,3,4]"
WIDE = "w = Const(random:f32[160,128])"


def optimized(statements, runtime="tensorflow"):
    source = statements.replace(";", "\n") + ("" if "return" in statements else "\nreturn y")
    config = regraft.Config(only=["linear"], fail_on_optimizer_errors=True)
    original = parse(source)
    fetches = [value.name for node in original.graph for value in node.outputs if value.fetched]
    return original, regraft.optimize(original, fetches, config=config, runtime=runtime).module


def ops(module):
    return " ".join(node.op for node in module.graph.order() if node.op not in ("Const", "Placeholder"))


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        (f"{LAYER}; y = AvgPool(b, {POOL})", "AvgPool Conv2D BiasAdd"),
        (f"{LAYER}; y = Mean(b, [1,2], keep_dims=true)", "Mean Conv2D BiasAdd"),
        (f"{LAYER}; y = Mean(b, [1,2])", "Mean Reshape MatMul BiasAdd"),
        (f"{LAYER}; y = ResizeBilinear(b, [2,3])", "ResizeBilinear Conv2D BiasAdd"),
        (
            f"{LARGE}; c = Conv2D(r, random:f32[1,1,32,8], {CONV}); y = BiasAdd(c, random:f32[8])",
            "Conv2D BiasAdd ResizeBilinear",
        ),
        (
            "x = Placeholder() : f32[?,9,32]; f = Reshape(x, [-1,32]); m = MatMul(f, random:f32[32,16]);"
            "r = Reshape(m, [-1,9,16]); b = BiasAdd(r, random:f32[16]); y = Mean(b, 1)",
            "Mean MatMul BiasAdd",
        ),
        (f"x = Placeholder() : f32[?,5,160]; {WIDE}; y = BatchMatMulV2(x, w)", "Reshape MatMul Reshape"),
        (
            f"x = Placeholder() : f32[?,?,160]; {WIDE}; y = BatchMatMulV2(x, w)",
            "Reshape MatMul Shape Slice ConcatV2 Reshape",
        ),
        (
            f"x = Placeholder() : f32[2,128]; {WIDE}; y = MatMul(x, w, transpose_b=true); return y, w",
            "MatMul Transpose",
        ),
        (
            f"{HEADS}; a = Transpose(p, [0,2,1,3]); b = Transpose(q, [0,2,3,1]); m = BatchMatMulV2(a, b);"
            "y = Transpose(m, [0,1,3,2])",
            "Transpose Transpose BatchMatMulV2",
        ),
        ("x = Placeholder() : f32[4,32]; s = Mul(3.0, x); y = MatMul(s, random:f32[32,4])", "MatMul Mul"),
    ],
)
def test_the_cheaper_form_gives_the_same_results(statements, expected):
    original, module = optimized(statements)
    assert sorted(ops(module).split()) == sorted(expected.split())
    assert module.graph["y"].op == expected.split()[-1]
    assert_same_results(original, module)


@pytest.mark.parametrize(
    "statements",
    [
        f"{LAYER}; y = AvgPool(b, {POOL})",
        f"{LAYER}; y = Mean(b, [1], keep_dims=true)",
        f"{LAYER}; y = ResizeBilinear(b, [3,4], half_pixel_centers=true)",
        f"{LARGE}; y = Conv2D(r, random:f32[1,1,32,8], {CONV})",
    ],
)
def test_a_moved_average_gives_nan_and_infinities_in_the_same_places(statements):
    original, module = optimized(statements)
    assert ops(module) != ops(original)
    random = np.random.default_rng(0)
    x = random.choice(np.float32([np.inf, -np.inf, np.nan, 0]), (8, 7, 7, 32), p=[0.004, 0.004, 0.001, 0.991])
    [want], [got] = (run_tensorflow(each, ["y"], {"x": x}) for each in (original, module))
    assert np.isinf(want).any() and np.isnan(want).any()
    np.testing.assert_allclose(got, want, atol=1e-5)


def test_transposed_weights_are_stored_as_they_are_read():
    original, module = optimized(f"x = Placeholder() : f32[?,128]; {WIDE}; y = MatMul(x, w, transpose_b=true)")
    assert not module.graph["y"].attrs["transpose_b"]
    assert [node.outputs[0].shape for node in module.graph.find("Const")] == [(128, 160)]
    assert_same_results(original, module)


def test_a_transpose_before_a_product_keeps_its_last_axis():
    original, module = optimized(
        f"{HEADS}; a = Transpose(p, [0,2,1,3]); b = Transpose(q, [0,2,3,1]); y = BatchMatMulV2(a, b)"
    )
    product = module.graph["y"]
    assert product.attrs["adj_y"]
    assert product.inputs[1].inputs[1].constant.tolist() == [0, 2, 1, 3]
    assert_same_results(original, module)


def test_in_a_loop_an_unknown_number_of_rows_counts_as_few():
    original, module = optimized("""
        def test(i: i32, h: f32, w: f32) {; r = Less(i, 2); return r; }
        def step(i: i32, h: f32, w: f32) {
            j = AddV2(i, 1); f = Reshape(h, [-1,128]); v = Reshape(w, [128,128]); m = MatMul(f, v, transpose_b=true)
            return j, m, w
        }
        x = Placeholder() : f32[?,128]
        y = StatelessWhile(0, x, random:f32[128,128], cond=@test, body=@step)
        return y:1""")
    assert module.functions["step"].body["m"].op == "Transpose"
    assert_same_results(original, module)


HOT = "ids = Placeholder() : i32[?]; h = OneHot(ids, 300, 1.0, 0.0)"
TABLE = "w = Const(random:f32[300,64])"


@pytest.mark.parametrize(
    ("statements", "left"),
    [
        (f"{HOT}; {TABLE}; y = MatMul(h, w)", []),
        (f"{HOT}; y = MatMul(h, random:f32[64,300], transpose_b=true)", []),
        (f"{HOT.replace('1.0, 0.0', '1, 0')}; f = Cast(h, DstT=f32); {TABLE}; y = MatMul(f, w)", []),
        (
            f"{HOT}; x = Placeholder() : f32[?,2]; c = ConcatV2(x, h, x, 1); y = MatMul(c, random:f32[304,64])",
            [(4, 64)],
        ),
        (f"{HOT}; g = OneHot(ids, 200, 1.0, 0.0); c = ConcatV2(g, h, -1); y = MatMul(c, random:f32[500,64])", []),
    ],
)
def test_a_one_hot_product_is_a_gather_for_any_id(statements, left):
    original, module = optimized(statements)
    assert not module.graph.has("OneHot")
    assert [node.inputs[1].shape for node in module.graph.find("MatMul")] == left
    feeds = {"ids": np.array([-(2**31), -2, -1, 0, 7, 199, 200, 299, 300, 301, 2**31 - 1], np.int32)}
    feeds |= {"x": np.arange(22, dtype=np.float32).reshape(11, 2)} if "x" in module.graph else {}
    assert_close(run_tensorflow(module, ["y"], feeds), run_tensorflow(original, ["y"], feeds), 1e-6)


@pytest.mark.parametrize("odd", [np.nan, np.inf, 1e-40])
def test_a_table_with_an_odd_weight_stays_a_product(odd):
    module = parse(f"{HOT}; {TABLE}; y = MatMul(h, w)".replace(";", "\n"))
    weights = module.graph.value("w").constant.copy()
    weights[3, 5] = odd
    module.graph.update(module.graph["w"], attrs={"value": weights})
    assert regraft.optimize(module, "y").module.graph["y"].op == "MatMul"


@pytest.mark.parametrize(
    "statements",
    [
        f"{LAYER}; y = MaxPool(b, {POOL})",
        f"{LAYER}; r = Relu(b); y = AvgPool(r, {POOL})",
        f"{LAYER}; y = AvgPool(b, {POOL}); return y, c",
        f"{LAYER}; y = AvgPool(b, {POOL.replace('strides=[1,2,2,1]', 'strides=[1,1,1,1]')})",
        f"{LAYER}; y = Mean(b, [1,3], keep_dims=true)",
        f"{LAYER}; y = Sum(b, [1,2])",
        f"{LAYER}; y = ResizeBilinear(b, [20,20])",
        f"{LAYER}; p = AvgPool(b, {POOL}); y = FakeQuantWithMinMaxArgs(p)",
        f"{LAYER.replace('[1,1,32,24]', '[3,3,32,24]')}; y = AvgPool(b, {POOL})",
        f"{LAYER.replace('[1,1,32,24]', '[1,1,16,24]')}; y = AvgPool(b, {POOL})",
        f"{LAYER.replace('[1,1,1,1]', '[1,2,2,1]')}; y = AvgPool(b, {POOL})",
        f"{LAYER.replace('random:f32[1,1,32,24]', '1.0:f32[1,1,32,24]')}; y = AvgPool(b, {POOL})",
        f"{LARGE}; y = Conv2D(r, random:f32[3,3,32,8], {CONV})",
        f"{LARGE}; y = Conv2D(r, random:f32[1,1,32,8], {CONV}); return y, r",
        f"{LARGE.replace('f32', 'i32')}; y = Conv2D(r, random:f32[1,1,32,8], {CONV})",
        f"x = Placeholder() : f32[1,5,160]; {WIDE}; y = BatchMatMulV2(x, w)",
        f"x = Placeholder() : f32[?,160,160]; {WIDE}; y = BatchMatMulV2(x, w, adj_x=true)",
        "x = Placeholder() : f32[?,5,160]; w = Placeholder() : f32[160,128]; m = BatchMatMulV2(x, w); y = Floor(m)",
        f"x = Placeholder() : f32[?,128]; {WIDE}; y = MatMul(x, w, transpose_b=true); return y, w",
        f"x = Placeholder() : f32[99,128]; {WIDE}; y = MatMul(x, w, transpose_b=true); z = Abs(w); return y, z",
        "x = Placeholder() : f32[2,8]; y = MatMul(x, random:f32[8,8], transpose_b=true)",
        f"{HEADS}; m = BatchMatMulV2(p, q, adj_y=true); y = Transpose(m, [0,1,3,2])",
        f"{HEADS}; b = Transpose(q, [0,1,3,2]); y = BatchMatMulV2(p, b); return y, b",
        "x = Placeholder() : f32[4,9]; s = Mul(3.0, x); m = MatMul(s, random:f32[9,4]); y = BiasAdd(m, random:f32[4])",
        "x = Placeholder() : f32[4,32]; s = Mul(x, 1e-9); y = MatMul(s, random:f32[32,4])",
        "x = Placeholder() : f32[4,32]; s = RealDiv(3.0, x); y = MatMul(s, random:f32[32,4])",
        "x = Placeholder() : f32[4,32]; s = Mul(x, 3.0); y = MatMul(s, random:f32[32,32])",
        "x = Placeholder() : f32[4,32]; w = Placeholder() : f32[32,4]; s = Mul(x, 3.0); y = MatMul(s, w)",
        f"{HOT.replace('0.0', '0.1')}; {TABLE}; y = MatMul(h, w)",
        f"{HOT.replace('[?]', '[300]').replace('0.0', '0.0, axis=0')}; {TABLE}; y = MatMul(h, w)",
        f"{HOT}; w = Placeholder() : f32[300,64]; y = MatMul(h, w)",
        f"{HOT}; {TABLE}; y = MatMul(h, w); z = Abs(w); return y, z",
        f"{HOT.replace('300', '2')}; y = MatMul(h, random:f32[2,768])",
    ],
)
def test_a_near_miss_stays(statements):
    _, module = optimized(statements)
    assert not [step for step in module.journal.rewrites if step.pass_name == "linear"]


def test_tied_weights_stay_on_the_right_where_opencv_may_read_them():
    tied = f"x = Placeholder() : f32[2,160]; {WIDE}; h = MatMul(x, w); r = Relu(h); y = MatMul(r, w, transpose_b=true)"
    assert [optimized(tied, runtime)[1].graph["y"].op for runtime in ("tensorflow", None)] == ["Transpose", "MatMul"]
