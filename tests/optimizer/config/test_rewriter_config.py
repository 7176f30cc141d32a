import pytest
import tensorflow as tf
from attrs import fields_dict
from google.protobuf import text_format
from tensorflow.core.protobuf.rewriter_config_pb2 import RewriterConfig

import regraft
from regraft import Config, Pass, Toggle
from support.graphs import parse

DEFAULTS = ["pruning", "function", "constfold", "loop", "shape", "arithmetic", "fold_weights"]
DEFAULTS += ["common_subgraph_elimination", "slicing", "linear", "dependency"]
GRAPH = "x = Placeholder() : f32[2]\nk = Neg(2.0)\ny = Mul(x, k)"
REWRITER = """
    # Any comment, in any language: größer.
    constant_folding: OFF
    arithmetic_optimization: AGGRESSIVE
    min_graph_nodes: -1
    custom_optimizers { name: "mine" parameter_map { key: "depth" value { i: 3 } } }
"""


def result(config, **more):
    return regraft.optimize(
        parse(GRAPH), "y", config=Config.read(config.encode()) if isinstance(config, str) else config, **more
    )


def ran(config, **more):
    return [record.name for record in result(config, **more).passes]


def without(*names):
    return [name for name in DEFAULTS if name not in names]


def test_every_field_of_tensorflows_message_is_a_field_of_ours():
    assert [field.name for field in RewriterConfig.DESCRIPTOR.fields if field.name not in fields_dict(Config)] == []


@pytest.mark.parametrize("field", list(RewriterConfig.DESCRIPTOR.fields), ids=lambda field: field.name)
def test_every_field_parses_and_none_is_refused(field):
    values = (
        [value.name for value in field.enum_type.values] if field.enum_type else ["{}"] if field.message_type else []
    )
    for value in values or ['"x"' if field.type == field.TYPE_STRING else "1"]:
        config = Config.read(text_format.Parse(f"{field.name}: {value}", RewriterConfig()).SerializeToString())
        assert "y" in result(config).module.graph
        assert config != Config() or value.startswith(("DEFAULT", "NO_CONVERSION"))


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize("form", ["utf-8", "utf-8-sig", "utf-16", "cp1252", "crlf", "cr", "binary", "message"])
def test_every_form_gives_the_same_config(tmp_path, outer, form):
    text = f"allow_soft_placement: true graph_options {{ rewrite_options {{ {REWRITER} }} }}" if outer else REWRITER
    source = message = text_format.Parse(text, tf.compat.v1.ConfigProto() if outer else RewriterConfig())
    if form != "message":
        source = tmp_path / "my configuración.TXT"
        saved = text.replace("\n", {"crlf": "\r\n", "cr": "\r"}[form]).encode() if form.startswith("cr") else None
        source.write_bytes(message.SerializeToString() if form == "binary" else saved or text.encode(form))
    expected = {"min_graph_nodes": -1, "custom_optimizers": {"mine": {"depth": 3}}}
    assert Config.read(source) == Config(constant_folding=False, arithmetic_optimization="aggressive", **expected)


def test_the_old_name_of_the_scope_field():
    assert (
        Config.read(b'memory_optimizer_target_node_name_prefix: "g/"').memory_optimizer_target_node_name_scope == "g/"
    )


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (b"\nconstant_foldin: OFF", "line 2 .*constant_foldin"),
        (b"constant_folding: NO", "line 1"),
        (b"\x00\x01\x02\xff", "neither"),
        (b'{"constant_folding": false}', "line 1"),
        (b"<!DOCTYPE html><html></html>", "line 1"),
        (tf.compat.v1.GraphDef(), "it is a GraphDef"),
        (b'custom_optimizers { name: "a" } custom_optimizers { name: "a" parameter_map { key: "k" } }', "'a' twice"),
    ],
)
def test_a_bad_config_is_named(source, complaint):
    with pytest.raises(regraft.Error, match=complaint):
        Config.read(source)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("", DEFAULTS),
        ("constant_folding: OFF dependency_optimization: OFF", without("constfold", "dependency")),
        ("disable_model_pruning: true", without("pruning")),
        ("arithmetic_optimization: OFF", without("arithmetic", "common_subgraph_elimination")),
        ("disable_meta_optimizer: true", []),
        ('optimizers: ["dependency", "constfold"] constant_folding: OFF', ["dependency", "constfold"]),
        ("memory_optimization: SCHEDULING_HEURISTICS", [*DEFAULTS, "memory"]),
        (Config(only=["dependency_optimization", "pruning"]), ["pruning", "dependency"]),
        (Config(constant_folding=Toggle.OFF, enable="constfold", disable="loop"), without("loop")),
    ],
)
def test_which_passes_run(config, expected):
    assert ran(config) == expected


