"""What stateful kernels and the runtime know of each other.

A resource or variant tensor is a scalar array that boxes a Python object. A reference edge carries a Variable: a
kernel gets and returns one wherever its signature declares a reference, and the runtime reads it for other kernels.
"""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np
from attrs import define

from ..dims import Shape
from ..dtypes import Array, DType
from ..errors import KernelError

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

    def read_asset(self, path: bytes) -> bytes:
        """The contents of one of the model's assets. Any other path is refused."""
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
            raise KernelError(f"the variable {self.name!r} is not initialized")
        return self.value

    def held(self) -> Iterable[Array]:
        return () if self.value is None else (self.value,)


def box(content: object, dtype: DType) -> Array:
    """A scalar tensor of type RESOURCE or VARIANT."""
    array: Array = np.empty((), dtype)
    array[(dtype.names or "")[0]][()] = content
    return array


def unbox(array: Array) -> Any:
    return array.reshape(-1)[0][0]
