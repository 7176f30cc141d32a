import sys
import zipfile

import pytest

from regraft import passes
from regraft.optimizer.plugins.entry_points import entry_points

FILES = {"METADATA": "Name: other\nVersion: 1\n", "entry_points.txt": "[regraft]\nlimit = sys:maxsize\n"}


def offered():
    return {(origin, name): load() for origin, name, load in entry_points()}


def test_the_built_in_passes_are_an_entry_point():
    assert offered() == {("regraft", "builtin"): passes}


@pytest.mark.parametrize("folder", ["other-1.dist-info", "other.egg-info"])
@pytest.mark.parametrize("zipped", [False, True])
def test_another_package_is_found_however_it_is_installed(folder, zipped, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "site.zip", "w") as archive:
        for name, text in FILES.items():
            archive.writestr(f"{folder}/{name}", text)
        archive.extractall(tmp_path / "site")
    monkeypatch.syspath_prepend(tmp_path / ("site.zip" if zipped else "site"))
    assert offered() == {("regraft", "builtin"): passes, ("other", "limit"): sys.maxsize}
