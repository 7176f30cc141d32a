"""fixtures/public_api.txt is the promise. A line of it never changes, but for new optional parameters at its end."""

import inspect
import re

import click
import numpy as np
import pytest

import regraft
import regraft.testing
from regraft.optimizer import cli
from regraft.optimizer.plugins import hooks
from regraft.optimizer.plugins.discovery import installed
from support.commands import ROOT

TEXT = (ROOT / "fixtures" / "public_api.txt").read_text()
SECTIONS = {title: lines.split("\n")[:-1] for title, lines in re.findall(r"^# (.*)\n((?:.+\n)+)", TEXT, re.MULTILINE)}
MANUAL = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
# These constructors also take what regraft's own ops need, which is private.
PRIVATE_PARAMETERS = {"Op": {"op_def", "third_party"}, "TensorType": {"tensor", "partial", "content"}}


@pytest.fixture(scope="module")
def specimens():
    """An object of each public kind, and of each kind that those hand out."""
    model = regraft.testing.parse("x = Placeholder() : f32[?]\nk = Neg(2.0)\ny = Mul(x, k)")
    contexts = []
    result = regraft.optimize(model, plugins=[regraft.Pass(lambda _, context: contexts.append(context), name="spy")])
    executor = regraft.Executor(model)
    outputs = executor.run(["y"], {"x": np.ones(2)}, watches="y", measure=True)
    [costs], [usage] = executor.cost_models.values(), outputs.measurement.devices.values()
    difference, explanation = regraft.diff(model, result.module), regraft.explain(result, "k")
    return {
        "Builder": regraft.Builder(model.graph["y"]),
        "Context": contexts[0],
        "Diff": difference,
        "Executor": executor,
        "Explanation": explanation,
        "Function": model.copy().add_function("f"),
        "Graph": model.graph,
        "MemoryEstimate": regraft.estimate_memory(model, shapes={"x": (2,)}),
        "Module": model,
        "Node": model.graph["y"],
        "Result": result,
        "Value": model.graph.value("y"),
        "VerificationError": regraft.VerificationError("", result.module.journal.rewrites[0]),
        "change": difference.changed[0],
        "cost": costs["y"],
        "output_cost": costs["y"].outputs[0],
        "outputs": outputs,
        "rewrite": result.module.journal.rewrites[0],
        "step": explanation.steps[0],
        "usage": usage,
        "watched": outputs.watched[0],
    }


def parameters(function, private=()):
    words = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        if parameter.name not in private:
            words.append(stars + parameter.name + "=" * (parameter.default is not parameter.empty))
    return f"({', '.join(words)})"


def spelled(name, item, line):
    return name + (parameters(item, PRIVATE_PARAMETERS.get(name, ())) if "(" in line else "")


def test_the_public_names_are_the_promised_ones():
    names = {name: getattr(regraft, name) for name in regraft.__all__}
    names |= {f"testing.{name}": getattr(regraft.testing, name) for name in regraft.testing.__all__}
    promised = {line.partition("(")[0]: line for line in SECTIONS["Names"]}
    assert [spelled(name, names[name], promised.get(name, "")) for name in sorted(names)] == SECTIONS["Names"]


@pytest.mark.parametrize("line", SECTIONS["Members"])
def test_a_promised_member_is_there_and_in_the_manual(line, specimens):
    name = line.partition("(")[0]
    owner, member = name.split(".")
    item = getattr(specimens[owner] if owner in specimens else getattr(regraft, owner), member)
    assert spelled(name, item, line) == line
    assert re.search(rf"[`.]{member}\b", MANUAL)


def test_the_commands_and_their_flags_are_the_promised_ones():
    commands = {name: cli.regraft.get_command(click.Context(cli.regraft), name) for name in cli.COMMANDS}
    flags = {
        name: sorted(flag for option in command.params if isinstance(option, click.Option) for flag in option.opts)
        for name, command in commands.items()
    }
    assert [" ".join([name, *flags[name]]) for name in sorted(flags)] == SECTIONS["Commands"]
    assert {flag for own in flags.values() for flag in own if flag not in MANUAL} <= {"--output"}  # written -o


def test_the_hooks_passes_and_targets_are_the_promised_ones():
    catalog = installed()
    assert sorted(name for name in vars(hooks) if name.startswith("regraft_")) == SECTIONS["Hooks"]
    assert sorted(name for name, item in catalog.passes.items() if catalog.is_builtin(item)) == SECTIONS["Passes"]
    assert (
        sorted(name for name, item in catalog.targets.items() if catalog.origins[item] == "regraft")
        == SECTIONS["Targets"]
    )
