"""The options that `optimize` and `explain` share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
from attrs import evolve

from ...graph import Error
from ..config.parse import parse_tensor_shape
from ..config.rewriter_config import Config
from .model_options import PATH


class Options(NamedTuple):
    keywords: dict[str, Any]  # for `optimize`
    files: tuple[Path, ...]  # what they were read from, and so must not be written over


def _repeated(flag: str, name: str, metavar: str, text: str) -> Callable[[Any], Any]:
    return click.option(flag, name, metavar=metavar, multiple=True, help=text)


_OPTIONS = [
    _repeated(
        "--fetch", "fetches", "TENSOR", "An output that must survive. Default: the signatures, else the graph's ends."
    ),
    _repeated("--target", "targets", "NODE", "A node that must survive and still run."),
    click.option("--keep-all", is_flag=True, help="Preserve every node."),
    _repeated(
        "--feed", "feeds", "TENSOR[=SHAPE]", "What may be fed. SHAPE, as 1,224,224,3 or ?,128, replaces its own."
    ),
    _repeated("--cut", "cuts", "TENSOR[=SHAPE]", "Make it a Placeholder, and drop what computed it."),
    _repeated("--rename", "renames", "OLD=NEW", "Rename an input or an output."),
    _repeated("--set", "pins", "TENSOR=VALUE", "Pin an input, such as is_training=false."),
    click.option("--freeze", is_flag=True, help="Make constants of the variables that nothing kept writes."),
    click.option("--drop-writes", is_flag=True, help="Drop the writes to variables whose values reach no output."),
    _repeated("--only", "only", "PASS", "Run just these passes."),
    _repeated("--enable", "enable", "PASS", "Run this pass too."),
    _repeated("--disable", "disable", "PASS", "Do not run this pass."),
    _repeated(
        "--aggressive", "aggressive", "PASS", "Run this pass with its inexact rules, as the toggle AGGRESSIVE does."
    ),
    click.option(
        "--config", "config_file", type=PATH, metavar="FILE", help="A RewriterConfig or ConfigProto, text or binary."
    ),
    _repeated("--option", "options", "PASS.KEY=VALUE", "Give a pass an option."),
    click.option(
        "--for",
        "runtime",
        metavar="RUNTIME",
        help="The only runtime that will read the result: opencv, tflite, onnx or tensorflow.",
    ),
    click.option(
        "--verify", is_flag=True, help="Run before and after. If they differ, write nothing and name the rewrite."
    ),
    click.option("--budget", metavar="SIZE", help="Order, split and recompute until a run fits in, say, 512MiB."),
    click.option(
        "--inputs", "inputs_file", type=PATH, metavar="IN.npz", help="The inputs that --budget and --verify are for."
    ),
    click.option(
        "--rtol", type=click.FloatRange(min=0), metavar="R", help="Relative tolerance for --verify. Default: 1e-4."
    ),
    click.option(
        "--atol",
        type=click.FloatRange(min=0),
        metavar="A",
        help="Absolute tolerance. Default: 1e-4 of the tensor's ordinary values.",
    ),
    click.option("--dump", type=PATH, metavar="DIR", help="Write the graph as text after each pass that changes it."),
]
_NAMES = (
    "dump",
    "budget",
    *("fetches", "targets", "keep_all", "feeds", "cuts", "renames", "pins", "freeze", "only", "enable", "disable"),
    *("aggressive", "config_file", "options", "runtime", "verify", "inputs_file", "rtol", "atol", "drop_writes"),
)


def optimize_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command a `options: Options`."""

    @functools.wraps(command)
    def with_options(**given: Any) -> Any:
        return command(options=_options(**{name: given.pop(name) for name in _NAMES}), **given)

    return functools.reduce(lambda function, option: option(function), reversed(_OPTIONS), with_options)


def _options(
    *,
    feeds: Sequence[str],
    cuts: Sequence[str],
    renames: Sequence[str],
    pins: Sequence[str],
    only: Sequence[str],
    enable: Sequence[str],
    disable: Sequence[str],
    aggressive: Sequence[str],
    config_file: Path | None,
    options: Sequence[str],
    inputs_file: Path | None,
    **plain: Any,
) -> Options:
    if not plain["verify"] and (plain["rtol"] is not None or plain["atol"] is not None):
        raise Error("--rtol and --atol are for --verify. Add it, or leave them out.")
    if inputs_file and not plain["verify"] and plain["budget"] is None:
        raise Error("--inputs are for --verify or --budget. Add one, or leave them out.")
    inputs = None
    if inputs_file:
        from .npz import read_arrays

        inputs = read_arrays(inputs_file)
    config = Config.read(config_file) if config_file else Config()
    passes = {"only": only, "enable": enable, "disable": disable, "aggressive": aggressive}
    named = {key: [name.strip() for word in words for name in word.split(",")] for key, words in passes.items()}
    keywords = {
        "feeds": dict(map(parse_tensor_shape, feeds)) or None,
        "cut": dict(map(parse_tensor_shape, cuts)),
        "rename": _pairs(renames, "--rename", "OLD=NEW"),
        "pin": _pairs(pins, "--set", "TENSOR=VALUE"),
        "config": evolve(config, options=_pass_options(options), **named),
        "inputs": inputs,
    }
    return Options(plain | keywords, tuple(path for path in (config_file, inputs_file) if path))


def _pairs(words: Sequence[str], flag: str, syntax: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals or not key.strip():
            raise Error(f"{flag} takes {syntax}, not {word!r}.")
        if pairs.setdefault(key.strip(), value) != value:
            raise Error(f"{flag} names {key!r} twice, with different values.")
    return pairs


def _pass_options(words: Sequence[str]) -> dict[str, dict[str, str]]:
    options: dict[str, dict[str, str]] = {}
    for key, value in _pairs(words, "--option", "PASS.KEY=VALUE").items():
        name, dot, option = key.partition(".")
        if not dot or not option:
            raise Error(f"--option takes PASS.KEY=VALUE, not {f'{key}={value}'!r}.")
        options.setdefault(name, {})[option] = value
    return options
