"""SavedModels and MetaGraphs: TensorFlow's loaders judge what is written."""

import shutil

import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import regraft
from regraft.graph.formats import Format
from regraft.graph.ir.finalize import finalize
from regraft.graph.ir.topological import reachable
from regraft.graph.tensors.tensor import ArrayTensor, DerivedTensor
from regraft.optimizer.interface.preserve import choose_objects, fit_to_format, narrow_signatures, resolve
from support import saved_models
from support.graphs import parse, run_tensorflow
from support.saved_models import WORDS, X, contents, run_meta, run_signature, v1


@pytest.fixture(scope="module")
def tf2_model(tmp_path_factory):
    return saved_models.write_tf2_model(tmp_path_factory.mktemp("tf2") / "model")


@pytest.fixture(scope="module")
def meta(tmp_path_factory):
    return saved_models.write_meta(tmp_path_factory.mktemp("meta") / "model.ckpt-7")


@pytest.fixture
def copy(tf2_model, tmp_path):
    return shutil.copytree(tf2_model, tmp_path / "a modèl")


def pruned(module, fetches=(), targets=(), form=None):
    choose_objects(module, form, is_part=bool(fetches), for_converter=False)
    interface = resolve(module, fetches, targets)
    narrow_signatures(module, interface)
    fit_to_format(module, interface, form)
    needed = reachable(node for node in module.graph if node.preserved)
    for node in module.graph:
        if node not in needed:
            module.graph.discard(node)
    finalize(module)
    return module


@pytest.mark.parametrize("optimize", [False, True])
def test_variables_tables_and_assets_work_in_every_loader(tf2_model, tmp_path, optimize):
    module = regraft.load(tf2_model)
    notes = regraft.save(regraft.optimize(module).module if optimize else module, tmp_path / "out")
    assert notes == ["These parts of the model's folder were left out: 'fingerprint.pb'."]
    assert run_signature(tmp_path / "out", x=X) == {"y": [[7, 10], [-9, -10]], "z": (-X).tolist()}
    assert run_signature(tmp_path / "out", "look_up", words=WORDS) == {"ids": [1, -1, 0], "prices": [0, 70, 0]}
    assert run_signature(tmp_path / "out", "count") == {"calls": 6}
    written = contents(tmp_path / "out")
    assert written["assets.extra/warmup/requests"] == b"\x00\x01"
    assert written.keys() == contents(tf2_model).keys() - {"fingerprint.pb"}


def test_writing_again_gives_the_same_bytes_and_replaces_the_folder(tf2_model, copy, tmp_path):
    regraft.save(regraft.load(tf2_model), tmp_path / "first")
    regraft.save(regraft.load(tmp_path / "first" / "saved_model.pb"), copy)
    assert contents(copy) == contents(tmp_path / "first")
    assert sorted(path.name for path in tmp_path.iterdir()) == [copy.name, "first"]


def test_startup_restores_and_then_feeds_the_assets(tf2_model):
    module = regraft.load(tf2_model, signature="count")
    assert sorted(module.signatures) == ["__saved_model_init_op", "count"]
    restore, initialize = module.startup
    assert (restore.targets, restore.feeds.keys() - initialize.feeds.keys()) == (
        (module.saver.restore_op,),
        {"saver_filename:0"},
    )
    assert [bytes(module.assets[path.decode()]) for path in initialize.feeds.values()] == [b"apple\npear\n"]


def test_a_signature_keeps_only_the_outputs_that_were_fetched(tf2_model, tmp_path):
    regraft.save(pruned(regraft.load(tf2_model), ["z"]), tmp_path / "out")
    assert run_signature(tmp_path / "out", x=X) == {"z": (-X).tolist()}
    assert sorted(regraft.load(tmp_path / "out").signatures) == ["serving_default"]


def test_other_meta_graphs_are_copied_unless_a_tag_is_given(tmp_path):
    model = saved_models.write_tf1_model(tmp_path / "model", [["train", "gpu"], ["serve"]], as_text=True)
    assert "'train,gpu' were copied" in regraft.save(pruned(regraft.load(model)), tmp_path / "all")[0]
    for tags in (["gpu", "train"], ["serve"]):
        assert run_signature(tmp_path / "all", tags=tags, x=X) == run_signature(model, tags=tags, x=X)
    assert "'train,gpu' were left out" in regraft.save(regraft.load(model), tmp_path / "one.meta")[0]
    regraft.save(regraft.load(model, tags="gpu,train"), tmp_path / "one")
    [written] = SavedModel.FromString((tmp_path / "one" / "saved_model.pb").read_bytes()).meta_graphs
    assert written.meta_info_def.tags == ["train", "gpu"]


