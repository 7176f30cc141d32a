"""Checkpoints: we read TensorFlow's, it reads ours, and damage is an error."""

import struct
from contextlib import suppress
from pathlib import Path

import cramjam
import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import regraft
from regraft.graph.formats.checkpoint import reader, sstable
from regraft.graph.formats.checkpoint.tensor_bundle import BundleWriter, read_bundle
from regraft.graph.formats.files.folder import Folder
from regraft.graph.proto import wire
from regraft.graph.proto.file_range import FileRange
from regraft.graph.proto.messages import parsed, serialized
from regraft.graph.tensors.tensor import ArrayTensor

NUMBERS = np.arange(24).reshape(4, 6)
COMMON = {
    **{
        name: NUMBERS.astype(name)
        for name in ("float16", "float32", "float64", "int8", "uint8", "int16", "int32", "int64")
    },
    "bool": NUMBERS % 2 == 0,
    "complex": (NUMBERS * 1j).astype(np.complex64),
    "scalar": np.array(2.5, np.float32),
    "words": np.array([[b"", b"a\0"], [b"\xff" * 300, "é".encode()]], object),
    "größe": np.array(b"one", object),
}
ARRAYS = COMMON | {"bfloat16": NUMBERS.astype(ml_dtypes.bfloat16), "empty": np.zeros((0, 3), np.float32)}
WIDE = np.arange(3 * 9000, dtype=np.float32).reshape(3, 9000)  # its offsets take one, two and three bytes in a key
SLICES = [
    *(("columns", f"3 9000 -:{a},{b - a}", WIDE[:, a:b]) for a, b in [(0, 63), (63, 64), (64, 8192), (8192, 9000)]),
    *(("rows", f"3 9000 {a},{b - a}:-", WIDE[a:b]) for a, b in [(2, 3), (0, 2)]),
]


def read(prefix):
    return reader.read_checkpoint(Folder(prefix), prefix)


def write(prefix, tensors):
    writer = BundleWriter(tensors)
    Path(f"{prefix}.data-00000-of-00001").write_bytes(b"".join(writer.shard()))
    Path(f"{prefix}.index").write_bytes(b"".join(writer.index()))
    return prefix


def save(prefix, rows, version=2):
    names, slices, arrays = zip(*rows, strict=True)
    tensors = [tf.constant(array) for array in arrays]
    if version == 2:
        tf.raw_ops.SaveV2(prefix=str(prefix), tensor_names=names, shape_and_slices=slices, tensors=tensors)
    else:
        tf.raw_ops.SaveSlices(filename=str(prefix), tensor_names=names, shapes_and_slices=slices, data=tensors)
    return prefix


def whole(arrays):
    return [(name, "", array) for name, array in arrays.items()]


def assert_holds(tensors, arrays):
    assert tensors.keys() == arrays.keys()
    for key, array in arrays.items():
        np.testing.assert_array_equal(tensors[key].array(), array, strict=True)
        if array.dtype != object:
            assert b"".join(tensors[key].chunks()) == array.tobytes()


def assert_tensorflow_reads(prefix, rows):
    for name, part, array in rows:
        dtypes = [tf.constant(array).dtype]
        [got] = tf.raw_ops.RestoreV2(prefix=str(prefix), tensor_names=[name], shape_and_slices=[part], dtypes=dtypes)
        assert np.array(got.numpy(), array.dtype).tolist() == array.tolist()


@pytest.mark.parametrize(("version", "arrays"), [(1, COMMON), (2, ARRAYS)])
def test_every_type_and_slices_go_both_ways(tmp_path, version, arrays):
    tensors = read(save(tmp_path / "theirs", whole(arrays) + SLICES, version))
    arrays = arrays | {"columns": WIDE, "rows": WIDE}
    assert_holds(tensors, arrays)
    assert_tensorflow_reads(write(tmp_path / "ours", tensors), whole(arrays) + SLICES)


def test_tensorflow_reads_computed_tensors_and_an_index_of_many_blocks(tmp_path):
    arrays = ARRAYS | {f"{'long/' * 200}{number}": np.array(number) for number in range(600)}
    prefix = write(tmp_path / "ours", {key: ArrayTensor(array) for key, array in arrays.items()})
    assert_tensorflow_reads(prefix, whole(arrays)[::13] + whole(ARRAYS))
    assert_holds(read(prefix), arrays)


