"""Files as people have them, wrong files, and outputs that must not be lost: all through the command."""

import contextlib
import gzip
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

import regraft
from support import faults
from support.commands import DEMO, assert_refused, regraft_process
from support.commands import regraft as command
from support.graphs import assert_close, run_tensorflow, v1
from support.saved_models import X, contents, edit

EARLIER = b"an earlier output"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 45330\n"
WEB_PAGE = b"\n\n<!DOCTYPE html>\n<html><body>model.pb</body></html>"
SHARD, INDEX, ASSET = "variables/variables.data-00000-of-00001", "variables/variables.index", "assets/words.txt"


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out.pb").write_bytes(EARLIER)
    return tmp_path / "out.pb"


def write_models(folder, size):
    """model.meta with its checkpoint, and the SavedModel `saved`, which also has an asset."""
    (folder / "words.txt").write_text("pear\n" * size)
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2], "x")
        y = tf.matmul(x, v1.Variable(np.full((2, size), size, np.float32), name="w"), name="y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(folder / "trained" / "model"))
        v1.add_to_collection("asset_filepaths", tf.constant(str(folder / "words.txt")))
        v1.saved_model.simple_save(session, str(folder / "saved"), {"x": x}, {"y": y})
    return folder


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return write_models(tmp_path_factory.mktemp("originals"), 1200)


@pytest.fixture
def models(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "mes modèles [1]")


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """Gives what the command makes of a model, as a GraphDef's nodes by name."""
    path = tmp_path_factory.mktemp("results") / "le résultat.PB"

    def optimized(model, *options):
        outcome = command("optimize", model, "-o", path, *options)
        assert outcome.status == 0, outcome
        return {node.name: node for node in v1.GraphDef.FromString(path.read_bytes()).node}

    return optimized


def refuse(model, out, *phrases):
    assert_refused(command("optimize", model, "-o", out), *phrases)
    assert out.read_bytes() == EARLIER


SPELLINGS = {
    "plain": lambda text: text.encode(),
    "comments": lambda text: ("# a comment\n" + text.replace("\n", "  # node { \n")).encode(),
    "non-ASCII": lambda text: f"# Größe, 模型\n{text}".encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "PowerShell": lambda text: f"# Größe\n{text}".replace("\n", "\r\n").encode("utf-16"),
}


def demo_proto():
    return v1.GraphDef.FromString(DEMO.read_bytes())


def demo_text():
    return text_format.MessageToString(demo_proto())


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_text_graph_in_any_spelling(tmp_path, result, spelling):
    (tmp_path / "model.pbtxt").write_bytes(SPELLINGS[spelling](demo_text()))
    assert result(tmp_path / "model.pbtxt") == result(DEMO)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_config_in_any_spelling(tmp_path, result, spelling):
    (tmp_path / "mes réglages.TXT").write_bytes(SPELLINGS[spelling]('optimizers: "pruning"\nconstant_folding: OFF\n'))
    assert result(DEMO, "--config", tmp_path / "mes réglages.TXT") == result(DEMO, "--only", "pruning") != result(DEMO)


GRAPH_FILES = {
    "text named.pb": lambda: demo_text().encode(),
    "binary named.pbtxt": DEMO.read_bytes,
    "MODÈLE À MOI.PB": DEMO.read_bytes,
    "MODEL.PBTXT": lambda: demo_text().encode(),
    "out of order.pb": lambda: v1.GraphDef(
        node=reversed(demo_proto().node), versions=demo_proto().versions
    ).SerializeToString(),
}


@pytest.mark.parametrize("name", GRAPH_FILES)
def test_a_graph_under_any_name_and_in_any_order(tmp_path, result, name):
    (tmp_path / name).write_bytes(GRAPH_FILES[name]())
    assert result(tmp_path / name) == result(DEMO)


def test_a_graph_of_tensorflow_0(tmp_path, out):
    """It has no version, an empty shape means any shape, and Concat takes its axis first."""
    floats = 'attr { key: "T" value { type: DT_FLOAT } }'
    (tmp_path / "old.pb").write_text(f"""
        node {{ name: "x" op: "Placeholder"
                attr {{ key: "dtype" value {{ type: DT_FLOAT }} }} attr {{ key: "shape" value {{ shape {{}} }} }} }}
        node {{ name: "axis" op: "Const" attr {{ key: "dtype" value {{ type: DT_INT32 }} }}
                attr {{ key: "value" value {{ tensor {{ dtype: DT_INT32 tensor_shape {{}} int_val: 1 }} }} }} }}
        node {{ name: "same" op: "Identity" input: "x" {floats} }}
        node {{ name: "y" op: "Concat" input: ["axis", "x", "same"] {floats} attr {{ key: "N" value {{ i: 2 }} }} }}
        node {{ name: "size" op: "Size" input: "x" {floats} }}
    """)
    assert command("optimize", tmp_path / "old.pb", "-o", out).status == 0
    module = regraft.load(out)
    assert "same" not in module.graph
    assert_close(run_tensorflow(module, ["y", "size"], {"x": X}), [np.hstack([X, X]), np.array(4, np.int32)])


@pytest.mark.parametrize(
    "words",
    [
        ["saved"],
        ["saved/saved_model.pb"],
        ["trained"],
        ["trained/model"],
        ["trained/model.index"],
        ["alone.META", "--checkpoint", "trained"],
        ["alone.META", "--checkpoint", "trained/model.index"],
        ["alone.META", "--checkpoint", "trained/model.data-00000-of-00001"],
        ["alone.META", "--checkpoint", "saved"],
    ],
    ids=" ".join,
)
def test_a_model_or_a_checkpoint_by_any_of_its_paths(models, result, words):
    shutil.copy(models / "trained/model.meta", models / "alone.META")
    with contextlib.chdir(models):
        assert result(*words, "--fetch", "y") == result("trained/model.meta", "--fetch", "y")


@pytest.mark.parametrize("name", ["out.pb", "out.pbtxt", "out.meta"])
def test_the_case_of_an_outputs_ending_does_not_matter(originals, tmp_path, name):
    for folder, spelled in (("lower", name), ("upper", f"out{Path(name).suffix.upper()}")):
        (tmp_path / folder).mkdir()
        assert command("optimize", originals / "trained", "-o", tmp_path / folder / spelled, "--fetch", "y").status == 0
    assert {key.lower(): data for key, data in contents(tmp_path / "upper").items()} == contents(tmp_path / "lower")


def test_a_model_from_a_pipe_and_a_terminal_without_its_letters(tmp_path):
    command = ["optimize", "/dev/stdin", "-o", tmp_path / f"{'模型' * 40}.pb"]
    status, out, _ = regraft_process(*command, input=demo_text(), environment={"PYTHONIOENCODING": "cp1252"})
    assert (status, r"\u6a21\u578b" in out) == (0, True)
    assert len(regraft.load(command[-1]).graph) <= 26


def zipped(name):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(name, "{}")
    return data.getvalue()


def nodes(**inputs):
    typed = 'op: "Neg" attr { key: "T" value { type: DT_FLOAT } }'
    lines = [f'node {{ name: "{name}" input: "{source}" {typed} }}' for name, source in inputs.items()]
    return "\n".join(['node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }', *lines])


WRONG_FILES = {
    "is empty": b"",
    "ends in the middle": DEMO.read_bytes()[:5000],
    "git lfs pull": LFS_POINTER,
    "web page": WEB_PAGE,
    "gzip": gzip.compress(DEMO.read_bytes()),
    "zip archive": zipped("model.pb"),
    "Keras model": zipped("metadata.json"),
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(100),
    "TFLite": b"\x1c\x00\x00\x00TFL3" + bytes(100),
    "ONNX": b"\x08\x08\x12\x07tf2onnx\x1a\x061.17.0:\x02\n\x00",
    "pickle": b"\x80\x04\x95\x05\x00\x00\x00\x00\x00\x00\x00K\x01.",
    "line 3": b'node {\n name: "a"\n op "NoOp"\n}',
    "Neg 'a' has the input 'gone'": nodes(a="gone").encode(),
    "Neg 'a' has the input 'x:1'": nodes(a="x:1").encode(),
    "Two nodes are named 'x'": nodes(x="x").encode(),
    "cycle: 'a' -> 'a'": nodes(a="a").encode(),
}


@pytest.mark.parametrize("phrase", WRONG_FILES)
def test_a_wrong_file_is_named_for_what_it_is(tmp_path, out, phrase):
    (tmp_path / "model.pb").write_bytes(WRONG_FILES[phrase])
    refuse(tmp_path / "model.pb", out, "model.pb", phrase)


def test_a_missing_file(out):
    refuse("absent.pb", out, "absent.pb", "No such file")


@pytest.mark.parametrize("part", ["saved_model.pb", INDEX, SHARD, ASSET])
def test_a_git_lfs_pointer_inside_a_saved_model(models, out, part):
    (models / "saved" / part).write_bytes(LFS_POINTER)
    refuse(models / "saved", out, Path(part).name, "git lfs pull")


@pytest.mark.parametrize("kept", [0, 0.5])
@pytest.mark.parametrize("part", ["saved_model.pb", INDEX, SHARD])
def test_a_part_of_a_saved_model_that_was_cut_short(models, out, part, kept):
    file = models / "saved" / part
    os.truncate(file, int(file.stat().st_size * kept))
    refuse(models / "saved", out, file.name)


@pytest.mark.parametrize("filename", ["../../words.txt", "{models}/words.txt", "..\\..\\words.txt"])
def test_an_assets_name_may_not_lead_out_of_the_model(models, out, filename):
    edit(models / "saved", lambda graph: graph.asset_file_def.add(filename=filename.format(models=models)))
    refuse(models / "saved", out, "words.txt' leads out of")


@pytest.mark.parametrize(
    "part",
    [
        *(f"saved/{name}" for name in ("saved_model.pb", "assets", ASSET, "variables", INDEX, SHARD)),
        *(f"trained/{name}" for name in ("model.meta", "model.index", "model.data-00000-of-00001")),
    ],
)
def test_a_link_may_not_lead_out_of_the_model(models, tmp_path, out, part):
    (models / part).symlink_to((models / part).rename(tmp_path / "outside"))
    refuse(models / part.partition("/")[0], out, "leads out of")


def test_a_checkpoints_state_file_cannot_lead_out_of_its_folder(models, result):
    expected = result(models / "trained", "--fetch", "y")
    (models / "other").mkdir()
    for path in (write_models(models / "other", 3) / "trained/model", "../other/trained/model"):
        (models / "trained/checkpoint").write_text(f'model_checkpoint_path: "{path}"')
        assert result(models / "trained", "--fetch", "y") == expected


@pytest.mark.parametrize(
    ("model", "output", "phrase"),
    [
        ("model.pb", "model.pb", "would change the input"),
        ("model.pb", "link.pb", "would change the input"),
        ("link.pb", "twin.pb", "would change the input"),
        ("saved", "saved", "would change the input"),
        ("saved", "saved/assets/small.pb", "would change the input"),
        ("saved/saved_model.pb", "linked/small", "would change the input"),
        ("saved", ".", "you are in it"),
        ("trained", "trained/model.META", "would change the input"),
        ("model.pb", "trained", "is not a SavedModel"),
        ("model.pb", "words.txt", "no .txt files"),
        ("model.pb", "trained/checkpoint", "it is a file"),
        ("model.pb", "folder.pb", "it is a folder"),
        ("model.pb", "model.pb/in/out.pb", "would change the input"),
        ("saved", "model.pb/in/out.pb", "model.pb is not a folder"),
        ("model.pb", "loop.pb", "loop of links"),
        ("model.pb", "long" * 100, "too long"),
        ("model.pb", "saved/saved_model.pb", "Name a folder for a SavedModel"),
        ("model.pb", "out.onnx", "tf2onnx"),
        ("model.pb", "out.TFLITE", "TFLiteConverter"),
        ("model.pb", "out.h5", "End the name in .pb"),
        ("model.pb", "out.keras", "End the name in .pb"),
        ("trained", "out.ckpt", "Write a .meta file"),
    ],
    ids=lambda text: text[:24],
)
def test_an_output_that_would_destroy_or_mislead_is_refused(models, model, output, phrase):
    shutil.copy(DEMO, models / "model.pb")
    (models / "twin.pb").hardlink_to(models / "model.pb")
    (models / "folder.pb").mkdir()
    for link, target in {"link.pb": "model.pb", "linked": "saved", "loop.pb": "loop.pb"}.items():
        (models / link).symlink_to(target)
    before = contents(models), sorted(models.rglob("*"))
    with contextlib.chdir(models):
        assert_refused(command("optimize", model, "-o", output), phrase)
    assert (contents(models), sorted(models.rglob("*"))) == before


def test_a_folders_name_may_have_a_dot(tmp_path):
    assert command("optimize", DEMO, "-o", tmp_path / "shapes-1.5").status == 0
    assert (tmp_path / "shapes-1.5/saved_model.pb").is_file()


@pytest.mark.parametrize("target", ["earlier.pb", "saved"])
def test_an_output_is_written_through_a_link(models, tmp_path, target):
    (models / "earlier.pb").write_bytes(EARLIER)
    (tmp_path / target).symlink_to(models / target)
    assert command("optimize", DEMO, "-o", tmp_path / target).status == 0
    assert (tmp_path / target).is_symlink()
    assert "image" in regraft.load(models / target).graph


@contextlib.contextmanager
def without_privileges():
    """The superuser may write anywhere."""
    if os.getuid():
        yield
        return
    os.setresuid(65534, 65534, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


@pytest.mark.parametrize("name", ["out.pb", "out.meta", "out"])
def test_a_read_only_folder(name):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # others cannot enter pytest's
        shutil.copy(DEMO, "model.pb")
        assert command("optimize", "model.pb", "-o", name, "--keep-all").status == 0
        before = contents(Path(folder))
        Path(folder).chmod(0o555)
        with without_privileges():
            outcome = command("optimize", "model.pb", "-o", name)
        assert_refused(outcome, "read-only")
        assert contents(Path(folder)) == before


def test_writing_over_a_saved_model_keeps_the_users_files_and_none_of_the_old_model(models, tmp_path):
    assert command("optimize", DEMO, "-o", tmp_path / "fresh").status == 0
    old = models / "saved"
    mine = {"assets.extra/warmup": b"1", "assets/labels.txt": b"2", "variables/README": b"3", "a/b/notes.txt": b"4"}
    for name, data in {**mine, "fingerprint.pb": b"", "variables/variables.data-00001-of-00002": b""}.items():
        (old / name).parent.mkdir(parents=True, exist_ok=True)
        (old / name).write_bytes(data)
    (old / "empty").mkdir()
    (old / "link").symlink_to("../absent")
    (old / "a/b").chmod(0o500)
    assert command("optimize", DEMO, "-o", old).status == 0
    assert contents(old) == contents(tmp_path / "fresh") | mine
    assert ((old / "empty").is_dir(), (old / "link").readlink(), mode(old / "a/b")) == (True, Path("../absent"), 0o500)
    assert not list(models.glob(".*"))


def mode(path):
    return path.stat().st_mode & 0o7777


@pytest.mark.parametrize("name", ["out.pb", "out.meta", "out"])
def test_an_output_keeps_its_permissions_and_is_not_replaced_if_read_only(originals, tmp_path, name):
    words = ["optimize", originals / "trained", "--fetch", "y", "-o", tmp_path / name, "--report", tmp_path / "r.json"]
    assert command(*words).status == 0
    modes = {path: 0o710 if path.is_dir() else 0o620 for path in tmp_path.rglob("*")}
    for path, bits in modes.items():
        path.chmod(bits)
    assert command(*words).status == 0
    assert {path: mode(path) for path in tmp_path.rglob("*")} == modes
    files = {path: path.stat().st_ino for path in modes}
    for path, bits in modes.items():
        path.chmod(bits & 0o555)
        assert_refused(command(*words), "read-only")
        path.chmod(bits)
    assert {path: path.stat().st_ino for path in tmp_path.rglob("*")} == files


@pytest.mark.parametrize(
    "words",
    [
        "optimize trained --fetch y -o saved --report saved/saved_model.pb",
        f"optimize trained --fetch y -o saved --html saved/{INDEX}",
        f"optimize trained --fetch y -o saved --html linked/{ASSET}",
        "optimize trained --fetch y -o saved --report saved/saved_model.pbtxt",
        "optimize trained --fetch y -o out.meta --report out.index",
        "optimize trained --fetch y -o out.meta --html out.data-00000-of-00001",
        "optimize trained --fetch y -o out.pb --report trained/checkpoint",
        "optimize trained/model.meta --checkpoint saved --fetch y -o out.pb --report trained/model.index",
        "run trained --stats trained/checkpoint",
        "memory saved --html saved/assets/link",
        "diff saved trained --html trained/model.index",
    ],
)
def test_a_side_output_never_takes_the_place_of_a_part_of_a_model(models, words):
    (models / "linked").symlink_to("saved")
    (models / "saved/assets/link").symlink_to("words.txt")
    before = contents(models)
    with contextlib.chdir(models):
        assert_refused(command(*words.split()), "would change the")
    assert contents(models) == before


def test_a_report_may_lie_beside_the_parts_of_the_output(models):
    report = models / "saved/report.json"
    for _ in range(2):
        assert command("optimize", DEMO, "-o", models / "saved", "--report", report).status == 0
    assert json.loads(report.read_text())["format_version"] == 1


@pytest.fixture(scope="module")
def earlier_models(tmp_path_factory):
    return write_models(tmp_path_factory.mktemp("earlier"), 3)


def visible(folder):
    """What a reader finds there."""
    return {name: data for name, data in contents(folder).items() if not name.startswith(".")}


@pytest.mark.parametrize("fault", faults.FAULTS)
@pytest.mark.parametrize(("model", "name"), [("trained", "out.pb"), ("trained", "out.meta"), ("saved", "out")])
def test_a_kill_or_a_full_disk_at_any_moment_leaves_one_whole_output(
    originals, earlier_models, tmp_path, model, name, fault
):
    (tmp_path / "start").mkdir()
    assert command("optimize", earlier_models / model, "-o", tmp_path / "start" / name, "--fetch", "y").status == 0
    arguments = ["optimize", originals / model, "-o", name, "--fetch", "y"]
    script = [sys.executable, "-P", faults.__file__, fault, tmp_path, *arguments]
    done = subprocess.run(script, capture_output=True, text=True, check=True)
    *statuses, _ = json.loads(done.stdout.splitlines()[-1])
    old, new = visible(tmp_path / "start"), visible(tmp_path / "whole")
    assert all(old[file] != new[file] for file in old)
    assert len(statuses) > 1
    if fault.startswith("full"):
        assert set(statuses) == {2}
        assert done.stderr.count("Error: Cannot write") == len(done.stderr.splitlines()) == len(statuses)
    else:
        assert max(statuses) < 0
    for number in range(len(statuses)):
        with contextlib.chdir(tmp_path / str(number)):
            assert visible(Path()) in (old, new)
            if fault == "full within a write":
                assert contents(Path()) == old
            assert regraft.load(name).graph["y"].outputs[0].shape[1] in (3, 1200)
            assert command(*arguments).status == 0
            assert visible(Path()) == new
            assert not any(path.is_symlink() for path in Path().iterdir())


@pytest.mark.parametrize("output", ["out", "elsewhere/out.meta"])
def test_a_model_is_verified_with_the_vocabulary_in_its_folder(tmp_path, output):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "words.txt").write_text("a\nb\n")
    with tf.Graph().as_default():
        words = v1.lookup.TextFileInitializer("/since/moved/words.txt", tf.string, -2, tf.int64, -1)
        tf.identity(v1.lookup.StaticHashTable(words, -1).lookup(v1.placeholder(tf.string, [None], "x")), "y")
        v1.train.export_meta_graph(str(tmp_path / "model" / "m.meta"))
    arguments = ("optimize", tmp_path / "model" / "m.meta", "--fetch", "y", "--verify", "-o", tmp_path / output)
    outcome = command(*arguments)
    assert (outcome.status, "Verified" in outcome.out) == (0, True), outcome
    (tmp_path / "model" / "words.txt").rename(tmp_path / "words.txt")
    assert_refused(command(*arguments), "nor in its folder")
