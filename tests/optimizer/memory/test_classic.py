import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import device_properties_pb2
from tensorflow.python.grappler import cluster, item

import regraft
from regraft.optimizer.memory.advice import advice
from regraft.optimizer.memory.classic import estimate_classic
from support.graphs import graph_def, parse
from support.memory_graphs import random_dag

FOLDER = Path(__file__).parents[3] / "fixtures" / "memory"
SCENARIOS = json.loads((FOLDER / "expected.json").read_text())


def classic(source, fetches="y", **options):
    return estimate_classic(parse(source), fetches, **options)


def live(device):
    return {lifetime.tensor for lifetime in device.live}


def only(estimate):
    [device] = estimate.devices.values()
    return device


def span(estimate, tensor):
    lifetimes = (lifetime for device in estimate.devices.values() for lifetime in device.timeline)
    [found] = (lifetime for lifetime in lifetimes if lifetime.tensor == tensor)
    return found.birth, found.death


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name):
    want = SCENARIOS[name]
    module = regraft.load(FOLDER / want["graph"])
    found = estimate_classic(module, want["fetches"], devices=list(want["devices"]))
    assert list(found.devices) == list(want["devices"])
    for device_name, device in found.devices.items():
        peak = want["peak"].get(device_name, {"bytes": 0, "live": []})
        assert (device.peak_bytes, live(device)) == (peak["bytes"], set(peak["live"]))
    assert found.peak_bytes == max(peak["bytes"] for peak in want["peak"].values())


def test_the_sums_of_the_basic_scenario():
    found = estimate_classic(regraft.load(FOLDER / "basic.pbtxt"), "y")
    assert only(found).bytes_by_step[:6] == [48, 88, 120, 120, 120, 120]
    assert only(found).peak_step == 2


def test_swapping_releases_a_tensor_a_step_sooner():
    before, after = (
        estimate_classic(regraft.load(FOLDER / name), "y", devices=["/CPU:0", "/GPU:0"])
        for name in ("gpu_swapping_before.pbtxt", "gpu_swapping_after.pbtxt")
    )
    assert [found.devices["/GPU:0"].bytes_by_step[5] >> 20 for found in (before, after)] == [20, 16]


def test_an_unknown_dimension_counts_as_one_and_is_named():
    found = classic("x = Placeholder() : f32[?,1]\na = Square(x)\nb = Square(a)\ny = Square(b)")
    assert (found.peak_bytes, live(only(found))) == (12, {"x:0", "a:0", "b:0"})
    assert "--feed x=N,1" in advice(found)[0]


def test_unknown_ranks_strings_and_unread_outputs():
    found = classic("""
        x = Placeholder() : f64[*]
        s = Placeholder() : string[100]
        v = Placeholder() : f32[10]
        y = TopKV2(v, 3, ^x, ^s)
    """)
    sizes = {lifetime.tensor: lifetime.bytes for lifetime in only(found).timeline}
    assert [sizes[name] for name in ("x:0", "s:0", "y:0", "y:1")] == [8, 0, 12, 12]


def test_a_size_that_depends_on_data_is_blamed_where_it_first_appears():
    found = classic("x = Placeholder() : bool[9]\nw = Where(x)\ny = Neg(w)")
    assert [assumption.nodes for assumption in found.assumptions] == [[], ["w"]]


def test_a_fed_node_has_no_inputs():
    found = classic("x = Placeholder() : f32[1000]\nm = Neg(x)\ny = Neg(m)", feeds={"m": [2]})
    assert [(lifetime.tensor, lifetime.bytes) for lifetime in only(found).timeline] == [("m:0", 8), ("y:0", 8)]


def test_a_control_input_keeps_nothing_alive_and_is_not_transferred():
    found = classic(
        """
        x = Placeholder() : f32[4] on "/cpu:0"
        a = Neg(x) on "/cpu:0"
        c = Const(random:f32[4])
        b = Neg(c, ^a)
        y = Neg(b, ^a)
        """,
        devices=["/CPU:0", "/GPU:0"],
    )
    assert span(found, "a:0") == (0, 1)
    assert span(found, "b:0") == (1, 3)
    assert [lifetime.tensor for lifetime in found.devices["/GPU:0"].timeline] == ["c:0", "b:0", "y:0"]


@pytest.mark.parametrize(
    ("asked", "listed", "home"),
    [
        ("/job:localhost/replica:0/task:0/device:CPU:0", ["/GPU:0", "/CPU:0"], "/CPU:0"),
        ("/cpu:1", ["/CPU:0", "/device:CPU:1"], "/device:CPU:1"),
        ("/cpu:1", ["/CPU:0", "/GPU:0"], "/GPU:0"),
        ("/gpu:0", ["/CPU:0"], "/CPU:0"),
        ("", ["/CPU:0", "/GPU:0"], "/GPU:0"),
    ],
)
def test_placement(asked, listed, home):
    found = classic(f'y = Const(random:f32[4]) on "{asked}"', devices=listed)
    assert {name: device.peak_bytes for name, device in found.devices.items() if device.live} == {home: 16}


def test_a_loop_is_gone_through_once():
    found = classic("""
        x = Placeholder() : f32[4]
        go = Placeholder() : bool[]
        entered = Enter(x, frame_name="loop")
        going = Enter(go, frame_name="loop", is_constant=true)
        merged = Merge(entered, next)
        condition = LoopCond(going)
        switch = Switch(merged, condition)
        body = Neg(switch:1)
        next = NextIteration(body)
        y = Exit(switch)
    """)
    assert found.steps == ["condition", "body", ""]
    assert span(found, "next:0") == (2, 2)


def test_it_says_that_it_is_no_bound_and_reports_what_it_lets_die():
    found = regraft.estimate_memory(parse("w = Const(random:f32[100])\na = Sum(w, [0])\ny = Neg(a)"), method="classic")
    assert not found.exact
    assert "not an upper bound" in str(found)
    assert "not an upper bound" in found.report["assumptions"][0]["text"]
    assert "not an upper bound" in found.html()
    assert (found.persistent_bytes, found.report["devices"]["/device:CPU:0"]["fetched_bytes"]) == (404, 4)


def tensorflow_estimate(module):
    slow = device_properties_pb2.DeviceProperties(type="CPU", num_cores=1, frequency=1, bandwidth=1)
    machine = cluster.Cluster(devices=[device_properties_pb2.NamedDevice(name="/CPU:0", properties=slow)])
    meta = tf.compat.v1.MetaGraphDef(graph_def=graph_def(module))
    meta.collection_def["train_op"].node_list.value.append("y")
    try:
        peak, tensors = machine.DeterminePeakMemoryUsage(item.Item(meta))["/CPU:0"]
    finally:
        machine.Shutdown()
    return peak, {f"{node}:{port}" for node, port, *_ in tensors}


@pytest.mark.parametrize("seed", range(60))
def test_it_agrees_with_tensorflow_on_one_device(seed):
    rng = np.random.default_rng(seed)
    module = parse(random_dag(rng, int(rng.integers(4, 25)), plumbing=True))
    ours = only(estimate_classic(module, "y"))
    assert (ours.peak_bytes, live(ours)) == tensorflow_estimate(module)
