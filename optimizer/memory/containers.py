"""TensorArrays, stacks, lists and Optionals, with sizes in place of values.

Each function here keeps, shares and lets go of tensors just as the kernel of its op does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from attrs import define, evolve

from ...graph import Node, TensorType
from ...graph.tensors import dims, dtypes
from ...graph.tensors.dims import Shape
from .sized import Container, Sized

MAX_ROWS = 4096  # more are not followed one by one, so that a container's length does not decide the cost
PUSHES = ("StackPushV2", "TensorListPushBack")
Outputs = dict[int, Sized]  # by port; any other output is as its shape rule says


@define
class Access:
    """One execution of a container's op."""

    node: Node
    inputs: Sequence[Sized]
    new: Callable[[int, TensorType], Sized]  # allocates, in the name of the output with this port
    guessed: bool = False  # whether an index, a length or a shape that matters was not known

    def container(self, position: int = 0) -> Container:
        found = self.inputs[position].container
        self.guessed |= found is None
        return found or Container()

    def numbers(self, position: int) -> list[int] | None:
        array = self.inputs[position].type.constant
        return None if array is None else array.reshape(-1).tolist()

    def number(self, position: int, otherwise: int) -> int:
        """An index or a length."""
        found = self.numbers(position)
        if found and found[0] >= 0:
            return found[0]
        self.guessed = True
        return otherwise

    def indices(self, position: int, length: int) -> Sequence[int]:
        """Unknown ones that are as many as the elements name each of them."""
        count = next(iter(self.inputs[position].shape), 1)
        found = self.numbers(position) if count <= MAX_ROWS else None
        self.guessed |= found is None and count != length
        return range(count) if found is None else found

    def shape(self, position: int) -> Shape | None:
        """An element shape that is an input."""
        sizes = self.numbers(position)
        self.guessed |= sizes is None
        if sizes is None or not self.inputs[position].shape:
            return None
        return tuple([None if size < 0 else size for size in sizes])

    def tensor(self, port: int, shape: tuple[int, ...]) -> Sized:
        return self.new(port, TensorType(self.node.outputs[port].dtype, shape))

    def value(self, number: int | Sequence[int]) -> Outputs:
        return {0: self.new(0, TensorType.of_array(np.array(number, self.node.outputs[0].dtype)))}

    def handle(self, container: Container) -> Outputs:
        return {0: Sized(TensorType(self.node.outputs[0].dtype, ()), None, container)}

    def element_shape(self, container: Container, index: int, hint: Shape | None = None) -> tuple[int, ...]:
        """The shape of an element, which may not have been set."""
        if item := container.items.get(index):
            return item.shape
        declared = dims.merge_shapes(container.shape, hint) if dims.compatible(container.shape, hint) else None
        for shape in (container.shapes.get(index), dims.static(declared), container.latest):
            if shape is not None:
                return shape
        self.guessed = True
        return tuple([dims.known(size) or 1 for size in declared or ()])


def rule_for(node: Node, inputs: Sequence[Sized]) -> Callable[[Access], Outputs] | None:
    if node.op in ("ZerosLike", "AddN") and inputs[0].type.dtype != dtypes.VARIANT:
        return None
    return _RULES.get(node.op)


def _put(container: Container, index: int, item: Sized) -> Container:
    container.items[index], container.latest = item, item.shape
    container.length = max(container.length, index + 1)
    return container


def _copy(container: Container) -> Container:
    """A list is a value, so an op that changes one makes another."""
    return evolve(container, items=dict(container.items))


def _put_whole(access: Access, container: Container, tensor: Sized, count: int) -> Container:
    """In place of too many rows, or of unknown pieces: a copy that lasts as long as the container."""
    access.guessed = True
    container.whole, container.latest = access.new(0, tensor.type.plain()), tensor.shape[1:]
    container.length = max(container.length, count)
    return container


