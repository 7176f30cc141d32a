import numpy as np
import pytest

import regraft
from regraft.graph.tensors.tensor import DerivedTensor
from regraft.testing import assert_rewrites
from support.graphs import assert_close, parse, run_tensorflow

X = "x = Placeholder() : f32[2,3]\n"
CHECKS = X + "c = Assert(true, x)\nd = Assert(true, x, summarize=1)\n"
BRANCH = X + "p = Placeholder() : bool[]\ns = Switch(x, p)\n"


def folded(source, fetches=("y",), feeds=None, **config):
    config = regraft.Config(only="constfold", fail_on_optimizer_errors=True, **config)
    return regraft.optimize(parse(source), fetches, feeds=feeds, config=config)


def op_of_y(source, **settings):
    return folded(source, **settings).module.graph["y"].op


def test_a_chain_folds_in_place_keeping_name_and_device():
    assert_rewrites(
        "constfold", 'a = Mul(2.0, 3.0)\ny = Neg(a) on "/cpu:0"\nreturn y', 'y = Const(-6.0) on "/cpu:0"\nreturn y'
    )


def test_the_constant_waits_for_what_the_node_and_its_inputs_did():
    assert_rewrites(
        "constfold",
        CHECKS + "a = Const(2.0, ^c)\ny = Neg(a, ^d)\nreturn y",
        CHECKS + "y = Const(-2.0, ^c, ^d)\nreturn y",
    )


def test_each_read_output_of_several_gets_a_constant():
    assert_rewrites(
        "constfold", X + "u = Unpack([1.0,2.0], num=2)\ny = Mul(x, u:1)\nreturn y", X + "y = Mul(x, 2.0)\nreturn y"
    )


@pytest.mark.parametrize(
    "source",
    [
        "y = Unpack([1.0,2.0], num=2)\nreturn y:1",
        "c = Const(1.0)\ny = Neg(c)\nfeed c\nreturn y",
        "a = Neg(1.0)\ny = Neg(a)\nfeed a\nreturn y",
        "y = FloorDiv(1, 0)\nreturn y",
        "y = RandomUniform([2], dtype=f32, seed=1)\nreturn y",
        "y = Zeta(2.0, 1.0)\nreturn y",
        'y = Neg(1.0, _tpu_replicate="cluster")\nreturn y',
        "y = Cast(300.0, DstT=u8)\nreturn y",
        "l = TensorListReserve([2], 3, element_dtype=f32)\ny = TensorListLength(l)\nreturn y",
        "x = Placeholder() : f32[?,3]\ny = Shape(x)\nreturn y",
        "x = Placeholder() : f32[65536,65536]\ny = Size(x)\nreturn y",
        "d = PlaceholderWithDefault(1.0) : f32[]\ny = Neg(d)\nreturn y",
    ],
)
def test_what_is_left_alone(source):
    assert_rewrites("constfold", source)


def test_a_default_is_taken_once_the_feeds_are_named_and_the_report_says_so():
    source = X + "d = PlaceholderWithDefault(1.0) : f32[]\ny = Neg(d)"
    result = folded(source, feeds=["x"])
    assert result.module.graph.value("y").constant == -1
    assert result.report["notes"] == ["Not among the feeds, so fixed at their defaults: 'd'."]
    assert op_of_y(source, feeds=["d"]) == "Neg"


@pytest.mark.parametrize(("count", "op"), [(25_599, "Const"), (25_600, "Range")])
def test_the_size_cap(count, op):
    assert op_of_y(f"y = Range(0, {count}, 1)") == op


def test_weights_of_any_size_fold_if_the_fold_frees_them():
    source = "w = Const(random:f32[600,500])\ny = Transpose(w, [1,0])\nz = Neg(w)\n"
    assert op_of_y(source, fetches=["y", "z"]) == "Transpose"
    alone = source.replace("z = Neg(w)\n", "")
    module = folded(alone).module
    assert isinstance(module.graph.value("y").tensor, DerivedTensor)
    assert_close(run_tensorflow(module, ["y"]), run_tensorflow(parse(alone), ["y"]))


def test_a_fill_stays_one_value_through_further_folds():
    tensor = folded("f = Fill([1000,1000], 2.0)\ny = Neg(f)").module.graph.value("y").tensor
    assert (tensor.compact, tensor.shape, tensor.array()[3, 3]) == (True, (1000, 1000), -2)
    assert op_of_y("f = Fill([1000,1000], 2.0)\ny = Cumsum(f, 0)") == "Cumsum"


def test_a_huge_fill_in_a_branch_is_not_made_a_constant():
    assert op_of_y(BRANCH + "t = Identity(s:1)\nn = Const([20000,20000], ^t)\ny = Fill(n, 1.0)") == "Fill"


