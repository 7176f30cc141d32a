import json

import numpy as np
import pytest

import regraft
from support.commands import DEMO, assert_refused, regraft_process
from support.commands import regraft as command
from support.graphs import assert_close, parse, run_tensorflow

INPUTS = DEMO.with_name("inputs.npz")
EARLIER = b"an earlier output"


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out.pb").write_bytes(EARLIER)
    return tmp_path / "out.pb"


def test_the_demo_is_smaller_and_still_tells_the_shapes_apart(out, tmp_path):
    status, text, _ = command(
        "optimize", DEMO, "-o", out, "--verify", "--inputs", INPUTS, "--report", tmp_path / "r.json"
    )
    assert status == 0
    feeds = dict(np.load(INPUTS))
    [scores] = got = run_tensorflow(regraft.load(out), ["Identity"], feeds)
    assert_close(got, run_tensorflow(regraft.load(DEMO), ["Identity"], feeds), 1e-4)
    assert [["disc", "square", "cross", "triangle"][i] for i in scores.argmax(1)] == DEMO.with_name(
        "labels.txt"
    ).read_text().split()
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["nodes"] == {"before": 91, "after": len(regraft.load(out).graph)}
    assert report["nodes"]["after"] <= 26
    assert report["bytes"] == {"before": DEMO.stat().st_size, "after": out.stat().st_size}
    assert report["peak_bytes"]["after"] <= report["peak_bytes"]["before"]
    assert report["seconds"].keys() == {"load", "optimize", "save"}
    assert all({"name", "seconds", "changes"} <= record.keys() for record in report["passes"])
    assert all(
        phrase in text for phrase in ["Nodes", "Bytes stored", "Peak memory", "ends were kept: 'Identity'", "Verified"]
    )


def test_the_output_is_the_same_on_every_run_and_needs_no_tensorflow(tmp_path):
    for seed in "12":
        environment = {"PYTHONHASHSEED": seed, "PYTHONPROFILEIMPORTTIME": "1"}
        status, _, imports = regraft_process("optimize", DEMO, "-o", tmp_path / f"{seed}.pb", environment=environment)
        assert status == 0
        assert not {"tensorflow", "scipy", "networkx", "ml_dtypes", "jinja2"} & set(imports.split())
        assert not {"hashlib", "regraft.graph.ops.image.codecs"} & set(imports.split())
    assert (tmp_path / "1.pb").read_bytes() == (tmp_path / "2.pb").read_bytes()


def test_help_needs_no_numpy():
    status, out, imports = regraft_process("--help", environment={"PYTHONPROFILEIMPORTTIME": "1"})
    assert (status, "optimize" in out, "click" in imports.split(), "numpy" in imports.split()) == (0, True, True, False)


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["--fetch", "identity"], "Did you mean 'Identity'"),
        (["--fetch", "Identity:1"], "has 1 output"),
        (["--feed", "imgae"], "Did you mean 'image'"),
        (["--feed", "image=1,32,32,3"], "Conv2D"),
        (["--feed", "image=big"], "'big' is not a shape"),
        (["--only", "folding"], "no pass 'folding'"),
        (["--enable", "loop", "--disable", "loop"], "both asked for and disabled"),
        (["--config", "absent.pbtxt"], "absent.pbtxt"),
        (["--option", "nodot=1"], "PASS.KEY=VALUE"),
        (["--for", "opnecv"], "Did you mean 'opencv'"),
        (["--inputs", INPUTS], "are for --verify"),
        (["--report", "/dev/null/report.json"], "is not a folder"),
        (["--report", DEMO], "would change the input"),
        (["--nonsense"], "No such option"),
    ],
)
def test_a_bad_request_is_named_and_costs_nothing(out, arguments, phrase):
    assert_refused(command("optimize", DEMO, "-o", out, *arguments), phrase)
    assert out.read_bytes() == EARLIER


def test_a_models_text_stays_text(tmp_path):
    regraft.save(parse(r'%"\x1b[2J[bold]" = %"\x1b]0;Op"()'), tmp_path / "in.pb")
    status, out, _ = command("optimize", tmp_path / "in.pb", "-o", tmp_path / "out.pb")
    assert (status, r"\x1b[2J[bold]" in out, r"\x1b]0;Op" in out, "\x1b" in out) == (0, True, True, False)
