"""Calling the `regraft` command."""

import contextlib
import io
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from regraft.optimizer.cli import invoke

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "fixtures" / "demo" / "shapes.pb"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def regraft(*arguments):
    """In this process, which is quick."""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        status = invoke([str(argument) for argument in arguments])
    return Outcome(status, out.getvalue(), err.getvalue())


def regraft_process(*arguments, environment=None, **settings):
    """As a user runs it."""
    command = [sys.executable, "-m", "regraft", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (environment or {}), **settings)
    return Outcome(done.returncode, done.stdout, done.stderr)


def assert_refused(outcome, *phrases):
    assert outcome.status == 2, outcome
    assert "Traceback" not in outcome.err
    assert "fault of its own" not in outcome.err
    for phrase in phrases:
        assert phrase in outcome.err
