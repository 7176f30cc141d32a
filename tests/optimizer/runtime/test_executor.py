from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from regraft import Config, Error, Executor, optimize
from regraft.graph.proto.file_range import FileRange
from regraft.optimizer.runtime.resource_manager import NodeState, Store
from regraft.testing import render
from support.graphs import assert_close, parse, run_tensorflow

SMALL = """
    x = Placeholder() : f32[?,2]
    a = Neg(x)
    b = Square(a)
    done = NoOp(^b)
"""
COUNTER = """
    v = VarHandleOp(dtype=f32, shape=[], shared_name="counter")
    init = AssignVariableOp(v, 0.0)
    one = Add(0.5, 0.5)
    step = AssignAddVariableOp(v, one)
    now = ReadVariableOp(v, dtype=f32)
"""


def test_outputs_go_by_position_and_by_name():
    executor = Executor(parse(SMALL))
    outputs = executor.run(["b", "a:0", "done"], {"x": [[1, 2]]})
    assert [outputs[0].tolist(), outputs["a:0"].tolist(), outputs["done"]] == [[[1, 4]], [[-1, -2]], None]
    assert executor.run("b", {"x": np.ones((3, 2))}).dtype == np.float32


def test_any_tensor_can_be_fed_in_any_shape_and_marks_are_ignored():
    module = parse(SMALL + "feed a\nreturn b")
    before = render(module)
    assert Executor(module).run("b", {"a": 3}) == 9
    assert Executor(module).run("b", {"x": [[1, 2]]}).tolist() == [[1, 4]]
    assert render(module) == before


def test_a_node_with_one_fed_output_still_gives_the_other():
    module = parse("u = Unpack([1,2], num=2)\ny = Add(u, u:1)")
    assert Executor(module).run("y", {"u:0": 10}) == 12


@pytest.mark.parametrize(
    ("declared", "given", "complaint"),
    [
        ("f32[2]", [1, 2, 3], r"'x' has the shape \[3\], but the graph takes \[2\]"),
        ("i32[]", 1.5, "'x' holds float64"),
        ("i32[]", 2**40, "'x' holds int64"),
        ("u8[]", -1, "'x' holds int64"),
        ("f32[]", 1e300, "'x' holds float64"),
        ("f32[]", "one", "'x' holds string"),
        ("f32[]", 1j, "'x' holds complex"),
        ("string[]", 1, "'x' holds int64"),
        ("f32[?,?]", [[1], [1, 2]], "'x' is not an array"),
        ("f32[]", None, "'x' holds objects"),
    ],
)
def test_a_feed_that_does_not_fit_is_named(declared, given, complaint):
    with pytest.raises(Error, match=complaint):
        Executor(parse(f"x = Placeholder() : {declared}")).run("x", {"x": given})


def test_strings_keep_every_byte():
    outputs = Executor(parse("x = Placeholder() : string[2]")).run("x", {"x": ["é", b"a\0"]})
    assert outputs.tolist() == ["é".encode(), b"a\0"]


def test_all_that_is_missing_is_listed_before_anything_runs(capsys):
    module = parse("""
        x = Placeholder() : f32[]
        w = Placeholder() : f32[]
        said = PrintV2("ran")
        a = Mystery(x, ^said)
        b = Enigma(w)
    """)
    with pytest.raises(Error, match=r"'x', 'w'.*'Enigma'.*'Mystery'"):
        Executor(module).run(["a", "b"])
    assert "ran" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("y = GatherV2([1,2], 5, 0)", "GatherV2 'y' failed"),
        ("y = Add([1,2], [1,2,3])", "Add 'y' failed"),
        ('y = Assert(false, "why")', "Assert 'y' failed.*why"),
        ("y = VariableV2() : f32[2]", "'y' is not initialized"),
    ],
)
def test_a_failure_names_its_node(line, complaint):
    with pytest.raises(Error, match=complaint):
        Executor(parse(line)).run(["y"])


def test_results_never_share_the_buffers_of_feeds_or_constants():
    executor = Executor(parse("x = Placeholder() : f32[2]\nc = Const([1.0,2.0])\ny = Neg(x)\nz = Neg(c)"))
    x = np.array([3, 4], np.float32)
    for array in executor.run(["x", "c"], {"x": x}):
        array[:] = 0
    for _ in range(2):
        assert [array.tolist() for array in executor.run(["y", "z"], {"x": x})] == [[-3, -4], [-1, -2]]
    assert x.flags.writeable


