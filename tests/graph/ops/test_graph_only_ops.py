"""Ops that the table cannot hold: one that TensorFlow rewrites in a graph, a retired one, and two without kernels."""

import numpy as np
import pytest
import tensorflow as tf

import regraft
from regraft.graph.ops import builtin_registry
from regraft.graph.tensors.tensor_type import TensorType
from support.graphs import parse
from support.op_cases import Draw


def assert_gives(name, inputs, attrs, want):
    row = builtin_registry()[name]
    attrs = row.attrs({"T": inputs[0].dtype, **attrs})
    types = row.output_types([TensorType(x.dtype, x.shape) for x in inputs], attrs)
    for got, found, wanted in zip(row.compute(inputs, attrs), types, want, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)


@pytest.mark.parametrize(("dtype", "shape", "count"), [(np.float32, (2, 3), 3), (np.int32, (), 1), (float, (0, 2), 2)])
def test_accumulate_n_agrees_with_tensorflow(dtype, shape, count):
    draw = Draw(count)
    terms = [draw.array(np.int8, shape).astype(dtype) for _ in range(count)]  # whole, since the order of sums is free
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        want = session.run([tf.raw_ops.AccumulateNV2(inputs=terms, shape=shape)])
    assert_gives("AccumulateNV2", terms, {"N": count, "shape": shape}, want)


@pytest.mark.parametrize("k", [0, 1, 5, 12])
def test_top_k_agrees_with_its_successor(k):
    x = Draw(k).array(np.int32, (3, 12))
    assert_gives("TopK", [x], {"k": k}, [output.numpy() for output in tf.raw_ops.TopKV2(input=x, k=k)])


@pytest.mark.parametrize("op", ["FractionalAvgPool", "FractionalMaxPool"])
def test_two_random_poolings_stay_two(op):
    pool = f"{op}(x, pooling_ratio=[1.0,1.5,1.5,1.0])"
    module = parse(f"x = Placeholder() : f32[1,9,9,1]\na = {pool}\nb = {pool}\ny = Sub(a, b)\nreturn y")
    assert len(regraft.optimize(module, ["y"]).module.graph.find(op)) == 2


def test_a_file_that_is_read_twice_is_read_twice():
    reads = 'a = ReadFile("f")\nw = WriteFile("f", "new", ^a)\nb = ReadFile("f", ^w)\nc = ReadFile("f")\n'
    module = parse(reads + "y = StringJoin(a, b, c)\nreturn y")
    assert len(regraft.optimize(module, ["y"]).module.graph.find("ReadFile")) == 3
