"""What an executor keeps between runs: variables, tables, random generators and decoded constants."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
from attrs import frozen

from ...graph import Module, Node
from ...graph.errors import KernelError
from ...graph.ops.common.resources import Variable
from ...graph.proto.wire import LARGE_BYTES
from ...graph.tensors.dtypes import Array
from ...graph.tensors.tensor import Tensor
from .profiling.ledger import owner

K = TypeVar("K")
T = TypeVar("T")
# For comparing two runs, an op without a seed is given this one. Each call then draws as an inlined copy would.
STAND_IN_SEED = 0x5EED_5EED_5EED_5EED


class Store:
    """An executor's state, keyed by name so that plans from differently optimized copies of a module share it."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._shared: dict[tuple[str, str], Any] = {}
        self._private: dict[Hashable, Any] = {}
        self._constants: dict[tuple[str, str, Tensor], Array] = {}
        self.lock = threading.RLock()

    def shared(self, container: str, name: str, create: Callable[[], T]) -> T:
        return self._made_once(self._shared, (container, name), create)

    def private(self, key: Hashable, create: Callable[[], T]) -> T:
        return self._made_once(self._private, key, create)

    def constant(self, node: Node) -> Array:
        """A Const's value, spelled out once, read-only, in a buffer of its own."""
        tensor = node.attrs.tensor("value")
        if tensor is None:
            raise KernelError("it has no value")
        key = node.graph.name, node.name, tensor
        if key not in self._constants:
            array = tensor.array()
            if not (array.nbytes > LARGE_BYTES and array.flags.c_contiguous and owner(array).nbytes == array.nbytes):
                array = np.array(array, order="C")
            array.flags.writeable = False
            self._constants.setdefault(key, array)
        return self._constants[key]

    def variables(self) -> dict[str, Array]:
        with self.lock:
            shared = dict(self._shared)
        return {
            f"{container}/{name}" if container else name: item.value.copy()
            for (container, name), item in shared.items()
            if isinstance(item, Variable) and item.value is not None
        }

    def _made_once(self, objects: dict[K, Any], key: K, create: Callable[[], T]) -> T:
        if key not in objects:
            with self.lock:
                if key not in objects:
                    objects[key] = create()
        return objects[key]


@frozen
class NodeState:
    """The store as one node sees it. `scope` names the calls that led to it."""

    _store: Store
    _scope: str
    _node: Node
    call: Callable[[str, Sequence[Array]], list[Array]]

    @property
    def node_name(self) -> str:
        return self._node.name

    def shared(self, container: str, name: str, create: Callable[[], T]) -> T:
        return self._store.shared(container, name, create)

    def private(self, create: Callable[[], T]) -> T:
        """The node's own state, created on first use. All the calls of a function share it, as in TensorFlow."""
        node = self._node
        is_stand_in = node.attrs.get("seed") == STAND_IN_SEED and node.attrs.get("seed2") == 0
        return self._store.private(self._scope + node.name if is_stand_in else (node.graph.name, node.name), create)

    def read_asset(self, path: bytes) -> bytes:
        from ...graph.formats.saved_model.asset_files import vocabularies_beside

        module, name = self._store.module, os.fsdecode(path)
        assets = module.assets if name in module.assets else vocabularies_beside(module)
        if name not in assets:
            raise KernelError(f"{name!r} is not one of the model's assets, nor in its folder. Put a copy there")
        return bytes(assets[name])

    def read_checkpoint(self, key: str) -> Tensor:
        tensor = self._store.module.checkpoint.get(key)
        if tensor is None:
            raise KernelError(f"the model's checkpoint has no tensor {key!r}")
        return tensor
