"""Finding a checkpoint, and reading one of either version."""

from __future__ import annotations

import glob
import math
import os
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from ...errors import Error, FormatError, listing
from ...proto import text_format
from ...proto.file_range import FileRange, OpenFile
from ...proto.messages import parsed, serialized
from ...registry import attr_value
from ...tensors import dtypes
from ...tensors.dtypes import Array, DType
from ...tensors.tensor import DerivedTensor, EncodedTensor, Tensor, stored_type
from ..files import other_formats
from ..files.folder import Folder
from .slices import Region, SlicedTensor, region_of, region_shape, slice_key
from .sstable import MAGIC, MAX_SNAPPY_RATIO, Table
from .tensor_bundle import read_bundle

_PART = re.compile(r"(\.index|\.meta|(\.data)?-[\d?]{5}-of-[\d?]{5})$", re.IGNORECASE)
_STATE_FILE = "checkpoint"


def prefix_of(path: Path, trust_links: bool = False) -> Path:
    """The prefix that is meant by a prefix, one of a checkpoint's files, or its folder."""
    if not path.is_dir():
        return path if index_of(path) else path.parent / _PART.sub("", path.name)
    if path.name and index_of(path):  # a folder beside a checkpoint of the same name
        return path
    if index_of(path / "variables" / "variables"):
        return path / "variables" / "variables"
    if latest := _latest(path, trust_links):
        return latest
    names = sorted({_PART.sub("", file.name) for file in path.iterdir() if _PART.search(file.name)})
    if len(names) > 1:
        raise Error(f"{path} holds several checkpoints. Name one of them: {listing(names)}.")
    if not names:
        raise Error(f"{path} holds no saved_model.pb, .meta file or checkpoint. Give the folder that does, or a file.")
    return path / names[0]


def is_part(file: Path) -> bool:
    """Whether it is a shard or a table of a checkpoint."""
    data = OpenFile(file).whole()
    is_table = bytes(data.part(max(0, len(data) - len(MAGIC)), len(MAGIC))) == MAGIC
    return is_table or bool(re.search(r"\.data-\d{5}-of-\d{5}$", file.name))


def beside(prefix: Path, suffix: str) -> Path | None:
    """The file with this ending in either case, if there is one."""
    paths = (Path(f"{prefix}{ending}") for ending in (suffix, suffix.upper()))
    return next((path for path in paths if path.is_file()), None)


def index_of(prefix: Path) -> Path | None:
    return beside(prefix, ".index")


def files_of(prefix: Path) -> list[Path]:
    """A checkpoint's index, or the tables of a version 1 checkpoint; none if there is no such checkpoint."""
    if index := index_of(prefix):
        return [index]
    shards = sorted(prefix.parent.glob(f"{glob.escape(prefix.name)}-{'[0-9]' * 5}-of-{'[0-9]' * 5}"))
    return shards or ([prefix] if prefix.is_file() else [])


def read_checkpoint(folder: Folder, prefix: Path) -> dict[str, Tensor]:
    """A checkpoint's tensors by key. Their values stay in the files."""
    files = files_of(prefix)
    if not files:
        raise Error(f"There is no checkpoint {prefix}: {prefix.name}.index is missing.")

    def read(path: Path) -> tuple[FileRange, str]:
        return folder.read(str(path.relative_to(folder.path))), str(path)

    try:
        if index_of(prefix):
            return read_bundle(read(files[0])[0], lambda suffix: read(Path(f"{prefix}{suffix}")))
        if files != [prefix]:
            count = int(files[0].name[-5:])
            return _read_version_1(read(Path(f"{prefix}-{shard:05}-of-{count:05}")) for shard in range(count))
        return _read_version_1([read(prefix)])
    except FormatError as error:
        if complaint := other_formats.complaint(bytes(read(files[0])[0].part(0, text_format.HEAD_BYTES))):
            raise FormatError(f"{files[0]} {complaint}") from None
        raise FormatError(f"{files[0]} is not a readable checkpoint: {error}.") from None


def _latest(folder: Path, trust_links: bool) -> Path | None:
    """The prefix that the folder's state file names; failing that its last part, since the folder may have moved."""
    state = folder / _STATE_FILE
    if not state.is_file():
        return None
    try:
        text = bytes(Folder(state, trust_links).read(_STATE_FILE))
        named = text_format.parse(text, "CheckpointState").model_checkpoint_path
    except FormatError as error:
        raise FormatError(f"{state} cannot be read: {error}. Name the checkpoint itself.") from None
    steps = re.split(r"[/\\]", _PART.sub("", named))
    if "\0" in named or not steps[-1].strip("."):
        return None
    for prefix in (folder.joinpath(*steps), folder / steps[-1]):
        if Path(os.path.realpath(prefix.parent)).is_relative_to(os.path.realpath(folder)) and files_of(prefix):
            return prefix
    return None


def _read_version_1(files: Iterable[tuple[FileRange, str]]) -> dict[str, Tensor]:
    """Each table lists its slices under the empty key, and holds each as a TensorProto."""
    types: dict[str, tuple[DType, tuple[int, ...]]] = {}
    parts: dict[str, list[tuple[Region, Tensor]]] = {}
    for data, file in files:
        table, room = Table(data), MAX_SNAPPY_RATIO * len(data)  # each value takes a byte at least
        for meta in parsed("SavedTensorSlices", table.get(b"") or b"").meta.tensor:
            dtype, shape = types.setdefault(meta.name, stored_type(repr(meta.name), meta.type, meta.shape))
            for region in map(region_of, meta.slice):
                part_shape = region_shape(meta.name, region, shape)
                room -= math.prod(part_shape)
                if room < 0:
                    raise FormatError(f"{meta.name!r} has the shape {list(shape)}, which is more than the file holds")
                read = partial(_read_slice, table, file, meta.name, region, dtype, part_shape)
                parts.setdefault(meta.name, []).append((region, DerivedTensor(dtype, part_shape, read)))
    return {key: SlicedTensor(key, *types[key], parts[key]) for key in parts}


def _read_slice(table: Table, file: str, key: str, region: Region, dtype: DType, shape: tuple[int, ...]) -> Array:
    try:
        row = table.get(slice_key(key.encode(), region))
        if row is None:
            raise FormatError("its values are missing")
        proto = parsed("SavedTensorSlices", row).data.data
        proto.dtype = dtypes.to_number(dtype)
        proto.tensor_shape.CopyFrom(attr_value.shape_to_proto(shape))
        tensor = EncodedTensor(serialized(proto))
        if not tensor.has_every_value:
            raise FormatError("it has too few values")
        return tensor.array()
    except FormatError as error:
        raise FormatError(f"{file} is damaged where it holds {key!r}: {error}. Get a fresh copy of it.") from None