def test_a_graph_def_gets_a_signature(tmp_path):
    source = "x = Placeholder() : f32[?,2]\nidle = Placeholder() : i32[]\nh = Neg(x)\ny = Square(h)"
    regraft.save(parse(source), tmp_path / "ends")
    assert run_signature(tmp_path / "ends", x=X) == {"y": (X * X).tolist()}
    module = parse(source)
    fit_to_format(module, resolve(module, ["y"], feeds=["h"]), Format.SAVED_MODEL)
    regraft.save(module, tmp_path / "named")
    assert run_signature(tmp_path / "named", h=X + 1) == {"y": ((X + 1) ** 2).tolist()}


@pytest.mark.parametrize("options", [{}, {"write_version": 1}, {"write_version": 1, "sharded": True}])
def test_a_meta_graph_still_restores_and_trains(meta, tmp_path, options):
    original = saved_models.write_meta(tmp_path / "model", **options)
    module = pruned(regraft.load(original), ["looped", "while/Exit"], ["train"], Format.META_GRAPH)
    notes = regraft.save(module, tmp_path / "out.meta")
    assert run_meta(tmp_path / "out.meta", "looped:0", steps=2) == run_meta(meta, "looped:0", steps=2)
    assert notes == ["These collections lost the entries that name deleted nodes: 'cond_context'."]
    with tf.Graph().as_default():
        v1.train.import_meta_graph(str(tmp_path / "out.meta"))
        assert [variable.name for variable in v1.trainable_variables()] == ["w:0", "b:0"]
        assert len(v1.get_collection("while_context")) == 1


def test_variables_that_freezing_leaves_keep_their_collection_entries(meta, tmp_path):
    frozen = regraft.optimize(regraft.load(meta), ["y"], targets=["train"], freeze=True).module
    regraft.save(frozen, tmp_path / "out.meta")
    assert run_meta(tmp_path / "out.meta", "y:0", steps=2) == run_meta(meta, "y:0", steps=2)
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.import_meta_graph(str(tmp_path / "out.meta"))
        v1.train.Saver().restore(session, str(tmp_path / "out"))
        assert [variable.name for variable in v1.trainable_variables()] == ["w:0", "b:0"]
        assert [value.shape for value in session.run(v1.global_variables())] == [(2, 2), (2,)]


