"""Copies of buffers that something writes to in place. TensorFlow is the judge."""

import numpy as np
import pytest
import tensorflow as tf

import regraft
from regraft import Effects, Op, Pass, TensorType, Value, rule
from regraft.graph.ir.buffers import is_volatile
from regraft.testing import parse
from support.graphs import run_tensorflow, v1

OPS = tf.raw_ops
SHAPE = [2, 16]  # TensorFlow shares a slice only if it is aligned


def through_list(x):
    empty = OPS.EmptyTensorList(element_shape=SHAPE, max_num_elements=-1, element_dtype=tf.float32)
    pushed = OPS.TensorListPushBack(input_handle=empty, tensor=x)
    return OPS.TensorListGetItem(input_handle=pushed, index=0, element_shape=SHAPE, element_dtype=tf.float32)


def through_tensor_array(x):
    handle, flow = OPS.TensorArrayV3(size=1, dtype=tf.float32)
    flow = OPS.TensorArrayWriteV3(handle=handle, index=0, value=x, flow_in=flow)
    return OPS.TensorArrayReadV3(handle=handle, index=0, flow_in=flow, dtype=tf.float32)


def through_resource_variable(x):
    handle = OPS.VarHandleOp(dtype=tf.float32, shape=SHAPE, shared_name="other")
    with tf.control_dependencies([OPS.AssignVariableOp(resource=handle, value=x)]):
        return OPS.ReadVariableOp(resource=handle, dtype=tf.float32)


def kept_call(function):
    return tf.function(function, autograph=False, experimental_attributes={"_noinline": True})


def unknown(value):
    return v1.placeholder_with_default(value, np.shape(value))


VIEWS = {
    "strided slice": lambda x: x[1],
    "slice": lambda x: tf.slice(x, [1, 0], [1, 16]),
    "split": lambda x: tf.split(x, 2)[1],
    "split by sizes": lambda x: tf.split(x, [1, 1])[1],
    "unpack": lambda x: tf.unstack(x)[1],
    "pack": lambda x: OPS.Pack(values=[x]),
    "transpose": lambda x: tf.transpose(x[:1]),
    "sum": lambda x: tf.reduce_sum(x[:1], 0),
    "tile": lambda x: tf.tile(x, unknown([1, 1])),
    "pad": lambda x: tf.pad(x, unknown([[0, 0], [0, 0]])),
    "broadcast": lambda x: tf.broadcast_to(x, unknown(SHAPE)),
    "cast": lambda x: OPS.Cast(x=x, DstT=tf.float32),
    "add_n": lambda x: OPS.AddN(inputs=[x]),
    "list": through_list,
    "optional": lambda x: tf.experimental.Optional.from_value(x).get_value(),
    "tensor array": through_tensor_array,
    "resource variable": through_resource_variable,
    "result": lambda x: kept_call(lambda a: a[1])(x),
    "loop": lambda x: tf.while_loop(lambda i, _: i < 2, lambda i, a: (i + 1, a), [0, x])[1],
}
COPIES = {
    **{name: lambda x, view=view: view(x) * 1 for name, view in VIEWS.items()},
    "in a call": lambda x: kept_call(lambda a: a * 1)(x),
    "in a call in a call": lambda x: kept_call(lambda a: kept_call(lambda b: b[1] + 0)(a))(x),
    "in a branch": lambda x: tf.cond(unknown(True), lambda: x * 1, lambda: x * 2),
    "in a loop": lambda x: tf.while_loop(lambda i, _: i < 2, lambda i, a: (i + 1, a * 1), [0, x])[1],
}


@pytest.mark.parametrize("name", COPIES)
def test_a_copy_from_before_an_update_keeps_the_old_value(name):
    with tf.Graph().as_default() as graph:
        variable = OPS.VariableV2(shape=SHAPE, dtype=tf.float32)
        OPS.Assign(ref=variable, value=tf.ones(SHAPE), name="init")
        old = COPIES[name](tf.identity(variable))
        with tf.control_dependencies([old]):
            update = OPS.AssignAdd(ref=variable, value=tf.ones(SHAPE))
        with tf.control_dependencies([update]):
            tf.negative(old, "y")
    result = regraft.optimize(regraft.load(graph.as_graph_def()), ["y"], targets=["init"]).module
    [y] = run_tensorflow(result, ["y"], init=["init"])
    assert (y == -1).all()


