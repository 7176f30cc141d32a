import numpy as np
import pytest

import regraft
from regraft.graph.tensors.tensor import DerivedTensor
from regraft.passes.slicing import cost, region
from regraft.testing import assert_rewrites, parse
from support.clients import run_onnx, run_opencv, run_tflite
from support.graphs import run_tensorflow, session, v1

FIRST = "[0,0], [0,1], [1,1], begin_mask=1, end_mask=1, shrink_axis_mask=2"
LAST = "[0,-1], [0,0], [1,1], begin_mask=1, end_mask=1, shrink_axis_mask=2"
# With a Select among the outputs, OpenCV cannot run the graph and has no say.
BEYOND_OPENCV = "flag = Placeholder() : bool[]\nz = SelectV2(flag, 1.0, 2.0)\n"
UNIT = "strides=[1,1,1,1]"
HALVED = "strides=[1,2,2,1]"


def sliced(source, **sizes):
    """Optimize, and compare with the original in TensorFlow. `sizes` are the shapes to feed."""
    before = parse(source)
    after = regraft.optimize(before.copy()).module
    again = regraft.optimize(after.copy())
    assert not any(record.changes for record in again.passes)
    random = np.random.default_rng(0)
    feeds = {name: random.normal(size=shape).astype(np.float32) for name, shape in sizes.items()}
    expected, actual = (run_tensorflow(module, ["y"], feeds)[0] for module in (before, after))
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4 * np.abs(expected).max())
    return after


def shapes(module, op):
    return [node.outputs[0].shape for node in module.graph.order() if node.op == op]


def encoder(shape, index):
    return f"""
        x = Placeholder() : f32[{shape},32]
        s = Shape(x)
        front = StridedSlice(s, [0], [2], [1])
        by_head = ConcatV2(front, [4,8], 0)
        rows = Reshape(x, [-1,32])
        q0 = MatMul(rows, random:f32[32,32])
        q1 = Reshape(q0, by_head)
        q = Transpose(q1, [0,2,1,3])
        k0 = Tanh(rows)
        k1 = Reshape(k0, by_head)
        k = Transpose(k1, [0,2,1,3])
        scores = BatchMatMulV2(q, k, adj_y=true)
        weights = Softmax(scores)
        mixed = BatchMatMulV2(weights, k)
        back = Transpose(mixed, [0,2,1,3])
        flat = Reshape(back, [-1,32])
        dense = MatMul(flat, random:f32[32,32])
        out = Reshape(dense, s)
        total = AddV2(x, out)
        mean = Mean(total, [-1], keep_dims=true)
        centered = Sub(total, mean)
        y = StridedSlice(centered, {index})
        return y
    """


@pytest.mark.parametrize("index", [FIRST, LAST], ids=["first", "last"])
@pytest.mark.parametrize("shape", ["3,20", "?,20", "?,?"])
def test_one_token_needs_one_query(shape, index):
    module = sliced(encoder(shape, index), x=(3, 20, 32))
    assert shapes(module, "Softmax")[0][1:3] == (4, 1)
    products = [node.name for node in module.graph.find("MatMul")]
    rows = run_tensorflow(module, products, {"x": np.zeros((3, 20, 32), np.float32)})
    assert [found.shape for found in rows] == [(3, 32), (3, 32)]


@pytest.mark.parametrize("index", [FIRST, LAST], ids=["first", "last"])
def test_an_empty_sequence_still_fails(index):
    module = sliced(encoder("?,?", index), x=(1, 1, 32))
    with pytest.raises(v1.errors.InvalidArgumentError):
        run_tensorflow(module, ["y"], {"x": np.zeros((2, 0, 32), np.float32)})


def assert_same_gradient(source, shape):
    feed, found = np.random.default_rng(0).normal(size=shape) / 8, []
    for module in (parse(source), sliced(source, x=shape)):
        with session(module) as running, running.graph.as_default():
            x, y = map(running.graph.get_tensor_by_name, ("x:0", "y:0"))
            found.append(running.run(v1.gradients(y * y, x)[0], {x: feed}))
    np.testing.assert_allclose(*found, atol=1e-3 * np.abs(found[0]).max())


def test_one_query_has_the_same_gradient():
    assert_same_gradient(encoder("?,?", FIRST), (2, 20, 32))


