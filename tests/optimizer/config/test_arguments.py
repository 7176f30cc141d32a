import numpy as np
import pytest

import regraft
from support.commands import DEMO
from support.graphs import parse

MODEL = parse("x = Placeholder() : f32[?,3]\ny = Neg(x)")
CALLS = {
    "optimize": regraft.optimize,
    "save": lambda model: regraft.save(model, "never-written.pb"),
    "Executor": regraft.Executor,
    "estimate_memory": regraft.estimate_memory,
    "diff before": lambda model: regraft.diff(model, MODEL),
    "diff after": lambda model: regraft.diff(MODEL, model),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_path_or_a_result_in_place_of_a_module_is_explained(name):
    for wrong in (str(DEMO), regraft.optimize(MODEL)):
        with pytest.raises(regraft.Error, match=r"Expected a Module.*regraft\.load"):
            CALLS[name](wrong)


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"config": {"constant_folding": False}}, "Config.read"),
        ({"fetches": [MODEL.graph.value("y")]}, "by name"),
        ({"feeds": {"x": np.ones((2, 3))}}, "shape of 'x'"),
        ({"feeds": {"x": (1.5, 3)}}, "shape of 'x'"),
        ({"verify": "in.npz"}, "numpy.load"),
        ({"verify": True, "rtol": float("nan")}, "rtol"),
        ({"verify": True, "atol": -1}, "atol"),
        ({"plugins": [print]}, r"Pass\(function\)"),
    ],
)
def test_a_wrong_keyword_of_optimize_is_explained(keywords, complaint):
    with pytest.raises(regraft.Error, match=complaint):
        regraft.optimize(MODEL, **keywords)


@pytest.mark.parametrize("shape", ["2,3", "2x3", [2, 3], np.array([2, 3])])
def test_a_shape_may_be_given_as_on_the_command_line(shape):
    assert regraft.optimize(MODEL, np.array(["y"]), feeds={"x": shape}).module.graph.value("y").shape == (2, 3)


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_a_model_loads_from_any_bytes(kind):
    assert not regraft.diff(regraft.load(kind(DEMO.read_bytes())), regraft.load(DEMO))


def test_an_open_file_is_not_a_model():
    with DEMO.open("rb") as file, pytest.raises(regraft.Error, match="path, bytes or a proto"):
        regraft.load(file)


def test_a_config_takes_no_word_for_a_flag_and_reads_numpys_booleans():
    assert regraft.Config(constant_folding=np.False_).constant_folding is regraft.Toggle.OFF
    with pytest.raises(regraft.Error, match="disable_meta_optimizer takes bool values"):
        regraft.Config(disable_meta_optimizer="false")
