"""Writing so that a reader finds the old output or the whole new one, whenever the process or the machine stops."""

from __future__ import annotations

import errno
import os
import shutil
import stat
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from ...errors import Error

Chunks: TypeAlias = Iterable[bytes | memoryview]
Check: TypeAlias = Callable[[Path], object]  # sees the finished output under a hidden name, and may raise to stop it
_WORKING_FOLDER, _EXCHANGE = -100, 2  # AT_FDCWD and RENAME_EXCHANGE on Linux
_SWAP = 2  # RENAME_SWAP on macOS
_CAUSES = {
    errno.EBUSY: "it is a mount point, which cannot be replaced. Name something inside a mounted folder",
    errno.EXDEV: "this file system cannot replace it. Delete it first, or choose another output",
}


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike Path.resolve, it does not raise on a loop of links


def places(path: Path) -> set[Path]:
    """Where the name is, and where it leads: the two differ for a link."""
    return {real(path), real(path.parent) / path.name if path.is_symlink() else real(path)}


def refuse_overwrite(path: Path, inputs: Iterable[Path]) -> None:
    """Raise if writing `path` would destroy an input or add to an input folder."""
    target = real(path)
    for source in inputs:
        same_file = path.exists() and source.exists() and path.samefile(source)
        inside = any(place.is_relative_to(real(source)) for place in places(path))
        if same_file or inside or real(source).is_relative_to(target):
            raise Error(f"Writing {path} would change the input {source}. Choose another output.")


def check_writable(path: Path, inputs: Iterable[Path], *, folder: bool = False) -> None:
    """Raise now what writing a file, or a folder, would raise after all the work."""
    with _explained(path):
        target = real(path)
        if folder and Path.cwd().is_relative_to(target):  # the shell would be left in a folder that is gone
            example = path / "optimized"
            raise Error(
                f"Cannot write {path}: the output would replace that folder, and you are in it. "
                f"Name the output itself, such as {example} for a SavedModel or {example}.pb for a GraphDef."
            )
        refuse_overwrite(path, inputs)
        if target.is_symlink():
            raise Error(f"Cannot write {path}: it is a loop of links.")
        nearest = next(filter(os.path.lexists, target.parents), target)
        if not nearest.is_dir():
            raise Error(f"Cannot write {path}: {nearest} is not a folder. Choose another output.")
        if target.is_dir() and not folder:
            raise Error(f"Cannot write {path}: it is a folder. Name a file in it.")
        if not _is_special(path) and not os.access(nearest, os.W_OK):
            raise Error(f"Cannot write {path}: the folder {nearest} is read-only. Choose another output.")
        refuse_protected(path)


def refuse_protected(path: Path) -> None:
    """A rename would replace it all the same. The mode counts too, because the superuser has access to everything."""
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise Error(f"Cannot write {path}: it is read-only. Make it writable, or choose another output.")


def _is_special(path: Path) -> bool:
    """Such as /dev/null, which a rename would replace."""
    return path.exists() and not path.is_file() and not path.is_dir()


def _sibling(path: Path) -> Path:
    """An unused, hidden name in the same folder, from which a rename is atomic. It fits in 255 bytes."""
    return path.with_name(f".{path.name[:50]}.{os.urandom(6).hex()}.part")


@contextmanager
def new_file(path: Path, check: Check | None = None) -> Generator[BinaryIO]:
    """A file that takes the name `path`, and the old file's permissions, only when the block ends without an error."""
    target = real(path)  # through a link, not over it
    if target.is_dir():
        raise Error(f"Cannot write {path}: it is a folder.")
    with _explained(path):
        if _is_special(path):
            with _stream(path, check) as file:
                yield file
            return
        with _scratch(target) as scratch:
            with _created(scratch, like=target) as file:
                yield file
            if check:
                check(scratch)
            scratch.replace(target)
            _flush_folder(target.parent)


def write_file(path: Path, chunks: Chunks, check: Check | None = None) -> None:
    with new_file(path, check) as file:
        file.writelines(chunks)


def write_folder(
    path: Path,
    files: Mapping[str, Chunks],
    subfolders: Iterable[Path] = (),
    check: Check | None = None,
    outdated: Callable[[str], bool] = lambda _: False,
) -> None:
    """Put these files, written in this order, in the folder `path`, all at once.

    What else the folder holds stays, except for the files whose paths in it are `outdated`.
    """
    target = real(path)
    with _explained(path), _scratch(target) as scratch:
        for name in _entries(target):
            if name in files or outdated(name) or any(new.startswith(f"{name}/") for new in files):
                refuse_protected(path / name)
        _fill(scratch, files, subfolders, like=target)
        if check:
            check(scratch)
        _carry_over(target, scratch, outdated)
        _flush_tree(scratch)
        if not target.exists():
            scratch.rename(target)
        elif not _exchange(scratch, target):
            _exchange_in_steps(scratch, target)
        _flush_folder(target.parent)


