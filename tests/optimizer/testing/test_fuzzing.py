import re

import numpy as np
import pytest

from regraft import Context, Effects, Error, Executor, Op, Pass, Value, rule
from regraft.graph.ops import builtin_registry
from regraft.optimizer.plugins.rule_driver import Rule
from regraft.optimizer.testing.fuzzing import campaign, failures, fuzz
from regraft.optimizer.testing.fuzzing.generator import generate
from regraft.testing import parse
from support.judge import TensorFlowSession
from support.ordinary import OrdinarySession


@rule("Mul")
def times_zero_is_zero(node, new):
    """Forgets NaN and Inf."""
    match node.inputs:
        case [x, zero] if zero.constant is not None and zero.shape == () and zero.constant == 0:
            return new.op("ZerosLike", x)
        case _:
            return None


@rule("Transpose")
def transposes_cancel(node, new):
    """Forgets to look at the permutations."""
    match node.inputs:
        case [Value("Transpose", [x, _]), _]:
            return x
        case _:
            return None


def reads_wait_for_nothing(graph):
    """Forgets that only edges order a variable's reads and writes."""
    for node in graph.find("ReadVariableOp"):
        for source in list(node.controls):
            if source.op.startswith("Assign"):
                graph.remove_control(node, source)


def checks_are_identities(graph):
    for node in graph.find("CheckNumerics"):
        graph.update(node, op="Identity", inputs=node.inputs)


def gradients_never_stop(graph):
    for node in graph.find("StopGradient"):
        graph.update(node, op="Identity", inputs=node.inputs)


def a_view_needs_no_copy(graph):
    """Forgets that a slice or a split of a reference variable shares its buffer."""
    for node in graph.find("Mul"):
        x, one = node.inputs
        if x.op in ("Slice", "StridedSlice", "Split") and one.shape == () and one.constant == 1:
            graph.update(node, op="Identity", inputs=[x])


@rule("Mul", "RealDiv")
def scale_always_folds(node, new):
    """Forgets that a step may follow."""
    match node.inputs:
        case [Value("MatMul", [x, w]) as product, c] if c.shape == () and None not in (w.tensor, c.tensor):
            weights = w.constant * c.constant if node.op == "Mul" else w.constant / c.constant
            return new.like(product.node, x, new.constant(weights)) if np.isfinite(c.constant) else None
        case _:
            return None


def adding_zero_does_nothing(graph):
    """Forgets that -0.0 + 0.0 is 0.0."""
    for node in graph.find("AddV2"):
        x, zero = node.inputs
        if zero.shape == () and zero.constant == 0:
            graph.update(node, op="Identity", inputs=[x])


def first_failure(fault, op, judge=None):
    """Only graphs that the fault changes are run, since the others show nothing."""
    planted = Pass.from_rules("planted", [fault]) if isinstance(fault, Rule) else Pass(fault)

    def is_changed(seed):
        module = generate(seed, builtin_registry(), [op]).module
        start = module.journal.position
        planted.run(module.graph, Context(module))
        return module.journal.position > start

    return next(failures(planted, seeds=filter(is_changed, range(3000)), ops=op, judge=judge, alone=True))


def minimal_graph(fault, op, judge=None):
    with pytest.raises(AssertionError) as caught:
        fuzz(fault, graphs=400, ops=op, judge=judge, alone=True)
    headline, graph, *_ = str(caught.value).split("\n\n")
    return headline, parse(graph).graph


def test_the_passes_agree_with_tensorflow():
    fuzz(graphs=200, judge=TensorFlowSession)


def test_the_results_agree_under_grappler_and_onednn():
    fuzz(graphs=40, seed=1000, judge=TensorFlowSession, client=OrdinarySession)


def test_the_passes_agree_with_the_executor():
    fuzz(graphs=40, seed=300)


@pytest.mark.parametrize(
    ("fault", "op", "kind", "most_nodes"),
    [
        (times_zero_is_zero, "Mul", "A value changed", 3),
        (transposes_cancel, "Transpose", "A value changed", 5),
        (reads_wait_for_nothing, "ReadVariableOp", "A value changed", 8),
        (checks_are_identities, "CheckNumerics", "An error was lost", 2),
    ],
)
def test_a_planted_fault_is_caught_and_shrunk(fault, op, kind, most_nodes):
    failure = first_failure(fault, op)
    graph = failure.case.module.graph
    assert failure.fault.kind == kind
    assert graph.has(op)
    assert len(graph) <= most_nodes


