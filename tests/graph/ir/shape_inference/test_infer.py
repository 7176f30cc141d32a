import pytest

from regraft import TensorType
from regraft.graph.errors import ShapeError
from regraft.graph.ir.shape_inference.infer import Types
from regraft.graph.tensors import dims, dtypes
from support.graphs import parse

LOOP = """
    x = Placeholder() : f32[2,3]
    e = Enter(x, frame_name="loop")
    m = Merge(e, n)
    go = Const(false, ^m)
    c = LoopCond(go)
    s = Switch(m, c)
    body = Identity(s:1)
    axis = Const(0, ^body)
    next = {}
    n = NextIteration(next)
    y = Exit(s)
"""


def shape(source, name="y"):
    return parse(source).graph.value(name).shape


def test_a_dynamic_batch_is_followed_through_shape_arithmetic():
    graph = parse("""
        x = Placeholder() : f32[?,4,192]
        s = Shape(x)
        b = StridedSlice(s, [0], [1], [1], shrink_axis_mask=1)
        p = Pack(b, 768)
        y = Reshape(x, p)
    """).graph
    assert graph.value("y").type.shape == (graph.value("x").type.shape[0], 768)


def test_two_unknowns_are_not_equal():
    graph = parse("x = Placeholder() : f32[?]\nz = Placeholder() : f32[?]\ny = AddV2(x, z)").graph
    x, z, y = (graph.value(name).type.shape for name in "xzy")
    assert not dims.same_shape(x, z)
    assert not dims.same_shape(x, y)


@pytest.mark.parametrize(("step", "expected"), [("Neg(body)", (2, 3)), ("ConcatV2(body, body, axis)", (None, 3))])
def test_a_loop_variable_keeps_only_the_dimensions_that_its_loop_keeps(step, expected):
    assert shape(LOOP.format(step)) == expected
    assert shape(LOOP.format(step), "body") == expected


def test_a_loop_variable_is_no_constant():
    graph = parse(LOOP.format("Neg(body)").replace("Placeholder() : f32[2,3]", "Const([1,2])")).graph
    assert graph.value("e").type.constant is not None
    assert graph.value("body").type.constant is None


@pytest.mark.parametrize(("step", "expected"), [("Neg(a)", (2, 3)), ("ConcatV2(a, a, 0)", (None, 3))])
def test_a_functional_loop_likewise(step, expected):
    functions = f"def go(a: f32) {{\nreturn false\n}}\ndef step(a: f32) {{\nb = {step}\nreturn b\n}}\n"
    assert shape(functions + "x = Placeholder() : f32[2,3]\ny = StatelessWhile(x, cond=@go, body=@step)") == expected


def test_sizes_that_a_function_finds_differ_from_call_to_call():
    graph = parse("""
        def distinct(a: f32) {
            u = Unique(a)
            return u
        }
        x = Placeholder() : f32[5]
        z = Placeholder() : f32[5]
        a = PartitionedCall(x, f=@distinct)
        b = PartitionedCall(z, f=@distinct)
    """).graph
    assert graph.value("a").shape == (None,)
    assert not dims.same_shape(graph.value("a").type.shape, graph.value("b").type.shape)


def test_a_fed_tensor_has_no_known_shape():
    assert shape("c = Const([1.0,2.0])\ny = Neg(c)\nfeed c") is None


def test_stored_shapes_are_not_believed():
    assert shape("x = Placeholder() : f32[?]\ny = Neg(x, _output_shapes=[shape[1]])") == (None,)


def test_an_old_placeholder_with_an_empty_shape_is_not_a_scalar():
    module = parse("y = Placeholder() : f32[]")
    module.producer = 21
    assert module.graph.value("y").shape is None


@pytest.mark.parametrize(("validate", "expected"), [("true", (2,)), ("false", None)])
def test_a_variable_keeps_its_shape_only_if_assignments_do(validate, expected):
    head = "x = Placeholder() : f32[?]\n"
    assert (
        shape(head + f"v = VariableV2() : f32[2]\nw = Assign(v, x, validate_shape={validate})\ny = Neg(v)") == expected
    )
    resource = f"v = VarHandleOp() : f32[2]\nw = AssignVariableOp(v, x, validate_shape={validate})\n"
    assert dims.static(shape(head + resource + "y = ReadVariableOp(v, dtype=f32)")) is None  # it may be the first