def test_variants_are_copied(tmp_path):
    def restored(prefix):
        [got] = tf.raw_ops.RestoreV2(prefix=str(prefix), tensor_names=["v"], shape_and_slices=[""], dtypes=[tf.variant])
        return tf.raw_ops.TensorListStack(input_handle=got, element_shape=[], element_dtype=tf.int32).numpy().tolist()

    items = tf.raw_ops.TensorListFromTensor(tensor=[4, 5], element_shape=tf.zeros([0], tf.int32))
    tf.raw_ops.SaveV2(prefix=str(tmp_path / "theirs"), tensor_names=["v"], shape_and_slices=[""], tensors=[items])
    assert restored(write(tmp_path / "ours", read(tmp_path / "theirs"))) == [4, 5]


@pytest.mark.parametrize("version", [1, 2])
def test_shards_are_joined_and_a_missing_one_is_named(tmp_path, version):
    parts = [save(tmp_path / f"model-0000{n}-of-00002", SLICES[n::2], version) for n in range(2)]
    if version == 2:
        tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=[*map(str, parts)], destination_prefix=f"{tmp_path}/model")
    assert_holds(read(tmp_path / "model"), {"columns": WIDE, "rows": WIDE})
    next(tmp_path.glob("*00001-of-00002")).unlink()
    with pytest.raises(regraft.Error, match="00001-of-00002 is missing"):
        read(tmp_path / "model")


@pytest.mark.parametrize("key", ["float32", "words"])
def test_a_wrong_checksum_is_found_on_reading_and_on_copying(tmp_path, key):
    save(tmp_path / "model", whole({key: ARRAYS[key]}))
    shard = tmp_path / "model.data-00000-of-00001"
    shard.write_bytes(shard.read_bytes()[:-1] + b"?")
    tensors = read(tmp_path / "model")
    for use in (tensors[key].array, lambda: write(tmp_path / "copy", tensors)):
        with pytest.raises(regraft.Error, match=f"00001 is damaged: '{key}' has the wrong checksum"):
            use()


@pytest.mark.parametrize(
    ("name", "edit", "complaint"),
    [
        ("model.data-00000-of-00001", lambda data: data[:-1], "cut short"),
        ("model.index", lambda data: data[:-1], "cut short"),
        ("model.index", lambda data: b"\x01" + data[1:], "wrong checksum"),
        ("model.index", lambda _: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_damaged_files_are_named(tmp_path, name, edit, complaint):
    save(tmp_path / "model", whole(ARRAYS))
    (tmp_path / name).write_bytes(edit((tmp_path / name).read_bytes()))
    with pytest.raises(regraft.Error, match=complaint) as raised:
        read(tmp_path / "model")
    assert name in str(raised.value)


@pytest.mark.parametrize("name", ["", "b-2", "b-2.index", "b-2.meta", "b-2.data-00000-of-00001"])
def test_a_checkpoint_is_found_by_any_of_its_files_or_its_folder(tmp_path, name):
    for prefix in ("a-1", "b-2"):
        save(tmp_path / prefix, SLICES)
    with pytest.raises(regraft.Error, match="several checkpoints"):
        reader.prefix_of(tmp_path)
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "/where/it/was/trained/b-2"\n')
    assert reader.prefix_of(tmp_path / name) == tmp_path / "b-2"


@pytest.mark.parametrize(("named", "found"), [("best/model", "best/model"), ("../outside/model", "model")])
def test_a_state_file_may_name_a_subfolder_but_not_lead_out(tmp_path, named, found):
    for prefix in ("run/model", "run/best/model", "outside/model"):
        save(tmp_path / prefix, SLICES)
    (tmp_path / "run/checkpoint").write_text(f'model_checkpoint_path: "{named}"')
    assert reader.prefix_of(tmp_path / "run") == tmp_path / "run" / found


def edit_row(file, position, kind, edit):
    rows = dict(sstable.Table(FileRange.of(file.read_bytes())).items())
    key = list(rows)[position]
    row = parsed(kind, rows[key])
    edit(row)
    file.write_bytes(sstable.write_table(rows | {key: serialized(row)}))


def test_a_version_1_value_that_is_missing_is_not_taken_for_zero(tmp_path):
    file = save(tmp_path / "model", whole({"scalar": COMMON["scalar"]}), version=1)
    edit_row(file, 1, "SavedTensorSlices", lambda row: row.data.data.ClearField("float_val"))
    with pytest.raises(regraft.Error, match="too few values"):
        read(file)["scalar"].array()


def test_a_version_1_shape_larger_than_its_file_is_refused(tmp_path):
    file = save(tmp_path / "model", whole({"w": COMMON["float32"]}), version=1)
    edit_row(file, 0, "SavedTensorSlices", lambda row: setattr(row.meta.tensor[0].shape.dim[0], "size", 10**12))
    with pytest.raises(regraft.Error, match="more than the file holds"):
        read(file)


def test_tensors_that_share_their_bytes_are_refused(tmp_path):
    save(tmp_path / "model", whole({"w": COMMON["float32"]}))
    rows = dict(sstable.Table(FileRange.of((tmp_path / "model.index").read_bytes())).items())
    (tmp_path / "model.index").write_bytes(sstable.write_table(rows | {b"twin": rows[b"w"]}))
    with pytest.raises(regraft.Error, match="overlap"):
        read(tmp_path / "model")


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda header: setattr(header, "endianness", 1), "big-endian"),
        (lambda header: setattr(header.version, "min_consumer", 2), "newer version"),
        (lambda header: header.version.bad_consumers.append(1), "newer version"),
    ],
)
def test_a_header_that_rules_us_out_is_obeyed(tmp_path, edit, complaint):
    save(tmp_path / "model", SLICES)
    edit_row(tmp_path / "model.index", 0, "BundleHeaderProto", edit)
    with pytest.raises(regraft.Error, match=complaint):
        read(tmp_path / "model")


