import numpy as np
import pytest

from regraft import optimize
from regraft.graph.tensors.tensor import ArrayTensor
from regraft.passes.fold_weights import fold_weights, folding
from regraft.testing import assert_rewrites, parse
from support.folded import fold, ops
from support.graphs import assert_close, run_tensorflow
from support.identities import Case, assert_covers, case_name, check

ROWS = "x: f32[?,2]"
W = "[[1.0,2.0],[3.0,4.0]]"
PREVIOUS, NEXT, BIAS = folding.fold_into_previous_layer, folding.fold_into_next_layer, folding.offset_as_bias

CASES = [
    Case(PREVIOUS, ROWS, f"m = MatMul(x, {W}); y = Neg(m)", "y = MatMul(x, [[-1.0,-2.0],[-3.0,-4.0]])"),
    Case(
        PREVIOUS,
        ROWS,
        f"m = MatMul(x, {W}); b = BiasAdd(m, [1.0,2.0]); s = Mul([2.0,3.0], b); y = Sub(s, 1.0)",
        'm = MatMul(x, [[2.0,6.0],[6.0,12.0]]); y = BiasAdd(m, [1.0,5.0], data_format="NHWC")',
    ),
    Case(PREVIOUS, ROWS, f"m = MatMul(x, {W}); r = Relu(m); y = Mul(r, [2.0,-3.0])"),
    Case(PREVIOUS, ROWS, f"m = MatMul(x, {W}); y = Mul(m, 2.0); return y, m"),
    Case(PREVIOUS, ROWS, f"m = MatMul(x, {W}); y = Mul(m, 2.0); feed m"),
    Case(PREVIOUS, ROWS, f"w = Const({W}); m = MatMul(x, w); y = Mul(m, 2.0); feed w"),
    Case(PREVIOUS, ROWS, f'm = MatMul(x, {W}) on "/gpu:0"; y = Mul(m, 2.0) on "/cpu:0"'),
    Case(PREVIOUS, ROWS, f"m = MatMul(x, {W}); y = Mul(m, [inf,1.0])"),
    Case(PREVIOUS, ROWS, f"m = MatMul(x, {W}); y = Mul(m, 1e38)"),
    Case(PREVIOUS, ROWS, "m = MatMul(x, [[1e-30],[1e-30]]); y = Mul(m, 1e-30)"),
    Case(PREVIOUS, ROWS, f"m = MatMul(x, {W}); y = RealDiv(m, [0.0,1.0])"),
    Case(PREVIOUS, ROWS, f"m = MatMul(x, {W}); y = RealDiv(2.0, m)"),
    Case(PREVIOUS, ROWS, f"m = MatMul(x, {W}); y = Mul(m, [[[2.0,3.0]]])"),
    Case(PREVIOUS, ROWS, "m = MatMul(x, [[1.0],[2.0]]); y = Mul(m, [2.0,3.0])"),
    Case(PREVIOUS, ROWS, f"m = MatMul(x, {W}); b = BiasAdd(m, [12582912.0,12582912.0]); y = Sub(b, 12582912.0)"),
    Case(PREVIOUS, ROWS, f"m = MatMul(x, {W}); b = BiasAdd(m, [1.0,1.0]); y = AddV2(b, 1e-09)"),
    Case(PREVIOUS, "x: f32[2,2]", f"m = MatMul(x, {W}); y = Mul(m, [[2.0],[3.0]])"),
    Case(PREVIOUS, "x: f32[2,2]", f"m = MatMul(x, {W}); r = Reshape(m, [1,4]); y = Mul(r, [1.0,2.0,3.0,4.0])"),
    Case(PREVIOUS, "x: f16[2,2]", f"m = MatMul(x, {W}:f16); y = Mul(m, 3.0:f16)"),
    Case(PREVIOUS, "x: i32[2,2]", "m = MatMul(x, [[1,2],[3,4]]); y = Div(m, 2)"),
    Case(
        BIAS,
        "x: f16[?,2]; w: f16[2,2]",
        "m = MatMul(x, w); y = AddV2([[1.0,2.0]]:f16, m)",
        'm = MatMul(x, w); y = BiasAdd(m, [1.0,2.0]:f16, data_format="NHWC")',
    ),
    Case(BIAS, "x: f32[2,2]", "m = MatMul(x, x); y = AddV2(m, [[1.0],[2.0]])"),
    Case(BIAS, "x: f32[2,2]", "m = MatMul(x, x); y = AddV2(m, [1.0,2.0]); return y, m"),
    Case(NEXT, ROWS, f"s = Mul(x, [2.0,3.0]); y = MatMul(s, {W})", "y = MatMul(x, [[2.0,4.0],[9.0,12.0]])"),
    Case(NEXT, "x: f32[?,1]", f"s = Mul(x, [2.0,3.0]); y = MatMul(s, {W})"),
    Case(NEXT, ROWS, f"s = Mul(x, 2.0); y = MatMul(s, {W}); return y, s"),
    Case(NEXT, ROWS, f"s = Sub(x, 1.6e9); m = MatMul(s, {W}); y = BiasAdd(m, [1.0,2.0])"),
    Case(
        NEXT,
        "x: f32[1,4,4,1]",
        's = AddV2(x, 1.0); c = Conv2D(s, random:f32[3,3,1,2], padding="SAME", strides=[1,1,1,1]);'
        "y = BiasAdd(c, [1.0,2.0])",
    ),
]