@pytest.mark.parametrize(
    "line", ["y = Neg(r)", "y = MatMul(r, r)", "y = AddN(r, r)", "y = Cast(r, DstT=f64)", "y = Transpose(x, [1,0])"]
)
def test_a_computed_value_is_no_view(line):
    inputs = "v = VariableV2(shape=[2,2], dtype=f32)\nr = Identity(v)\nx = Placeholder() : f32[2,2]\n"
    assert not is_volatile(parse(inputs + line).graph.value("y"))


IN_PLACE = """
    def add(a: f32, _noinline=true) {
        b = BODY
        return b
    }
    x = Placeholder() : f32[2,1]
    m = Mul(x, 1.0)
"""


def test_buffers_of_inplace_ops_that_a_plugin_adds_are_not_merged():
    @rule("AddV2")
    def add_in_place(node, new):
        match node.inputs:
            case [Value("Exp", [x]), c]:
                return new.op("InplaceAdd", new.op("Exp", x), new.constant([0, 1]), c)

    source = "e = Exp(m)\nu = AddV2(e, [[1.0],[2.0]])\nv = AddV2(e, [[10.0],[20.0]])\nw = PartitionedCall(x, f=@add)"
    module = parse(IN_PLACE.replace("BODY", "Sin(a)") + source)
    result = regraft.optimize(module, ["u", "v", "w"], plugins=[Pass.from_rules("in_place", [add_in_place])]).module
    values = run_tensorflow(result, ["u", "v"], {"x": [[0], [0]]})
    assert [value.ravel().tolist() for value in values] == [[2, 3], [11, 21]]


@pytest.mark.parametrize(
    "write", ["PartitionedCall({}, f=@add)", "InplaceAdd({}, [0,1], [[1.0],[2.0]])"], ids=["in a call", "directly"]
)
def test_buffers_that_are_written_through_a_view_are_not_merged(write):
    source = IN_PLACE.replace("BODY", "InplaceAdd(a, [0,1], [[1.0],[2.0]])") + "size = Placeholder() : i32[2]\n"
    for name in "uv":
        source += f"{name}e = Exp(m)\n{name}s = Slice({name}e, [0,0], size)\n{name} = {write.format(name + 's')}\n"
    result = regraft.optimize(parse(source), ["u", "v"]).module
    values = run_tensorflow(result, ["u", "v"], {"x": [[0], [0]], "size": [2, 1]})
    assert [value.ravel().tolist() for value in values] == [[2, 3], [2, 3]]


def test_buffers_that_a_plugins_op_overwrites_are_not_merged():
    bump = Op("Bump", Effects.WRITES, lambda step, x: x.plain(), lambda step, x: x + step, overwrites=1)
    source = "x = Placeholder() : f32[2]\na = Exp(x)\nb = Exp(x)\nu = Bump(1.0, a)\ny = Sin(b)"
    result = regraft.optimize(parse(source, ops=[bump]), ["u", "y"], plugins=[bump]).module
    assert result.graph["u"].inputs[1] is not result.graph["y"].inputs[0]
    with pytest.raises(regraft.Error, match="would write into 'a'"):
        regraft.Executor(parse(source, ops=[bump])).run(["u", "a"], {"x": [0, 0]})


def test_a_view_is_followed_through_a_plugins_resource():
    ops = [Op("Put", Effects.WRITES, outputs=0), Op("Take", Effects.READS, lambda box: TensorType(np.float32))]
    source = "v = VariableV2(shape=[2], dtype=f32)\nbox = Placeholder() : resource[]\nput = Put(box, {})\ny = Take(box)"
    assert is_volatile(parse(source.format("v"), ops).graph.value("y"))
    assert not is_volatile(parse(source.format("[1.0,2.0]"), ops).graph.value("y"))
