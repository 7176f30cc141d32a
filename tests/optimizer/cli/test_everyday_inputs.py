"""Models, inputs and outputs named in the ways that people have them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import regraft as api
from regraft.testing import parse
from support.commands import assert_refused, regraft

X = np.array([1, 2], np.float32)
COMMANDS = ["inspect {}", "run {} --inputs x.npy", "memory {}", "explain {} y", "optimize {} -o out", "diff {} {}"]
WITH_INPUTS = [
    "run {} --inputs {}",
    "memory {} --inputs {}",
    "optimize {} -o out.pb --verify --inputs {}",
    "optimize {} -o out.pb --budget 1MiB --inputs {}",
    "explain {} y --verify --inputs {}",
]


def save(path, factor=2):
    module = parse(f"x = Placeholder() : f32[2]\ny = Mul(x, {factor}.0)\nreturn y")
    api.optimize(module, "y", feeds="x", output=path)


def call(line):
    return regraft(*line.split())


def factor_of(model, *options):
    outcome = regraft("run", model, "--inputs", "x.npy", "-o", "y.npy", *options)
    assert outcome.status == 0, outcome
    return np.load("y.npy")[0]


def link_files(source, copy):
    """As Bazel does: real folders, and a link for each file."""
    shutil.copytree(source, copy, copy_function=lambda file, link: Path(link).symlink_to(Path(file).resolve()))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)


@pytest.fixture
def trained():
    """A SavedModel with a variable and an asset, and the same as a checkpoint."""
    import tensorflow as tf

    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [2], name="x")
        y = tf.multiply(x, v1.Variable(3.0), name="y")
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, "real", {"x": x}, {"y": y})
        v1.train.Saver(save_relative_paths=True).save(session, "steps/model")
    Path("real/assets").mkdir()
    Path("real/assets/words.txt").write_text("one")


def test_the_highest_version_is_read_and_the_next_may_be_written_beside_it():
    for version in (2, 9, 10):
        save(f"m/{version}", version)
    shutil.copytree("m/2", "m/.11.part")
    assert factor_of("m") == 10
    assert api.load("m").files == (Path("m/10").resolve(),)
    assert "Reading m/10, the highest version." in call("optimize m -o m/11").err
    assert_refused(call("optimize m/2 -o m"), "would change the input")
    save("other")
    assert_refused(call("optimize other -o m"), "such as m/12")


@pytest.mark.parametrize("inner", ["saved_model", "saved_model/1", "export/Servo/1589904000"])
def test_every_command_finds_the_model_in_a_download(inner):
    save(f"download/{inner}")
    Path("download/pipeline.config").touch()
    save("download/checkpoint/unrelated.pb")
    for command in COMMANDS:
        outcome = call(command.replace("{}", "download"))
        assert outcome.status == 0 and f"Reading download/{inner}" in outcome.err, outcome


@pytest.mark.parametrize("names", [("a", "b"), ("1", "best"), ("a/1", "b/2"), ("saved_model", "frozen.pb"), ("g.pb",)])
def test_among_other_models_none_is_guessed(names):
    for name in names:
        save(f"download/{name}")
    assert_refused(call("inspect download"), *(f"'download/{name}'" for name in names))


def test_a_folder_that_is_a_model_wins_over_those_in_it():
    save("inner", 5)
    save("m", 2)
    shutil.move("inner", "m/1")
    assert factor_of("m") == 2


@pytest.mark.parametrize("model", ["saved", "graph.pb"])
@pytest.mark.parametrize("command", WITH_INPUTS)
def test_an_array_without_a_name_is_the_only_input(model, command):
    save(model)
    np.savez("x.npz", X)
    np.savez("wrong.npz", X=X)
    np.save("long.npy", np.ones(3, np.float32))
    for file in ("x.npy", "x.npz"):
        assert call(command.format(model, file)).status == 0
    assert_refused(call(command.format(model, "wrong.npz")), "Did you mean 'x'? Its inputs are 'x'.")
    assert_refused(call(command.format(model, "long.npy")), "[3]")


def test_arrays_without_names_are_not_matched_to_several_inputs():
    api.save(parse("a = Placeholder() : f32[2]\nb = Placeholder() : f32[2]\ny = Sub(a, b)\nreturn y"), "two.pb")
    np.savez("both.npz", X, X)
    for file in ("x.npy", "both.npz"):
        assert_refused(call(f"run two.pb --inputs {file}"), "Its inputs are 'a', 'b'.", "NAME=array")
    np.savez("named.npz", a=X, b=X)
    assert_refused(call("run two.pb --inputs named.npz --fetch y --fetch a -o y.npy"), "can hold one array")


def test_a_pickle_in_an_npy_file_is_not_loaded():
    save("m")
    np.save("objects.npy", np.array([{}, {}]))
    assert_refused(call("run m --inputs objects.npy"), "objects.npy holds pickled objects")


@pytest.mark.parametrize("name", ["2", "model.pb", "model.meta"])
def test_missing_parents_are_made(name):
    save("m")
    assert call(f"optimize m -o models/m/{name} --report reports/today/r.json").status == 0
    assert factor_of(f"models/m/{name}") == 2
    assert Path("reports/today/r.json").is_file()


@pytest.mark.parametrize("name", ["2", "model.pb", "model.meta"])
def test_a_failed_write_leaves_no_parents(name):
    from regraft.graph.formats import write_model

    def refuse(_):
        raise api.Error("no")

    save("m")
    with pytest.raises(api.Error, match="no"):
        write_model(api.load("m"), Path("models/m", name), check=refuse)
    assert not Path("models").exists()


def test_one_output_is_not_the_folder_of_another():
    save("m")
    assert_refused(call("optimize m -o new/small.pb --report new"), "as the folder of")
    assert not Path("new").exists()


@pytest.mark.parametrize("output", [".", "..", "../empty"])
def test_the_folder_that_one_is_in_is_not_replaced(tmp_path, monkeypatch, output):
    save("m")
    Path("outer/empty").mkdir(parents=True)
    monkeypatch.chdir("outer/empty")
    assert_refused(regraft("optimize", tmp_path / "m", "-o", output), "you are in it", "optimized.pb")


@pytest.mark.parametrize(
    ("address", "advice"), [("gs://b/m", "gcloud"), ("s3://b/m", "aws s3"), ("file:///m", "plain")]
)
def test_an_address_is_refused_wherever_a_path_goes(address, advice):
    save("m")
    outputs = ["optimize m -o {}", "optimize m -o out --html {}", "run m --inputs {}", "run m --checkpoint {}"]
    for command in (*COMMANDS, "compare m {}", *outputs):
        assert_refused(call(command.replace("{}", address)), f"{address} is an address", advice)
    module = api.load("m")
    uses = [api.load, api.Config.read, lambda p: api.save(module, p), lambda p: api.optimize(module, output=p)]
    for use in uses:
        for path in (address, Path(address)):
            with pytest.raises(api.Error, match="is an address"):
                use(path)
    assert sorted(path.name for path in Path().iterdir()) == ["m", "x.npy"]


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    save("~/models/m")
    save("~draft.pb")
    assert factor_of("home/models/m") == factor_of("~/models/m") == factor_of("~draft.pb") == 2


@pytest.mark.parametrize("source", ["real", "steps"])
def test_links_are_followed_only_when_they_are_trusted(trained, source):
    link_files(source, "links")
    assert_refused(call("inspect links"), "--trust-links")
    with pytest.raises(api.Error, match="leads out of"):
        api.load("links")
    assert factor_of("links", "--trust-links", "--fetch", "y") == 3
    assert call(f"diff links {source} --trust-links").status == 0
    target = {"real": "real", "steps": "steps/model.meta"}[source]
    with pytest.raises(api.Error, match="would change the input"):
        api.save(api.load("links", trust_links=True), target)


def test_a_linked_version_needs_trust_too():
    save("m/1", 1)
    save("elsewhere", 2)
    Path("m/2").symlink_to("../elsewhere")
    assert_refused(call("inspect m"), "--trust-links")
    assert factor_of("m", "--trust-links") == 2


@pytest.mark.parametrize("name", ["../x.npy", "assets/../../x.npy", "{}/x.npy"])
def test_trusting_links_lets_no_name_lead_out(tmp_path, name):
    from regraft.graph.formats.files.folder import Folder

    save("m")
    with pytest.raises(api.Error, match="leads out of"):
        Folder(Path("m/saved_model.pb"), trust_links=True).read(name.format(tmp_path))


def test_compare_takes_versions_links_checkpoints_and_an_npy_file(trained):
    link_files("real", "m/1")
    outcome = call("compare m steps --trust-links --inputs x.npy --fetch y --rounds 1")
    assert outcome.status == 0 and "The outputs agree" in outcome.out, outcome