WINDOW = 'padding="SAME", strides=[1,1,1,1]'
IMAGE = "x = Placeholder() : f32[2,4,4,2]"
# Each makes `m`, with four channels last.
LAYERS = {
    "Conv2D": f"{IMAGE}; m = Conv2D(x, random:f32[3,3,2,4], {WINDOW})",
    "DepthwiseConv2dNative": f"{IMAGE}; m = DepthwiseConv2dNative(x, random:f32[3,3,2,2], {WINDOW})",
    "Conv2DBackpropInput": f"{IMAGE}; m = Conv2DBackpropInput([2,4,4,4], random:f32[3,3,4,2], x, {WINDOW})",
    "BatchMatMulV2": f"{IMAGE}; m = BatchMatMulV2(x, random:f32[4,4,2], adj_y=true)",
}
STATISTICS = "[1.5,-2.0,0.0,3.0], [0.1,0.2,0.3,0.4], [1.0,-1.0,2.0,0.5], [0.5,1.0,2.0,0.0]"
CHANNELS = "[1.5,-2.0,0.5,3.0]"


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_rule(case):
    check(case, special=False, tolerance=1e-5)


def test_every_rule_has_a_rewrite_and_a_near_miss():
    assert_covers(CASES, [PREVIOUS, NEXT, BIAS])


@pytest.mark.parametrize("op", LAYERS)
def test_a_batch_norm_goes_into_each_kind_of_layer(op):
    norm = f"b = BiasAdd(m, {CHANNELS}); y = FusedBatchNormV3(b, {STATISTICS}, epsilon=0.3, is_training=false)"
    assert ops(fold(f"{LAYERS[op]}; {norm}")) == [op, "BiasAdd"]


@pytest.mark.parametrize("op", LAYERS)
def test_a_scale_before_each_kind_of_layer_goes_into_it(op):
    source = LAYERS[op].replace(IMAGE, "v = Placeholder() : f32[2,4,4,2]; x = RealDiv(v, [2.0,-3.0])")
    assert ops(fold(f"{source}; y = Relu(m)")) == [op, "Relu"]


@pytest.mark.parametrize(
    "layer",
    [
        'Conv2D(s, random:f32[3,3,2,4], padding="VALID", strides=[1,1,1,1])',
        'DepthwiseConv2dNative(s, random:f32[3,3,2,2], padding="VALID", strides=[1,1,1,1])',
        f"Conv2D(s, random:f32[1,1,2,4], {WINDOW})",
        "BatchMatMulV2(s, random:f32[4,2], adj_y=true)",
    ],
)
def test_a_normalized_input_goes_into_an_unpadded_layer(layer):
    source = f"{IMAGE}; d = Sub(x, [0.5,2.0]); s = Mul(d, [2.0,0.25]); m = {layer}; y = BiasAdd(m, {CHANNELS})"
    assert ops(fold(source)) == [layer.partition("(")[0], "BiasAdd"]


