from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from regraft import Config, Error, Executor, Watch
from regraft.optimizer.runtime.profiling.watches import Uninitialized
from support.graphs import parse

PRODUCT = """
    A = Const([[3.0,2.0],[-1.0,0.0]])
    x = Const([[1.0],[1.0]])
    y = MatMul(A, x)
    y_neg = Neg(y)
"""
BOTH = ("DebugIdentity", "DebugNanCount")
with_and_without_passes = pytest.mark.parametrize("config", [None, Config()], ids=["as written", "optimized"])


def test_observers_see_every_node_and_value():
    nodes, values = [], {}
    executor = Executor(
        parse(PRODUCT),
        on_node=lambda *seen: nodes.append(seen),
        on_value=lambda name, slot, value, reference: values.update({(name, slot, reference): value.tolist()}),
    )
    executor.run("y", targets="y_neg")
    assert sorted(nodes) == [("A", True), ("x", True), ("y", True), ("y_neg", True)]
    assert sorted(values) == [(name, 0, False) for name, _ in sorted(nodes)]
    assert values["y_neg", 0, False] == [[-5], [1]]


@with_and_without_passes
def test_each_debug_op_fires_once(config):
    executor = Executor(parse(PRODUCT.replace("2.0", "nan")), config)
    executor.run(["y"], targets="y_neg")  # a cached plan without watches must not be taken for one with them
    value, count = executor.run(["y"], targets="y_neg", watches=[Watch("y", 0, BOTH)]).watched
    assert (value.name, count.name) == ("__dbg_y:0_0_DebugIdentity", "__dbg_y:0_1_DebugNanCount")
    np.testing.assert_array_equal(value.value, [[np.nan], [-1]])
    assert (count.value.item(), count.value.dtype) == (1, np.int64)


@with_and_without_passes
def test_concurrent_runs_see_only_their_own_watches(config):
    executor = Executor(parse(PRODUCT), config)
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda name: executor.run(["y"], targets="y_neg", watches=[name]), ["A", "x", "y:0"]))
    assert [[report.node for report in run.watched] for run in runs] == [["A"], ["x"], ["y"]]
    assert all(run["y"].tolist() == [[5], [-1]] for run in runs)


@with_and_without_passes
def test_a_slot_that_nothing_reads_can_be_watched(config):
    outputs = Executor(parse("c = Const([[42.0]])\ny = NoOp(^c)"), config).run(targets="y", watches=Watch("c"))
    assert [report.value.tolist() for report in outputs.watched] == [[[42]]]


@with_and_without_passes
def test_a_variable_is_seen_before_it_is_assigned(config):
    module = parse("v = VariableV2() : f32[3]\ninit = Assign(v, [nan,nan,7.0])\nnew = Assign(v, [nan,8.0,8.0])")
    executor, watch = Executor(module, config), Watch("v", ops=BOTH)
    reports = executor.run(targets="init", watches=watch).watched
    assert [report.value for report in reports] == [Uninitialized(np.dtype(np.float32), (3,))] * 2
    assert "uninitialized" in str(reports[0].value)
    outputs = executor.run(["new"], watches=watch)
    np.testing.assert_array_equal(outputs.watched[0].value, [np.nan, np.nan, 7])
    assert outputs.watched[1].value == 2
    np.testing.assert_array_equal(outputs["new"], [np.nan, 8, 8])


def test_a_report_outlasts_the_reuse_of_its_buffer():
    outputs = Executor(parse(PRODUCT)).run(["y_neg"], watches="y")
    assert (outputs.watched[0].value.tolist(), outputs[0].tolist()) == ([[5], [-1]], [[-5], [1]])


def test_what_is_dead_or_not_needed_is_silent_and_what_is_fed_is_not():
    module = parse("p = Placeholder() : bool[]\ns = Switch(1.0, p)\nother = Neg(2.0)")
    outputs = Executor(module).run(["s:1"], {"p": True}, watches=["s:0", "s:1", "other", "p"])
    assert [(report.node, report.slot) for report in outputs.watched] == [("p", 0), ("s", 1)]


@pytest.mark.parametrize(
    ("watch", "complaint"),
    [("yy", "no node 'yy'"), (Watch("y", 3), "no tensor 'y:3'"), (Watch("y", 0, "Peek"), "no debug op 'Peek'")],
)
def test_a_bad_watch_is_an_error(watch, complaint):
    with pytest.raises(Error, match=complaint):
        Executor(parse(PRODUCT)).run("y", watches=watch)
