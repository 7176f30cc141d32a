"""Where an input goes, followed into function calls, since what reads a value tells what it should hold."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...graph import Node, Value
from ...graph.ir.node import BRANCHINGS, CALLS, ENTERS, MERGES, SWITCHES, WHILES

_COPIES = frozenset({"Identity", "EnsureShape", "StopGradient", "Snapshot", *ENTERS, *SWITCHES})
# The first output of these holds elements of the first input.
_CARRIERS = _COPIES | {
    *("Reshape", "Cast", "ExpandDims", "Squeeze", "StridedSlice", "Slice", "Transpose", "Tile", "Pad", "ReverseV2"),
    *("Gather", "GatherV2", "GatherNd", "Unique", "StringLower", "StringStrip", "StaticRegexReplace"),
    *("TensorListFromTensor", "TensorListGetItem"),
}
_JOINS = frozenset({"ConcatV2", "Pack", *MERGES})
_CALLS = frozenset({*CALLS, *WHILES})
# For these, an input and the output that holds its elements.
_PORTS = {
    "StringSplit": (0, 1),
    "StringSplitV2": (0, 1),
    "SparseFillEmptyRows": (1, 1),
    "SparseReorder": (1, 1),
    "SparseToDense": (2, 0),
    "RaggedTensorToTensor": (1, 0),
    "PlaceholderWithDefault": (0, 0),
    "TensorArrayScatterV3": (2, 0),  # the flow stands for the array's elements
    "TensorArrayReadV3": (2, 0),
}


class CallSite(NamedTuple):
    """A value, and the calls through which its function was entered."""

    value: Value
    calls: tuple[Node, ...] = ()

    def origin(self) -> CallSite:
        """What it is a copy of, which may be in a caller."""
        value, calls = self
        while True:
            if value.op in _COPIES:
                value = value.inputs[0]
            elif value.op == "IdentityN":
                value = value.inputs[value.index]
            elif value.op == "_Arg" and calls:
                value, calls = calls[-1].inputs[_position(value.node, calls[-1])], calls[:-1]
            else:
                return CallSite(value, calls)


class Reading(NamedTuple):
    node: Node
    position: int
    calls: tuple[Node, ...]

    @property
    def argument(self) -> str:
        """The name that the op's signature gives this input."""
        names = input_names(self.node)
        return names[self.position] if self.position < len(names) else ""

    def operand(self, position: int) -> CallSite:
        return CallSite(self.node.inputs[position], self.calls).origin()


def input_names(node: Node) -> list[str]:
    signature = node.info.op_def
    return [argument.name for argument in signature.input_arguments(node.attrs)] if signature else []


def readings(start: CallSite) -> list[Reading]:
    """All that read the value's elements, however those are rearranged on the way."""
    found: list[Reading] = []
    pending, seen = [start], {(start.value, start.calls[-1:])}
    while pending:
        value, calls = pending.pop()
        for node, position in value.uses:
            found.append(Reading(node, position, calls))
            for site in _onward(found[-1]):
                if (key := (site.value, site.calls[-1:])) not in seen:
                    seen.add(key)
                    pending.append(site)
    return found


def _onward(reading: Reading) -> Iterator[CallSite]:
    node, position, calls = reading
    functions = node.graph.module.functions
    if node.op in _CARRIERS and position == 0:
        yield from (CallSite(value, calls) for value in node.outputs[: None if node.op in SWITCHES else 1])
    elif node.op in _JOINS:
        yield CallSite(node.outputs[0], calls)
    elif node.op in ("Unpack", "Split"):
        yield from (CallSite(value, calls) for value in node.outputs if position == len(node.inputs) - 1)
    elif node.op == "IdentityN":
        yield CallSite(node.outputs[position], calls)
    elif node.op in _PORTS and _PORTS[node.op][0] == position:
        yield CallSite(node.outputs[_PORTS[node.op][1]], calls)
    elif node.op == "_Retval" and calls and node.attrs["index"] < len(calls[-1].outputs):
        yield CallSite(calls[-1].outputs[node.attrs["index"]], calls[:-1])
    elif node.op in _CALLS or node.op in BRANCHINGS or node.op in functions:
        for function in (functions[name] for name in node.callees() if name in functions):
            for argument in function.arguments if function.body is not None else ():
                if _position(argument, node) == position:
                    yield CallSite(argument.outputs[0], (*calls, node))


def _position(argument: Node, call: Node) -> int:
    """Which of the call's inputs it gets. A conditional's first input is no argument."""
    return argument.attrs["index"] + (call.op in BRANCHINGS)
