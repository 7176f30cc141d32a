"""A model's folder, out of which no name may lead, and no link unless the user trusts it."""

from __future__ import annotations

import os
from pathlib import Path

from ...errors import Error
from ...proto.file_range import FileRange, OpenFile
from .atomic import real

_SMALL_BYTES = 64 * 1024  # read at once, so that a thousand small assets do not hold a thousand files open
_LFS_POINTER = b"version https://git-lfs"


class Folder:
    def __init__(self, main: Path, trust_links: bool = False) -> None:
        """The folder of this file, which is the model's main one."""
        self.path = main.parent
        self._trust_links = trust_links
        self._root = real(self.path)
        # A Hugging Face cache keeps the files of one repository in `blobs`, and its snapshots only link to them.
        store = real(main).parent
        in_cache = store.name == "blobs" and self._root.is_relative_to(store.parent / "snapshots")
        self._store = store if in_cache else None
        self.opened: list[Path] = []

    def confined(self, name: str) -> Path:
        """Where a name in the folder really leads."""
        found = None if "\0" in name else real(self.path / name)
        if found and (found.is_relative_to(self._root) or found.parent == self._store):
            return found
        fault = f"{name!r} leads out of the folder {self.path}, and regraft reads nothing outside a model."
        if found is None or Path(name).anchor or ".." in Path(name).parts:
            raise Error(fault)
        if not self._trust_links:
            raise Error(f"{fault} If you trust its links, as in a folder that Bazel made, give --trust-links.")
        return found

    def read(self, name: str) -> FileRange:
        found = self.confined(name)
        if not found.is_file():
            fault = "not a file" if found.exists() else "missing"
            raise Error(f"{self.path / name} is {fault}. Copy the whole model.")
        self.opened.append(found)
        data = OpenFile(found).whole()
        if len(data) > _SMALL_BYTES:
            return data
        if (small := bytes(data)).startswith(_LFS_POINTER):
            raise Error(f"{self.path / name} is a Git LFS pointer. Run `git lfs pull` to fetch the file itself.")
        return FileRange.of(small)

    def read_tree(self, name: str) -> dict[str, FileRange]:
        """Every file under a subfolder, if there is one, by its path in the model."""
        files: dict[str, FileRange] = {}
        seen: set[Path] = set()
        pending = [name] if os.path.lexists(self.path / name) else []
        while pending:
            name = pending.pop()
            found = self.confined(name)
            if not found.is_dir():
                files[name] = self.read(name)
            elif found in seen or found == self._root:
                raise Error(f"{self.path / name} is a second link to a folder of the model. Remove it.")
            else:
                seen.add(found)
                pending += [f"{name}/{child.name}" for child in found.iterdir()]
        return dict(sorted(files.items()))
