"""Running the probe on one model, so that a crash of TensorFlow ends only that process."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from attrs import asdict, frozen

from ....graph import Error
from ....graph.tensors.dtypes import Array
from ....graph.tensors.tensor import ArrayTensor, EncodedTensor

_PROBE = Path(__file__).with_name("probe.py")
_LONGEST_MESSAGE = 600


class TensorFlowError(Error):
    """TensorFlow refused a model, or crashed on it."""


@frozen
class Call:
    """How TensorFlow is to load and call a model. With a `signature` the names are its keys, and otherwise tensors."""

    path: str
    format: str
    is_text: bool
    tags: list[str]
    checkpoint: str
    signature: str
    initializers: list[str]
    outputs: list[str]


@frozen
class Run:
    """What one fresh process measured. The outputs are those of the first call."""

    outputs: list[Array]
    load_seconds: float
    first_call_seconds: float
    steps: list[float]
    resident_bytes: int
    version: str


def run(call: Call, inputs: Mapping[str, Array]) -> Run:
    with tempfile.TemporaryDirectory(prefix="regraft-") as scratch:
        folder = Path(scratch)
        (folder / "call.json").write_text(json.dumps(asdict(call) | {"inputs": list(inputs)}))
        for number, array in enumerate(inputs.values()):
            (folder / f"input{number}").write_bytes(ArrayTensor(array).serialized())
        # -P keeps the probe's own folder off the module path.
        command, environment = [sys.executable, "-P", _PROBE, folder], {"TF_CPP_MIN_LOG_LEVEL": "2"} | os.environ
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=environment)
        if (error := folder / "error.txt").exists():
            raise TensorFlowError(f"TensorFlow refuses it: {_shortened(error.read_text('utf-8'))}")
        if done.returncode:
            ending = signal.strsignal(-done.returncode) if done.returncode < 0 else f"exit status {done.returncode}"
            raise TensorFlowError(f"TensorFlow crashed on it ({ending}). {_last_words(done.stderr)}".rstrip())
        files = (folder / f"output{number}" for number in range(len(call.outputs)))
        outputs = [EncodedTensor(file.read_bytes()).array() for file in files]
        return Run(outputs, **json.loads((folder / "figures.json").read_text()))


def _last_words(log: bytes) -> str:
    """The log's last fatal message, which a stack trace may follow, or else its last line."""
    lines = [line for line in log.decode(errors="replace").splitlines() if line.strip()]
    fatal = [line for line in lines if line.startswith("F0") or ": F " in line]
    return _shortened("".join((fatal or lines)[-1:]))


def _shortened(message: str) -> str:
    words = " ".join(message.split())
    return (
        words
        if len(words) <= _LONGEST_MESSAGE
        else f"{words[: _LONGEST_MESSAGE // 2]} ... {words[-_LONGEST_MESSAGE // 2 :]}"
    )
