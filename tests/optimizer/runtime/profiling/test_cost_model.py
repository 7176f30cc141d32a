import time
import tracemalloc

import numpy as np
import pytest
from tensorflow.core.framework import cost_graph_pb2, types_pb2

from regraft import Config, Error, Executor
from support.graphs import parse

MEASURING = Config(disable_meta_optimizer=True, build_cost_model=1)
CPUS = ["/device:CPU:0", "/device:CPU:1"]


def product(near="/cpu:0", far="/cpu:1", middle="/cpu:0"):
    return parse(f"""
        A = Const([[3.0,2.0],[-1.0,0.0]]) on "{near}"
        x = Const([[1.0],[1.0]]) on "{far}"
        y = MatMul(A, x) on "{middle}"
        y_neg = Neg(y) on "{far if middle == near else near}"
    """)


def costs(executor):
    return {name: cost for model in executor.cost_models.values() for name, cost in model.items()}


@pytest.mark.parametrize(
    ("placement", "devices", "models"),
    [
        ({}, CPUS, 2),
        ({"far": "/gpu:0", "middle": "/gpu:0"}, None, 1),
        ({"far": "/gpu:0", "middle": "/job:localhost/replica:0/task:0/device:GPU:0"}, ["/CPU:0", "/GPU:0"], 2),
    ],
)
def test_the_cost_graph(placement, devices, models):
    executor = Executor(product(**placement), MEASURING, devices)
    began = time.perf_counter()
    assert executor.run("y:0", targets="y_neg").tolist() == [[5], [-1]]
    wall = (time.perf_counter() - began) * 1e6
    assert len(executor.cost_models) == models
    nodes = {n.name: n for n in cost_graph_pb2.CostGraphDef.FromString(executor.cost_graph.SerializeToString()).node}
    for name in ("y", "y_neg"):
        [output] = nodes[name].output_info
        assert (output.dtype, [dim.size for dim in output.shape.dim]) == (types_pb2.DT_FLOAT, [2, 1])
        assert output.size >= 8
        assert output.alias_input_port == -1
    assert [source.preceding_node for source in nodes["y"].input_info] == [nodes["A"].id, nodes["x"].id]
    assert len({node.id for node in nodes.values()}) == 4
    assert all(0 <= node.compute_cost <= wall for node in nodes.values())


def test_a_config_that_only_asks_for_a_cost_model_measures_the_optimized_graph():
    executor = Executor(product(), Config(build_cost_model=1), CPUS)
    assert executor.run("y:0", targets="y_neg").tolist() == [[5], [-1]]
    assert [list(model) for model in executor.cost_models.values()] == [["y"], ["y_neg"]]
    y, y_neg = (cost.outputs[0] for cost in costs(executor).values())
    assert (y.size, y.shape, y_neg.size, y_neg.shape) == (8, (2, 1), 8, (2, 1))
    assert 0 < y.allocation_id < y_neg.allocation_id


def test_ids_are_distinct_whatever_ran_before():
    Executor(product(), MEASURING).run("y")
    executor = Executor(product(), MEASURING, CPUS)
    for y, y_neg in ((3, 4), (5, 6)):
        executor.run("y", targets="y_neg")
        ids = {name: cost.outputs[0].allocation_id for name, cost in costs(executor).items()}
        assert ids == {"A": 1, "x": 2, "y": y, "y_neg": y_neg}


def test_an_alias_has_its_inputs_id_and_is_charged_nothing():
    executor = Executor(parse("a = Neg([1.0,2.0])\nb = Identity(a)\nc = NoOp(^b)"), MEASURING)
    executor.run(["c"])
    a, b = costs(executor)["a"], costs(executor)["b"]
    assert (a.allocated_bytes, b.allocated_bytes, b.outputs[0].alias_input_port) == (8, 0, 0)
    assert a.outputs[0].allocation_id == b.outputs[0].allocation_id
    nodes = {node.name: node for node in executor.cost_graph.node}
    assert nodes["c"].control_input == [nodes["b"].id]


def test_every_nth_run_is_measured_after_a_delay():
    executor = Executor(product(), Config(disable_meta_optimizer=True, build_cost_model=2, build_cost_model_after=3))
    assert [bool(executor.run(["y"]).measurement) for _ in range(7)] == [False] * 4 + [True, False, True]
    assert costs(executor)["y"].executions == 2


@pytest.mark.parametrize(
    ("value", "device", "size"),
    [("random:i32[2,3,4,5]", "/CPU:0", 480), ("random:i32[2,3,4,5]", "/GPU:0", 512), ("0:i32[0]", "/GPU:0", 0)],
)
def test_a_const_is_persistent_memory(value, device, size):
    executor = Executor(parse(f"c = Const({value})"), MEASURING, device)
    for _ in range(2):
        usage = executor.run(["c"]).measurement.devices[device]
        assert (usage.persistent_bytes, usage.peak_bytes) == (size, 0)
    assert (costs(executor)["c"].persistent_bytes, costs(executor)["c"].allocated_bytes) == (size, 0)


def test_without_soft_placement_a_missing_device_is_an_error():
    with pytest.raises(Error, match="'x' asks for the device '/cpu:1'"):
        Executor(product(), Config(disable_meta_optimizer=True, allow_soft_placement=False)).run("y")
    with pytest.raises(Error, match="'abacus' is not a device"):
        Executor(product(), devices="abacus")


def test_scratch_is_reported_apart():
    module = parse(
        'x = Placeholder() : f32[1,64,64,8]\ny = Conv2D(x, random:f32[3,3,8,8], strides=[1,1,1,1], padding="SAME")'
    )
    x = np.ones((1, 64, 64, 8), np.float32)
    [usage] = Executor(module).run(["y"], {"x": x}, measure=True).measurement.devices.values()
    assert usage.peak_bytes == 2 * x.nbytes
    assert usage.scratch_bytes >= x.nbytes  # the padded input, at least


def test_the_allocators_agree_with_tracemalloc():
    executor = Executor(
        parse("""
            a = Fill([512,512], 1.0)
            b = MatMul(a, a)
            c = ConcatV2(a, b, 0)
            d = Neg(c)
            e = Reshape(d, [512,1024])
            f = MatMul(e, d)
            g = Transpose(f, [1,0])
            y = Add(f, g)
        """)
    )
    [usage] = executor.run(["y"], measure=True).measurement.devices.values()
    tracemalloc.start()
    try:
        executor.run(["y"])
        real = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert usage.peak_bytes == 4 << 20
    assert usage.peak_bytes <= real <= usage.peak_bytes * 1.02