def test_a_slice_moves_inside_a_function():
    source = f"""
        def f(a: f32) {{
            s = EnsureShape(a, shape=shape[4,64,32])
            t = Tanh(s)
            b = StridedSlice(t, {FIRST})
            return b
        }}
        x = Placeholder() : f32[4,64,32]
        y = PartitionedCall(x, f=@f)
        return y
    """
    module = regraft.optimize(parse(source), config=regraft.Config(optimizers=["slicing"])).module
    assert [node.outputs[0].shape for node in module.functions["f"].body.find("Tanh")] == [(4, 1, 32)]


def block(size, middle, last=f'Conv2D(r, random:f32[1,1,8,16], {HALVED}, padding="VALID")'):
    return f"""
        x = Placeholder() : f32[1,{size},{size},8]
        a = {middle}
        b = Tanh(a)
        c = Conv2D(b, random:f32[1,1,8,8], {UNIT}, padding="SAME")
        d = AddV2(c, x)
        r = Relu(d)
        y = {last}
        return y
    """


THREE = f'Conv2D(x, random:f32[3,3,8,8], {UNIT}, padding="SAME")'


@pytest.mark.parametrize(("declared", "size"), [(32, 32), (31, 31), ("?", 32), ("?", 31), ("?", 1)])
@pytest.mark.parametrize(
    "middle",
    [
        THREE,
        f'Conv2D(x, random:f32[2,2,8,8], {UNIT}, padding="SAME")',
        f'DepthwiseConv2dNative(x, random:f32[3,3,8,1], {UNIT}, padding="SAME")',
    ],
    ids=["3x3", "2x2", "depthwise"],
)
def test_a_stride_moves_into_the_block_before(middle, declared, size):
    module = sliced(block(declared, middle), x=(1, size, size, 8))
    convolutions = [node for node in module.graph.order() if "Conv" in node.op]
    assert [node.attrs["strides"][1] for node in convolutions] == [2, 1, 1]


@pytest.mark.parametrize("size", [31, 32])
def test_a_strided_block_has_the_same_gradient(size):
    assert_same_gradient(block(size, THREE), (1, size, size, 8))


def test_the_shortcut_keeps_what_is_not_finite():
    source = block(32, THREE, "StridedSlice(r, [0,0,0], [0,0,0], [1,2,2], begin_mask=7, end_mask=7)")
    source = (
        source.replace("AddV2(c, x)", "AddV2(c, z)")
        .replace("Relu", "Neg")
        .replace("a = ", "z = Placeholder() : f32[1,32,32,8]\na = ")
    )
    module = sliced(source, x=(1, 32, 32, 8), z=(1, 32, 32, 8))
    z = np.resize(np.float32([np.nan, np.inf, -np.inf, 1]), (1, 32, 32, 8))
    assert shapes(module, "Tanh") == [(1, 16, 16, 8)]
    np.testing.assert_array_equal(run_tensorflow(module, ["y"], {"x": np.zeros_like(z), "z": z})[0], -z[:, ::2, ::2])


CROP = "Slice(r, [0,10,4,0], [-1,4,6,-1])"


def test_a_crop_needs_only_the_pixels_under_its_windows():
    module = sliced(BEYOND_OPENCV + block(64, THREE, CROP).replace("return y", "return y, z"), x=(1, 64, 64, 8))
    assert len(module.graph.find("Slice")) == 3
    assert shapes(module, "Conv2D") == [(1, 6, 8, 8), (1, 4, 6, 8)]