def test_a_saver_of_the_first_ops_reads_the_new_checkpoint(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x, w = v1.placeholder(tf.float32, name="x"), v1.Variable(0.0, name="w", use_resource=False)
        tf.multiply(x, w, "y")
        name = v1.placeholder_with_default("model", [], "name")
        session.run(tf.raw_ops.Save(filename=f"{tmp_path}/old", tensor_names=["w"], data=[3.0], name="save"))
        w.assign(tf.raw_ops.Restore(file_pattern=name, tensor_name="w", dt=tf.float32), name="restore")
        saver = v1.train.SaverDef(filename_tensor_name="name:0", save_tensor_name="name:0", restore_op_name="restore")
        v1.train.export_meta_graph(f"{tmp_path}/old.meta", saver_def=saver)
    regraft.save(regraft.load(tmp_path / "old.meta"), tmp_path / "new.meta")
    assert run_meta(tmp_path / "new.meta", "y:0") == (3 * X).tolist()


def test_a_graph_def_takes_its_variables_from_a_checkpoint_by_name(meta, tmp_path):
    with tf.Graph().as_default() as graph:
        saved_models.build_training_graph()
    module = regraft.load(graph.as_graph_def(), checkpoint=meta.parent)
    regraft.save(pruned(module, ["y"]), tmp_path / "out")
    assert run_signature(tmp_path / "out", x=X) == {"y": run_meta(meta, "y:0")}


@pytest.mark.parametrize("name", ["", "model.ckpt-7", "model.ckpt-7.index", "model.ckpt-7.META"])
def test_a_meta_graph_is_found_by_its_checkpoint(meta, tmp_path, name):
    folder = shutil.copytree(meta.parent, tmp_path / "copy")
    (folder / meta.name).rename(folder / "model.ckpt-7.META")
    assert sorted(regraft.load(folder / name).checkpoint) == ["b", "w"]


def test_a_graph_is_not_mistaken_for_a_checkpoint_beside_another_meta_file(tmp_path):
    regraft.save(parse("x = Placeholder() : f32[]"), tmp_path / "graph.pb")
    (tmp_path / "graph.pb").rename(tmp_path / "graph.bytes")
    (tmp_path / "graph.bytes.meta").write_text("fileFormatVersion: 2")
    assert list(regraft.load(tmp_path / "graph.bytes").graph.nodes) == ["x"]


def test_a_checkpoint_alone_is_named_for_what_it_is(tf2_model):
    for name in ("", "variables", "variables.index", "variables.data-00000-of-00001"):
        with pytest.raises(regraft.Error, match="is a checkpoint, with no graph"):
            regraft.load(tf2_model / "variables" / name)


def test_protos_of_each_form_load(tf2_model):
    proto = SavedModel.FromString((tf2_model / "saved_model.pb").read_bytes())
    [meta_graph] = proto.meta_graphs
    modules = [regraft.load(source) for source in (proto, meta_graph, meta_graph.graph_def)]
    assert [len(module.signatures) for module in modules] == [4, 4, 0]
    assert {len(module.graph) for module in modules} == {len(meta_graph.graph_def.node)}


def test_a_custom_op_has_the_signature_that_the_model_lists():
    meta_graph = v1.MetaGraphDef(graph_def={"node": [{"name": "a", "op": "Mine"}]})
    outputs = [{"name": "p", "type": tf.int64.as_datatype_enum}] * 2
    meta_graph.meta_info_def.stripped_op_list.op.add(name="Mine", output_arg=outputs)
    node = regraft.load(meta_graph).graph["a"]
    assert [value.dtype for value in node.outputs] == ["int64", "int64"]
    assert not node.pure


@pytest.mark.parametrize(("fetch", "lost"), [("y", "'w'"), ("prices", "'")])
def test_a_graph_def_that_would_lose_stored_values_is_refused(tf2_model, fetch, lost):
    with pytest.raises(regraft.Error, match=f"cannot hold the stored values of {lost}"):
        pruned(regraft.load(tf2_model), [fetch], form=Format.GRAPH_DEF)


def test_a_graph_def_keeps_a_table_only_with_its_initializer(tmp_path):
    with tf.Graph().as_default():
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [7]), 0)
        tf.identity(table.lookup(tf.constant("a")), "found")
        tf.constant(1, name="one")
        meta_graph, initializer = v1.train.export_meta_graph(), v1.get_collection("table_initializer")[0].name
    with pytest.raises(regraft.Error, match=f"would lose the contents .* --target '{initializer}'"):
        pruned(regraft.load(meta_graph), ["found"], form=Format.GRAPH_DEF)
    assert len(pruned(regraft.load(meta_graph), ["one"], form=Format.GRAPH_DEF).graph) == 1
    regraft.save(pruned(regraft.load(meta_graph), ["found"], [initializer], Format.GRAPH_DEF), tmp_path / "out.pb")
    assert run_tensorflow(regraft.load(tmp_path / "out.pb"), ["found"], init=[initializer]) == [7]


def test_a_graph_over_the_limit_is_refused_before_its_weights_are_made():
    module = parse("a = Const(1.0)\nb = Const(1.0)")
    huge = DerivedTensor(X.dtype, (2**29,), pytest.fail)
    module.graph.redefine(module.graph["a"], attrs=module.graph["a"].attrs.updated({"value": huge}))
    fit_to_format(module, resolve(module, ["b"]), Format.GRAPH_DEF)
    with pytest.raises(regraft.Error, match=r"at most 2 GB\. Write a SavedModel"):
        fit_to_format(module, resolve(module, ["a"]), Format.GRAPH_DEF)


