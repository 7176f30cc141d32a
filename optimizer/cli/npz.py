"""Reading and writing .npz and .npy files. Strings are NumPy bytes there, and nothing is ever pickled or unpickled."""

from __future__ import annotations

import io
import lzma
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import IO, BinaryIO

import numpy as np

from ...graph.errors import Error, FormatError
from ...graph.formats.files.atomic import new_file
from ...graph.metadata.endpoints import UNNAMED_INPUT
from ...graph.tensors import dtypes
from ...graph.tensors.dtypes import Array

_BAD_ARCHIVE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


def read_arrays(path: Path) -> dict[str, Array]:
    """The arrays by key, with strings as the executor holds them. An .npy file holds one, which has no name."""
    try:
        with path.open("rb") as stream:
            file = stream if stream.seekable() else io.BytesIO(stream.read())
            is_single = file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX
            file.seek(0)
            return {UNNAMED_INPUT: _read_array(file, str(path))} if is_single else _read_archive(file, path)
    except OSError as error:
        raise Error(f"Cannot read {path}: {error.strerror or error}.") from None
    except _BAD_ARCHIVE:
        raise FormatError(
            f"{path} is not an .npz file or an .npy file, or is damaged. Write one with numpy.savez."
        ) from None


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """Whole or not at all."""
    storable = {name: _storable(name, array) for name, array in arrays.items()}
    is_single = path.suffix.lower() == ".npy"
    if is_single and len(arrays) != 1:
        raise Error(f"{path} can hold one array, and there are {len(arrays)}. Choose one with --fetch, or write .npz.")
    with new_file(path) as file:
        if is_single:
            np.lib.format.write_array(file, next(iter(storable.values())), allow_pickle=False)
        elif path.is_char_device():  # it claims to seek and does not, which misleads zipfile
            with io.BytesIO() as buffer:
                _write_archive(buffer, storable)
                file.write(buffer.getvalue())
        else:
            _write_archive(file, storable)


def _write_archive(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    """Write an .npz file. numpy.savez will not do: it takes the keys as keywords, and a tensor may be named `file`."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _read_archive(file: IO[bytes], path: Path) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            key = name.removesuffix(".npy")
            with archive.open(name) as member:
                arrays[key] = _read_array(member, f"{key!r} in {path}")
    return arrays


def _read_array(file: IO[bytes], title: str) -> Array:
    try:
        array: Array = np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError, MemoryError) as error:
        if "allow_pickle" not in str(error):
            raise FormatError(f"{title} is no array.") from None
        raise FormatError(
            f"{title} holds pickled objects, which are never loaded. "
            "Store strings as bytes, and a dict of arrays with numpy.savez(file, **arrays)."
        ) from None
    try:
        return dtypes.as_array(array)
    except UnicodeError:
        raise FormatError(f"{title} holds text that has no UTF-8 form. Store strings as bytes.") from None


def _storable(name: str, array: Array) -> Array:
    """The array in a type that NumPy can read back by itself."""
    if dtypes.is_handle(array.dtype):
        raise Error(f"{name!r} is a {dtypes.name(array.dtype)} tensor, which an .npz file cannot hold.")
    if array.dtype == dtypes.STRING:
        return array.astype("S")
    if dtypes.is_quantized(array.dtype):
        return array.view(dtypes.storage(array.dtype))
    if array.dtype.isbuiltin == 2:  # from ml_dtypes
        return array.astype(np.float32 if "float" in array.dtype.name else np.int8)
    return array
