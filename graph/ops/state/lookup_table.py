"""Lookup tables. The first version of each op names its table by a reference, and V2 by a resource."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from attrs import Factory, define, field

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dims, dtypes
from ...tensors.dims import Shape
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..array.const_identity import no_types
from ..common.resources import State, Variable, box, check_dtype, content_shape, scalar, scalar_type, unbox_as, vector
from ..strings.encode_decode import parse_number
from ..strings.split_join import raw, strings

WHOLE_LINE, LINE_NUMBER = -2, -1  # in place of a column of a text file


@define(eq=False)
class Table:
    """One that is not mutable is filled once, and cannot be read until then."""

    key_dtype: DType
    value_dtype: DType
    value_shape: tuple[int, ...]
    mutable: bool
    filled: bool = False
    entries: dict[Any, Any] = Factory(dict[Any, Any])
    reserved: tuple[Any, ...] = ()  # the keys with which a dense table marks its empty and its emptied buckets

    def keys_of(self, keys: Array) -> list[Any]:
        check_dtype(self.key_dtype, keys.dtype, "the table's key column")
        found = keys.reshape(-1).tolist()
        if any(key in found for key in self.reserved):
            raise KernelError("the table's empty key and deleted key cannot be used as keys")
        return found

    def pairs(self, keys: Array, values: Array) -> list[tuple[Any, Any]]:
        check_dtype(self.value_dtype, values.dtype, "the table")
        if values.shape != keys.shape + self.value_shape:
            raise KernelError(f"values {dims.describe(values.shape)} do not go with keys {dims.describe(keys.shape)}")
        return list(zip(self.keys_of(keys), values.reshape(keys.size, *self.value_shape).tolist(), strict=True))

    def readable(self) -> dict[Any, Any]:
        if not (self.mutable or self.filled):
            raise KernelError("the table is not initialized; run its initializer first")
        return self.entries

    def writable(self) -> dict[Any, Any]:
        if not self.mutable:
            raise KernelError("the table is not mutable")
        return self.entries

    def fill(self, pairs: list[tuple[Any, Any]]) -> None:
        """Filling it again does nothing. As in TensorFlow, only the number of entries is compared."""
        if self.mutable:
            raise KernelError("a mutable table cannot be initialized")
        if not pairs:
            raise KernelError("a table cannot be initialized with no keys")
        if self.filled:
            if len(pairs) != len(self.entries):
                raise KernelError("the table is already initialized with other data")
            return
        entries: dict[Any, Any] = {}
        for key, value in pairs:
            if key in entries and entries[key] != value:
                raise KernelError(f"the key {key!r} is given both {entries[key]!r} and {value!r}")
            entries[key] = value
        self.entries, self.filled = entries, True

    def destroy(self) -> None:
        self.entries, self.filled = {}, False


@define(eq=False)
class TableReference(Variable):
    """Its value, which only other ops would read, is the table's container and name."""

    table: Table = field(kw_only=True)


Handle: TypeAlias = Array | Variable


def _table(handle: Handle) -> Table:
    if isinstance(handle, TableReference):
        return handle.table
    return unbox_as(handle.read() if isinstance(handle, Variable) else handle, Table)


def new_table(
    key_dtype: DType, value_dtype: DType, value_shape: tuple[int, ...], mutable: bool, reserved_keys: tuple[Array, ...]
) -> Table:
    reserved = tuple(scalar(key, "in regraft, a dense table's key") for key in reserved_keys)
    if len(set(reserved)) < len(reserved):
        raise KernelError("the empty key and the deleted key must differ")
    return Table(key_dtype, value_dtype, value_shape, mutable, reserved=reserved)


def _creator(name: str, mutable: bool) -> Op:
    reference = not name.endswith("V2")
    shape = (2,) if reference else ()

    def infer(*reserved_keys: TensorType, value_dtype: DType, value_shape: Shape | None = ()) -> TensorType:
        if any(key.shape != () for key in reserved_keys):  # a key may then be a whole vector
            return TensorType(None, shape)
        return TensorType(None, shape, content=TensorType(value_dtype, value_shape))

    def kernel(
        *reserved_keys: Array,
        state: State,
        container: str,
        shared_name: str,
        use_node_name_sharing: bool,
        key_dtype: DType,
        value_dtype: DType,
        value_shape: tuple[int, ...] = (),
    ) -> Handle:
        def create() -> Table:
            return new_table(key_dtype, value_dtype, value_shape, mutable, reserved_keys)

        shared = shared_name or (state.node_name if use_node_name_sharing else "")
        # A table and a variable may have the same name.
        table = state.shared(container, f"table {shared}", create) if shared else state.private(create)
        if (table.key_dtype, table.value_dtype) != (key_dtype, value_dtype):
            raise KernelError(f"the table {shared!r} already exists with other types")
        if not reference:
            return box(table, dtypes.RESOURCE)
        value = strings([raw(container or "localhost"), raw(shared or state.node_name)])
        return TableReference(state.node_name, dtypes.STRING, (2,), value, table=table)

    return Op(name, Effects.HANDLE, infer=infer, kernel=kernel)


def initialize(handle: Handle, keys: Array, values: Array) -> None:
    vector(keys, "the keys")
    table = _table(handle)
    table.fill(table.pairs(keys, values))


