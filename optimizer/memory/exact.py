"""The exact memory estimator. It walks the executor's own plan with sizes, and then TensorFlow's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from attrs import evolve

from ...graph import Module
from ..runtime.devices.placement import DeviceList, Devices
from ..runtime.planning.planner import Planner
from ..runtime.planning.prune import Selection
from ..runtime.planning.schedule import Order
from .estimate import Assumption, DeviceEstimate, Estimate, bytes_by_step
from .observation import observe
from .query import UNKNOWN_FEED, Feed, Query
from .size_interpreter import Observed, Walk, walk_through
from .tensorflow import TensorFlowWalk


def estimate_exact(
    module: Module,
    fetches: str | Sequence[str] = (),
    feeds: Mapping[str, Feed] | None = None,
    *,
    targets: str | Sequence[str] = (),
    devices: DeviceList = None,
    file_order: bool = True,
    executor: bool = True,
    any_machine: bool = False,
) -> Estimate:
    """The memory that `Executor(module, devices=devices).run(fetches, feeds, targets=targets)` would take.

    With no fetch or target, the model's default outputs count. A placeholder that `feeds` leaves out has its declared
    shape. If every feed is an array, what depends on data is found by running the model. `file_order` walks the graph
    once more, for the peak of the file's own order. Without `executor`, the result is TensorFlow's estimate alone.
    With `any_machine`, that is for the number of cores on which its kernels take the most.
    """
    query, available = Query.of(module, fetches, feeds or {}, targets), Devices(devices)
    types, unsettled = query.types, query.unsettled
    selection = Selection.of(module.graph, types, query.fetches, query.targets)

    def begun(order: Order, observed: Observed | None) -> Walk:
        if order is Order.TENSORFLOW:
            walk = TensorFlowWalk(module, available, types, observed, any_machine=any_machine)
        else:
            walk = Walk(Planner(module, available, order=order), types, observed)
        for name in unsettled:
            walk.assume(UNKNOWN_FEED, name)
        return walk

    def walked(order: Order, observed: Observed | None) -> Walk:
        return walk_through(selection, lambda: begun(order, observed))

    def estimated(walk: Walk, as_filed: Walk | None = None, tensorflow: Estimate | None = None) -> Estimate:
        flops = {op: count for op, count in walk.flops.most_common() if count}
        assumptions = [Assumption(text, list(blamed)) for text, blamed in walk.assumptions.items()]
        devices = _device_estimates(walk, as_filed)
        found = Estimate("exact", devices, walk.steps, flops, assumptions, query.shapes, unsettled)
        return evolve(found, tensorflow=tensorflow, observed=observed is not None)

    walk = walked(Order.TENSORFLOW, None)
    if observed := observe(module, walk, types, query.fetches, query.targets):
        walk = walked(Order.TENSORFLOW, observed)
    if not executor:
        return estimated(walk)
    as_filed = walked(Order.FILE, observed) if file_order else None
    return estimated(walked(Order.LEAN, observed), as_filed, estimated(walk))


def _device_estimates(walk: Walk, as_filed: Walk | None) -> dict[str, DeviceEstimate]:
    return {
        device.name: DeviceEstimate(
            timeline,
            bytes_by_step(timeline, len(walk.steps)),
            sum(size for home, size in walk.persistent.values() if home is device),
            max(bytes_by_step(as_filed.timelines[device], len(as_filed.steps))) if as_filed else None,
        )
        for device, timeline in walk.timelines.items()
    }