def test_the_switches_that_keep_fills_and_fake_quantization():
    assert op_of_y("y = Fill([2], 1.0)", experimental_disable_compressed_tensor_optimization=True) == "Fill"
    source = "y = FakeQuantWithMinMaxArgs([1.0])"
    assert op_of_y(source) == "Const"
    assert op_of_y(source, experimental_disable_folding_quantization_emulation=True) == "FakeQuantWithMinMaxArgs"


@pytest.mark.parametrize(("op", "value"), [("Shape(x, out_type=i64)", "[2,3]:i64"), ("Size(x)", "6"), ("Rank(x)", "2")])
def test_a_known_shape_waits_for_its_tensor(op, value):
    assert_rewrites("constfold", X + f"y = {op}\nreturn y", X + f"y = Const({value}, ^x)\nreturn y")


def test_a_known_shape_dies_with_its_branch():
    tail = "y = Merge(r, k)\nreturn y"
    head = BRANCH + "r = Cast(s, DstT=i32)\n"
    assert_rewrites("constfold", head + "k = Rank(s:1)\n" + tail, head + "t = Identity(s:1)\nk = Const(2, ^t)\n" + tail)


def test_shape_n_folds_port_by_port():
    head = X + "z = Placeholder() : f32[?]\nn = ShapeN(x, z)\n"
    assert_rewrites(
        "constfold",
        head + "y = ConcatV2(n, n:1, 0)\nreturn y",
        head + "k = Const([2,3], ^x, ^z)\ny = ConcatV2(k, n:1, 0)\nreturn y",
    )


def test_only_the_taken_port_of_a_constant_switch_folds():
    assert_rewrites(
        "constfold",
        "s = Switch(2.0, true)\nf = Abs(s)\nt = Neg(s:1)\ny = Merge(f, t)\nreturn y",
        "s = Switch(2.0, true)\nf = Abs(s)\ny = Merge(f, -2.0)\nreturn y",
    )
    assert_rewrites("constfold", X + "s = Switch(x, true)\ny = Neg(s:1)\nreturn y")


def test_a_branch_knows_its_own_predicate():
    head = "p = Placeholder() : bool[]\ns = Switch(p, p)\n"
    assert_rewrites(
        "constfold",
        head + "f = Cast(s, DstT=i32)\nt = Cast(s:1, DstT=i32)\ny = Merge(f, t)\nreturn y",
        head + "a = Identity(s)\nb = Identity(s:1)\nf = Const(0, ^a)\nt = Const(1, ^b)\ny = Merge(f, t)\nreturn y",
    )


def test_a_merge_with_an_input_that_is_always_live():
    head = X + "s = Switch(x, false)\nm = Merge(s:1, 5.0)\n"
    assert_rewrites(
        "constfold",
        head + "y = Neg(m)\ni = Neg(m:1)\nreturn y, i",
        head + "y = Const(-5.0, ^m)\ni = Const(-1, ^m)\nreturn y, i",
    )
    assert_rewrites(
        "constfold", BRANCH + "t = Identity(s:1)\nk = Const(5.0, ^t)\nm = Merge(s, k)\ny = Neg(m)\nreturn y"
    )


def test_a_constant_that_enters_a_loop_folds_there():
    source = """
        x = Placeholder() : f32[]
        e = Enter(x, frame_name="loop")
        k = Enter(3.0, frame_name="loop", is_constant=true)
        m = Merge(e, n)
        limit = Square(k)
        less = Less(m, limit)
        c = LoopCond(less)
        s = Switch(m, c)
        next = AddV2(s:1, k)
        n = NextIteration(next)
        y = Exit(s)
    """
    module = folded(source).module
    assert module.graph.value("limit").constant == 9
    assert run_tensorflow(module, ["y"], {"x": 1}) == [np.float32(10)]


def test_broadcast_axes_that_follow_from_symbolic_shapes():
    head = "x = Placeholder() : f32[?,4]\ns = Shape(x)\n"
    assert_rewrites(
        "constfold",
        head + "a = BroadcastGradientArgs(s, s)\ny = Sum(x, a)\nreturn y",
        "x = Placeholder() : f32[?,4]\na = Const([]:i32[0])\ny = Sum(x, a)\nreturn y",
    )


@pytest.mark.parametrize("copy", ["Mul(x, 1.0)", "Neg([[1.0],[2.0]])", "DeepCopy(x)"])
def test_what_an_inplace_op_writes_to_stays_a_fresh_copy(copy):
    source = f"x = Placeholder() : f32[2,1]\na = {copy}\nb = {copy}\nw = InplaceAdd(a, [0], [[5.0]])\n"
    source += "later = Abs(b, ^w)\nseen = Abs(x, ^w)\ny = Pack(w, later, seen)"
    optimized, feeds = regraft.optimize(parse(source), "y").module, {"x": [[1.0], [2.0]]}
    assert_close(run_tensorflow(optimized, ["y"], feeds, steps=2), run_tensorflow(parse(source), ["y"], feeds, steps=2))
