"""The folder of `--dump`: the graph as text, before the first pass and after each pass that changed it."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable
from pathlib import Path

from ...graph import Error, Module, text
from ...graph.formats.files import atomic

_NAME = re.compile(r"\d{4,}-.*\.txt")


class Dump:
    """Each file's first line holds its name and a checksum, which tell an earlier dump from the user's own files."""

    def __init__(self, folder: Path, models: Iterable[Path]) -> None:
        """Raises if the folder is within one of `models`, which are read or written. It changes nothing yet."""
        self._folder, self._count = folder, 0
        for model in models:
            if atomic.real(folder).is_relative_to(atomic.real(model)):
                raise Error(f"Dumping to {folder} would change the model {model}. Choose another folder.")
        if folder.exists() and not folder.is_dir():
            raise Error(f"Cannot dump to {folder}: it is not a folder.")

    def write(self, module: Module, title: str) -> None:
        try:
            if not self._count:
                self._folder.mkdir(parents=True, exist_ok=True)
                for path in self._earlier():
                    path.unlink()
        except OSError as error:
            raise Error(f"Cannot dump to {self._folder}: {error.strerror}.") from None
        word = re.sub(r"[^A-Za-z0-9_]", "_", title)[:100]
        path = self._folder / f"{self._count:04}-{word}.txt"
        if path.exists() or path.is_symlink():
            raise Error(f"Cannot dump to {path}: a file of your own has that name. Move it, or choose another folder.")
        body = text.render(module).encode(errors="backslashreplace")
        atomic.write_file(path, [_header(path) + _checksum(body), b"\n", body])
        self._count += 1

    def _earlier(self) -> list[Path]:
        found: list[Path] = []
        for path in sorted(self._folder.iterdir()):
            if _NAME.fullmatch(path.name) and path.is_file() and not path.is_symlink():
                first, _, body = path.read_bytes().partition(b"\n")
                if first == _header(path) + _checksum(body):
                    found.append(path)
                elif first.startswith(_header(path)):
                    raise Error(f"{path} is an earlier dump that has been edited. Rename it, or choose another folder.")
        return found


def _header(path: Path) -> bytes:
    return f"# regraft dump {path.name} ".encode(errors="replace")


def _checksum(body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(body)
