import gzip
import io
import json
import resource
import signal
import subprocess
import sys
import time
import zipfile

import numpy as np
import pytest
from google.protobuf import text_format

import regraft
from support.commands import DEMO, assert_refused, regraft_process
from support.commands import regraft as command
from support.graphs import assert_close, graph_def, parse, run_tensorflow, v1

INPUTS = DEMO.with_name("inputs.npz")
EARLIER = b"an earlier output"


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out.pb").write_bytes(EARLIER)
    return tmp_path / "out.pb"


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "out.pb"
    assert command("optimize", DEMO, "-o", path).status == 0
    return graph_def(regraft.load(path))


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
    assert (tmp_path / "1.pb").read_bytes() == (tmp_path / "2.pb").read_bytes()


def test_help_needs_no_numpy():
    status, out, imports = regraft_process("--help", environment={"PYTHONPROFILEIMPORTTIME": "1"})
    assert (status, "optimize" in out, "click" in imports.split(), "numpy" in imports.split()) == (0, True, True, False)


def demo_text():
    return "# Größe: 32\n" + text_format.MessageToString(v1.GraphDef.FromString(DEMO.read_bytes()))


def reversed_demo():
    graph = v1.GraphDef.FromString(DEMO.read_bytes())
    graph.node.reverse()
    return graph.SerializeToString()


FORMS = {
    "model.pbtxt": lambda: demo_text().encode(),
    "text named.pb": lambda: demo_text().encode(),
    "binary named.pbtxt": DEMO.read_bytes,
    "bom.pbtxt": lambda: demo_text().encode("utf-8-sig"),
    "crlf.pbtxt": lambda: demo_text().replace("\n", "\r\n").encode(),
    "powershell.pbtxt": lambda: demo_text().replace("\n", "\r\n").encode("utf-16"),
    "MODÈLE À MOI.PB": DEMO.read_bytes,
    "out of order.pb": reversed_demo,
}


@pytest.mark.parametrize("name", FORMS)
def test_a_file_as_people_have_it_gives_the_clean_result(tmp_path, clean, name):
    (tmp_path / name).write_bytes(FORMS[name]())
    assert command("optimize", tmp_path / name, "-o", tmp_path / "résultat.PB").status == 0
    assert not regraft.diff(regraft.load(tmp_path / "résultat.PB"), regraft.load(clean))


def zipped(name):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(name, "{}")
    return data.getvalue()


WRONG_FILES = {
    "is empty": b"",
    "ends in the middle": DEMO.read_bytes()[:5000],
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 45330\n",
    "web page": b"\n\n<!DOCTYPE html>\n<html><body>model.pb</body></html>",
    "gzip": gzip.compress(DEMO.read_bytes()),
    "zip archive": zipped("model.pb"),
    "Keras model": zipped("metadata.json"),
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(100),
    "TFLite": b"\x1c\x00\x00\x00TFL3" + bytes(100),
    "ONNX": b"\x08\x08\x12\x07tf2onnx\x1a\x061.17.0:\x02\n\x00",
    "pickle": b"\x80\x04\x95\x05\x00\x00\x00\x00\x00\x00\x00K\x01.",
    "line 3": b'node {\n name: "a"\n op "NoOp"\n}',
}


@pytest.mark.parametrize("phrase", WRONG_FILES)
def test_a_wrong_file_is_named_for_what_it_is(tmp_path, out, phrase):
    (tmp_path / "model.pb").write_bytes(WRONG_FILES[phrase])
    assert_refused(command("optimize", tmp_path / "model.pb", "-o", out), "model.pb", phrase)
    assert out.read_bytes() == EARLIER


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
        (["--report", "absent/report.json"], "folder does not exist"),
        (["--report", DEMO], "would change the input"),
        (["--nonsense"], "No such option"),
    ],
)
def test_a_bad_request_is_named_and_costs_nothing(out, arguments, phrase):
    assert_refused(command("optimize", DEMO, "-o", out, *arguments), phrase)
    assert out.read_bytes() == EARLIER


def test_a_missing_file(out):
    assert_refused(command("optimize", "absent.pb", "-o", out), "absent.pb", "No such file")


def test_the_input_is_never_overwritten(tmp_path):
    model = tmp_path / "model.pb"
    model.write_bytes(DEMO.read_bytes())
    (tmp_path / "link.pb").symlink_to(model)
    (tmp_path / "twin.pb").hardlink_to(model)
    for name in ("model.pb", "link.pb", "twin.pb"):
        assert_refused(command("optimize", model, "-o", tmp_path / name), "would change the input")
    assert model.read_bytes() == DEMO.read_bytes()


def test_a_models_text_stays_text(tmp_path):
    regraft.save(parse(r'%"\x1b[2J[bold]" = %"\x1b]0;Op"()'), tmp_path / "in.pb")
    status, out, _ = command("optimize", tmp_path / "in.pb", "-o", tmp_path / "out.pb")
    assert (status, r"\x1b[2J[bold]" in out, r"\x1b]0;Op" in out, "\x1b" in out) == (0, True, True, False)


def test_a_full_disk_leaves_the_earlier_output(out):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    assert_refused(regraft_process("optimize", DEMO, "-o", out, preexec_fn=small_disk), "Cannot write")
    assert [(file.name, file.read_bytes()) for file in out.parent.iterdir()] == [("out.pb", EARLIER)]


def test_a_kill_while_writing_leaves_the_earlier_output_or_the_whole_new_one(out, tmp_path_factory):
    model = tmp_path_factory.mktemp("large") / "model.pb"
    regraft.save(parse("x = Placeholder() : f32[?,4000]\ny = MatMul(x, random:f32[4000,4000])"), model)
    process = subprocess.Popen(
        [sys.executable, "-m", "regraft", "optimize", model, "-o", out], stdout=subprocess.DEVNULL
    )
    while process.poll() is None and len(list(out.parent.iterdir())) == 1:
        time.sleep(0.001)
    process.kill()
    process.wait()
    assert out.read_bytes() == EARLIER or not regraft.diff(regraft.load(model), regraft.load(out))


def test_a_model_from_a_pipe_and_a_terminal_without_its_letters(tmp_path):
    command = ["optimize", "/dev/stdin", "-o", tmp_path / "模型.pb"]
    status, out, _ = regraft_process(*command, input=demo_text(), environment={"PYTHONIOENCODING": "cp1252"})
    assert (status, r"\u6a21\u578b.pb" in out) == (0, True)
    assert len(regraft.load(tmp_path / "模型.pb").graph) <= 26
