import numpy as np

DTYPES = [np.float32, np.int32, object]


def hint(draw, shape):
    """An element shape that tells all, some or none of this one."""
    partial = [size if draw.flag() else -1 for size in shape]
    return np.array(draw.choice([-1, partial, shape, shape]), np.int32)


def inspect(program, draw, handle, dtype, shape):
    program.call("TensorListLength", handle)
    program.call("TensorListElementShape", handle, shape_type=np.int32)
    program.call("TensorListStack", handle, hint(draw, shape), element_dtype=dtype)


def sets_and_gets(program, draw):
    dtype, shape, size = draw.choice(DTYPES), draw.shape(0, 2), draw.integer(1, 4)
    first = handle = program.call("TensorListReserve", hint(draw, shape), size, element_dtype=dtype)
    for _ in range(2):
        index, item = draw.integer(0, size - draw.flag(0.8)), draw.array(dtype, shape if draw.flag(0.9) else None)
        handle = program.call("TensorListSetItem", handle, index, item, resize_if_index_out_of_bounds=draw.flag())
    program.call("TensorListGetItem", handle, draw.integer(0, size - 1), hint(draw, shape), element_dtype=dtype)
    inspect(program, draw, program.call("TensorListResize", handle, draw.integer(0, 5)), dtype, shape)
    inspect(program, draw, first, dtype, shape)


def pushes_and_pops(program, draw):
    dtype, shape = draw.choice(DTYPES), draw.shape(0, 2)
    handle = program.call("EmptyTensorList", hint(draw, shape), draw.choice([-1, -1, 2]), element_dtype=dtype)
    for _ in range(draw.integer(1, 3)):
        handle = program.call("TensorListPushBack", handle, draw.array(dtype, shape if draw.flag(0.9) else None))
    handle = program.call("TensorListResize", handle, 4) if draw.flag(0.3) else handle
    for _ in range(2):
        handle, _ = program.call("TensorListPopBack", handle, hint(draw, shape), element_dtype=dtype)
    inspect(program, draw, handle, dtype, shape)


def from_rows(op):
    def scenario(program, draw):
        dtype, shape, size = draw.choice(DTYPES), draw.shape(0, 2), draw.integer(0, 3)
        tensor, indices = draw.array(dtype, (size, *shape)), draw.rng.permutation(4)[:size].astype(np.int32)
        inputs = {
            "TensorListFromTensor": [tensor, hint(draw, shape)],
            "TensorListScatter": [tensor, indices, hint(draw, shape)],
            "TensorListScatterV2": [tensor, indices, hint(draw, shape), draw.choice([-1, 3, 5])],
        }
        handle = program.call(op, *inputs[op])
        inspect(program, draw, handle, dtype, shape)
        handle = program.call("TensorListScatterIntoExistingList", handle, tensor, indices[::-1].copy())
        program.call("TensorListGather", handle, indices, hint(draw, shape), element_dtype=dtype)

    return scenario


def splits_and_concats(program, draw):
    dtype, shape = draw.choice(DTYPES), draw.shape(0, 2)
    lengths = draw.rng.integers(0, 3, draw.integer(0, 3))
    declared = np.array(draw.choice([-1, [-1, *shape]]), np.int32)
    tensor = draw.array(dtype, (lengths.sum() + draw.flag(0.1), *shape))
    handle = program.call("TensorListSplit", tensor, declared, lengths)
    handle = program.call("TensorListResize", handle, 4) if draw.flag(0.4) else handle
    leading = draw.rng.integers(0, 3, draw.choice([0, 4]))
    program.call("TensorListConcatV2", handle, np.array([-1, *shape], np.int32), leading, element_dtype=dtype)
    program.call("TensorListConcat", handle, element_dtype=dtype, element_shape=draw.choice([None, (None, *shape)]))


def optionals(program, draw):
    values = [draw.array(dtype) for dtype in DTYPES]
    full, empty = program.call("OptionalFromValue", *values), program.call("OptionalNone")
    shapes = [draw.choice([None, value.shape]) for value in values]
    for optional in (full, empty):
        program.call("OptionalHasValue", optional)
        program.call("OptionalGetValue", optional, output_types=DTYPES, output_shapes=shapes)


SCENARIOS = {
    **{f"TensorList{op}": sets_and_gets for op in ("Reserve", "SetItem", "GetItem", "Resize", "Stack")},
    **dict.fromkeys(
        ["EmptyTensorList", "TensorListPushBack", "TensorListPopBack", "TensorListLength"], pushes_and_pops
    ),
    **{f"TensorList{op}": from_rows(f"TensorList{op}") for op in ("FromTensor", "Scatter", "ScatterV2")},
    **{f"TensorList{op}": from_rows("TensorListFromTensor") for op in ("ElementShape", "Gather")},
    "TensorListScatterIntoExistingList": from_rows("TensorListScatter"),
    **{f"TensorList{op}": splits_and_concats for op in ("Split", "Concat", "ConcatV2")},
    **{f"Optional{op}": optionals for op in ("None", "FromValue", "HasValue", "GetValue")},
}
