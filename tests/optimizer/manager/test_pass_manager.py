"""A stranger's mistakes stay small."""

import functools
import json
import sys
import textwrap

import pytest

import regraft
from regraft import Builder, Config, Pass, rule
from regraft.testing import render
from support.commands import DEMO, assert_refused, regraft_process
from support.graphs import parse

GRAPH = "x = Placeholder() : f32[2]\nk = Neg(2.0)\na = Sin(x)\nb = Cos(a)\ny = Mul(b, k)"


def optimize(*plugins, **config):
    return regraft.optimize(parse(GRAPH), "y", plugins=plugins, config=Config(**config))


def half_done(graph):
    graph.replace(graph["a"], graph.value("x"))


def raises(graph):
    half_done(graph)
    raise ZeroDivisionError("oh no")


def exits(graph):
    half_done(graph)
    sys.exit(3)


def leaves_a_dangling_input(graph):
    graph.discard(graph["a"])


def makes_a_cycle(graph):
    graph.set_input(graph["a"], 0, graph.value("b"))


def drops_the_fetch(graph):
    graph.update(graph["y"], name="z")


def assigns_to_a_node(graph):
    graph["a"].op = "Tan"
    graph["b"].inputs = (graph.value("x"),)


def never_converges(graph):
    node = graph["a"]
    graph.replace(node, Builder(node).op("Tan" if node.op == "Sin" else "Sin", *node.inputs))


@rule("Sin", "Tan")
def back_and_forth(node, new):
    return new.op("Tan" if node.op == "Sin" else "Sin", *node.inputs)


@rule("Sin")
def returns_nonsense(node, new):
    return 42


MISTAKES = [
    (Pass(raises), "failed, and its changes were undone: ZeroDivisionError: oh no"),
    (Pass(exits), "SystemExit"),
    (Pass(leaves_a_dangling_input), "'b' still needs it"),
    (Pass(makes_a_cycle), "cycle"),
    (Pass(drops_the_fetch), "'y' must be preserved"),
    (Pass(assigns_to_a_node), "assigned to a field of the node 'a'"),
    (Pass(never_converges), "still changed the graph after"),
    (Pass.from_rules("restless", [back_and_forth]), "never stop rewriting; the last was back_and_forth"),
    (Pass.from_rules("senseless", [returns_nonsense]), "in the rule returns_nonsense"),
    (Pass(half_done, name="constfold"), "regraft has one of that name"),
    (Pass(half_done, before=["constfold"], after=["dependency"]), "ordered in a cycle"),
]


@pytest.mark.parametrize(("mistake", "phrase"), MISTAKES, ids=[phrase for _, phrase in MISTAKES])
def test_the_pass_is_named_and_undone_and_the_rest_still_runs(mistake, phrase):
    result = optimize(mistake)
    [warning] = result.warnings
    assert repr(mistake.name) in warning
    assert "from python" in warning
    assert phrase in warning
    assert render(result.module) == render(optimize().module)
    with pytest.raises(regraft.Error, match=phrase):
        optimize(mistake, fail_on_optimizer_errors=True)


def pool(graph, padding):
    window = {"ksize": [1, 1, 1, 1], "strides": [1, 1, 1, 1]}
    graph.add("MaxPool", [graph.value("a")], attrs={**window, "padding": padding})


@pytest.mark.parametrize(
    ("edit", "phrase"),
    [
        (lambda graph: pool(graph, "same"), "'padding' cannot be 'same'; it takes 'SAME', 'VALID'"),
        (lambda graph: graph.update(graph["a"], op="Invert"), "'T' cannot be float32; it takes int8"),
        (lambda graph: graph.update(graph["a"], name="a:0"), "a name holds only"),
        (lambda graph: graph.update(graph["a"], device="cuda:0"), "not 'cuda:0'"),
        (lambda graph: graph.update(graph["a"], device=regraft.Device("/cpu:0")), "its device must be a name"),
    ],
)
def test_a_node_that_tensorflow_would_refuse_is_undone(edit, phrase):
    result = optimize(Pass(edit, final=True))
    [warning] = result.warnings
    assert phrase in warning
    assert render(result.module) == render(optimize().module)


