import tomllib
from collections import Counter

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


def test_no_folder_holds_more_than_twenty_modules():
    files = [file for file in (*package_files(), *ROOT.glob("tests/**/*")) if file.suffix == ".py"]
    counts = Counter(file.parent for file in files if file.name != "__init__.py")
    assert [folder for folder, count in counts.items() if count > 20] == []
