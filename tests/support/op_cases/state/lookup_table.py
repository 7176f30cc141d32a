import numpy as np

from .variables import new_variable

KEYS = {object: np.array([b"a", b"", b"nul\0", b"\xff", b"e"], object), np.int64: np.array([3, -1, 0, 2**40, 7])}
TYPES = [(object, np.int64), (np.int64, object), (object, np.float32), (np.int64, np.int64)]


def some_keys(draw, dtype, shape):
    return KEYS[dtype][draw.rng.integers(0, 5, shape), ...]


def export(program, version, table, key_dtype, value_dtype):
    program.call(f"LookupTableSize{version}", table)
    keys, _ = program.call(f"LookupTableExport{version}", table, Tkeys=key_dtype, Tvalues=value_dtype)
    program.unordered.add(keys.step)


def immutable(version):
    def scenario(program, draw):
        program.runs = 2
        key_dtype, value_dtype = draw.choice(TYPES)
        attrs = {"key_dtype": key_dtype, "value_dtype": value_dtype, "shared_name": draw.choice(["", "t"])}
        new_variable(program, True, np.zeros(2), shared_name="t")
        table, other = (program.call(f"HashTable{version}", **attrs, use_node_name_sharing=draw.flag()) for _ in "12")
        for _ in range(draw.choice([0, 1, 1, 1, 1, 2])):
            keys = some_keys(draw, key_dtype, 3) if draw.flag(0.2) else KEYS[key_dtype][: draw.integer(0, 4)]
            op = draw.choice(["InitializeTable", "LookupTableImport"]) + version
            program.call(op, table, keys, draw.array(value_dtype, keys.shape))
        program.call(f"LookupTableSize{version}", other)
        keys = some_keys(draw, key_dtype, draw.shape(0, 2))
        program.call(f"LookupTableFind{version}", table, keys, draw.array(value_dtype, ()))
        export(program, version, table, key_dtype, value_dtype)

    return scenario


def mutable(creator, version):
    def scenario(program, draw):
        program.runs = 2
        key_dtype, value_dtype = draw.choice([TYPES[0], TYPES[1], TYPES[2]])
        attrs = {"value_shape": (draw.integer(1, 3),)} if "OfTensors" in creator else {}
        shape = attrs.get("value_shape", ())
        table = program.call(creator + version, key_dtype=key_dtype, value_dtype=value_dtype, **attrs)
        export(program, version, table, key_dtype, value_dtype)
        for op in draw.rng.permutation(["Insert", "Insert", "Import"]):
            keys = some_keys(draw, key_dtype, draw.integer(0, 3))
            program.call(f"LookupTable{op}{version}", table, keys, draw.array(value_dtype, keys.shape + shape))
        if version:
            program.call("LookupTableRemoveV2", table, some_keys(draw, key_dtype, 2))
        keys = some_keys(draw, key_dtype, draw.shape(0, 2))
        default = draw.array(value_dtype, draw.choice([shape, keys.shape + shape]))
        program.call(f"LookupTableFind{version}", table, keys, default)

    return scenario


def dense(program, draw):
    program.runs = 2
    key_dtype, value_dtype = draw.choice([TYPES[0], TYPES[2], TYPES[3]])
    shape, keys = draw.choice([(), (2,)]), KEYS[key_dtype]
    attrs = {"value_dtype": value_dtype, "value_shape": shape, "initial_num_buckets": 4}
    table = program.call("MutableDenseHashTableV2", keys[3, ...], keys[4, ...], **attrs)
    if draw.flag():
        buckets = keys[[3, 3, 3, 3]].reshape(4, 1)  # only TensorFlow knows which bucket a key belongs in
        program.call("LookupTableImportV2", table, buckets, draw.array(value_dtype, (4, *(shape or (1,)))))
    program.call("LookupTableInsertV2", table, keys[[0, 1, 0]], draw.array(value_dtype, (3, *shape)))
    program.call("LookupTableRemoveV2", table, keys[[draw.integer(1, 2)]])
    program.call("LookupTableSizeV2", table)
    program.call("LookupTableFindV2", table, keys[: draw.choice([3, 3, 4])], draw.array(value_dtype, shape))


def from_file(version):
    def scenario(program, draw):
        program.runs = 2
        lines = [b"a,5", b"two words,-2,x", b"\xff,7", *draw.choice([[], [], [], [b""], [b"a,6"], [b"short"]])]
        ending = draw.choice([b"\n", b"\r\n"])
        path = program.asset(ending.join(lines) + draw.choice([b"", ending]))
        columns = [(-2, object), (-1, np.int64)] if draw.flag() else [(0, object), (1, np.int64)]
        (key_index, key_dtype), (value_index, value_dtype) = columns[:: draw.choice([1, -1])]
        table = program.call(f"HashTable{version}", key_dtype=key_dtype, value_dtype=value_dtype)
        attrs = {"vocab_size": draw.choice([-1, -1, 2, 3, 9]), "delimiter": ",", "offset": draw.choice([0, 2])}
        op = f"InitializeTableFromTextFile{version}"
        program.call(op, table, path, key_index=key_index, value_index=value_index, **attrs)
        export(program, version, table, key_dtype, value_dtype)

    return scenario


def of_version(version):
    scenarios = {
        **dict.fromkeys(["HashTable", "InitializeTable", "LookupTableFind", "LookupTableSize"], immutable(version)),
        **{op: mutable(op, version) for op in ("MutableHashTable", "MutableHashTableOfTensors")},
        **{f"LookupTable{op}": mutable("MutableHashTable", version) for op in ("Insert", "Import", "Export")},
        "InitializeTableFromTextFile": from_file(version),
    }
    return {op + version: scenario for op, scenario in scenarios.items()}


SCENARIOS = {
    **of_version(""),
    **of_version("V2"),
    "LookupTableRemoveV2": mutable("MutableHashTable", "V2"),
    "MutableDenseHashTableV2": dense,
}
