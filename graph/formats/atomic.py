"""Writing so that a reader finds the old output or the whole new one, whenever the process stops."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..errors import Error


def refuse_overwrite(path: Path, inputs: Iterable[Path]) -> None:
    """Raise if writing `path` would destroy an input or add to an input folder."""
    target = path.resolve()
    for source in inputs:
        same_file = path.exists() and source.exists() and path.samefile(source)
        if same_file or target.is_relative_to(source.resolve()) or source.resolve().is_relative_to(target):
            raise Error(f"Writing {path} would change the input {source}. Choose another output.")


def sibling(path: Path) -> Path:
    """An unused, hidden name in the same folder, from which a rename is atomic."""
    return path.with_name(f".{path.name[:100]}.{os.urandom(6).hex()}.part")


@contextmanager
def new_file(path: Path) -> Generator[BinaryIO]:
    """A file that takes the name `path` only when the block ends without an error."""
    target = path.resolve()  # through a link, not over it
    if target.is_dir():
        raise Error(f"Cannot write {path}: it is a folder.")
    special = path.exists() and not path.is_file()  # such as /dev/null, which a rename would replace
    scratch = path if special else sibling(target)
    try:
        with scratch.open("wb" if special else "xb") as file:
            yield file
        if not special:
            scratch.replace(target)
    except OSError as error:
        cause = "its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror
        raise Error(f"Cannot write {path}: {cause}.") from None
    finally:
        if not special and scratch.exists():
            scratch.unlink()


def write_file(path: Path, chunks: Iterable[bytes | memoryview]) -> None:
    with new_file(path) as file:
        file.writelines(chunks)