@pytest.mark.parametrize("device", ["", "/gpu:1", "/device:TPU:0", "/job:worker/replica:0/task:3/device:CPU:*"])
def test_a_pass_may_place_a_node_and_copy_the_models_own_oddities(device):
    def edit(graph):
        graph.copy(graph["y z"])
        graph.update(graph["x"], device=device)

    source = 'x = Placeholder() : f32[2]\n%"y z" = Invert(x) on "somewhere"'
    result = regraft.optimize(parse(source), plugins=[Pass(edit, final=True)])
    assert (result.warnings, result.module.graph["x"].device) == ([], device)


def test_a_fault_of_the_models_own_is_not_blamed_on_a_pass():
    with pytest.raises(regraft.Error, match=r"^Mul 'y' is invalid: its input 'k' is int32, not float32"):
        regraft.optimize(parse("x = Placeholder() : f32[2]\nk = Const(2)\ny = Mul(x, k)"))


def test_order_comes_from_before_and_after_and_final_passes_run_once_at_the_end():
    calls = []

    def named(name, **settings):
        return Pass(lambda graph: calls.append(name), name=name, **settings)

    plugins = [named("last", final=True), named("late"), named("early", before=["constant_folding"])]
    order = [record.name for record in optimize(*plugins).passes]
    assert order.index("early") < order.index("constfold")
    assert order[-2:] == ["late", "last"]
    assert (calls.count("last"), calls[-1]) == (1, "last")


def test_a_pass_works_inside_functions():
    source = "def f(a: f32, _noinline=true) {\ns = Sin(a)\nreturn s\n}\n"
    source += "x = Placeholder() : f32[]\ny = PartitionedCall(x, f=@f)"
    cosine = Pass.from_rules("cosine", [rule("Sin")(lambda node, new: new.op("Cos", *node.inputs))])
    assert "s = Cos(a)" in render(regraft.optimize(parse(source), plugins=[cosine]).module)


def test_a_pass_is_not_given_the_body_of_a_function_that_it_has_removed():
    source = """
        def inner(a: f32, _noinline=true) {
            s = Sin(a)
            return s
        }
        def outer(a: f32, _noinline=true) {
            call = PartitionedCall(a, f=@inner)
            return call
        }
        x = Placeholder() : f32[]
        y = PartitionedCall(x, f=@outer)
    """
    seen = set()

    def drops_inner(graph):
        seen.add(graph.name)
        if graph.name == "outer" and (call := graph["call"]).op == "PartitionedCall":
            graph.replace(call, Builder(call).op("Sin", *call.inputs))
            graph.module.remove_function(graph.module.functions["inner"])

    config = Config(only=["drops_inner"], fail_on_optimizer_errors=True)
    regraft.optimize(parse(source), "y", plugins=[Pass(drops_inner)], config=config)
    assert seen == {"", "outer"}


def test_the_original_is_unchanged():
    module = parse(GRAPH)
    before = render(module)
    assert render(regraft.optimize(module, "y").module) != before
    assert render(module) == before


@pytest.fixture
def site(tmp_path):
    """The environment of a process in which three packages are installed: one sound, two broken."""
    sources = {
        "sound": """
            from regraft import Pass, hookimpl

            def count(graph, context):
                '''Say how many nodes there are.'''
                context.note(f"{context.options.get('greeting')}, {graph.find('Softmax')[0].op}")

            @hookimpl
            def regraft_passes():
                return [Pass(count)]
        """,
        "unimportable": "import a_module_that_is_not_there",
        "misspelled": "from regraft import hookimpl\n@hookimpl\ndef regraft_pases(): return []",
    }
    for name, source in sources.items():
        (tmp_path / f"{name}_plugin.py").write_text(textwrap.dedent(source))
        info = tmp_path / f"{name}_package-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}-package\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[regraft]\n{name} = {name}_plugin\n")
    return {"PYTHONPATH": str(tmp_path)}


