"""The exact memory estimator. It walks the executor's own plan with sizes, and so runs no kernel on a real tensor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...graph import Module
from ..runtime.devices.placement import DeviceList, Devices
from ..runtime.planning.planner import Planner
from ..runtime.planning.prune import Selection
from ..runtime.planning.schedule import Order
from .estimate import Assumption, DeviceEstimate, Estimate, bytes_by_step
from .query import UNKNOWN_FEED, Feed, Query
from .size_interpreter import Walk


def estimate_exact(
    module: Module,
    fetches: str | Sequence[str] = (),
    feeds: Mapping[str, Feed] | None = None,
    *,
    targets: str | Sequence[str] = (),
    devices: DeviceList = None,
    file_order: bool = True,
) -> Estimate:
    """The memory that `Executor(module, devices=devices).run(fetches, feeds, targets=targets)` would take.

    With no fetch or target, the model's default outputs count. A placeholder that `feeds` leaves out has its declared
    shape. An array's values may settle branches and sizes that its shape would not. `file_order` walks the graph a
    second time, for the peak of the file's own order.
    """
    query, available = Query.of(module, fetches, feeds or {}, targets), Devices(devices)
    types, unsettled = query.types, query.unsettled
    selection = Selection.of(module.graph, types, query.fetches, query.targets)

    def walked(order: Order) -> Walk:
        planner = Planner(module, available, order=order)
        walk = Walk(planner, types)
        for name in unsettled:
            walk.assume(UNKNOWN_FEED, name)
        walk.through(planner.plan(selection, list(types.values())))
        return walk

    walk, as_filed = walked(Order.LEAN), walked(Order.FILE) if file_order else None
    return Estimate(
        "exact",
        _device_estimates(walk, as_filed),
        walk.steps,
        {op: count for op, count in walk.flops.most_common() if count},
        [Assumption(text, list(blamed)) for text, blamed in walk.assumptions.items()],
        query.shapes,
        unsettled,
    )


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