def table_around(block, compression=0):
    """A table of one block, whose checksums are right whatever the block holds."""
    index = sstable._block_of([(b"\xff", wire.varint(0) + wire.varint(len(block)))])
    body = block + sstable._trailer(block, compression)
    handle = wire.varint(len(body)) + wire.varint(len(index))
    return body + index + sstable._trailer(index, 0) + (handle + handle).ljust(40, b"\0") + sstable.MAGIC


def test_snappy_blocks_are_read(tmp_path):
    save(tmp_path / "model", whole(COMMON), version=1)
    block = sstable._block_of(list(sstable.Table(FileRange.of((tmp_path / "model").read_bytes())).items()))
    (tmp_path / "packed").write_bytes(table_around(bytes(cramjam.snappy.compress_raw(block)), 1))
    assert_tensorflow_reads(tmp_path / "packed", whole(COMMON))
    assert_holds(read(tmp_path / "packed"), COMMON)


@pytest.fixture(scope="module")
def small_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    rows = whole({key: COMMON[key] for key in ("scalar", "größe", "bool")})
    rows += [("parts", f"4 6 -:{start},3", COMMON["int8"][:, start : start + 3]) for start in (0, 3)]
    save(folder / "old", rows, version=1)
    save(folder / "new", rows)
    return [(folder / name).read_bytes() for name in ("old", "new.index", "new.data-00000-of-00001")]


NUMBER = st.sampled_from([2**31, 2**62, 2**64 - 1]).map(wire.varint) | st.just(struct.pack("<I", 2**32 - 1))
EDITS = st.lists(st.tuples(st.integers(0, 999), st.integers(0, 2), st.binary(max_size=2) | NUMBER), max_size=4)


def mutated(data, edits):
    for at, length, text in edits:
        at %= len(data) + 1
        data = data[:at] + text + data[at + length :]
    return data


@settings(max_examples=600, deadline=None, derandomize=True)
@given(st.sampled_from([1, 2]), st.sampled_from(["file", "block", "packed", "row"]), st.integers(0, 9), EDITS)
def test_any_mutation_gives_tensors_or_an_error(small_files, version, level, row, edits):
    data, rows = small_files[version - 1], list(sstable.Table(FileRange.of(small_files[version - 1])).items())
    key, value = rows[row % len(rows)]
    block = sstable._block_of(rows)
    data = {
        "file": lambda: mutated(data, edits),
        "block": lambda: table_around(mutated(block, edits)),
        "packed": lambda: table_around(mutated(bytes(cramjam.snappy.compress_raw(block)), edits), 1),
        "row": lambda: sstable.write_table(dict(rows) | {key: mutated(value, edits)}),
    }[level]()
    with suppress(regraft.Error):
        if version == 1:
            tensors = reader._read_version_1([(FileRange.of(data), "table")])
        else:
            tensors = read_bundle(FileRange.of(data), lambda suffix: (FileRange.of(small_files[2]), suffix))
        for tensor in tensors.values():
            assert (tensor.array().dtype, tensor.array().shape) == (tensor.dtype, tensor.shape)
        list(BundleWriter(tensors).shard())
