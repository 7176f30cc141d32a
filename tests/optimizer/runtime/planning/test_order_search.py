import random
import statistics
from functools import cache

import numpy as np
import pytest

from regraft import Executor, TensorType
from regraft.optimizer.runtime.planning.order_search import Tasks, lean_order
from regraft.optimizer.runtime.planning.prune import Selection
from regraft.optimizer.runtime.planning.schedule import Schedule
from support.graphs import assert_close, parse, run_tensorflow


def random_problem(seed, count):
    rng = random.Random(seed)
    sources = [rng.sample(range(task), min(task, rng.choice([0, 1, 1, 2, 2, 3]))) for task in range(count)]
    sizes = [rng.choice([1, 2, 4, 8, 16, 64]) for _ in range(count)]
    reuses = [[s for s in own if sizes[s] == sizes[task] and rng.random() < 0.5] for task, own in enumerate(sources)]
    ends = set(range(count)).difference(*sources)
    return Tasks(sources, [[task] for task in range(count)], sources, reuses, sizes, ends, [])


def optimum(problem):
    tasks = frozenset(range(len(problem.sizes)))

    def alive(done):
        return {b for b in done if b in problem.kept or any(b in problem.reads[task] for task in tasks - done)}

    @cache
    def best(done):
        options, before = [], alive(done)
        for task in tasks - done:
            if done.issuperset(problem.sources[task]):
                reused = set(problem.reuses[task]) - alive(done | {task})
                level = sum(problem.sizes[b] for b in before) + (0 if reused else problem.sizes[task])
                options.append(max(level, best(done | {task})))
        return min(options, default=0)

    return best(frozenset())


def assert_valid(problem, order):
    position = {task: at for at, task in enumerate(order)}
    assert sorted(order) == list(range(len(problem.sources)))
    assert all(position[source] < position[task] for task, own in enumerate(problem.sources) for source in own)


def test_the_order_is_near_the_best_on_small_graphs():
    ratios = []
    for seed in range(40):
        problem = random_problem(seed, 12)
        order = lean_order(problem, list(range(12)))
        assert_valid(problem, order)
        ratios.append(problem.peak(order) / optimum(problem))
    assert min(ratios) >= 1
    assert statistics.mean(ratios) <= 1.01


@pytest.mark.parametrize("count", [40, 3000])
def test_the_order_is_never_worse_than_the_files(count):
    for seed in range(3):
        problem = random_problem(seed, count)
        order = lean_order(problem, list(range(count)))
        assert_valid(problem, order)
        assert problem.peak(order) <= problem.peak(range(count))


def test_wide_branches_are_finished_one_at_a_time():
    lines = [f"big{n} = Tile(x, [1000])" for n in range(200)] + [f"sum{n} = Sum(big{n}, 0)" for n in range(200)]
    total = f"y = AddN({', '.join(f'sum{n}' for n in range(200))})"
    graph = parse("\n".join(["x = Placeholder() : f32[?]", *lines, total])).graph
    fed = {graph.value("x"): TensorType(np.dtype(np.float32), (4,))}
    order = Schedule(Selection.of(graph, fed, [graph.value("y")], ()), fed).blocks[()]
    assert [node.op for node in order if node.op != "Const"] == ["Tile", "Sum"] * 200 + ["AddN"]


@pytest.mark.parametrize(
    ("lines", "fetches", "reused"),
    [
        ("y = Exp(a)", ["y"], True),
        ("r = Reshape(a, [4])\ny = Exp(r)", ["y"], True),
        ("y = Add(1.0, a)", ["y"], True),
        ("y = Exp(a)", ["y", "a"], False),
        ("r = Reshape(a, [4])\ny = Exp(a)", ["y", "r"], False),
        ("r = Identity(a)\ny = Exp(a)\nz = Add(y, r)", ["z"], False),
        ("y = Add(a, 1.0:f32[3,2,2])", ["y"], False),
        ("y = IsNan(a)", ["y"], False),
        ("y = AddN(a, a, a)", ["y"], False),
        (
            "l = OptionalFromValue(a)\ny = Exp(a, ^l)\n"
            "z = OptionalGetValue(l, ^y, output_types=[f32], output_shapes=[[2,2]])",
            ["z"],
            False,
        ),
    ],
)
def test_only_a_buffer_that_nothing_else_can_see_is_reused(lines, fetches, reused):
    module = parse(f"x = Placeholder() : f32[2,2]\na = Neg(x)\n{lines}")
    executor, feeds = Executor(module), {"x": np.array([[1, 2], [3, 4]], np.float32)}
    assert_close(executor.run(fetches, feeds, measure=True), run_tensorflow(module, fetches, feeds))
    [model] = executor.cost_models.values()
    assert (model["y"].allocated_bytes == 0) == reused
