"""The default passes together, on graphs with something unusual in them."""

import pytest

import regraft
from support.graphs import parse, run_tensorflow

LOOSE_ENDS = """
    x = Placeholder() : f32[]
    k = Placeholder() : f32[]
    p = Placeholder() : bool[]
    pivots = Switch(p, p)
    taken = Identity(pivots:1)
    untaken = Identity(pivots)
    e = Enter(x, frame_name="loop")
    m = Merge(e, n)
    less = Less(m, m)
    goes_on = LoopCond(less)
    s = Switch(m, goes_on)
    i = Identity(s:1)
    idle = Neg(i)
    n = NextIteration(i)
    out = Exit(s)
    y = Add(out, k)
"""


def optimized(source, *fetches, **request):
    config = regraft.Config(fail_on_optimizer_errors=True, **request.pop("config", {}))
    return regraft.optimize(parse(source), fetches, config=config, **request)


@pytest.mark.parametrize("request_", [{}, {"keep_all": True}, {"pin": {"k": 1}}])
def test_ends_that_cannot_be_fetched_are_kept_as_targets(request_):
    report = optimized(LOOSE_ENDS, verify=True, **request_).report
    assert (report["fetches"], sorted(report["targets"])) == (["y"], ["idle", "taken", "untaken"])
    assert report["verified"]["runs"] == 2


def test_an_input_that_goes_is_named():
    source = "x = Placeholder() : f32[2]\ny = Shape(x)"
    assert any("gone" in note and "'x'" in note for note in optimized(source, "y").notes)
    assert "x" in optimized(source, "y", feeds=["x"]).module.graph


def test_rewrites_next_to_an_unknown_op_take_its_type_from_its_readers():
    source = """
        c = Mine()
        a = Reshape(c, [2,2], T=f32)
        y = Reshape(a, [4,1])
        z = Cast(c, SrcT=f32, DstT=f32)
    """
    graph = optimized(source, "y", "z").module.graph
    assert [(graph[name].op, graph[name].inputs[0].name) for name in "yz"] == [("Reshape", "c"), ("Identity", "c")]


def test_a_function_whose_gradient_is_taken_keeps_that_gradient():
    source = """
        def f(a: f32) {
            s = StopGradient(a)
            b = Mul(a, s)
            return b
        }
        x = Placeholder() : f32[]
        y = SymbolicGradient(x, 1.0, f=@f, Tout=[f32])
    """
    for module in (parse(source), optimized(source, "y").module):
        assert run_tensorflow(module, ["y"], {"x": 3}) == [3]


def test_an_unspecified_value_is_not_folded_by_way_of_its_reader():
    assert optimized("c = Cast(1e20, DstT=i32)\ny = Add(c, 1)", "y").module.graph.find("Cast")


def test_no_pass_makes_a_compact_constant_if_the_configuration_says_so():
    config = {"experimental_disable_compressed_tensor_optimization": True}
    source = "x = Placeholder() : f32[8,8]\ny = ZerosLike(x)"
    assert optimized(source, "y", config=config).module.graph["y"].op == "ZerosLike"


def test_none_does_not_ask_for_verifying():
    assert "verified" not in optimized("y = Neg(1.0)", verify=None).report