def write_together(folder: Path, files: Mapping[str, Chunks], check: Check | None = None) -> None:
    """Write files, in this order, that make sense only together. Readers look for the last one first."""
    names = list(files)
    last = folder / names[-1]
    scratch = _sibling(last)
    with _explained(last), _made(real(folder)):
        try:
            scratch.mkdir()
            (scratch / "new").mkdir()
            for name, chunks in files.items():
                with _created(scratch / "new" / name, like=folder / name if (folder / name).exists() else last) as file:
                    file.writelines(chunks)
            if check:
                check(scratch / "new" / last.name)
            replaces = any((folder / name).exists() for name in names)
            if len(names) > 1 and replaces and not _switch_by_link(folder, scratch, names):
                last.unlink(missing_ok=True)  # better no output for an instant than old files with new ones
            for name in names:
                (scratch / "new" / name).replace(folder / name)
                _flush_folder(folder)
        finally:
            _settle_links(folder, scratch, names)  # if this fails, the output needs the scratch folder
            _remove(scratch)


@contextmanager
def _scratch(target: Path) -> Generator[Path]:
    scratch = _sibling(target)
    with _made(target.parent):
        try:
            yield scratch
        finally:
            _remove(scratch)


@contextmanager
def _made(folder: Path) -> Generator[None]:
    """Make the folder and its parents, and take the new ones away again if nothing was put in them."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in missing:
            _flush_folder(path.parent)
        yield
    except BaseException:
        for path in missing:
            with suppress(OSError):
                path.rmdir()
        raise


def _remove(path: Path) -> None:
    try:
        _try_removing(path)
    finally:
        _try_removing(path)  # a signal may have cut the first attempt short


def _try_removing(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            for folder, _, _ in os.walk(path):
                with suppress(OSError):
                    Path(folder).chmod(stat.S_IRWXU)  # a read-only folder cannot be emptied
            shutil.rmtree(path, ignore_errors=True)
        elif path.exists():
            path.unlink()


@contextmanager
def _stream(path: Path, check: Check | None) -> Generator[BinaryIO]:
    """What goes into a pipe or a device cannot be taken back, so it is checked elsewhere first."""
    if check is None:
        with path.open("wb") as stream:
            yield stream
        return
    import tempfile

    with tempfile.TemporaryDirectory() as folder, Path(folder, path.name).open("w+b") as file:
        yield file
        file.flush()
        check(Path(folder, path.name))
        file.seek(0)
        with path.open("wb") as stream:
            shutil.copyfileobj(file, stream)


@contextmanager
def _created(path: Path, like: Path) -> Generator[BinaryIO]:
    """A new file, as private as `like` from its first byte, and on the device when the block ends."""
    mode = stat.S_IMODE(like.stat().st_mode) & 0o700 if like.is_file() else 0o666
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        if like.is_file():
            _copy_permissions(like, path)
        yield file
        file.flush()
        os.fsync(file.fileno())


def _copy_permissions(old: Path, new: Path) -> None:
    """The group, owner, mode and access lists, as far as this user and this file system can set them."""
    status = old.stat()
    if os.name == "posix":
        with suppress(OSError):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)
    with suppress(PermissionError):
        shutil.copystat(old, new)
        os.utime(new)


def _entries(folder: Path) -> list[str]:
    """The paths of all that is in it, each folder before its contents. Links are not followed."""

    def fail(error: OSError) -> None:
        raise Error(f"Cannot replace {folder} and keep {error.filename}: {error.strerror}.")

    walk = os.walk(folder, onerror=fail) if folder.is_dir() else ()
    return [Path(at, name).relative_to(folder).as_posix() for at, folders, files in walk for name in folders + files]


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _carry_over(old: Path, new: Path, outdated: Callable[[str], bool]) -> None:
    """Give the new folder what the user put in the old one, which stays whole until the two are exchanged."""
    folders: list[str] = []
    for name in _entries(old):
        source, copy = old / name, new / name
        if source.is_mount():
            raise Error(f"Cannot replace {old}, because {source} is a mount point. Choose another output.")
        if os.path.lexists(copy):
            if not source.is_symlink() and source.is_dir() != copy.is_dir():
                raise Error(f"Cannot replace {old} and keep {source}, whose name the new output needs. Move it.")
            folders += [name] if _is_real_folder(source) else []
        elif _is_real_folder(source):
            if not outdated(name):
                copy.mkdir(parents=True)
                folders.append(name)
        elif not outdated(name):
            copy.parent.mkdir(parents=True, exist_ok=True)
            _duplicate(source, copy)
    for name in reversed(folders):
        _copy_permissions(old / name, new / name)


def _duplicate(source: Path, copy: Path) -> None:
    if source.is_symlink():
        copy.symlink_to(source.readlink())
        return
    try:
        copy.hardlink_to(source)
    except OSError:  # not every file system has links
        with source.open("rb") as original, _created(copy, like=source) as file:
            shutil.copyfileobj(original, file)


def _flush_tree(root: Path) -> None:
    for folder, _, _ in os.walk(root):
        _flush_folder(Path(folder))


def _flush_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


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
    _flush_tree(scratch)
    for name in names:
        (scratch / "link").symlink_to(Path(scratch.name, "current", name))
        (scratch / "link").replace(folder / name)
    _flush_folder(folder)
    (scratch / "next").replace(scratch / "current")
    _flush_folder(scratch)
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


def _fill(folder: Path, files: Mapping[str, Chunks], subfolders: Iterable[Path], like: Path) -> None:
    folder.mkdir()
    if like.is_dir():
        _copy_permissions(like, folder)
    for subfolder in [*subfolders, *(Path(name).parent for name in files)]:
        (folder / subfolder).mkdir(parents=True, exist_ok=True)
    for name, chunks in files.items():
        with _created(folder / name, like / name) as file:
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