def _cell(line: bytes, number: int, column: int, delimiter: bytes, dtype: DType) -> Any:
    if column == LINE_NUMBER:
        check_dtype(dtype, dtypes.INT64, "a table's column of line numbers")
        return number
    cells = [line] if column == WHOLE_LINE else line.split(delimiter)[column:]
    if not cells:
        raise KernelError(f"the line {line!r} has no column {column}")
    return cells[0] if dtype == dtypes.STRING else parse_number(cells[0], dtype)


def initialize_from_file(
    handle: Handle,
    filename: Array,
    *,
    state: State,
    key_index: int,
    value_index: int,
    vocab_size: int,
    delimiter: str,
    offset: int,
) -> None:
    table, separator = _table(handle), raw(delimiter)
    path: bytes = scalar(filename, "the file's name")
    if len(separator) != 1:
        raise KernelError(f"the delimiter must be one byte, not {delimiter!r}")
    lines = state.read_asset(path).replace(b"\r", b"").removesuffix(b"\n").split(b"\n")
    if len(lines) < vocab_size:
        raise KernelError(f"{path!r} has {len(lines)} lines, fewer than the vocabulary size {vocab_size}")
    lines = lines if vocab_size == -1 else lines[:vocab_size]
    if table.filled:
        return
    if b"" in lines:
        raise KernelError(f"line {lines.index(b'') + 1} of {path!r} is empty")
    keys, values = (
        [_cell(line, number, column, separator, dtype) for number, line in enumerate(lines, offset)]
        for column, dtype in ((key_index, table.key_dtype), (value_index, table.value_dtype))
    )
    table.fill(list(zip(keys, values, strict=True)))


def find_type(handle: TensorType, keys: TensorType, default: TensorType) -> TensorType:
    # A function's argument may not say what its table holds, but only a table of scalars takes a scalar default.
    value_shape = content_shape(handle)
    if value_shape is None and default.shape == ():
        value_shape = ()
    return TensorType(default.dtype, None if keys.shape is None or value_shape is None else keys.shape + value_shape)


def find(handle: Handle, keys: Array, default: Array) -> Array:
    table = _table(handle)
    entries, shape = table.readable(), keys.shape + table.value_shape
    if default.shape not in (table.value_shape, shape):
        raise KernelError(f"the default {dims.describe(default.shape)} is neither one value nor one for each key")
    if table.reserved and default.shape != table.value_shape:
        raise KernelError("a dense table takes one default for all keys")
    if not table.mutable and default.size:
        default = default.reshape(-1)[:1].reshape(())  # TensorFlow's immutable tables use only the first
    found = [entries.get(key, fallback) for key, fallback in table.pairs(keys, np.broadcast_to(default, shape))]
    return np.array(found, table.value_dtype).reshape(shape)


def insert(handle: Handle, keys: Array, values: Array) -> None:
    table = _table(handle)
    table.writable().update(table.pairs(keys, values))


def import_(handle: Handle, keys: Array, values: Array) -> None:
    table = _table(handle)
    if table.reserved:  # it is given whole buckets
        keys, values = keys.reshape(-1), values.reshape(-1, *table.value_shape)
        used = np.array([key not in table.reserved for key in keys.tolist()], bool)
        keys, values = keys[used], values[used]
    if table.mutable:
        table.entries = dict(table.pairs(keys, values))
    else:
        table.fill(table.pairs(keys, values))


def remove(handle: Handle, keys: Array) -> None:
    table = _table(handle)
    entries = table.writable()
    for key in table.keys_of(keys):
        entries.pop(key, None)


def export_types(_handle: TensorType) -> list[TensorType]:
    """Even the ranks depend on the kind of table."""
    return [TensorType(None), TensorType(None)]


def export(handle: Handle) -> tuple[Array, Array]:
    """In the order of insertion. TensorFlow's order is arbitrary."""
    table = _table(handle)
    if table.reserved:
        raise KernelError("regraft cannot lay out the buckets of a dense table")
    entries = table.readable()
    values = np.array(list(entries.values()), table.value_dtype).reshape(len(entries), *table.value_shape)
    return np.array(list(entries), table.key_dtype), values


def size(handle: Handle) -> Array:
    return np.array(len(_table(handle).entries), np.int64)


def _versions(name: str, effects: Effects, infer: Callable[..., Any], kernel: Callable[..., Any]) -> list[Op]:
    return [Op(name + version, effects, infer=infer, kernel=kernel) for version in ("", "V2")]


OPS = [
    *(_creator(name, mutable=False) for name in ("HashTable", "HashTableV2")),
    *(_creator(f"MutableHashTable{form}", mutable=True) for form in ("", "V2", "OfTensors", "OfTensorsV2")),
    _creator("MutableDenseHashTableV2", mutable=True),
    *_versions("InitializeTable", Effects.WRITES, no_types, initialize),
    *_versions("InitializeTableFromTextFile", Effects.WRITES, no_types, initialize_from_file),
    *_versions("LookupTableInsert", Effects.WRITES, no_types, insert),
    *_versions("LookupTableImport", Effects.WRITES, no_types, import_),
    *_versions("LookupTableFind", Effects.READS, find_type, find),
    *_versions("LookupTableExport", Effects.READS, export_types, export),
    *_versions("LookupTableSize", Effects.READS, scalar_type, size),
    Op("LookupTableRemoveV2", Effects.WRITES, infer=no_types, kernel=remove),
]
