"""The command line. A command's module is imported only when it runs, so that `--help` needs no NumPy."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn, cast

import click

from ..views.printable import printable

COMMANDS = {
    "optimize": "Make a model smaller without changing what it computes.",
    "run": "Run a model on the inputs in an .npz file.",
    "memory": "Say how much memory a model needs, without running it.",
    "diff": "Show how two models differ.",
    "compare": "Run two models in TensorFlow: do they agree, and which is faster?",
    "explain": "Say what optimizing does to one node, and why.",
    "inspect": "Show a model's inputs, outputs, variables and ops.",
    "passes": "List the passes, in the order in which they run.",
}
DIFFERENT, FAILED, INTERRUPTED, CLOSED_PIPE = 1, 2, 130, 141
DEBUG = "REGRAFT_DEBUG"  # set to anything: show the traceback of an error
_STOPS = [signal.Signals[name] for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class _Stopped(BaseException):
    """A signal asked the process to end. Raising it lets a write in progress clear up."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="regraft", message="regraft %(version)s")
def regraft() -> None:
    """Optimize, run and size TensorFlow models, without TensorFlow."""


def invoke(arguments: Sequence[str] | None = None) -> int:
    """The exit status. A command returns DIFFERENT, or nothing; any error is told in a sentence."""
    try:
        return regraft.main(arguments, "regraft", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
    except (click.Abort, KeyboardInterrupt):
        click.echo("Interrupted.", err=True)
        return INTERRUPTED
    except SystemExit:  # click's answer to a closed pipe, with a status that would mean DIFFERENT
        return CLOSED_PIPE
    except Exception as error:
        if os.environ.get(DEBUG):
            raise
        click.echo(f"Error: {printable(_sentence(error))}", err=True)
    return FAILED


def main() -> NoReturn:
    # A graph is millions of long-lived objects: collecting them, during the work or at exit, takes half the time.
    gc.disable()
    # Idle OpenBLAS threads otherwise spin for a tenth of a second, from NumPy's import on, and slow the main thread.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    # A name may have letters that the terminal's encoding lacks.
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    try:
        for number in _STOPS:
            if signal.getsignal(number) is not signal.SIG_IGN:  # as it is under nohup
                signal.signal(number, _stop)
        status = invoke()
    except _Stopped as stopped:
        signal.signal(stopped.args[0], signal.SIG_DFL)
        signal.raise_signal(stopped.args[0])
        status = 128 + stopped.args[0]  # the first process of a container outlives its own signal
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except OSError as error:
        status = CLOSED_PIPE if isinstance(error, BrokenPipeError) else FAILED
    os._exit(status)


def _stop(number: int, _frame: object) -> NoReturn:
    for other in _STOPS:
        signal.signal(other, signal.SIG_IGN)
    raise _Stopped(number)


def _sentence(error: Exception) -> str:
    from ...graph.errors import Error

    if isinstance(error, Error):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory."
    if isinstance(error, OSError):
        return f"{error.filename or 'Input or output failed'}: {error.strerror}."
    return f"regraft met a fault of its own ({type(error).__name__}: {error}). Set {DEBUG}=1 for details to report."
