"""What stateful kernels and the runtime know of each other.

A resource or variant tensor is a scalar array that boxes a Python object. A reference edge carries a Variable: a
kernel gets and returns one wherever its OpDef declares a reference, and the runtime reads it for other kernels.

Containers keep the very arrays that they are given, and reads hand them back. So an array that any Holder holds must
never be written over. Variables keep read-only arrays of their own.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np
from attrs import define

from ...errors import KernelError
from ...tensors import dims, dtypes
from ...tensors.dims import Shape
from ...tensors.dtypes import Array, DType
from ...tensors.tensor import Tensor
from ...tensors.tensor_type import TensorType

T = TypeVar("T")


class State(Protocol):
    """The runtime as one node sees it. A kernel asks for it with the keyword `state`."""

    @property
    def node_name(self) -> str: ...

    def shared(self, container: str, name: str, create: Callable[[], T]) -> T:
        """The object of this name, made on first use and kept between runs."""
        ...

    def private(self, create: Callable[[], T]) -> T:
        """This node's own object, made on first use and kept between runs."""
        ...

    def call(self, function: str, arguments: Sequence[Array], /) -> list[Array]:
        """Run one of the model's functions. This works after the kernel has returned, too."""
        ...

    def read_asset(self, path: bytes) -> bytes:
        """The contents of one of the model's assets, or of a vocabulary in its folder. Any other path is refused."""
        ...

    def read_checkpoint(self, key: str) -> Tensor:
        """A tensor of the model's checkpoint. Any other key is refused."""
        ...


@runtime_checkable
class Holder(Protocol):
    """An object that keeps tensors alive, so that the runtime can charge for them."""

    def held(self) -> Iterable[Array]: ...


@define(eq=False)
class Variable:
    """A variable of either kind. A write binds a new array to `value`, so whatever was read earlier is a snapshot."""

    name: str
    dtype: DType
    shape: Shape | None
    value: Array | None = None

    def read(self) -> Array:
        if self.value is None:
            raise KernelError(f"the variable {self.name!r} is not initialized; run its initializer first")
        return self.value

    def write(self, fresh: Array) -> None:
        """Take over an array that nothing else refers to."""
        self.value = np.asarray(fresh)
        self.value.flags.writeable = False

    def held(self) -> Iterable[Array]:
        return held_in([self.value])


def box(content: object, dtype: DType) -> Array:
    """A scalar tensor of type RESOURCE or VARIANT."""
    array: Array = np.empty((), dtype)
    array[(dtype.names or "")[0]][()] = content
    return array


def unbox(array: Array) -> Any:
    return array.reshape(-1)[0][0]


def unbox_as(array: Array, kind: type[T]) -> T:
    """What a handle holds, which must be of this class."""
    content = unbox(array) if array.size == 1 and dtypes.is_handle(array.dtype) else None
    if not isinstance(content, kind):
        raise KernelError(f"its input is not a {kind.__name__}")
    return content


def held_in(arrays: Iterable[Array | None]) -> Iterator[Array]:
    """The arrays that are there, and whatever those that are variants hold."""
    for array in arrays:
        if array is not None:
            yield array
            if array.dtype.hasobject and array.dtype == dtypes.VARIANT:
                for content in array["variant"].flat:
                    yield from () if content is None else content.held()


def zeros(shape: tuple[int, ...], dtype: DType) -> Array:
    """Zeros, empty strings, or variants that hold None."""
    if dtype == dtypes.STRING:
        return np.full(shape, b"", object)
    return np.empty(shape, dtype) if dtype.hasobject else np.zeros(shape, dtype)


def zeros_like(array: Array) -> Array:
    """ZerosLike, for any type. A variant's content gives its own zero."""
    result = zeros(array.shape, array.dtype)
    if array.dtype == dtypes.VARIANT:
        for index, content in np.ndenumerate(array["variant"]):
            result["variant"][index] = None if content is None else content.zeros_like()
    return result


def add(a: Array, b: Array) -> Array:
    """The sum of two tensors of one shape and any type. Variants' contents add themselves."""
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        raise KernelError(f"{TensorType(a.dtype, a.shape)} and {TensorType(b.dtype, b.shape)} cannot be added")
    if a.dtype != dtypes.VARIANT:
        return np.asarray(a + b, a.dtype)
    result = zeros(a.shape, a.dtype)
    for index, left in np.ndenumerate(a["variant"]):
        right: Any = b["variant"].item(index)
        result["variant"][index] = right if left is None else left if right is None else left.add(right)
    return result


def scalar(array: Array, what: str) -> Any:
    """The Python value of an input that must be a scalar."""
    if array.ndim:
        raise KernelError(f"{what} must be a scalar, but has the shape {dims.describe(array.shape)}")
    return array.item()


def vector(array: Array, what: str) -> list[Any]:
    """The Python values of an input that must be a vector."""
    if array.ndim != 1:
        raise KernelError(f"{what} must be a vector, but has the shape {dims.describe(array.shape)}")
    return array.tolist()


def check_dtype(found: DType, wanted: DType, what: str) -> None:
    if found != wanted:
        raise KernelError(f"{what} holds {dtypes.name(found)}, not {dtypes.name(wanted)}")


def merged_shape(a: Shape | None, b: Shape | None) -> Shape | None:
    """What two accounts of a container's elements say together."""
    if not dims.compatible(a, b):
        raise KernelError(f"the element shapes {dims.describe(a)} and {dims.describe(b)} do not agree")
    return dims.merge_shapes(a, b)


def content_shape(handle: TensorType) -> Shape | None:
    return None if handle.content is None else handle.content.shape


def scalar_type(*_: object) -> TensorType:
    """The shape rule of an op with one scalar output, whose OpDef gives the type."""
    return TensorType(None, ())
