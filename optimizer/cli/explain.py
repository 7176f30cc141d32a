"""`regraft explain`."""

import click
from attrs import asdict

from ..api.explain import explain
from ..api.optimize import Result
from ..config.request import Request
from ..errors import VerificationError
from ..pipeline.job import Job
from ..plugins.discovery import installed
from ..views import terminal
from . import DIFFERENT
from .model_options import ModelSource, model_argument
from .optimize_options import optimize_options


@click.command("explain")
@model_argument
@click.argument("node")
@optimize_options
def command(model: ModelSource, node: str, request: Request) -> int | None:
    """Say what optimizing MODEL does to NODE, and why. Nothing is written.

    NODE is a node's name before or after optimizing, a signature's key, or NODE@FUNCTION.
    """
    original = model.load()
    try:
        result = Result(**asdict(Job(original.copy(), request, installed()).run(), recurse=False))
    except VerificationError as error:
        terminal.complain(str(error))
        return DIFFERENT
    result.original = original
    for warning in result.warnings:
        terminal.warn(warning)
    for line in str(explain(result, node)).splitlines():
        terminal.say(line, **({} if line.startswith(" ") else {"bold": True}))
    return None