@pytest.mark.parametrize(
    ("fault", "op", "kind", "shown_by"),
    [
        (gradients_never_stop, "StopGradient", "A gradient", {"StopGradient"}),
        (a_view_needs_no_copy, "VariableV2", "A value changed", {"Assign", "AssignAdd", "AssignSub"}),
        (scale_always_folds, "MatMul", "A value changed", {"Floor", "Ceil", "Cast", "Equal", "Less", "GreaterEqual"}),
        (adding_zero_does_nothing, "Atan2", "A value changed", {"Atan2", "RealDiv"}),
    ],
)
def test_a_fault_that_few_graphs_show_is_caught(fault, op, kind, shown_by, monkeypatch):
    monkeypatch.setattr(campaign, "shrink", lambda _trial, *found: found)  # it takes TensorFlow seconds
    failure = first_failure(fault, op, TensorFlowSession)
    assert failure.fault.kind.startswith(kind)
    assert failure.case.module.graph.has(*shown_by)
    assert not list(failures(seeds=[failure.seed], ops=op, judge=TensorFlowSession))


def test_a_rule_that_forgets_nan_is_caught_within_the_default_number_of_graphs():
    with pytest.raises(AssertionError, match="A value changed"):
        fuzz(times_zero_is_zero, ops="Mul", alone=True)


def test_a_fault_that_only_the_client_shows_is_caught():
    def lacking_square(module):
        if module.graph.has("Square"):
            raise Error("There is no Square.")
        return Executor(module)

    failure = next(failures("arithmetic", seeds=range(200), ops="Mul", client=lacking_square, alone=True))
    assert failure.fault.kind == "The optimized graph does not load in the client"
    assert not failure.case.module.graph.has("Square")


def test_tensorflow_as_the_judge_catches_a_fault_too():
    headline, graph = minimal_graph(transposes_cancel, "Transpose", TensorFlowSession)
    assert len(graph.find("Transpose")) == 2
    seed = int(re.search(r"seed=(\d+)", headline)[1])
    assert list(failures(transposes_cancel, seeds=[seed], ops="Transpose", alone=True))


def test_a_pass_that_raises_is_caught():
    def broken(graph):
        return [node.inputs[5] for node in graph.find("Neg")]

    headline, graph = minimal_graph(broken, "Neg")
    assert re.match("The optimizer failed.*'broken'.*IndexError", headline)
    assert len(graph) == 2


def test_a_pass_that_never_settles_is_caught():
    def swap(graph):
        for node in graph.find("Mul"):
            graph.set_inputs(node, node.inputs[::-1])

    headline, _ = minimal_graph(Pass(swap, final=True), "Mul")
    assert headline.startswith("A second run changed the graph")


def test_a_right_rule_passes_on_an_op_that_no_pattern_makes():
    seen = []

    @rule("Cos")
    def cosine_is_even(node, new):
        seen.append(node.name)
        return None if node.inputs[0].op != "Neg" else new.op("Cos", node.inputs[0].inputs[0])

    fuzz(cosine_is_even, graphs=10, ops="Cos")
    assert seen


def test_a_custom_op_is_fuzzed():
    double = Op("Double", Effects.NONE, infer=lambda x: x.plain(), kernel=lambda x: np.asarray(x + x))

    @rule("Double")
    def double_is_square(node, new):
        return new.op("Square", *node.inputs)

    headline, _ = str(next(failures([double, double_is_square], seeds=range(20), ops="Double"))).split("\n", 1)
    assert headline.startswith("A value changed")


@pytest.mark.parametrize(("op", "sentence"), [("Relu7", "Did you mean 'Relu"), ("SaveV2", "cannot make a 'SaveV2'")])
def test_an_op_that_cannot_be_made_is_an_error(op, sentence):
    with pytest.raises(Error, match=sentence):
        fuzz(graphs=1, ops=op)


def test_a_campaign_of_no_graphs_does_not_pass():
    with pytest.raises(Error, match="nothing would be tried"):
        fuzz(graphs=0)


def test_a_seed_gives_one_case():
    first, second, other = (generate(seed, builtin_registry()) for seed in (7, 7, 8))
    assert first.render() + first.describe_runs() == second.render() + second.describe_runs()
    assert first.render() != other.render()
