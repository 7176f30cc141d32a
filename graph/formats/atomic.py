"""Writing so that a reader finds the old output or the whole new one, whenever the process stops."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from ..errors import Error

Chunks: TypeAlias = Iterable[bytes | memoryview]
_WORKING_FOLDER, _EXCHANGE = -100, 2  # AT_FDCWD and RENAME_EXCHANGE on Linux
_SWAP = 2  # RENAME_SWAP on macOS
_CAUSES = {
    errno.ENOENT: "its folder does not exist",
    errno.EBUSY: "it is a mount point, which cannot be replaced. Name something inside a mounted folder",
    errno.EXDEV: "this file system cannot replace it. Delete it first, or choose another output",
}


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike Path.resolve, it does not raise on a loop of links


def refuse_overwrite(path: Path, inputs: Iterable[Path]) -> None:
    """Raise if writing `path` would destroy an input or add to an input folder."""
    target = real(path)
    for source in inputs:
        same_file = path.exists() and source.exists() and path.samefile(source)
        if same_file or target.is_relative_to(real(source)) or real(source).is_relative_to(target):
            raise Error(f"Writing {path} would change the input {source}. Choose another output.")


def check_writable(path: Path, inputs: Iterable[Path], *, folder: bool = False) -> None:
    """Raise now what writing a file, or a folder, would raise after all the work."""
    with _explained(path):
        refuse_overwrite(path, inputs)
        target = real(path)
        if target.is_symlink():
            raise Error(f"Cannot write {path}: it is a loop of links.")
        if not target.parent.is_dir():
            raise Error(f"Cannot write {path}: its folder does not exist.")
        if target.is_dir() and not folder:
            raise Error(f"Cannot write {path}: it is a folder.")
        if not _is_special(path) and not os.access(target.parent, os.W_OK):
            raise Error(f"Cannot write {path}: the folder {target.parent} is read-only. Choose another output.")


def _is_special(path: Path) -> bool:
    """Such as /dev/null, which a rename would replace."""
    return path.exists() and not path.is_file() and not path.is_dir()


def _sibling(path: Path) -> Path:
    """An unused, hidden name in the same folder, from which a rename is atomic. It fits in 255 bytes."""
    return path.with_name(f".{path.name[:50]}.{os.urandom(6).hex()}.part")


@contextmanager
def new_file(path: Path) -> Generator[BinaryIO]:
    """A file that takes the name `path` only when the block ends without an error."""
    target = real(path)  # through a link, not over it
    if target.is_dir():
        raise Error(f"Cannot write {path}: it is a folder.")
    special = _is_special(path)
    scratch = path if special else _sibling(target)
    try:
        with _explained(path):
            with scratch.open("wb" if special else "xb") as file:
                yield file
            if not special:
                scratch.replace(target)
    finally:
        if not special and scratch.exists():
            scratch.unlink()


def write_file(path: Path, chunks: Chunks) -> None:
    with new_file(path) as file:
        file.writelines(chunks)


def write_folder(path: Path, files: Mapping[str, Chunks], subfolders: Iterable[Path] = ()) -> None:
    """Put a folder of these files, written in this order, in the place of whatever is at `path`."""
    target = real(path)
    scratch = _sibling(target)
    try:
        with _explained(path):
            _fill(scratch, files, subfolders)
            if not target.exists():
                scratch.rename(target)
            elif not _exchange(scratch, target):
                _exchange_in_steps(scratch, target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_together(folder: Path, files: Mapping[str, Chunks]) -> None:
    """Write files, in this order, that make sense only together. Readers look for the last one first."""
    names = list(files)
    last = folder / names[-1]
    scratch = _sibling(last)
    with _explained(last):
        try:
            scratch.mkdir()
            _fill(scratch / "new", files, ())
            replaces = any((folder / name).exists() for name in names)
            if len(names) > 1 and replaces and not _switch_by_link(folder, scratch, names):
                last.unlink(missing_ok=True)  # better no output for an instant than old files with new ones
            for name in names:
                (scratch / "new" / name).replace(folder / name)
        finally:
            _settle_links(folder, scratch, names)  # if this fails, the output needs the scratch folder
            shutil.rmtree(scratch, ignore_errors=True)


def _switch_by_link(folder: Path, scratch: Path, names: Sequence[str]) -> bool:
    """Send every name through one link to the old files, then turn that link to the new ones: a single rename.

    False, with nothing changed, on a file system without links.
    """
    present = [name for name in names if (folder / name).exists()]
    try:
        (scratch / "current").symlink_to("before")
        (scratch / "next").symlink_to("after")
        for state, source, linked in (("before", folder, present), ("after", scratch / "new", names)):
            (scratch / state).mkdir()
            for name in linked:
                (scratch / state / name).hardlink_to((source / name).resolve())
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        return False
    for name in names:
        (scratch / "link").symlink_to(Path(scratch.name, "current", name))
        (scratch / "link").replace(folder / name)
    (scratch / "next").replace(scratch / "current")
    return True


def _settle_links(folder: Path, scratch: Path, names: Sequence[str]) -> None:
    """After an interruption, put the files that the links lead to in their place."""
    for name in names:
        link = folder / name
        if link.is_symlink() and link.readlink() == Path(scratch.name, "current", name):
            if link.exists():
                link.resolve().replace(link)
            else:
                link.unlink()


def _fill(folder: Path, files: Mapping[str, Chunks], subfolders: Iterable[Path]) -> None:
    folder.mkdir()
    for subfolder in [*subfolders, *(Path(name).parent for name in files)]:
        (folder / subfolder).mkdir(parents=True, exist_ok=True)
    for name, chunks in files.items():
        with (folder / name).open("xb") as file:
            file.writelines(chunks)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    if os.name != "posix":
        return False
    import ctypes

    libc, a, b = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):
        return libc.renameat2(_WORKING_FOLDER, a, _WORKING_FOLDER, b, _EXCHANGE) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(a, b, _SWAP) == 0


def _exchange_in_steps(scratch: Path, target: Path) -> None:
    aside = _sibling(target)
    try:
        target.rename(aside)
        scratch.rename(target)
    finally:
        if aside.exists():
            aside.rename(scratch if target.exists() else target)


@contextmanager
def _explained(path: Path) -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"Cannot write {path}: {_CAUSES.get(error.errno or 0, error.strerror)}.") from None
