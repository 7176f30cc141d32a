"""`regraft explain`."""

from pathlib import Path

import click

from ...graph.formats import Format
from ..api.explain import explain
from ..api.optimize import optimize
from ..errors import BudgetError, VerificationError
from ..views import terminal
from . import DIFFERENT
from .model_options import PATH, ModelSource, model_argument
from .optimize_options import Options, optimize_options


@click.command("explain")
@model_argument
@click.argument("node")
@click.option("-o", "--output", type=PATH, metavar="OUT", help="As if for this output, whose format matters.")
@optimize_options
def command(model: ModelSource, node: str, output: Path | None, options: Options) -> int | None:
    """Say what optimizing MODEL does to NODE, and why. Nothing is written.

    NODE is a node's name before or after optimizing, a signature's key, or NODE@FUNCTION.
    """
    name = Format.of_output(output).value if output else None
    try:
        result = optimize(model.load(), plugins=model.plugins, format=name, **options.keywords)
    except (VerificationError, BudgetError) as error:
        terminal.complain(str(error))
        return DIFFERENT
    for warning in result.warnings:
        terminal.warn(warning)
    for line in str(explain(result, node)).splitlines():
        terminal.say(line, **({} if line.startswith(" ") else {"bold": True}))
    return None
