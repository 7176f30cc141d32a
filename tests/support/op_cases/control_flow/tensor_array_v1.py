from functools import partial

import numpy as np

FLOW = np.float32(0)


def rows(version, program, draw):
    program.producer = 15
    size, shape = draw.integer(1, 3), draw.shape(0, 2, empty=False)
    indices, value = np.arange(size, dtype=np.int32), draw.array(np.float32, (size, *shape))
    array = program.call(f"TensorArray{version}", size, dtype=np.float32, clear_after_read=draw.flag(0.2))
    if version or draw.flag():
        program.call(f"TensorArrayScatter{version}", array, indices[::-1], value, FLOW)
    else:
        program.call("TensorArrayUnpack", array, value, FLOW)
    program.call(f"TensorArraySize{version}", array, FLOW)
    program.call(f"TensorArrayGather{version}", array, indices, FLOW, dtype=np.float32)
    if not version:
        program.call("TensorArrayPack", array, FLOW, dtype=np.float32)
    gradient = program.call(f"TensorArrayGrad{version}", array, FLOW, source="a")
    for _ in range(2):
        program.call(f"TensorArrayWrite{version}", gradient, 0, draw.array(np.float32, shape), FLOW)
    program.call(f"TensorArrayRead{version}", gradient, 0, FLOW, dtype=np.float32)
    program.call(f"TensorArrayClose{version}", array)
    program.call(f"TensorArraySize{version}", array, FLOW)


def pieces(version, program, draw):
    program.producer = 15
    lengths = draw.rng.integers(1, 3, draw.integer(1, 3))
    array = program.call(f"TensorArray{version}", len(lengths), dtype=np.float32)
    program.call(f"TensorArraySplit{version}", array, draw.array(np.float32, (lengths.sum(), 2)), lengths, FLOW)
    program.call(f"TensorArrayConcat{version}", array, FLOW, dtype=np.float32)


def stacks(program, draw):
    stack = program.call("Stack", elem_type=np.float32)
    for _ in range(draw.integer(1, 3)):
        program.call("StackPush", stack, draw.array(np.float32))
    for _ in range(2):
        program.call("StackPop", stack, elem_type=np.float32)
    program.call("StackClose", stack)


ROW_OPS = ["", "Scatter", "Size", "Gather", "Grad", "Write", "Read", "Close"]
SCENARIOS = {
    **{f"TensorArray{op}{version}": partial(rows, version) for op in ROW_OPS for version in ("", "V2")},
    **{f"TensorArray{op}{version}": partial(pieces, version) for op in ("Split", "Concat") for version in ("", "V2")},
    **dict.fromkeys(["TensorArrayPack", "TensorArrayUnpack"], partial(rows, "")),
    **{f"Stack{op}": stacks for op in ("", "Push", "Pop", "Close")},
}