def test_forms_that_lack_a_part_are_refused(tf2_model, meta, tmp_path):
    with pytest.raises(regraft.Error, match="cannot hold the assets"):
        regraft.save(regraft.load(tf2_model), tmp_path / "out.meta")
    with pytest.raises(regraft.Error, match="--checkpoint"):
        regraft.save(regraft.load(meta.read_bytes()), tmp_path / "out")
    with pytest.raises(regraft.Error, match="stored values"):
        regraft.save(regraft.load(meta), tmp_path / "out.pb")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"tags": "train"}, "no MetaGraph tagged 'train'. Give --tag 'serve'"),
        ({"signature": "cont"}, "no signature 'cont'. It has 'count', 'look_up', 'serving_default'"),
        ({"checkpoint": "nowhere"}, "nowhere.index is missing"),
    ],
)
def test_what_is_asked_for_must_exist(tf2_model, options, complaint):
    with pytest.raises(regraft.Error, match=complaint):
        regraft.load(tf2_model, **options)


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"w": X}, "it lacks 'b'"),
        ({"w": X, "b": X}, r"'b' is float32\[2,2\], not float32\[2\]"),
        ({"w": X.astype(int), "b": X[0]}, "'w' is int64"),
    ],
)
def test_a_checkpoint_must_match_the_graph(meta, tmp_path, values, complaint):
    names, tensors = list(values), list(values.values())
    tf.raw_ops.SaveV2(
        prefix=f"{tmp_path}/other", tensor_names=names, shape_and_slices=[""] * len(names), tensors=tensors
    )
    with pytest.raises(regraft.Error, match=f"does not match the graph: {complaint}"):
        regraft.load(meta, checkpoint=tmp_path / "other.index")


def test_shapes_are_checked_through_the_restore_function(tf2_model, tmp_path):
    module = regraft.load(tf2_model)
    module.set("checkpoint", {**module.checkpoint, "w/.ATTRIBUTES/VARIABLE_VALUE": ArrayTensor(X[0])})
    regraft.save(module, tmp_path / "out")
    with pytest.raises(regraft.Error, match=r"is float32\[2\], not float32\[2,2\]"):
        regraft.load(tmp_path / "out")


@pytest.mark.parametrize("name", ["assets/vocabulary.txt", "variables/variables.index"])
def test_a_missing_part_is_named(copy, name):
    (copy / name).unlink()
    with pytest.raises(regraft.Error, match=f"{name.partition('/')[2]}'? is missing"):
        regraft.load(copy)


def test_a_hugging_face_cache_is_read_through_its_links(tf2_model, tmp_path):
    (tmp_path / "blobs").mkdir()
    snapshot = tmp_path / "snapshots" / "main"
    for number, (name, data) in enumerate(contents(tf2_model).items()):
        (tmp_path / "blobs" / str(number)).write_bytes(data)
        (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
        (snapshot / name).symlink_to(tmp_path / "blobs" / str(number))
    assert regraft.load(snapshot).checkpoint.keys() == regraft.load(tf2_model).checkpoint.keys()
    (tmp_path / "token").touch()
    (snapshot / "assets" / "token").symlink_to(tmp_path / "token")
    with pytest.raises(regraft.Error, match="leads out of"):
        regraft.load(snapshot)


def test_only_a_saved_model_is_replaced_and_never_the_input(tf2_model, meta, tmp_path):
    (tmp_path / "file").touch()
    before = contents(tmp_path)
    refusals = {
        tmp_path: "is not a SavedModel",
        tmp_path / "file": "it is a file",
        tf2_model: "would change the input",
        tf2_model / "inner": "would change the input",
    }
    for path, complaint in refusals.items():
        with pytest.raises(regraft.Error, match=complaint):
            regraft.save(regraft.load(tf2_model), path)
    with pytest.raises(regraft.Error, match="would change the input"):
        regraft.save(regraft.load(meta.read_bytes(), checkpoint=meta.parent), meta)
    assert contents(tmp_path) == before


def test_damage_met_while_writing_leaves_the_old_output(tf2_model, copy, tmp_path):
    old = shutil.copytree(tf2_model, tmp_path / "out")
    shard = copy / "variables" / "variables.data-00000-of-00001"
    shard.write_bytes(b"?" + shard.read_bytes()[1:])
    with pytest.raises(regraft.Error, match="wrong checksum"):
        regraft.save(regraft.load(copy), old)
    assert contents(old) == contents(tf2_model)
    assert len(list(tmp_path.iterdir())) == 2