def test_an_offset_that_rounds_does_not_swallow_the_bias_before_it():
    layer = "x = Placeholder() : f32[2,2]\nm = MatMul(x, [[1.0,0.5],[0.25,2.0]])\nb = BiasAdd(m, [0.5,1.0])\n"
    assert_rewrites("fold_weights", layer + "r = AddV2(b, 12582912.0)\ny = Sub(r, 12582912.0)\nreturn y")


@pytest.mark.parametrize(
    "normalization",
    [
        "y = FusedBatchNorm(m, [1.0,1.0], [0.1,0.2], [1e6,1e6], [9.0,7.0], is_training=false)",
        "d = Sub(m, [1e6,1e6])\ny = Mul(d, [0.3,0.7])",
        "d = Sub(m, [1e6,1e6])\ny = AddV2(d, [0.01,0.02])",
    ],
)
def test_a_large_mean_is_taken_off_first(normalization):
    layer = f"m = Conv2D(x, [[[[0.0,1.0],[1.0,0.0]]]], {WINDOW})"
    module = parse(f"x = Placeholder() : f32[1,2,2,2]\n{layer}\n{normalization}\nreturn y")
    feeds = {"x": 1e6 + np.arange(8, dtype=np.float32).reshape(1, 2, 2, 2)}
    want = run_tensorflow(module, ["y"], feeds)
    fold_weights(module.graph)
    assert_close(run_tensorflow(module, ["y"], feeds), want)


def test_three_dimensions():
    source = f"""
        x = Placeholder() : f32[1,3,3,3,2]
        m = Conv3D(x, random:f32[2,2,2,2,4], padding="SAME", strides=[1,1,1,1,1])
        s = Mul(m, {CHANNELS}); y = Sub({CHANNELS}, s)
    """
    assert ops(fold(source)) == ["Conv3D", "BiasAdd"]


def test_channels_first():
    convolution = f'x = Placeholder() : f32[1,1,2,2]\nm = Conv2D(x, {{}}, {WINDOW}, data_format="NCHW")\n'
    assert_rewrites(
        "fold_weights",
        convolution.format("[[[[1.0,2.0]]]]")
        + "s = Mul(m, [[[2.0]],[[3.0]]])\ny = AddV2(s, [[[4.0]],[[5.0]]])\nreturn y",
        convolution.format("[[[[2.0,6.0]]]]") + 'y = BiasAdd(m, [4.0,5.0], data_format="NCHW")\nreturn y',
    )
    assert_rewrites("fold_weights", convolution.format("[[[[1.0,2.0]]]]") + "y = AddV2(m, [2.0,3.0])\nreturn y")


@pytest.mark.parametrize("flag", ["true", "false"])
def test_weights_on_the_left(flag):
    source = f"""
        x = Placeholder() : f32[2,2]; s = Mul(x, [[5.0],[7.0]])
        m = MatMul({W}, s, transpose_a={flag}); y = Mul(m, [[2.0],[3.0]])
    """
    assert ops(fold(source)) == ["MatMul"]


def test_a_bias_moves_before_reshapes_and_transposes():
    source = f"""
        {LAYERS["Conv2D"]}; r = Reshape(m, [2,16,4]); t = Transpose(r, [0,2,1])
        s = Mul(t, [[1.0],[2.0],[3.0],[4.0]]); y = AddV2(s, [[4.0],[3.0],[2.0],[1.0]])
    """
    assert ops(fold(source)) == ["Conv2D", "BiasAdd", "Reshape", "Transpose"]


