import numpy as np

NUMBER_TYPES = [np.float32, np.float64, np.int32, np.int64]


def new_variable(program, resource, value, **attrs):
    attrs = {"dtype": value.dtype, "shape": value.shape, "shared_name": f"v{len(program.steps)}", **attrs}
    variable = program.call("VarHandleOp" if resource else "VariableV2", **attrs)
    program.call("AssignVariableOp" if resource else "Assign", variable, value)
    return variable


def read(program, variable, dtype):
    if program.dtype(variable) == dtype:
        return program.call("DeepCopy", variable)
    return program.call("ReadVariableOp", variable, dtype=dtype)


def usually(draw, shape):
    return shape if draw.flag(0.9) else draw.shape()


def references(creator):
    def scenario(program, draw):
        program.runs = 2
        dtype, shape = draw.choice(NUMBER_TYPES), draw.shape(1, empty=False)
        names = {"shared_name": draw.choice(["", "v"]), "container": draw.choice(["", "box"])}
        variable, other = (program.call(creator, dtype=dtype, shape=shape, **names) for _ in range(2))
        program.call("IsVariableInitialized", variable)
        if draw.flag(0.9):
            program.call("Assign", variable, draw.array(dtype, usually(draw, shape)))
        program.call("IsVariableInitialized", other)
        for op in ("AssignAdd", "AssignSub"):
            variable = program.call(op, variable, draw.array(dtype, usually(draw, shape)))
        program.call("Assign", variable, draw.array(dtype, usually(draw, shape)), validate_shape=False)

    return scenario


def resources(program, draw):
    program.runs = 2
    dtype, shape = draw.choice(NUMBER_TYPES), draw.shape()
    # Always named: TensorFlow makes all unnamed handles one variable, where regraft goes by the node's name.
    variable, other = (
        program.call("VarHandleOp", dtype=dtype, shape=None, shared_name=name, container=draw.choice(["", "box"]))
        for name in ("v", draw.choice("vw"))
    )
    program.call("VarIsInitializedOp", variable)
    if draw.flag(0.9):
        program.call("AssignVariableOp", variable, draw.array(dtype, shape))
    program.call("VarIsInitializedOp", other)
    for op in ("AssignAddVariableOp", "AssignSubVariableOp"):
        read(program, variable, dtype)
        program.call(op, variable, draw.array(dtype, usually(draw, shape)))
    program.call("DisableCopyOnRead", variable)
    read(program, variable, dtype if draw.flag(0.9) else np.int8)
    program.call("AssignVariableOp", variable, draw.array(dtype), validate_shape=draw.flag(0.2))
    program.call("VariableShape", variable, out_type=draw.choice([np.int32, np.int64]))
    if draw.flag():
        program.call("DestroyResourceOp", variable)
        program.call("VarIsInitializedOp", variable)
        program.call("DestroyResourceOp", variable, ignore_lookup_error=draw.flag())


def counter(op):
    def scenario(program, draw):
        variable = new_variable(program, op != "CountUpTo", np.array(1, np.int64))
        limit = draw.integer(2, 5)
        for _ in range(3):
            program.call(op, variable, limit=limit, T=np.int64)

    return scenario


def relayed(program, draw):
    value = draw.array(np.float32)
    variable = new_variable(program, False, value)
    program.call("AssignAdd", program.call("RefIdentity", variable), value)
    read(program, variable, np.float32)


def temporary(program, draw):
    program.runs = 2
    value = draw.array(np.float32)
    variable = program.call("TemporaryVariable", dtype=value.dtype, shape=value.shape, var_name="sum")
    total = program.call("AssignAdd", program.call("Assign", variable, value), value)
    program.call("DestroyTemporaryVariable", total, var_name="sum")


SCENARIOS = {
    "Variable": references("Variable"),
    **dict.fromkeys(["VariableV2", "Assign", "AssignAdd", "AssignSub"], references("VariableV2")),
    "RefIdentity": relayed,
    "IsVariableInitialized": references("VariableV2"),
    **dict.fromkeys(["VarHandleOp", "ReadVariableOp", "VariableShape", "VarIsInitializedOp"], resources),
    **dict.fromkeys(["AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"], resources),
    **dict.fromkeys(["DestroyResourceOp", "DisableCopyOnRead"], resources),
    **{op: counter(op) for op in ("CountUpTo", "ResourceCountUpTo")},
    **dict.fromkeys(["TemporaryVariable", "DestroyTemporaryVariable"], temporary),
}
