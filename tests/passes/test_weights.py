import numpy as np
import pytest

import regraft
from regraft.testing import parse
from support.graphs import graph_def, run_tensorflow

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 64)).astype(np.float32)
W = RANDOM.normal(size=(64, 64)).astype(np.float32)
PASSES = ["weights_float16", "weights_int8"]


def model(weights, use="MatMul(x, w)"):
    module = parse(f"x = Placeholder() : f32[2,64]\nw = Const(0.0)\ny = {use}\nreturn y")
    module.graph.update(module.graph["w"], attrs={"value": weights, "dtype": weights.dtype})
    return module


def narrowed(module, *names, fetches="y", options=(), **keywords):
    config = regraft.Config(only=names, options=options, fail_on_optimizer_errors=True)
    return regraft.optimize(module, fetches, config=config, **keywords)


@pytest.mark.parametrize(("name", "saved", "error"), [("weights_float16", 8192, 1e-3), ("weights_int8", 12032, 2e-2)])
@pytest.mark.parametrize("transposed", [False, True])
def test_the_file_shrinks_and_every_channel_keeps_its_digits(name, saved, error, transposed):
    weights = W * np.logspace(-3, 3, 64, dtype=np.float32)
    module = model(weights.T, "MatMul(x, w, transpose_b=true)") if transposed else model(weights)
    result = narrowed(module, name, verify=True)
    assert f"{name} saved {saved:,} bytes in 1 constant." in result.notes
    assert saved - 400 < graph_def(module).ByteSize() - graph_def(result.module).ByteSize() <= saved
    [got] = run_tensorflow(result.module, ["y"], {"x": X})
    assert 0 < (np.abs(got - X @ weights) / np.linalg.norm(weights, axis=0)).max() < 2 * error
    assert 0 < result.details["verified"]["largest_error"] < error


@pytest.mark.parametrize("name", PASSES)
@pytest.mark.parametrize("odd", [np.nan, np.inf, 3e38])
def test_weights_that_do_not_fit_stay(name, odd):
    weights = W.copy()
    weights[3, 5] = odd
    result = narrowed(model(weights), name)
    assert result.module.graph["w"].op == "Const"
    assert f"{name} found no constant to narrow." in result.notes


def test_tiny_weights_stay_out_of_float16():
    assert narrowed(model(W * 1e-7), "weights_float16").module.graph["w"].op == "Const"


def test_a_channel_of_zeros_stays_zero():
    [got] = run_tensorflow(narrowed(model(W * (np.arange(64) > 0)), "weights_int8").module, ["y"], {"x": X})
    assert got[:, 0].tolist() == [0, 0]


@pytest.mark.parametrize("name", PASSES)
def test_fetched_fed_small_and_compact_constants_stay(name):
    results = [
        narrowed(model(W), name, fetches=["y", "w"]),
        narrowed(model(W), name, feeds=["x", "w"]),
        narrowed(model(W), name, options={name: {"min_elements": "5000"}}),
        narrowed(model(np.broadcast_to(np.float32(2), W.shape)), name),
    ]
    assert [len(result.module.graph) for result in results] == [3] * 4


def test_with_both_float16_takes_what_is_no_layers_weight():
    stored = [
        {node.attrs["dtype"].name for node in narrowed(module, *PASSES).module.graph.find("Const")}
        for module in (model(W), model(W.reshape(64, 1, 64), "RealDiv(x, w)"))
    ]
    assert stored == [{"int8", "float32"}, {"float16"}]


def test_one_note_counts_function_bodies_too():
    module = parse("""
        def f(a: f32) {
            v = Const(random:f32[64,64])
            b = MatMul(a, v)
            return b
        }
        x = Placeholder() : f32[2,64]
        w = Const(random:f32[64,64])
        m = MatMul(x, w)
        y = PartitionedCall(m, Tout=[f32], f=@f)
        return y
    """)
    result = narrowed(module, "weights_float16")
    assert [note for note in result.notes if "float16" in note] == [
        "weights_float16 saved 16,384 bytes in 2 constants."
    ]
    got, want = (run_tensorflow(each, ["y"], {"x": X})[0] for each in (result.module, module))
    np.testing.assert_allclose(got, want, atol=2e-3 * np.abs(want).max())


def test_a_bad_option_is_named():
    with pytest.raises(regraft.Error, match="min_elements is a size of at least 2"):
        narrowed(model(W), "weights_int8", options={"weights_int8": {"min_elements": "many"}})


@pytest.mark.parametrize("name", PASSES)
@pytest.mark.parametrize("ids", ["3", "[[3,0],[63,3]]"])
def test_only_the_gathered_rows_are_widened(name, ids):
    module = model(W, f"GatherV2(w, {ids}, 0)")
    result = narrowed(module, name, runtime="tensorflow").module
    assert [node.inputs[0].op for node in result.graph.find("Cast")] == ["GatherV2"]
    np.testing.assert_allclose(run_tensorflow(result, ["y"], {})[0], run_tensorflow(module, ["y"], {})[0], atol=0.02)


@pytest.mark.parametrize("name", PASSES)
@pytest.mark.parametrize("use", ["GatherV2(w, [3], 1)", "GatherV2(w, [3], 0)\nz = MatMul(x, w)"])
def test_a_table_that_is_not_only_gathered_by_rows_is_widened_whole(name, use):
    result = narrowed(model(W, use), name, fetches=["y", "z"] if "z" in use else "y").module
    assert [node.inputs[0].op for node in result.graph.find("Cast")] == ["Const"]


def test_float16_is_not_gathered_where_tflite_may_read_it():
    result = narrowed(model(W, "GatherV2(w, [3], 0)"), "weights_float16").module
    assert result.graph["y"].inputs[0].op == "Cast"
