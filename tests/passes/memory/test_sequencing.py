import numpy as np
import pytest

import regraft
from regraft import estimate_memory
from regraft.optimizer.runtime.planning.order_search import Tasks, by_priority
from regraft.passes.memory import sequencing
from regraft.passes.memory.gates import SLACK, _demands, _needed
from regraft.testing import assert_rewrites
from support.graphs import assert_close, parse, run_tensorflow
from support.memory_graphs import random_dag, tensorflow_peak, wide

ONLY = regraft.Config(only=["memory"], fail_on_optimizer_errors=True)
INPUTS = """
    x = Placeholder() : f32[8]
    z = Placeholder() : f32[8]
    p = Placeholder() : bool[]
"""


def two_branches(first="x", second="x", end="y = AddV2(a_sum, b_sum)\nreturn y", *, head="", wait=""):
    return f"""{INPUTS}
        {head}
        a = Tile({first}, [100])
        a_sum = Sum(a, 0)
        b = Tile({second}, [100]{wait})
        b_sum = Sum(b, 0)
        {end}
    """


def edges(module):
    return [(source.name, node.name) for node in module.graph for source in node.controls]


def test_a_branch_waits_until_the_one_before_has_shrunk():
    assert_rewrites("memory", two_branches(), two_branches(wait=", ^a_sum"))


def test_inputs_that_the_fetch_needs_anyway_do_not_matter():
    assert_rewrites("memory", two_branches("x", "z"), two_branches("x", "z", wait=", ^a_sum"))


def test_a_chain_needs_no_edge():
    assert_rewrites("memory", f"{INPUTS}\na = Tile(x, [100])\nb = Neg(a)\ny = Sum(b, 0)\nreturn y")


def test_branches_that_are_held_together_anyway_need_no_edge():
    assert_rewrites("memory", f"{INPUTS}\na = Tile(x, [100])\nb = Tile(z, [100])\ny = AddV2(a, b)\nreturn y")


def test_branches_that_fit_under_the_peak_need_no_edge():
    assert_rewrites("memory", two_branches(end="s = AddV2(a_sum, b_sum)\ny = Fill([5000], s)\nreturn y"))


def test_one_fetch_does_not_come_to_need_the_input_of_another():
    assert_rewrites("memory", two_branches("x", "z", "return a_sum, b_sum"))


def test_a_feed_still_spares_what_it_did():
    assert_rewrites("memory", two_branches("x", "z", "y = AddV2(a_sum, b_sum)\nfeed a_sum\nfeed b_sum\nreturn y"))


def test_nothing_waits_behind_a_tensor_that_may_be_fed():
    end = "a_end = Neg(a_sum)\nb_end = Neg(b_sum)\ny = AddV2(a_end, b_end)\nfeed a_end\nfeed b_end\nreturn y"
    assert_rewrites("memory", two_branches("x", "z", end))


def test_no_edge_between_the_branches_of_a_conditional():
    assert_rewrites("memory", two_branches("s", "s:1", "y = Merge(a_sum, b_sum)\nreturn y", head="s = Switch(x, p)"))


@pytest.mark.parametrize(("first", "second"), [("s:1", "x"), ("x", "s:1")])
def test_no_edge_into_or_out_of_a_branch(first, second):
    assert_rewrites("memory", two_branches(first, second, head="s = Switch(x, p)"))


def test_within_one_branch_it_works():
    end = "t = AddV2(a_sum, b_sum)\nf = Sum(s, 0)\ny = Merge(f, t)\nreturn y"
    before, after = (two_branches("s:1", "s:1", end, head="s = Switch(x, p)", wait=w) for w in ("", ", ^a_sum"))
    assert_rewrites("memory", before, after)


def test_nothing_comes_to_wait_for_an_op_that_may_block():
    head = "first = Mystery(x)\nsecond = Mystery(z)\nu = Reshape(first, [8], T=f32)\nv = Reshape(second, [8], T=f32)"
    assert_rewrites("memory", two_branches("u", "v", head=head))


