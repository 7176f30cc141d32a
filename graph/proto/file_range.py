"""Bytes that stay in their file until someone needs them."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

from attrs import frozen

from ..errors import FormatError

CHUNK_BYTES = 1 << 20


class OpenFile:
    """A file held open for reading, so that renaming or replacing it does not disturb a loaded model.

    It is read, not mapped: pages of a mapping count as the process's memory once touched.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("rb", buffering=0)
        self._lock = threading.Lock()
        self._stamp = self._current_stamp()
        weakref.finalize(self, self._file.close)

    def whole(self) -> FileRange:
        return FileRange(self, 0, self._stamp[0])

    def read(self, start: int, size: int) -> bytes:
        parts: list[bytes] = []
        while size and (part := self._read_at(start, size)):
            parts.append(part)
            start, size = start + len(part), size - len(part)
        if size or self._current_stamp() != self._stamp:
            raise FormatError(f"{self.path} changed after it was loaded. Load it again.")
        return b"".join(parts)

    def _read_at(self, start: int, size: int) -> bytes:
        if hasattr(os, "pread"):  # it moves no file position, which a forked process would share
            return os.pread(self._file.fileno(), size, start)
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)

    def _current_stamp(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns


@frozen(eq=False)
class FileRange:
    """A stretch of a file, or of bytes in memory."""

    source: OpenFile | bytes
    start: int
    size: int

    @staticmethod
    def of(data: bytes | FileRange) -> FileRange:
        return FileRange(data, 0, len(data)) if isinstance(data, bytes) else data

    def __len__(self) -> int:
        return self.size

    def __bytes__(self) -> bytes:
        if isinstance(self.source, bytes):
            return self.source[self.start : self.start + self.size]
        return self.source.read(self.start, self.size)

    def part(self, offset: int, size: int) -> FileRange:
        """Up to `size` bytes from `offset` on."""
        return FileRange(self.source, self.start + offset, max(0, min(size, self.size - offset)))

    def chunks(self) -> Iterator[bytes]:
        for offset in range(0, self.size, CHUNK_BYTES):
            yield bytes(self.part(offset, CHUNK_BYTES))
