"""The cost model: what each node took in the runs that were measured."""

from __future__ import annotations

from typing import Any, TypeAlias

from attrs import Factory, define

from ....graph import Node
from ....graph.proto import schema
from ....graph.tensors import dtypes
from ....graph.tensors.dtypes import DType


@define
class OutputCost:
    size: int = 0  # the largest seen, in bytes
    shape: tuple[int, ...] | None = None  # at that time
    dtype: DType | None = None
    allocation_id: int = -1  # the latest; 0 for a tensor without a buffer
    alias_input_port: int = -1


@define
class NodeCost:
    node: Node
    scope: str  # the calls that led to it
    outputs: list[OutputCost]
    executions: int = 0
    total_microseconds: int = 0
    longest_microseconds: int = 0
    temporary_bytes: int = 0
    persistent_bytes: int = 0
    allocated_bytes: int = 0  # the most that one execution was charged


CostModel: TypeAlias = dict[str, NodeCost]  # one device's, by node name


@define
class Costs:
    models: dict[str, CostModel] = Factory(dict[str, CostModel])

    def of(self, device: str, scope: str, node: Node) -> NodeCost:
        model, name = self.models.setdefault(device, {}), scope + node.name
        if name not in model or len(model[name].outputs) != len(node.outputs):
            model[name] = NodeCost(node, scope, [OutputCost() for _ in node.outputs])
        return model[name]

    def graph(self) -> schema.Message:
        """The costs as a CostGraphDef. Edges from nodes that never ran, fed ones among them, are left out."""
        rows = [(device, name, cost) for device, model in self.models.items() for name, cost in model.items()]
        ids = {name: number for number, (_, name, _) in enumerate(rows)}
        proto = schema.message("CostGraphDef")()
        for number, (device, name, cost) in enumerate(rows):
            entry = proto.node.add(name=name, device=device, id=number, compute_cost=cost.longest_microseconds)
            entry.temporary_memory_size, entry.persistent_memory_size = cost.temporary_bytes, cost.persistent_bytes
            for value in cost.node.inputs:
                if (source := ids.get(cost.scope + value.node.name)) is not None:
                    entry.input_info.add(preceding_node=source, preceding_port=value.index)
            controls = (cost.scope + source.name for source in cost.node.controls)
            entry.control_input.extend(ids[source] for source in controls if source in ids)
            for output in cost.outputs:
                _describe(entry.output_info.add(), output)
        return proto


def as_json(models: dict[str, CostModel]) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "op": cost.node.op,
            "device": device,
            "executions": cost.executions,
            "total_microseconds": cost.total_microseconds,
            "longest_microseconds": cost.longest_microseconds,
            "allocated_bytes": cost.allocated_bytes,
            "temporary_bytes": cost.temporary_bytes,
            "persistent_bytes": cost.persistent_bytes,
            "outputs": [
                {"bytes": o.size, "shape": o.shape, "dtype": dtypes.name(o.dtype), "allocation_id": o.allocation_id}
                for o in cost.outputs
            ],
        }
        for device, model in models.items()
        for name, cost in model.items()
    ]


def _describe(info: schema.Message, output: OutputCost) -> None:
    info.size, info.alias_input_port = output.size, output.alias_input_port
    info.shape.unknown_rank = output.shape is None
    for size in output.shape or ():
        info.shape.dim.add(size=size)
    if output.dtype is not None:
        info.dtype = dtypes.to_number(output.dtype)
