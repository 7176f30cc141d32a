"""`regraft compare`."""

from pathlib import Path
from typing import Any

import click

from ..verify.compare import Tolerance
from ..verify.in_tensorflow.calls import Model, Pair
from ..verify.in_tensorflow.comparison import compare, require_tensorflow
from ..views import terminal
from . import DIFFERENT
from .model_options import PATH, load_pair, trust_links_option
from .npz import read_arrays

_TOLERANCE = click.FloatRange(0, float("inf"), max_open=True)


@click.command("compare")
@click.argument("before", type=PATH)
@click.argument("after", type=PATH)
@click.option("--inputs", type=PATH, metavar="IN.npz", help="Arrays by input name. Default: made-up ones.")
@click.option("--fetch", "fetches", metavar="NAME", multiple=True, help="An output to compare. Default: AFTER's.")
@click.option("--signature", metavar="KEY", help="The signature to call. Default: serving_default, or the only one.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="A tag of the MetaGraph to use. May be repeated.")
@click.option("--rtol", type=_TOLERANCE, help="The relative tolerance, as for --verify.")
@click.option("--atol", type=_TOLERANCE, help="The absolute tolerance, as for --verify.")
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True, help="Fresh processes for each model.")
@click.option("--json", is_flag=True, help="Print JSON instead of a table.")
@trust_links_option
def command(
    before: Path,
    after: Path,
    inputs: Path | None,
    fetches: tuple[str, ...],
    signature: str | None,
    tags: tuple[str, ...],
    rtol: float | None,
    atol: float | None,
    rounds: int,
    json: bool,
    trust_links: bool,
) -> int | None:
    """Run two models in TensorFlow: do they agree, and which is faster? Exits with 1 if they differ.

    This gives both models to TensorFlow, which runs their ops. Use it only on models that you trust.
    """
    require_tensorflow()
    old, new = load_pair(before, after, tags, (signature,) if signature else (), trust_links=trust_links)
    pair = Pair(Model(before, old), Model(after, new), fetches)
    report = compare(pair, read_arrays(inputs) if inputs else {}, Tolerance(rtol, atol), rounds)
    if json:
        terminal.show_json(report)
    else:
        _show(report)
    return None if report["same"] else DIFFERENT


def _show(report: dict[str, Any]) -> None:
    old, new = report["before"], report["after"]
    if new:
        rows = [
            (title, spell(old[key]), spell(new[key]), terminal.change(old[key], new[key]))
            for title, key, spell in (
                ("Load", "load_seconds", _duration),
                ("First call", "first_call_seconds", _duration),
                ("Later calls", "step_seconds", _duration),
                ("Resident memory", "resident_bytes", terminal.size),
            )
        ]
        spreads = [side["step_spread_seconds"] for side in (old, new)]
        overlap = max(low for low, _ in spreads) < min(high for _, high in spreads)
        ranges = [" to ".join(map(_duration, spread)) for spread in spreads]
        rows.insert(3, ("  8 in 10 of them", ranges[0], ranges[1], "overlap" if overlap else ""))
        terminal.table((f"TensorFlow {report['tensorflow']}", "Before", "After", "Change"), rows, right=(1, 2, 3))
        terminal.say()
    if not report["same"]:
        terminal.say(f"The models differ: {report['difference'].rstrip('.')}.")
    elif report["doubts"]:
        terminal.say(f"No difference was found, but that proves little: {'; '.join(report['doubts'])}.")
    else:
        terminal.say(
            f"The outputs agree: the largest error is {report['largest_error']:.2g} of its tensor's largest value."
        )


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
