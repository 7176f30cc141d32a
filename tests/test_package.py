import inspect
import tomllib

import regraft
import regraft.testing
from support.commands import ROOT

SETUP = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def package_files():
    return [file for top in ("graph", "optimizer", "passes") for file in (ROOT / top).rglob("*") if file.is_file()]


def test_every_source_folder_is_listed_for_the_wheel():
    folders = {file.parent.relative_to(ROOT).parts for file in package_files() if file.suffix == ".py"}
    assert sorted(SETUP["packages"]) == sorted({"regraft", *(".".join(["regraft", *parts]) for parts in folders)})


def test_every_data_file_is_listed_for_the_wheel():
    listed = {
        file
        for package, patterns in SETUP["package-data"].items()
        for pattern in patterns
        for file in ROOT.joinpath(*package.split(".")[1:]).glob(pattern)
    }
    assert [file for file in package_files() if file.suffix not in (".py", ".pyc") and file not in listed] == []


def public_api():
    """Each public name, with the parameters of what can be called."""

    def parameters(function):
        words = []
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind is parameter.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
                words.append("*")
            stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
            words.append(stars + parameter.name + "=" * (parameter.default is not parameter.empty))
        return f"({', '.join(word for word in words if word != 'self')})"

    names = {name: getattr(regraft, name) for name in regraft.__all__}
    names |= {f"testing.{name}": getattr(regraft.testing, name) for name in regraft.testing.__all__}
    names |= {name: getattr(names[name.split(".")[0]], name.split(".")[1]) for name in METHODS}
    made_by_users = (*METHODS, "Builder", "Config", "Executor", "Op", "Pass", "Target", "TensorType", "Watch")
    return [
        name + (parameters(item) if inspect.isfunction(item) or name in made_by_users else "")
        for name, item in sorted(names.items())
    ]


METHODS = (
    *("Builder.op", "Builder.constant", "Config.read", "Context.note", "Executor.run", "Executor.variables"),
    *("Graph.find", "Graph.replace", "Graph.to_networkx", "Graph.value", "Pass.from_rules"),
)


def test_the_public_api_is_the_one_that_is_promised():
    """A line of fixtures/public_api.txt may gain optional parameters at its end, and must otherwise never change."""
    assert public_api() == (ROOT / "fixtures" / "public_api.txt").read_text().splitlines()