def test_a_toggle_turns_on_a_pass_that_is_off_by_default():
    assert set(ran("debug_stripper: ON")) == {*DEFAULTS, "debug_stripper"}


@pytest.mark.parametrize("config", ["remapping: ON", 'optimizers: "remap"', 'custom_optimizers { name: "remap" }'])
def test_a_pass_that_we_lack_is_reported(config):
    assert result(config).notes == ["The configuration asks for passes that regraft does not have: 'remap'."]


def test_an_unknown_pass_named_directly_is_an_error():
    with pytest.raises(regraft.Error, match=r"no pass 'constfld'\. Did you mean 'constfold'"):
        result(Config(disable="constfld"))


@pytest.mark.parametrize(("minimum", "folded"), [(5, False), (4, True), (0, True), (-1, True)])
def test_min_graph_nodes(minimum, folded):
    assert (result(f"min_graph_nodes: {minimum}").module.graph["k"].op == "Const") is folded


@pytest.mark.parametrize(("iterations", "calls"), [("ONE", 1), ("TWO", 2), ("DEFAULT_NUM_ITERS", 4)])
def test_iterations(iterations, calls):
    seen = []

    def busy(graph):
        seen.append(graph)
        if len(seen) <= 3:
            graph.update(graph["y"], device=f"/cpu:{len(seen)}")

    result(f"meta_optimizer_iterations: {iterations}", plugins=[Pass(busy)])
    assert len(seen) == calls


def test_plugins_are_switched_placed_and_given_options():
    seen = []

    def mine(graph, context):
        seen.append((dict(context.options), context.aggressive))

    on, off = [Pass(mine)], [Pass(mine, default=False)]
    assert ran("", plugins=on) == [*DEFAULTS, "mine"]
    assert ran("", plugins=off) == ran("use_plugin_optimizers: OFF", plugins=on) == DEFAULTS
    assert ran('optimizers: ["mine", "constfold"] custom_optimizers { name: "mine" }', plugins=off) == [
        "mine",
        "constfold",
    ]
    seen.clear()
    assert ran(REWRITER, plugins=off)[-1] == "mine"
    assert seen[0] == ({"depth": 3}, False)
    result(Config(aggressive="mine", options={"mine": {"depth": "4"}}), plugins=off)
    assert seen[-1] == ({"depth": "4"}, True)


@pytest.mark.parametrize(("setting", "whole"), [("ON", True), ("OFF", False), ("DEFAULT", False)])
def test_the_verifier_between_passes_runs_only_when_it_is_on(monkeypatch, setting, whole):
    verified = []
    monkeypatch.setattr("regraft.optimizer.manager.pass_manager.verify", verified.append)
    result(f"inter_optimizer_verifier_config {{ structure_verifier: {setting} }}")
    assert bool(verified) is whole


def test_the_timeout_stops_between_passes(monkeypatch):
    clock = iter(range(100))
    monkeypatch.setattr("regraft.optimizer.manager.pass_manager.time.monotonic", lambda: next(clock))
    stopped = result("meta_optimizer_timeout_ms: 1500")
    assert stopped.warnings == ["Optimizing stopped early: meta_optimizer_timeout_ms is 1500."]
    assert stopped.module.graph["k"].op == "Neg"
