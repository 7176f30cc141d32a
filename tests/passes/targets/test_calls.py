import pytest

import regraft
from regraft.testing import parse
from support.clients import prepared, run_opencv, sample
from support.graphs import assert_close, run_tensorflow

X = sample((1, 2, 2, 3))


def swish(on_function="", on_call=""):
    return parse(f"""
        def swish(v: f32{on_function}) {{
            s = Sigmoid(v)
            m = Mul(v, s)
            return m
        }}
        x = Placeholder() : f32[1,2,2,3]
        y = PartitionedCall(x, f=@swish{on_call})
        return y
    """)


@pytest.mark.parametrize("runtime", ["opencv", "tflite", "onnx"])
@pytest.mark.parametrize("place", ["on_function", "on_call"])
@pytest.mark.parametrize("mark", ["_noinline", "_XlaMustCompile", "_XlaCompile"])
def test_a_marked_call_is_inlined_for_another_runtime_only(mark, place, runtime, tmp_path):
    module = swish(**{place: f", {mark}=true"})
    assert regraft.optimize(module, "y").module.functions
    path, refused = prepared(module, runtime, tmp_path)
    result = regraft.load(path)
    assert not refused
    assert not result.functions
    assert_close(run_tensorflow(result, ["y"], {"x": X}), run_tensorflow(swish(), ["y"], {"x": X}))


def test_only_opencv_loses_the_mark_of_a_fused_function(tmp_path):
    module = swish(', _implements="swish"')
    assert regraft.load(prepared(module, "tflite", tmp_path)[0]).functions
    path, _ = prepared(module, "opencv", tmp_path)
    assert_close([run_opencv(path, X)], run_tensorflow(module, ["y"], {"x": X}))


def test_a_call_that_keeps_its_mark_gets_no_all_clear():
    config = regraft.Config(disable=["unmark_calls"])
    result = regraft.optimize(swish(", _noinline=true"), "y", runtime="onnx", config=config)
    assert list(result.details["refused"]["nodes"].values()) == [["y"]]