def test_reading_a_variable_is_no_obstacle():
    head = 'v = VarHandleOp(dtype=f32, shape=[8], shared_name="v")\nr = ReadVariableOp(v, dtype=f32)'
    before, after = (two_branches("r", "x", head=head, wait=wait) for wait in ("", ", ^a_sum"))
    assert_rewrites("memory", before, after, run=False)


def test_a_loop_is_left_alone():
    head = """
        entered = Enter(0.0, frame_name="loop")
        inside = Enter(x, frame_name="loop", is_constant=true)
        times = Enter([100], frame_name="loop", is_constant=true)
        axis = Enter(0, frame_name="loop", is_constant=true)
        going = Enter(p, frame_name="loop", is_constant=true)
        merged = Merge(entered, next)
        condition = LoopCond(going)
        switch = Switch(merged, condition)
    """
    end = "t = AddN(switch:1, a_sum, b_sum)\nnext = NextIteration(t)\ny = Exit(switch)\nreturn y"
    source = two_branches("inside", "inside", end, head=head)
    assert_rewrites("memory", source.replace(", [100])", ", times)").replace(", 0)", ", axis)"))


def test_it_is_off_unless_asked_for():
    module = parse(wide(3))
    assert edges(regraft.optimize(module, "y").module) == []
    asked = regraft.Config(memory_optimization="SCHEDULING_HEURISTICS")
    assert len(edges(regraft.optimize(module, "y", config=asked).module)) == 2


def test_an_order_that_would_raise_the_estimate_is_not_written(monkeypatch):
    def worst(profile):
        a, a_sum, b, b_sum = (profile.graph[name] for name in ("a", "a_sum", "b", "b_sum"))
        return [] if a_sum.controls else [(b, a_sum), (a, b_sum)]

    monkeypatch.setattr(sequencing, "_edges", worst)
    result = regraft.optimize(parse(two_branches()), "y", config=ONLY)
    assert edges(result.module) == []
    assert any("would raise an estimate" in note for note in result.notes)


def test_tensorflow_needs_less_for_a_wide_graph_and_computes_the_same():
    module, feeds = parse(wide(8)), {"x": np.random.default_rng(0).normal(size=(256, 64)).astype(np.float32)}
    after = regraft.optimize(module, "y", config=ONLY).module
    assert edges(after) == [(f"small{n}", f"large{n + 1}") for n in range(7)]
    assert_close(run_tensorflow(after, ["y"], feeds), run_tensorflow(module, ["y"], feeds), tolerance=0)
    assert tensorflow_peak(after, ["y"], feeds) < tensorflow_peak(module, ["y"], feeds) / 3


@pytest.mark.parametrize("seed", range(25))
def test_random_graphs_keep_their_values_and_their_estimates(seed):
    rng = np.random.default_rng(seed)
    module, feeds = parse(random_dag(rng, 20, plumbing=seed % 5 == 0)), {"x": np.arange(8, dtype=np.float32)}
    after = regraft.optimize(module, "y", config=ONLY).module
    assert_close(run_tensorflow(after, ["y"], feeds), run_tensorflow(module, ["y"], feeds), tolerance=0)
    for method in ("exact", "classic"):
        assert (
            estimate_memory(after, "y", method=method).peak_bytes
            <= estimate_memory(module, "y", method=method).peak_bytes
        )
    assert edges(regraft.optimize(after, "y", config=ONLY).module) == edges(after)


@pytest.mark.parametrize("seed", range(20))
def test_the_waits_hold_every_order_near_the_good_one(seed):
    rng, count = np.random.default_rng(seed), 16
    sources = [sorted({*rng.integers(task, size=2).tolist()}) if task > 3 else [] for task in range(count)]
    sizes = rng.choice([1, 4, 16, 64], count).tolist()
    reuses = [[source for source in own if sizes[source] == sizes[task]] for task, own in enumerate(sources)]
    problem = Tasks(sources, [[task] for task in range(count)], sources, reuses, sizes, {count - 1}, [])
    lowest = problem.peak(range(count))
    limit = lowest + lowest // SLACK
    waits = _needed(problem, _demands(problem), limit, lambda first, later: True)
    held = [own + [first for first, later in waits if later == task] for task, own in enumerate(sources)]
    assert max(problem.peak(by_priority(held, rng.permutation(count).tolist())) for _ in range(100)) <= limit
