import numpy as np
import pytest

import regraft
from regraft.optimizer.runtime.interpreter import Interpreter
from regraft.testing import parse

SCALED = """
    x = Placeholder() : f32[2]
    root = Sqrt([4.0, 9.0])
    scale = Neg(root)
    y = Mul(scale, x)
"""
X = np.float32([1, 2])


@pytest.fixture
def ran(monkeypatch):
    """The ops of the steps that were executed."""
    ops, execute = [], Interpreter._execute

    def spy(self, plan, step, inputs, scope):
        ops.append(step.node.op)
        return execute(self, plan, step, inputs, scope)

    monkeypatch.setattr(Interpreter, "_execute", spy)
    return ops


def warm(text, fetches, feeds, ran, **options):
    executor = regraft.Executor(parse(text), None, **options)
    for _ in range(2):
        executor.run(fetches, feeds)
    ran.clear()
    return executor


def test_later_runs_skip_constant_steps_and_never_write_over_their_values(ran):
    executor = warm(SCALED, ["y", "scale"], {"x": X}, ran)
    for factor in (1, 2, 3):
        y, scale = executor.run(["y", "scale"], {"x": X * factor})
        assert (y.tolist(), scale.tolist()) == ([-2 * factor, -6 * factor], [-2, -3])
        scale[:] = 0
    assert ran == ["Mul"] * 3


def test_a_step_that_could_reuse_a_constant_buffer_leaves_it_alone(ran):
    executor = warm(SCALED, "y", {"x": X}, ran)
    assert [executor.run("y", {"x": X}).tolist() for _ in range(3)] == [[-2, -6]] * 3


def test_a_fed_value_is_not_constant(ran):
    executor = warm(SCALED, "y", {"x": X, "root": X}, ran)
    assert executor.run("y", {"x": X, "root": X * 5}).tolist() == [-5, -20]


def test_measured_and_observed_runs_take_every_step(ran):
    warm(SCALED, "y", {"x": X}, ran).run("y", {"x": X}, measure=True)
    assert "Sqrt" in ran
    warm(SCALED, "y", {"x": X}, ran, on_node=lambda *_: None).run("y", {"x": X})
    assert "Sqrt" in ran


def test_a_large_value_is_not_kept(ran):
    executor = warm("ones = Fill([100,100], 1.0)\ny = Sum(ones, [0,1])", "y", {}, ran)
    assert executor.run("y") == 10_000
    assert ran == ["Fill", "Sum"]


def test_random_numbers_are_drawn_each_time(ran):
    executor = warm("r = RandomUniform([4], dtype=f32)\ny = Neg(r)", "y", {}, ran)
    assert executor.run("y").tolist() != executor.run("y").tolist()
