"""Giving a tensor list the static element shape that all the writes to it have."""

from __future__ import annotations

from ... import Builder, Node, TensorType, Value, rule
from ...analysis import WHILES, Types
from ...tensors import dims
from ..common.operands import integers
from .lowering import vector

Shape = tuple[int, ...]

# These hand their first input on; a Merge, any input.
FORWARDING = frozenset({"Identity", "Enter", "Exit", "Switch", "Merge", "NextIteration"})
_WRITERS = {"TensorListSetItem": 2, "TensorListPushBack": 1}  # the position of the element
_READERS = {"TensorListGetItem": 2, "TensorListGather": 2, "TensorListStack": 1}  # that of the element shape


def forwarded(node: Node) -> tuple[Value, ...]:
    return node.outputs if node.op == "Switch" else node.outputs[:1]


@rule("TensorListReserve", "EmptyTensorList", "TensorListFromTensor")
def declare_element_shape(node: Node, new: Builder) -> Value | None:
    """A list that is only ever given elements of one shape may as well demand it."""
    filled = node.op == "TensorListFromTensor"
    declared, other = reversed(node.inputs) if filled else node.inputs
    if is_static(declared):
        return None
    walk = _Walk()
    if filled:
        walk.write(other.shape[1:] if other.shape else None)
    walk.follow(node.outputs[0], node.graph.types)
    if walk.lost or len(walk.written) != 1:
        return None
    [shape] = walk.written
    if not all(_allows(stated, shape) for stated in (declared.type, *walk.expected)):
        return None
    return new.like(node, other, vector(new, shape)) if filled else new.like(node, vector(new, shape), other)


@rule(*_READERS)
def repeat_element_shape(node: Node, new: Builder) -> Value | None:
    """A read states the shape that its list demands. TFLite's converter fails where the two differ."""
    *operands, stated = node.inputs
    content = operands[0].type.content
    shape = content.static_shape if content else None
    if shape is None or is_static(stated) or not _allows(stated.type, shape):
        return None
    return new.like(node, *operands, vector(new, shape))


def is_static(element_shape: Value) -> bool:
    sizes = integers(element_shape)
    return sizes is not None and min(sizes, default=0) >= 0


def _allows(stated: TensorType, shape: Shape) -> bool:
    """Whether an `element_shape` input agrees, as far as it is known."""
    if stated.rank != 1 or stated.elements is None:
        return True
    sizes = stated.elements
    if len(sizes) != len(shape):
        return False
    return all(not isinstance(size, int) or size in (-1, own) for size, own in zip(sizes, shape, strict=True))


class _Walk:
    """All that happens to a list. It is `lost` if it goes out of sight, or meets an element of unknown shape."""

    def __init__(self) -> None:
        self.written: set[Shape] = set()
        self.expected: list[TensorType] = []
        self.lost = False
        self._pending: list[tuple[Value, Types, int | None]] = []

    def write(self, shape: dims.Shape | None) -> None:
        sizes = dims.static(shape)
        self.lost |= sizes is None
        self.written.add(sizes or ())

    def follow(self, start: Value, types: Types) -> None:
        # The number is that of the loop variable which holds the list, in the body of a While.
        self._pending.append((start, types, None))
        seen: set[tuple[Value, Types]] = set()
        entered: set[tuple[Node, int]] = set()
        while self._pending and not self.lost:
            value, types, variable = self._pending.pop()
            if (value, types) in seen:
                continue
            seen.add((value, types))
            self.lost |= value.fed or (value.fetched and not value.node.graph.name)
            for reader, position in value.uses:
                if reader.op not in WHILES:
                    self._visit(reader, position, types, variable)
                elif (reader, position) in entered:  # by way of a shared or recursive function
                    self.lost = True
                else:
                    entered.add((reader, position))
                    self._enter_loop(reader, position, types)
                    self._pending.append((reader.outputs[position], types, variable))

    def _visit(self, reader: Node, position: int, types: Types, variable: int | None) -> None:
        onward: tuple[Value, ...] = ()
        if reader.op in FORWARDING:
            onward = forwarded(reader)
        elif reader.op in _WRITERS and position == 0:
            self.write(types.of(reader.inputs[_WRITERS[reader.op]]).shape)
            onward = reader.outputs
        elif reader.op in _READERS:
            self.expected.append(types.of(reader.inputs[_READERS[reader.op]]))
        elif reader.op == "_Retval":
            self.lost |= reader.attrs["index"] != variable
        else:
            self.lost |= reader.op != "TensorListLength"
        self._pending += [(value, types, variable) for value in onward]

    def _enter_loop(self, loop: Node, position: int, types: Types) -> None:
        # A While's output has the type that its variable has in every iteration.
        state = [types.of(value) for value in loop.outputs]
        for name in ("cond", "body"):
            function = loop.graph.module.functions.get(loop.attrs[name].name)
            body = function.body if function else None
            if function is None or body is None or len(function.arguments) != len(state):
                self.lost = True
                return
            arguments = [argument.outputs[0] for argument in function.arguments]
            self._pending.append((arguments[position], Types(body, dict(zip(arguments, state, strict=True))), position))