def test_a_chain_deeper_than_the_recursion_limit():
    lines = ["c0 = Const(0.0)", *(f"c{n} = Const({n}.0, ^c{n - 1})" for n in range(1, 1100))]
    finished = []
    assert Executor(parse("\n".join(lines)), on_node=lambda name, _: finished.append(name)).run("c1099") == 1099
    assert finished == [f"c{n}" for n in range(1100)]


@pytest.mark.parametrize("config", [None, Config()], ids=["as written", "optimized"])
def test_variables_last_from_plan_to_plan(config):
    executor = Executor(parse(COUNTER), config)
    assert executor.variables() == {}
    executor.run(targets="init")
    for _ in range(3):
        executor.run(targets="step")
    assert executor.run("now") == 3
    assert executor.variables() == {"counter": 3}


def test_a_config_optimizes():
    finished = []
    module = parse("a = Neg(2.0)\ny = Square(a)")
    assert Executor(module, Config(), on_node=lambda name, _: finished.append(name)).run("y") == 4
    assert finished == ["y"]
    assert "a" in module.graph


def test_concurrent_runs_lose_no_update():
    executor = Executor(parse(COUNTER))
    executor.run(targets="init")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: executor.run(targets="step"), range(400)))
    assert executor.run("now") == 400


def test_where_no_edge_decides_reads_go_before_writes():
    executor = Executor(parse(COUNTER))
    executor.run(targets="init")
    assert [executor.run("now", targets="step") for _ in range(2)] == [0, 1]


def test_an_update_shows_through_an_earlier_identity_of_a_reference():
    module = parse("""
        v = VariableV2() : f32[2]
        init = Assign(v, [1.0,2.0])
        read = Identity(v)
        copy = Neg(read)
        update = AssignAdd(v, [10.0,10.0], ^copy)
        after = Neg(read, ^update)
    """)
    executor = Executor(module)
    executor.run(targets="init")
    assert_close(executor.run(["copy", "after"]), run_tensorflow(module, ["copy", "after"], init=["init"]))


def test_a_counter_gives_its_value_before_the_increment():
    executor = Executor(parse("v = VariableV2() : i32[]\ninit = Assign(v, 0)\ncount = CountUpTo(v, limit=5)"))
    executor.run(targets="init")
    assert [executor.run("count") for _ in range(3)] == [0, 1, 2]


def test_startup_runs_once_before_the_first_run():
    module = parse(COUNTER)
    module.init_op = "init"
    executor = Executor(module)
    assert [executor.run("now", targets="step") for _ in range(2)] == [0, 1]


def test_only_assets_can_be_read(tmp_path):
    module, secret = parse(SMALL), tmp_path / "secret"
    secret.write_text("hidden")
    module.assets = {"words.txt": FileRange.of(b"a\nb")}
    state = NodeState(Store(module), "", module.graph["a"], call=None)
    assert state.read_asset(b"words.txt") == b"a\nb"
    with pytest.raises(Error, match="not one of the model's assets"):
        state.read_asset(bytes(secret))


DRAW = """
    def draw(k: f32) {
        r = RandomUniform([2], dtype=f32, seed=7, seed2=2)
        return r
    }
"""


@pytest.mark.parametrize(
    "call",
    [
        "draw(1.0{})",
        "StatefulPartitionedCall(1.0{}, f=@draw, Tout=[f32])",
        "If(true, 1.0{}, then_branch=@draw, else_branch=@draw, Tout=[f32])",
    ],
)
def test_the_callers_of_a_function_share_its_generator(call):
    module = parse(f"{DRAW}\na = {call.format('')}\nb = {call.format(', ^a')}")
    assert_close(Executor(module).run(["a", "b"]), run_tensorflow(module, ["a", "b"]))


def test_calls_without_a_seed_can_be_verified_against_their_inlined_copies():
    source = DRAW.replace(", seed=7, seed2=2", "") + "a = draw(1.0)\nb = draw(2.0)"
    assert not optimize(parse(source), ["a", "b"], verify=True).module.functions


def test_a_count_of_devices_has_a_limit():
    with pytest.raises(Error, match="2,000,000,000 devices"):
        Executor(parse(SMALL), Config(device_count={"CPU": 2 * 10**9}))


def test_a_seeded_generator_goes_on_from_run_to_run():
    module = parse("r = RandomUniform([3], dtype=f32, seed=1, seed2=2)")
    executor = Executor(module)
    executor.run("r")
    assert_close(executor.run(["r"]), run_tensorflow(module, ["r"], steps=2))
