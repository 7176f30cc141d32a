"""What a budget allows for besides the estimate, and how much the search may do."""

import os

import numpy as np
import pytest
import tensorflow as tf

import regraft
from regraft.passes.memory import search
from support.graphs import graph_def, parse
from support.memory_graphs import built, tensorflow_peak, wide

v1 = tf.compat.v1
ROWS = {"x": np.ones((1024, 8), np.float32)}


def optimized(module, budget, feeds):
    return regraft.optimize(module, "y", budget=budget, inputs=feeds)


def smallest(module, feeds):
    with pytest.raises(regraft.BudgetError) as refusal:
        optimized(module, 0, feeds)
    return refusal.value.smallest


def estimated(module, feeds):
    found = regraft.estimate_memory(module, "y", inputs=feeds)
    return found.persistent_bytes + found.tensorflow_peak_bytes


def layers():
    h = v1.placeholder(tf.float32, [None, 8], "x")
    for number, width in enumerate((256, 256, 8)):
        h = tf.tanh(tf.matmul(h, np.full((h.shape[-1], width), 0.01 + number, np.float32)))
    tf.identity(h, "y")


def test_a_budget_holds_the_scratch_space_of_any_number_of_cores(monkeypatch):
    def build():
        x = v1.placeholder(tf.float32, [4, 48, 48, 16], "x")
        tf.nn.conv2d_transpose(x, np.ones((1, 1, 64, 16), np.float32), [4, 48, 48, 64], 1, name="y")

    module, feeds = built(build), {"x": np.ones((4, 48, 48, 16), np.float32)}
    estimates, needs = [], []
    for cores in (1, 64):
        monkeypatch.setattr(os, "cpu_count", lambda cores=cores: cores)
        estimates.append(estimated(module, feeds))
        needs.append(optimized(module, 1 << 40, feeds).report["budget"]["needed_bytes"])
    assert 5 * estimates[0] < estimates[1]
    assert needs == [estimates[1]] * 2


def test_branches_that_only_just_fit_are_put_in_order():
    feeds = {"x": np.ones((256, 64), np.float32)}
    module = regraft.optimize(parse(wide(6)), "y").module
    result = optimized(module, budget := estimated(module, feeds), feeds)
    assert any(node.controls for node in result.module.graph)
    assert result.report["flops"]["after"] == result.report["flops"]["before"]
    assert tensorflow_peak(result.module, ["y"], feeds, threads=True) <= budget
    assert graph_def(optimized(module, 2 * budget, feeds).module) == graph_def(module)


def test_a_single_path_that_only_just_fits_is_left_alone():
    module = regraft.optimize(built(layers), "y").module
    assert graph_def(optimized(module, estimated(module, ROWS), ROWS).module) == graph_def(module)


@pytest.fixture
def aims(monkeypatch):
    """The aim of each mix that is carried out, where every graph counts as large."""
    found, carry_out = [], search._carry_out

    def recorded(mix, aim, *rest):
        found.append(aim)
        return carry_out(mix, aim, *rest)

    monkeypatch.setattr(search, "LARGE", 0)
    monkeypatch.setattr(search, "EFFORT", 0)
    monkeypatch.setattr(search, "_carry_out", recorded)
    return found


def test_a_large_graph_is_refused_after_one_trial_of_each_mix(aims):
    module = built(layers)
    least = smallest(module, ROWS)
    aims.clear()
    with pytest.raises(regraft.BudgetError) as refusal:
        optimized(module, least - 1, ROWS)
    assert refusal.value.smallest == least
    assert aims == [0] * len(search.MIXES)


@pytest.mark.usefixtures("aims")
def test_a_large_graph_meets_its_smallest_budget_and_a_looser_one_with_fewer_slices():
    module = built(layers)
    least = smallest(module, ROWS)
    tight, loose = (optimized(module, budget, ROWS) for budget in (least, 2 * least))
    assert tight.report["budget"]["needed_bytes"] == least
    assert 0 < len(loose.module.graph.find("Tanh")) < len(tight.module.graph.find("Tanh"))
