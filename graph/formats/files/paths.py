"""From what a user types for a file to a path."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ...errors import Error

# One slash is enough, since a Path has already merged the two. One letter would be a drive on Windows.
_ADDRESS = re.compile(r"([a-z][a-z0-9+]+):[/\\]", re.IGNORECASE)
_COPIERS = {"gs": "`gcloud storage cp -r`", "s3": "`aws s3 cp --recursive`", "hdfs": "`hdfs dfs -get` or `-put`"}


def local_path(given: str | os.PathLike[str]) -> Path:
    """The path, with `~` expanded. A URL is refused: as an output, it would become a folder named `gs:`."""
    text = os.fspath(given)
    if address := _ADDRESS.match(text):
        scheme = address[1].lower()
        means = f" with {_COPIERS[scheme]}" if scheme in _COPIERS else ""
        advice = "Give the plain path" if scheme == "file" else f"Give a local path, and copy the files{means}"
        raise Error(f"{text} is an address, and regraft reads and writes only local files. {advice}.")
    return Path(os.path.expanduser(text))  # noqa: PTH111 - Path's own raises on a name such as ~draft.pb
