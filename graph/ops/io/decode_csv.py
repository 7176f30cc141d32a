"""Columns from lines of comma-separated text."""

import re

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dtypes
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..strings.encode_decode import parse_number
from ..strings.split_join import raw


def _fields(record: bytes, delimiter: bytes, quoting: bool) -> list[bytes]:
    """The csv module would let stray quotes and line breaks pass, which TensorFlow refuses."""
    between = re.escape(delimiter)
    content = rb'"((?:[^"]|"")*)"|([^"\r\n%s]*)' if quoting else rb"()([^\r\n%s]*)"
    pattern = re.compile(rb"[\r\n]*(?:%s)(%s|\Z)" % (content % between, between))
    fields: list[bytes] = []
    position, end = 0, len(record.rstrip(b"\r\n"))
    while position < end:
        found = pattern.match(record, position)
        if not found:
            raise KernelError(f"{record[:40]!r} has a stray quote or line break")
        fields.append(found[1].replace(b'""', b'"') if found[1] else found[2] or b"")
        position = found.end()
    return [*fields, b""] if record.endswith(delimiter) else fields


def _value(field: bytes, default: Array, missing: bytes) -> object:
    if field not in (b"", missing):
        return field if default.dtype == dtypes.STRING else parse_number(field, default.dtype)
    if not default.size:
        raise KernelError("a field that has no default is missing")
    return default.item()


def columns_types(records: TensorType, defaults: list[TensorType]) -> list[TensorType]:
    return [TensorType(None, records.shape)] * len(defaults)


def decode(
    records: Array,
    defaults: list[Array],
    *,
    field_delim: str,
    use_quote_delim: bool,
    na_value: str,
    select_cols: list[int],
) -> list[Array]:
    if len(raw(field_delim)) != 1 or any(default.ndim > 1 or default.size > 1 for default in defaults):
        raise KernelError("the delimiter must be one byte, and each default one value or none")
    if select_cols != sorted(set(select_cols)) or min(select_cols, default=0) < 0:
        raise KernelError(f"the selected columns {select_cols} must rise from 0 or more")
    rows = [_fields(record, raw(field_delim), use_quote_delim) for record in records.flat]
    if select_cols:
        rows = [[row[column] for column in select_cols if column < len(row)] for row in rows]
    if wrong := [row for row in rows if len(row) != len(defaults)]:
        raise KernelError(f"a record has {len(wrong[0])} fields, not {len(defaults)}")
    return [
        np.array([_value(row[column], default, raw(na_value)) for row in rows], default.dtype).reshape(records.shape)
        for column, default in enumerate(defaults)
    ]


OPS = [Op("DecodeCSV", Effects.NONE, infer=columns_types, kernel=decode)]
