"""Small graphs built to make an optimizer give a wrong answer, with TensorFlow as the judge."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import regraft
from support.graphs import assert_close, graph_def, run_tensorflow

TRAPS = sorted(Path(__file__).parents[2].glob("fixtures/traps/*/"))
STRICT = regraft.Config(fail_on_optimizer_errors=True)


@pytest.mark.parametrize("folder", TRAPS, ids=lambda folder: folder.name)
def test_trap(folder):
    case = json.loads((folder / "case.json").read_text())
    original = regraft.load(folder / case["model"])
    interface = {
        "feeds": case.get("feeds"),
        "targets": case.get("targets", []) + case.get("init", []),
        "config": STRICT,
    }
    result = regraft.optimize(original, case["fetches"], **interface)
    optimized = result.module

    def run(module, inputs):
        feeds = dict(np.load(folder / inputs)) if (folder / inputs).exists() else {}
        return run_tensorflow(
            module, case["fetches"], feeds, case.get("targets", ()), case.get("init", ()), case.get("steps", 1)
        )

    assert_close(run(optimized, "inputs.npz"), run(original, "inputs.npz"), case.get("rtol", 1e-4))
    for inputs in case.get("must_raise", ()):
        with pytest.raises(tf.errors.OpError):
            run(optimized, inputs)
    assert graph_def(optimized).ByteSize() <= case.get("max_bytes", np.inf)
    assert result.after.nodes < result.before.nodes
    assert graph_def(regraft.optimize(optimized, case["fetches"], **interface).module) == graph_def(optimized)
