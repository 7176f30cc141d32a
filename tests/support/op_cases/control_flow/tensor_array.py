import numpy as np

FLOW = np.float32(0)


def new_array(program, draw, size, shape, **attrs):
    declared = draw.choice([None, shape, shape, (None,) * len(shape)])
    options = {"dynamic_size": draw.flag(), "clear_after_read": draw.flag(0.3), "identical_element_shapes": draw.flag()}
    return program.call("TensorArrayV3", size, dtype=np.float32, element_shape=declared, **options | attrs)[0]


def writes_and_reads(program, draw):
    size, shape = draw.integer(1, 4), draw.shape(0, 2)
    array = new_array(program, draw, size, shape)
    for index in draw.rng.permutation(size + draw.flag(0.3))[draw.flag(0.3) :].tolist():
        value = draw.array(np.float32, shape if draw.flag(0.95) else None)
        program.call("TensorArrayWriteV3", array, index, value, FLOW)
    program.call("TensorArraySizeV3", array, FLOW)
    for _ in range(2):
        program.call("TensorArrayReadV3", array, draw.integer(0, size - 1), FLOW, dtype=np.float32)
    if draw.flag():
        program.call("TensorArrayCloseV3", array)
    program.call("TensorArrayWriteV3", array, draw.integer(0, size), draw.array(np.float32, shape), FLOW)


def scatters_and_gathers(program, draw):
    size, shape = draw.integer(0, 4), draw.shape(0, 2)
    array = new_array(program, draw, size, shape)
    indices = draw.rng.permutation(size + draw.flag(0.3))[draw.flag(0.3) :].astype(np.int32)
    program.call("TensorArrayScatterV3", array, indices, draw.array(np.float32, indices.shape + shape), FLOW)
    indices = draw.rng.permutation(size).astype(np.int32)
    program.call(
        "TensorArrayGatherV3", array, indices, FLOW, dtype=np.float32, element_shape=draw.choice([None, shape])
    )


def splits_and_concats(program, draw):
    lengths, shape = draw.rng.integers(0, 3, draw.integer(0, 3)), draw.shape(0, 2)
    array = new_array(program, draw, len(lengths), (None, *shape), identical_element_shapes=False)
    value = draw.array(np.float32, (lengths.sum() + draw.flag(0.1), *shape))
    program.call("TensorArraySplitV3", array, value, lengths, FLOW)
    program.call("TensorArrayConcatV3", array, FLOW, dtype=np.float32, element_shape_except0=draw.choice([None, shape]))


def gradients(program, draw):
    size, shape = draw.integer(1, 3), draw.shape(0, 2, empty=False)
    array = new_array(program, draw, size, shape)
    indices = np.arange(size, dtype=np.int32)
    program.call("TensorArrayScatterV3", array, indices, draw.array(np.float32, (size, *shape)), FLOW)
    for _ in range(3):
        gradient, _ = program.call("TensorArrayGradV3", array, FLOW, source=draw.choice(["a", "a", "b"]))
        program.call("TensorArrayWriteV3", gradient, draw.integer(0, size - 1), draw.array(np.float32, shape), FLOW)
    program.call("TensorArrayGatherV3", gradient, indices, FLOW, dtype=np.float32)
    batched, _ = program.call("TensorArrayGradWithShape", array, FLOW, [2], source="c")
    program.call("TensorArrayReadV3", batched, 0, FLOW, dtype=np.float32)


def stacks(program, draw):
    stack = program.call("StackV2", draw.choice([-1, -1, 2]), elem_type=np.float32)
    for _ in range(draw.integer(1, 3)):
        program.call("StackPushV2", stack, draw.array(np.float32))
    for _ in range(2):
        program.call("StackPopV2", stack, elem_type=np.float32)
    program.call("StackCloseV2", stack)
    program.call("StackPushV2", stack, draw.array(np.float32))


SCENARIOS = {
    **{f"TensorArray{op}V3": writes_and_reads for op in ("", "Write", "Read", "Size", "Close")},
    **{f"TensorArray{op}V3": scatters_and_gathers for op in ("Scatter", "Gather")},
    **{f"TensorArray{op}V3": splits_and_concats for op in ("Split", "Concat")},
    **dict.fromkeys(["TensorArrayGradV3", "TensorArrayGradWithShape"], gradients),
    **{f"Stack{op}V2": stacks for op in ("", "Push", "Pop", "Close")},
}