def test_installed_plugins_are_listed_and_broken_ones_named(site):
    status, out, err = regraft_process("passes", "--json", environment=site)
    assert status == 0
    assert {row["name"]: row["origin"] for row in json.loads(out)}.items() >= {
        ("count", "sound-package"),
        ("pruning", "regraft"),
    }
    assert "from unimportable-package could not be imported: ModuleNotFoundError" in err
    assert "from misspelled-package was left out" in err
    assert "count" not in regraft_process("passes", environment=site | {"REGRAFT_DISABLE_PLUGINS": "1"}).out


def test_an_installed_pass_runs_with_its_options_and_is_named(site, tmp_path):
    command = ["optimize", DEMO, "-o", tmp_path / "out.pb", "--option", "count.greeting=hello"]
    status, out, _ = regraft_process(*command, environment=site)
    assert status == 0
    assert "Plugins that ran: count (from sound-package)." in out
    assert "hello, Softmax" in out
    (tmp_path / "strict.pbtxt").write_text("fail_on_optimizer_errors: true")
    assert_refused(
        regraft_process(*command, "--config", tmp_path / "strict.pbtxt", environment=site), "misspelled-package"
    )


def test_nodes_built_for_a_replacement_that_is_refused_are_no_change():
    def cos_for_sin(graph):
        for node in graph.find("Sin"):
            graph.replace(node, Builder(node).op("Cos", *node.inputs))

    result = regraft.optimize(parse(GRAPH), "y", feeds=["x", "a"], plugins=[Pass(cos_for_sin)])
    assert not result.warnings
    assert [record.changes for record in result.passes if record.name == "cos_for_sin"] == [0]


def test_a_pass_may_have_keywords_of_its_own():
    def bypass(graph, op):
        for node in graph.find(op):
            graph.replace(node, node.inputs[0])

    result = optimize(Pass(functools.partial(bypass, op="Sin"), name="bypass"))
    assert not result.warnings
    assert not result.module.graph.find("Sin")


def test_a_type_that_tensorflow_lacks_is_the_fault_of_the_pass():
    def casts_to_dates(graph):
        Builder(graph["a"]).op("Cast", graph.value("x"), DstT="datetime64[s]")

    [warning] = optimize(Pass(casts_to_dates)).warnings
    assert "casts_to_dates" in warning


def wrapped(function):
    return functools.wraps(function)(lambda *inputs, **attrs: function(*inputs, **attrs))


@pytest.mark.parametrize(
    "kernel",
    [
        lambda x, factor=1.0: x * factor,
        lambda x, factor: x * factor,
        lambda x, **attrs: x * attrs.get("factor", 1.0),
        wrapped(lambda x, *, factor=1.0: x * factor),
    ],
)
def test_a_kernel_gets_the_attributes_however_it_names_them(kernel):
    row = regraft.Op("Scale", regraft.Effects.NONE, kernel=kernel)
    result = regraft.optimize(parse("y = Scale([1.0], factor=3.0)"), plugins=[row])
    assert result.module.graph.value("y").constant.tolist() == [3]


def test_the_function_that_a_pure_custom_op_names_is_kept():
    source = "def f(a: f32) {\nreturn a\n}\nx = Placeholder() : f32[]\ny = Apply(x, f=@f)"
    assert "f" in regraft.optimize(parse(source), plugins=[regraft.Op("Apply", regraft.Effects.NONE)]).module.functions


def test_a_custom_op_with_too_few_outputs_is_named():
    module = parse("p = Pair()\ny = Neg(p:1, T=f32)")
    with pytest.raises(regraft.Error, match=r"Pair 'p' .* outputs=2"):
        regraft.optimize(module, plugins=[regraft.Op("Pair", regraft.Effects.NONE)])


def test_an_unknown_name_in_after_is_a_warning_even_when_faults_are_errors():
    late = regraft.Pass(lambda graph: None, name="late", after=["absent", "layout", "loop_optimization"])
    config = regraft.Config(fail_on_optimizer_errors=True)
    [warning] = regraft.optimize(parse("y = Neg(1.0)"), config=config, plugins=[late]).warnings
    assert "after 'absent'" in warning