def _pieces(access: Access, container: Container, tensor: Sized, lengths: int) -> list[TensorType]:
    """The types of a split tensor's pieces. If their sizes are unknown there are none, and it is stored whole."""
    count, rest = next(iter(access.inputs[lengths].shape), 1), tensor.shape[1:]
    sizes = access.numbers(lengths) if count <= MAX_ROWS else None
    if sizes is None:
        _put_whole(access, container, tensor, count).latest = (sum(tensor.shape[:1]) // max(count, 1), *rest)
    return [TensorType(tensor.type.dtype, (max(size, 0), *rest)) for size in sizes or ()]


def _stacked(access: Access, container: Container, indices: Sequence[int], hint: Shape | None) -> Outputs:
    shape = access.element_shape(container, indices[0] if indices else -1, hint)
    return {0: access.tensor(0, (len(indices), *shape))}


def _concatenated(access: Access, container: Container, hint: Shape | None) -> Outputs:
    first = access.element_shape(container, 0, hint)
    if container.length > MAX_ROWS:
        access.guessed = True
        rows, lengths = container.length * sum(first[:1]), access.tensor(1, (container.length,))
    else:
        access.guessed |= len(container.items) < container.length and not container.shapes
        sizes = [sum(access.element_shape(container, index, hint)[:1]) for index in range(container.length)]
        rows, lengths = sum(sizes), access.new(1, TensorType.of_array(np.array(sizes, np.int64)))
    return {0: access.tensor(0, (rows, *first[1:])), 1: lengths}


def _length(access: Access) -> Outputs:
    return access.value(min(access.container().length, 2**31 - 1))


def _new_array(access: Access) -> Outputs:
    attrs = access.node.attrs
    return access.handle(Container(attrs["element_shape"], access.number(0, 0), clears=attrs["clear_after_read"]))


def _gradient(access: Access) -> Outputs:
    array, source = access.container(), access.node.attrs["source"]
    if source not in array.gradients:
        prefix = tuple(access.numbers(2) or ()) if len(access.inputs) > 2 else ()
        access.guessed |= len(access.inputs) > 2 and access.numbers(2) is None
        array.gradients[source] = Container(
            None if array.shape is None else prefix + array.shape,
            array.length,
            latest=None if array.latest is None else prefix + array.latest,
            shapes={index: prefix + shape for index, shape in array.shapes.items()},
            clears=True,
        )
    return access.handle(array.gradients[source])


def _write_element(array: Container, index: int, item: Sized) -> None:
    _put(array, index, item).shapes[index] = item.shape


def _write(access: Access) -> Outputs:
    array, item = access.container(), access.inputs[2]
    index = access.number(1, len(array.shapes))
    is_sum = index in array.shapes  # only a gradient takes a second write
    _write_element(array, index, access.new(0, item.type.plain()) if is_sum else item)
    return {}


def _scatter(access: Access) -> Outputs:
    array, tensor = access.container(), access.inputs[2]
    indices, row = access.indices(1, array.length), TensorType(tensor.type.dtype, tensor.shape[1:])
    if len(indices) > MAX_ROWS:
        _put_whole(access, array, tensor, len(indices))
        return {}
    for index in indices:
        _write_element(array, index, access.new(0, row))
    return {}


def _split(access: Access) -> Outputs:
    array = access.container()
    for index, piece in enumerate(_pieces(access, array, access.inputs[1], 2)):
        _write_element(array, index, access.new(0, piece))
    return {}


def _was_read(array: Container, indices: Iterable[int]) -> None:
    for index in indices if array.clears else ():
        array.items.pop(index, None)


def _item(access: Access, container: Container, index: int, port: int, hint: Shape | None = None) -> Outputs:
    return {port: container.items.get(index) or access.tensor(port, access.element_shape(container, index, hint))}


def _read(access: Access) -> Outputs:
    array = access.container()
    index = access.number(1, next(iter(array.items), 0))
    outputs = _item(access, array, index, 0)
    array.shapes[index] = outputs[0].shape
    _was_read(array, [index])
    return outputs


def _gather(access: Access) -> Outputs:
    array = access.container()
    indices = access.indices(1, array.length)
    outputs = _stacked(access, array, indices, access.node.attrs["element_shape"])
    _was_read(array, indices if len(indices) <= MAX_ROWS else list(array.items))
    return outputs


def _concat(access: Access) -> Outputs:
    array, rest = access.container(), access.node.attrs["element_shape_except0"]
    outputs = _concatenated(access, array, None if rest is None else (None, *rest))
    _was_read(array, list(array.items))
    return outputs


def _close(access: Access) -> Outputs:
    container = access.container()
    container.items, container.whole = {}, None
    return {}


def _push(access: Access) -> Outputs:
    stack = access.container()
    _put(stack, stack.length, access.inputs[1])
    return {}


def _popped(access: Access, container: Container, port: int, hint: Shape | None = None) -> Outputs:
    access.guessed |= not container.length
    container.length = max(container.length - 1, 0)
    outputs = _item(access, container, container.length, port, hint)
    container.items.pop(container.length, None)
    return outputs


def _pop_back(access: Access) -> Outputs:
    rest = _copy(access.container())
    return access.handle(rest) | _popped(access, rest, 1, access.shape(1))


def _push_back(access: Access) -> Outputs:
    source = access.container()
    return access.handle(_put(_copy(source), source.length, access.inputs[1]))


def _get_item(access: Access) -> Outputs:
    source = access.container()
    index = access.number(1, next(iter(source.items), 0))
    return _item(access, source, index, 0, None if index in source.items else access.shape(2))


def _set_item(access: Access) -> Outputs:
    source = access.container()
    return access.handle(_put(_copy(source), access.number(1, len(source.items)), access.inputs[2]))


def _with_rows(access: Access, target: Container, tensor: Sized, indices: Sequence[int]) -> Outputs:
    """Put a tensor's rows into the container at these indices, as views of one copy."""
    if len(indices) > MAX_ROWS:
        return access.handle(_put_whole(access, target, tensor, len(indices)))
    row = Sized(TensorType(tensor.type.dtype, tensor.shape[1:]), access.new(0, tensor.type.plain()).buffer)
    for index in indices:
        _put(target, index, row)
    return access.handle(target)


def _from_tensor(access: Access) -> Outputs:
    tensor = access.inputs[0]
    return _with_rows(access, Container(access.shape(1)), tensor, range(sum(tensor.shape[:1])))


def _list_scatter(access: Access) -> Outputs:
    length = access.number(3, 0) if len(access.inputs) > 3 and access.numbers(3) != [-1] else 0
    return _with_rows(access, Container(access.shape(2), length), access.inputs[0], access.indices(1, length))


def _scatter_into(access: Access) -> Outputs:
    target = _copy(access.container())
    return _with_rows(access, target, access.inputs[1], access.indices(2, target.length))


def _list_split(access: Access) -> Outputs:
    target = Container(access.shape(1))
    for index, piece in enumerate(_pieces(access, target, access.inputs[0], 2)):
        _put(target, index, access.new(0, piece))
    return access.handle(target)


def _resize(access: Access) -> Outputs:
    source = access.container()
    length = access.number(1, source.length)
    items = {index: item for index, item in source.items.items() if index < length}
    return access.handle(evolve(source, length=length, items=items))


def _list_stack(access: Access) -> Outputs:
    source = access.container()
    return _stacked(access, source, range(source.length), access.shape(1))


def _list_gather(access: Access) -> Outputs:
    source = access.container()
    return _stacked(access, source, access.indices(1, source.length), access.shape(2))


def _element_shape(access: Access) -> Outputs:
    shape = access.container().shape
    return access.value(-1 if shape is None else [size if isinstance(size, int) else -1 for size in shape])


def _optional(access: Access) -> Outputs:
    return access.handle(Container(None, len(access.inputs), dict(enumerate(access.inputs))))


def _optional_value(access: Access) -> Outputs:
    return dict(access.container().items)


def _another(access: Access, item: Sized) -> Sized:
    """A tensor like this one, in a buffer of its own. What a list in a list holds is not followed."""
    access.guessed |= item.container is not None
    return item if item.container else access.new(0, item.type.plain())


def _zeros_like(access: Access) -> Outputs:
    source = access.container()
    return access.handle(evolve(source, items={at: _another(access, item) for at, item in source.items.items()}))


def _add(access: Access) -> Outputs:
    """An element that only one of them has set is shared."""
    terms = [access.container(position) for position in range(len(access.inputs))]
    total = evolve(terms[0], items={})
    for index in sorted({index for term in terms for index in term.items}):
        first, *others = (term.items[index] for term in terms if index in term.items)
        _put(total, index, _another(access, first) if others else first)
    return access.handle(total)


_RULES: dict[str, Callable[[Access], Outputs]] = {
    "TensorArrayV3": _new_array,
    "TensorArrayGradV3": _gradient,
    "TensorArrayGradWithShape": _gradient,
    "TensorArrayWriteV3": _write,
    "TensorArrayScatterV3": _scatter,
    "TensorArraySplitV3": _split,
    "TensorArrayReadV3": _read,
    "TensorArrayGatherV3": _gather,
    "TensorArrayConcatV3": _concat,
    "TensorArraySizeV3": _length,
    "TensorArrayCloseV3": _close,
    "StackV2": lambda access: access.handle(Container()),
    "StackPushV2": _push,
    "StackPopV2": lambda access: _popped(access, access.container(), 0),
    "StackCloseV2": _close,
    "EmptyTensorList": lambda access: access.handle(Container(access.shape(0))),
    "TensorListReserve": lambda access: access.handle(Container(access.shape(0), access.number(1, 0))),
    "TensorListFromTensor": _from_tensor,
    "TensorListPushBack": _push_back,
    "TensorListPopBack": _pop_back,
    "TensorListGetItem": _get_item,
    "TensorListSetItem": _set_item,
    "TensorListResize": _resize,
    "TensorListLength": _length,
    "TensorListElementShape": _element_shape,
    "TensorListStack": _list_stack,
    "TensorListGather": _list_gather,
    "TensorListScatter": _list_scatter,
    "TensorListScatterV2": _list_scatter,
    "TensorListScatterIntoExistingList": _scatter_into,
    "TensorListSplit": _list_split,
    "TensorListConcat": lambda access: _concatenated(access, access.container(), access.node.attrs["element_shape"]),
    "TensorListConcatV2": lambda access: _concatenated(access, access.container(), access.shape(1)),
    "OptionalNone": _optional,
    "OptionalFromValue": _optional,
    "OptionalHasValue": lambda access: access.value(access.container().length > 0),
    "OptionalGetValue": _optional_value,
    "ZerosLike": _zeros_like,
    "AddN": _add,
}
