import numpy as np


def scenario(program, draw):
    dtype = draw.choice([np.int32, np.float32, object])
    keys = np.array([b"a", b"", b"b"] if dtype is object else [3, 0, -1], dtype)
    maps = [program.call("EmptyTensorMap")]
    for index in (0, 1, draw.integer(0, 2)):
        maps.append(program.call("TensorMapInsert", maps[-1], keys[index, ...], draw.array(np.float32, (2,))))
    maps.append(program.call("AddN", maps[1], maps[3], N=2))
    maps.append(program.call("TensorMapErase", maps[-1], keys[1, ...], value_dtype=np.float32))
    program.call("TensorMapSize", program.call("ZerosLike", maps[-1]))
    for handle in maps[1:]:
        program.call("TensorMapSize", handle)
        program.call("TensorMapHasKey", handle, keys[draw.integer(0, 2), ...])
        program.call("TensorMapLookup", handle, keys[0, ...], value_dtype=np.float32)
        program.unordered.add(program.call("TensorMapStackKeys", handle, key_dtype=dtype).step)
    program.call("TensorMapLookup", maps[-1], keys[draw.integer(0, 2), ...], value_dtype=np.float32)


NAMES = ["Insert", "Erase", "Lookup", "HasKey", "Size", "StackKeys"]
SCENARIOS = dict.fromkeys(["EmptyTensorMap", *(f"TensorMap{name}" for name in NAMES)], scenario)