@pytest.mark.parametrize(("value", "expected"), [("[1.0,2.0]", (2,)), ("[1.0,2.0,3.0]", None)])
def test_the_first_assignment_to_a_resource_is_not_checked(value, expected):
    text = f"v = VarHandleOp() : f32[2]\nw = AssignVariableOp(v, {value}, validate_shape=true)\n"
    assert dims.static(shape(text + "y = ReadVariableOp(v, dtype=f32)")) == expected


@pytest.mark.parametrize(
    "text",
    [
        'k = VariableV2(shared_name="v") : f32[3]\nv = VariableV2(shared_name="v") : f32[2]\ny = Neg(v)',
        "v = TemporaryVariable(dtype=f32, shape=[2])\nw = Assign(v, [1.0], validate_shape=false)\ny = Neg(v, ^w)",
        "v = VarHandleOp() : f32[2]\nk = Identity(v)\nw = AssignVariableOp(k, [1.0], validate_shape=true)\n"
        "y = ReadVariableOp(v, dtype=f32)",
    ],
)
def test_a_declared_shape_that_need_not_hold_is_not_believed(text):
    assert shape(text) is None


PUT = "def put(other: resource, h: resource, a: f32) {\nw = AssignVariableOp(h, a)\nreturn a, ^w\n}\n"
SWAP = (
    "def swap(h: resource, other: resource, a: f32) {\nc = StatefulPartitionedCall(other, h, a, f=@put)\nreturn c\n}\n"
)


@pytest.mark.parametrize(
    "write",
    [
        "k = Identity(v)\nw = AssignVariableOp(k, x)",
        "k = Switch(v, true)\nw = AssignVariableOp(k:1, x)",
        'k = VarHandleOp(shared_name="v") : f32[2]\nw = AssignVariableOp(k, x)',
        "w = StatefulPartitionedCall(u, v, x, f=@put)",
        "w = StatefulPartitionedCall(v, u, x, f=@swap)",
        "w = If(true, u, v, x, then_branch=@put, else_branch=@put)",
    ],
)
def test_a_variable_that_may_be_resized_out_of_sight_has_no_shape_and_others_keep_theirs(write):
    head = 'x = Placeholder() : f32[?]\nv = VarHandleOp(shared_name="v") : f32[2]\nu = VarHandleOp() : f32[5]\n'
    text = PUT + SWAP + head + write + "\ny = ReadVariableOp(v, ^w, dtype=f32)\nz = ReadVariableOp(u, dtype=f32)"
    assert (shape(text), shape(text, "z")) == (None, (5,))


def test_a_reference_variable_may_be_resized_through_its_twin():
    twins = "".join(f'{name} = VariableV2(shared_name="v") : f32[2]\n' for name in "vk")
    assert shape(twins + "w = Assign(k, [1.0,2.0,3.0], validate_shape=false)\ny = Neg(v)") is None


def test_an_update_from_its_own_value_keeps_a_variables_shape():
    update = "v = VarHandleOp() : f32[2]\ny = ReadVariableOp(v, dtype=f32)\nz = Neg(y)\nw = AssignVariableOp(v, z)"
    assert shape(update) == (2,)


def test_types_follow_edits():
    graph = parse("x = Placeholder() : f32[2]\nz = Placeholder() : f32[3]\na = Neg(x)\ny = Abs(a)").graph
    assert graph.value("y").shape == (2,)
    graph.set_input(graph["a"], 0, graph.value("z"))
    assert graph.value("y").shape == (3,)


def test_a_contradiction_is_unknown_unless_strict():
    graph = parse("x = Placeholder() : f32[2]\ny = AddV2(x, [1.0,2.0,3.0])").graph
    assert graph.value("y").shape is None
    with pytest.raises(ShapeError, match="AddV2 'y'"):
        Types(graph, strict=True).of(graph.value("y"))
    given = {graph.value("x"): TensorType(dtypes.FLOAT32, (4, 1))}
    assert Types(graph, given, strict=True).of(graph.value("y")).shape == (4, 3)


def test_a_long_chain_does_not_recurse():
    lines = ["n0 = Placeholder() : f32[2]", *(f"n{i + 1} = Neg(n{i})" for i in range(5000))]
    assert shape("\n".join(lines), "n5000") == (2,)