@pytest.mark.parametrize(
    ("source", "shrinks"),
    [
        (block(32, THREE), True),
        (block(31, THREE), True),
        (block(32, THREE, "Slice(r, [0,0,0,2], [-1,-1,-1,2])").replace("AddV2(c, x)", "AddV2(c, 1.0)"), True),
        (block(32, THREE, CROP), False),
    ],
    ids=["even", "odd", "channels", "crop"],
)
def test_opencv_takes_the_result(source, shrinks, tmp_path):
    module = parse(source)
    x = np.random.default_rng(0).normal(size=module.graph["x"].outputs[0].shape).astype(np.float32)
    result = regraft.optimize(module.copy()).module
    assert (shapes(result, "Conv2D")[:2] != shapes(module, "Conv2D")[:2]) == shrinks
    regraft.save(result, tmp_path / "model.pb")
    [expected] = run_tensorflow(module, ["y"], {"x": x})
    np.testing.assert_allclose(run_opencv(tmp_path / "model.pb", x), expected, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("run", [run_tflite, run_onnx])
@pytest.mark.parametrize("source", [block(32, THREE), encoder("2,20", LAST)], ids=["stride", "token"])
def test_the_converters_take_the_result(source, run, tmp_path):
    module = parse(source)
    feeds = {"x": np.random.default_rng(0).normal(size=module.graph["x"].outputs[0].shape).astype(np.float32) / 8}
    result = regraft.optimize(module.copy())
    assert any(record.changes for record in result.passes if record.name == "slicing")
    regraft.save(result.module, tmp_path / "model.pb")
    [expected] = run_tensorflow(module, ["y"], feeds)
    np.testing.assert_allclose(run(tmp_path / "model.pb", feeds, "y"), expected, rtol=1e-3, atol=1e-2)


LAYER = """
    x = Placeholder() : f32[?,64]
    m = MatMul(x, random:f32[64,256])
    b = BiasAdd(m, random:f32[256])
    t = Tanh(b)
"""


@pytest.mark.parametrize(
    ("readers", "columns"),
    [
        ("y = Slice(t, [0,8], [-1,16])", 16),
        ("y = GatherV2(t, [[200,3],[3,17]], 1)", 3),
        ("y = StridedSlice(t, [0,1], [0,0], [1,4], begin_mask=1, end_mask=3)", 64),
        ("p = Slice(t, [0,8], [-1,4])\nq = Slice(t, [0,100], [-1,4])\ny = Sub(p, q)", 8),
        ("p = Split(1, t, num_split=4)\ny = Sub(p:3, p:1)", 128),
        ("p = Unpack(t, num=256, axis=1)\ny = Sub(p:7, p:2)", 2),
        ("h = Reshape(t, [-1,8,32])\ny = Slice(h, [0,2,0], [-1,2,-1])", 64),
        ("h = Reshape(t, [-1,8,32])\ny = Slice(h, [0,0,30], [-1,-1,2])", 16),
    ],
    ids=["slice", "gather", "stride", "two_slices", "split", "unpack", "heads", "within_heads"],
)
def test_unread_channels_go_with_their_weights(readers, columns):
    module = sliced(f"{LAYER}\n{readers}\nreturn y", x=(3, 64))
    [product] = module.graph.find("MatMul")
    assert product.inputs[1].tensor.shape == (64, columns)


def test_weights_are_not_read():
    def unread():
        raise AssertionError("the weights were read")

    module = parse(f"{LAYER}\ny = Slice(t, [0,8], [-1,16])\nreturn y".replace("Tanh", "Relu"))
    graph = module.graph
    graph.set_input(graph["m"], 1, graph.constant(DerivedTensor(np.dtype("float32"), (64, 256), unread)))
    result = regraft.optimize(module, config=regraft.Config(optimizers=["slicing"], fail_on_optimizer_errors=True))
    assert shapes(result.module, "MatMul") == [(None, 16)]


def test_a_variable_is_sliced_where_that_pays():
    source = """
        x = Placeholder() : f32[64,64]
        v = VarHandleOp(dtype=f32, shape=shape[64,256])
        set = AssignVariableOp(v, random:f32[64,256])
        w = ReadVariableOp(v, ^set, dtype=f32)
        m = MatMul(x, w)
        y = Slice(m, [0,8], [-1,16])
        return y
    """
    assert shapes(sliced(source, x=(64, 64)), "MatMul") == [(64, 16)]


@pytest.mark.parametrize(
    ("ids", "rows"),
    [
        ("FloorMod(i, 100)", 100),
        ("Minimum(i, 99)", 100),
        ("FloorMod(i, 1000)", 1000),
        ("Maximum(i, 99)", 1000),
        ("Abs(i)", 1000),
    ],
)
def test_rows_that_no_index_can_reach_go(ids, rows):
    source = f"""
        i = Placeholder() : i32[?]
        ids = {ids}
        flat = Reshape(ids, [-1,1])
        y = GatherV2(random:f32[1000,16], flat, 0)
        return y
    """
    before = parse(source)
    after = regraft.optimize(before.copy()).module
    assert after.graph["y"].inputs[0].shape == (rows, 16)
    feeds = {"i": np.int32([0, 99, 100, 999])}
    np.testing.assert_array_equal(*(run_tensorflow(module, ["y"], feeds) for module in (before, after)))


START = "x = Placeholder() : f32[4,64,32]\n" + BEYOND_OPENCV


def test_control_edges_move_to_the_narrowed_nodes():
    assert_rewrites(
        "slicing",
        START + "a = Exp(x)\nt = Tanh(x, ^a)\nb = Sin(x, ^t)\ny = Slice(t, [0,5,0], [-1,1,-1])\nreturn y, a, b, z",
        START
        + """
        a = Exp(x)
        part = Slice(x, [0,5,0], [-1,1,-1])
        t = Tanh(part, ^a)
        b = Sin(x, ^t)
        y = Slice(t, [0,0,0], [-1,1,-1])
        return y, a, b, z
        """,
    )


def test_a_check_behind_a_shape_is_still_waited_for():
    source = f"""
        x = Placeholder() : f32[?,64,32]
        ok = Placeholder() : bool[]
        check = Assert(ok, ok)
        t = BatchMatMulV2(x, random:f32[32,32])
        s = Shape(t, ^check)
        rows = Reshape(t, [-1,32])
        e = Tanh(rows)
        back = Reshape(e, s)
        y = StridedSlice(back, {FIRST})
        return y
    """
    module = regraft.optimize(parse(source), config=regraft.Config(optimizers=["slicing", "pruning"])).module
    assert shapes(module, "BatchMatMulV2") == [(None, 1, 32)]
    with pytest.raises(v1.errors.InvalidArgumentError):
        run_tensorflow(module, ["y"], {"x": np.zeros((1, 64, 32), np.float32), "ok": False})


def test_slices_of_two_branches_meet_and_move_on():
    source = (
        START
        + f"""
        e = Exp(x)
        a = Tanh(e)
        b = Sin(e)
        p = StridedSlice(a, {FIRST})
        q = StridedSlice(b, {FIRST})
        y = Sub(p, q)
        return y, z
    """
    )
    assert shapes(sliced(source, x=(4, 64, 32)), "Exp") == [(4, 1, 32)]


TAKE = f"y = StridedSlice(t, {FIRST})\n"
NEAR_MISSES = {
    "another reader needs it whole": f"t = Tanh(x)\n{TAKE}u = Neg(t)\nreturn y, u, z",
    "it is fetched": f"t = Tanh(x)\n{TAKE}return y, t, z",
    "it is fed": f"t = Tanh(x)\n{TAKE}feed t\nreturn y, z",
    "its size is read": f"t = Tanh(x)\n{TAKE}u = Shape(t)\nreturn y, u, z",
    "the op mixes the axis": f"t = Cumsum(x, 1)\n{TAKE}return y, z",
    "a softmax mixes the last": "t = Softmax(x)\ny = Slice(t, [0,0,0], [-1,-1,1])\nreturn y, z",
    "a reshape scatters the axis": (
        "e = Tanh(x)\nt = Reshape(e, [4,32,64])\ny = Slice(t, [0,0,0], [-1,-1,3])\nreturn y, z"
    ),
    "nearly all is read": "t = Neg(x)\ny = Slice(t, [0,1,0], [-1,-1,-1])\nreturn y, z",
    "the tensor is small": f"w = Placeholder() : f32[2,4]\nt = Tanh(w)\n{TAKE}return y, z",
    "rounding would show": f"t = Exp(x)\n{TAKE}f = Floor(y)\nreturn f, z",
    "its gradient is its own": f't = Tanh(x, _gradient_op_type="Clip")\n{TAKE}return y, z',
    "it draws random numbers": f"t = RandomUniform([4,64,32], dtype=f32)\n{TAKE}return y, z",
    "any index may be out of range": (
        f"i = Placeholder() : i32[4,64]\nt = GatherV2(random:f32[9,32], i, 0)\n{TAKE}return y, z"
    ),
    "any divisor may be zero": f"i = Placeholder() : i32[64,64]\nt = FloorDiv(7, i)\n{TAKE}return y, z",
    "the slice may be empty": (
        "w = Placeholder() : f32[64,?,32]\nt = Tanh(w)\n"
        "y = StridedSlice(t, [0,0], [0,1], [1,1], begin_mask=1, end_mask=1)\nreturn y, z"
    ),
    "an operand may broadcast": (
        "w = Placeholder() : f32[4,?,32]\nt = AddV2(x, w)\ny = Slice(t, [0,5,0], [-1,1,-1])\nreturn y, z"
    ),
    "a write may show through": f"v = VariableV2(dtype=f32, shape=shape[4,64,32])\nt = Tanh(v)\n{TAKE}return y, z",
    "TFLite slices no float64": f"w = Placeholder() : f64[4,64,32]\nt = Cast(w, DstT=f32)\n{TAKE}return y, z",
    "OpenCV may run it": f"t = Tanh(x)\n{TAKE}return y",
}


@pytest.mark.parametrize("source", NEAR_MISSES.values(), ids=NEAR_MISSES)
def test_a_near_miss_stays(source):
    assert_rewrites("slicing", START + source)


def test_the_near_misses_are_near():
    module = regraft.optimize(parse(f"{START}t = Tanh(x)\n{TAKE}return y, z")).module
    assert shapes(module, "Tanh") == [(4, 1, 32)]


@pytest.mark.parametrize(
    "last",
    [
        f'Conv2D(r, random:f32[2,2,8,16], {HALVED}, padding="VALID")',
        f'Conv2D(r, random:f32[1,1,8,16], {HALVED}, padding="EXPLICIT", explicit_paddings=[0,0,1,0,1,0,0,0])',
        f'MaxPool(r, ksize=[1,2,2,1], {HALVED}, padding="VALID")',
    ],
    ids=["window", "padded", "pool"],
)
def test_a_stride_that_reads_other_pixels_stays(last):
    assert_rewrites("slicing", block(32, THREE, last))


def test_a_dilated_convolution_keeps_its_stride():
    module = sliced(block(32, THREE.replace("padding", "dilations=[1,2,2,1], padding")), x=(1, 32, 32, 8))
    assert shapes(module, "Conv2D")[0] == (1, 32, 32, 8)


def test_a_chain_of_slices_takes_linear_work(monkeypatch):
    steps, step_through = [], region.step_through
    monkeypatch.setattr(region, "step_through", lambda *args: steps.append(args) or step_through(*args))
    monkeypatch.setattr(cost, "NODE", 10**9)  # so each slice in turn looks upstream in vain
    lines = [f"n{i} = Neg(t{i})\nt{i + 1} = Slice(n{i}, [0,1], [-1,-1])" for i in range(60)]
    assert_rewrites("slicing", "\n".join(["t0 = Placeholder() : f32[1,61]", *lines, "return t60"]))
    assert 120 < len(steps) <= 2 * 120 * region.MAX_VISITS  # the pass is run twice


def test_two_slices_become_one():
    start = "x = Placeholder() : f32[?,9,9]\n"
    assert_rewrites(
        "slicing",
        start + "a = Slice(x, [1,2,0], [-1,5,-1])\ny = Slice(a, [0,1,3], [1,-1,2])\nreturn y",
        start + "y = Slice(x, [1,3,3], [1,4,2])\nreturn y",
        inputs={"x": np.arange(162, dtype=np.float32).reshape(2, 9, 9)},
    )


@pytest.mark.parametrize(("first", "second"), [("[4,-1]", "[2,-1]"), ("[-1,3]", "[-1,4]"), ("[-1,10]", "[-1,4]")])
def test_two_slices_stay_if_one_of_them_may_fail(first, second):
    source = f"x = Placeholder() : f32[?,9]\na = Slice(x, [0,0], {first})\ny = Slice(a, [0,0], {second})\nreturn y"
    assert_rewrites("slicing", source)


@pytest.mark.parametrize(("steps", "moves"), [("[1,2,1]", True), ("[1,2,3]", False)])
def test_a_slice_with_steps_moves_but_is_not_doubled_for_a_small_gain(steps, moves):
    source = f"""
        x = Placeholder() : f32[1,64,?,3]
        c = Conv2D(x, random:f32[1,1,3,16], {UNIT}, padding="SAME")
        y = StridedSlice(c, [0,0,1], [0,0,0], {steps}, begin_mask=3, end_mask=7)
        {BEYOND_OPENCV}
        return y, z
    """
    assert shapes(sliced(source, x=(1, 64, 9, 3)), "Conv2D")[0][1] == (32 if moves else 64)
