from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import regraft
from regraft import Error
from regraft.optimizer.runtime.devices.allocators import (
    Allocator,
    Block,
    CpuAllocator,
    GpuAllocator,
    Statistics,
    TrackingAllocator,
)
from support.graphs import parse


class Exact(Allocator):
    tracks_sizes = True

    def __init__(self, full=False):
        self.name, self.statistics, self.full, self.sizes, self.freed = "exact", Statistics(), full, {}, []

    def allocate(self, alignment, size):
        if self.full:
            return None
        handle = object()
        self.sizes[handle] = size
        return handle

    def free(self, handle):
        self.freed.append(handle)

    def block(self, handle):
        return Block(self.sizes[handle], self.sizes[handle], 0)


def recorded(tracker):
    return [record.bytes for record in tracker.records()]


@pytest.mark.parametrize(
    ("inner", "local", "requests", "sizes", "records"),
    [
        (CpuAllocator, False, (4, 12), (16, 0, 0), [4, 12]),
        (CpuAllocator, True, (4, 12), (16, 12, 12), [4, -4, 12, -12]),
        (Exact, False, (12, 4), (16, 12, 4), [12, -12, 4, -4]),
    ],
    ids=["partial", "local", "delegated"],
)
def test_the_three_modes(inner, local, requests, sizes, records):
    tracker = TrackingAllocator(inner(), local)
    tracker.free(tracker.allocate(4, requests[0]))
    second = tracker.allocate(4, requests[1])
    assert tracker.sizes() == sizes
    assert tracker.tracks_sizes == (local or inner is Exact)
    tracker.free(second)
    assert recorded(tracker) == records
    times = [record.microseconds for record in tracker.records()]
    assert times == sorted(times)


def test_local_ids_count_up_and_are_never_reused():
    tracker = TrackingAllocator(CpuAllocator(), True)
    first = tracker.allocate(4, 4)
    assert tracker.block(first) == (4, 4, 1)
    tracker.free(first)
    assert tracker.block(tracker.allocate(4, 12)) == (12, 12, 2)
    assert tracker.block(first) == (0, 0, 0)


def test_local_mode_charges_the_true_size_where_it_is_known():
    class Padding(CpuAllocator):
        def true_size(self, handle):
            return 16

    tracker = TrackingAllocator(Padding(), True)
    assert tracker.block(tracker.allocate(4, 4)) == (4, 16, 1)
    assert tracker.sizes() == (16, 16, 16)


def test_partial_mode_cannot_tell_sizes():
    tracker = TrackingAllocator(CpuAllocator(), False)
    with pytest.raises(Error, match="does not track sizes"):
        tracker.block(tracker.allocate(4, 4))


def test_out_of_memory_and_freeing_null_change_nothing():
    inner = Exact(full=True)
    tracker = TrackingAllocator(inner, False)
    assert tracker.allocate(4, 12) is None
    tracker.free(None)
    assert (tracker.sizes(), tracker.records(), inner.freed) == ((0, 0, 0), [], [])


def test_a_strange_handle_is_passed_on():
    inner = Exact()
    earlier, tracker = inner.allocate(4, 8), TrackingAllocator(inner, True)
    tracker.free(earlier)
    assert (tracker.sizes(), tracker.records(), inner.freed) == ((0, 0, 0), [], [earlier])
    assert (tracker.name, tracker.statistics) == (inner.name, inner.statistics)


def test_taking_the_records_ends_allocating_but_not_freeing():
    tracker = TrackingAllocator(CpuAllocator(), True)
    handle = tracker.allocate(4, 8)
    assert [record.bytes for record in tracker.take_records()] == [8]
    tracker.free(handle)
    assert tracker.sizes() == (8, 8, 0)
    with pytest.raises(Error, match="taken"):
        tracker.allocate(4, 8)


def test_threads_share_a_tracker():
    tracker = TrackingAllocator(CpuAllocator(), True)
    with ThreadPoolExecutor(4) as pool:
        handles = list(pool.map(lambda _: tracker.allocate(4, 2), range(1000)))
        assert sorted(tracker.block(handle).id for handle in handles) == list(range(1, 1001))
        list(pool.map(tracker.free, handles))
    assert tracker.sizes() == (2000, 2000, 0)


@pytest.mark.parametrize(("requested", "allocated"), [(1, 256), (256, 256), (480, 512), (513, 768)])
def test_a_gpu_rounds_up(requested, allocated):
    gpu = GpuAllocator()
    assert gpu.block(gpu.allocate(64, requested))[:2] == (requested, allocated)


CHAIN = (
    "x = Placeholder() : f32[?]\nbig = Tile(x, [4])\ns = Sum(big, [0])\nw = Const(random:f32[100], ^s)\ny = Mul(s, w)"
)


def test_past_its_limit_a_device_names_the_node_and_the_largest_tensors():
    executor = regraft.Executor(parse(CHAIN), devices=regraft.Device("/CPU:0", memory_limit="4KiB"))
    with pytest.raises(regraft.OutOfMemoryError, match=r"'big' asks for 8,000 bytes.*'x' \(2,000 bytes") as caught:
        executor.run("y", {"x": np.ones(500)})
    assert (caught.value.node, caught.value.requested_bytes, caught.value.largest["x"]) == ("big", 8000, 2000)
    # Neither the error's traceback nor the results that the caller keeps count against later runs.
    kept = [executor.run(["big"], {"x": np.ones(150)}) for _ in range(3)]
    assert [outputs.measurement for outputs in kept] == [None] * 3
    assert not executor.cost_models


@pytest.mark.parametrize("name", ["/CPU:0", "/GPU:0"])
def test_a_model_runs_in_the_estimated_memory_and_in_no_less(name):
    module, feeds = parse(CHAIN), {"x": np.ones(500, np.float32)}
    estimate = regraft.estimate_memory(module, "y", inputs=feeds, devices=[regraft.Device(name)])
    needed = estimate.peak_bytes + estimate.persistent_bytes
    executor = regraft.Executor(module, devices=[regraft.Device(name, memory_limit=needed)])
    assert executor.run("y", feeds).tolist() == executor.run("y", feeds).tolist()
    with pytest.raises(regraft.OutOfMemoryError):
        regraft.Executor(module, devices=[regraft.Device(name, memory_limit=needed - 1)]).run("y", feeds)


def test_a_devices_allocator_sees_its_runs_and_no_others():
    tracker, module = regraft.TrackingAllocator(), parse("x = Placeholder() : f32[4]\ny = Neg(x)")
    regraft.Executor(module, devices=regraft.Device("/CPU:0", allocator=tracker)).run("y", {"x": np.ones(4)})
    regraft.Executor(module).run(["y"], {"x": np.ones(4)}, measure=True)
    assert tracker.sizes() == (32, 32, 0)
    with pytest.raises(regraft.OutOfMemoryError, match="'exact' refuses"):
        regraft.Executor(module, devices=regraft.Device("/CPU:0", allocator=Exact(True))).run("y", {"x": np.ones(4)})


@pytest.mark.parametrize("given", [{"memory_limit": -1}, {"memory_limit": "lots"}, {"allocator": object()}])
def test_a_bad_device_is_refused(given):
    with pytest.raises(Error):
        regraft.Device("/CPU:0", **given)