def test_a_bias_stays_behind_a_dilation_by_blocks():
    source = f"""
        {IMAGE}; p = SpaceToBatchND(x, [2,2], [[2,2],[2,2]])
        c = Conv2D(p, random:f32[3,3,2,4], padding="VALID", strides=[1,1,1,1])
        m = BatchToSpaceND(c, [2,2], [[0,0],[0,0]]); b = BiasAdd(m, {CHANNELS})
        y = FusedBatchNorm(b, {STATISTICS}, is_training=false)
    """
    assert ops(fold(source)) == ["SpaceToBatchND", "Conv2D", "BatchToSpaceND", "BiasAdd"]


def test_the_scale_of_attention_scores_goes_into_the_queries():
    source = f"""
        x = Placeholder() : f32[6,2]; k = Placeholder() : f32[2,3,2]
        m = MatMul(x, random:f32[2,4]); b = BiasAdd(m, {CHANNELS}); r = Reshape(b, [6,2,2]); q = Transpose(r, [1,0,2])
        scores = BatchMatMulV2(q, k, adj_y=true); s = Mul(scores, 0.3); y = AddV2(s, 1.0)
    """
    assert ops(fold(source)) == ["MatMul", "BiasAdd", "Reshape", "Transpose", "BatchMatMulV2", "AddV2"]


def test_folded_weights_die_with_their_branch():
    source = f"""
        x = Placeholder() : f32[3,2]; p = Placeholder() : bool[]; s = Switch(x, p); i = Identity(s:1)
        w = Const({W}, ^i); c = Const([2.0,3.0], ^i); m = MatMul(x, w); t = Mul(m, c); y = Merge(s, t)
    """
    [product] = fold(source).graph.find("MatMul")
    assert [source.name for source in product.controls] == ["i"]


@pytest.mark.parametrize(
    "weights", ["w = Const(random:f32[64,64])\nz = MatMul(x, w)", "w = Const(0.5:f32[64,64])\nz = Neg(x)"]
)
def test_shared_or_compact_weights_are_not_spelled_out_again(weights):
    source = f"x = Placeholder() : f32[?,64]\n{weights}\nm = MatMul(x, w)\ny = Mul(m, random:f32[64])\nreturn y, z"
    assert_rewrites("fold_weights", source)


def test_large_weights_are_read_once_and_only_when_asked_for():
    class Counted(ArrayTensor):
        reads = 0

        def array(self):
            Counted.reads += 1
            return super().array()

    steps = "".join(f"m{index + 1} = Mul(m{index}, -1.0)\n" for index in range(1201))
    module = parse(f"x = Placeholder() : f32[?,64]\nw = Const(0.0)\nm0 = MatMul(x, w)\n{steps}return m1201")
    graph = module.graph
    graph.redefine(graph["w"], attrs=graph["w"].attrs.updated({"value": Counted(np.ones((64, 64), np.float32))}))
    fold_weights(graph)
    assert Counted.reads == 0
    assert (graph["m1201"].inputs[1].constant == -1).all()
    assert Counted.reads == 1


NORMALIZED = f"""
    x = Placeholder() : f32[?,2]
    kernel = Const({W})
    dense = MatMul(x, kernel)
    scaled = Mul(dense, [2.0,3.0])
    shifted = AddV2(scaled, [1.0,2.0])
    y = Relu(shifted)
"""


@pytest.mark.parametrize(
    ("fetch", "layer", "bias"), [("y", "dense", "shifted"), ("shifted", "dense", "shifted"), ("scaled", "scaled", None)]
)
def test_a_layer_and_its_weights_keep_their_names_unless_a_fetch_needs_another(fetch, layer, bias):
    graph = optimize(parse(NORMALIZED), fetch).module.graph
    assert (graph[layer].op, graph[layer].inputs[1].node.name) == ("MatMul", "kernel")
    assert [node.name for node in graph.find("BiasAdd")] == [bias] * bool(bias)


def test_weights_that_another_layer_reads_keep_their_name_and_value():
    graph = optimize(parse(NORMALIZED + "z = MatMul(y, kernel)"), "z").module.graph
    assert graph["dense"].inputs[1].constant.tolist() == [[2, 6], [6, 12]]
    assert graph["kernel"].outputs[0].constant.tolist() == [[1, 2], [3, 4]]
