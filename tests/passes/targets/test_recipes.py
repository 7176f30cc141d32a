"""Each recipe of docs/runtimes.md is run as it is written there."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import regraft
from regraft.optimizer.cli import invoke
from support.graphs import assert_close, run_tensorflow

ROOT = Path(__file__).parents[3]
DEMO = ROOT / "fixtures" / "demo"


def blocks(title):
    page = (ROOT / "docs" / "runtimes.md").read_text()
    section = page.split(f"\n### {title}\n")[1].split("\n#")[0]
    return re.findall(r"```(sh|python)\n(.*?)```", section, re.DOTALL)


def run_command(line, monkeypatch):
    match shlex.split(line):
        case ["regraft", *arguments]:
            assert invoke(arguments) == 0
        case ["python", "-m", module, *arguments]:
            monkeypatch.setattr(sys, "argv", [module, *arguments])
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case _:
            pytest.fail(f"cannot run {line!r}")


def follow(title, tmp_path, monkeypatch):
    """Returns the recipe's variables."""
    shutil.copy(DEMO / "shapes.pb", tmp_path)
    monkeypatch.chdir(tmp_path)
    names = {"images": np.load(DEMO / "inputs.npz")["image"][:1]}
    for language, text in blocks(title):
        if language == "python":
            exec(text, names)
        else:
            for line in text.splitlines():
                run_command(line, monkeypatch)
    return names


def test_a_keras_export_is_served_as_it_was(tmp_path, monkeypatch):
    names = follow("From Keras to a server", tmp_path, monkeypatch)
    assert_close([np.asarray(names["scores"])], [np.asarray(names["model"](names["images"]))], 1e-4)


@pytest.mark.parametrize("title", ["TF Serving", "TFLite", "OpenCV", "ONNX"])
def test_recipe(title, tmp_path, monkeypatch):
    names = follow(title, tmp_path, monkeypatch)
    want = run_tensorflow(regraft.load(DEMO / "shapes.pb"), ["Identity"], {"image": names["images"]})
    assert_close([np.asarray(names["scores"])], want, 1e-4)
