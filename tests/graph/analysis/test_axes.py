"""A part that is built from the stated parts of the inputs equals that part of the kernel's result."""

import os
import zlib

import numpy as np
import pytest

from regraft import Builder, Effects, Error, Module, Op, TensorType
from regraft.analysis import Along, Axes, Reach, axis_map, reachable, topological
from regraft.graph.ir.verify import verify_nodes
from regraft.graph.ops import builtin_registry
from regraft.graph.tensors import dtypes
from regraft.testing import parse
from support.op_cases import Draw, all_cases, as_node

CHECKS = int(os.environ.get("REGRAFT_OP_DRAWS", "15"))  # of each op that has a rule of its own
CASES = all_cases()
STATED = sorted(name for name, info in builtin_registry().modelled.items() if info.axes or info.elementwise)


def computed(value, fed):
    arrays, needed = dict(fed), reachable([value.node], lambda node: node.sources())
    verify_nodes(needed)
    for node in topological(needed):
        if node.op != "Placeholder":
            arrays.update(
                zip(node.outputs, node.info.compute([arrays[x] for x in node.inputs], node.attrs), strict=True)
            )
    return arrays[value]


def check(draw, value, axis, fed):
    """Returns whether the op states anything that could be checked."""
    want, found = computed(value, fed), axis_map(value, axis)
    if found is None or not want.size:
        return False
    start = draw.integer(0, want.shape[axis] - 1)
    stop = draw.integer(start + 1, want.shape[axis])
    new, positions = Builder(value.node), range(len(found.inputs))
    parts = [(found.part(new, start, stop), range(start, stop))]
    if found.reach is Reach.SAME:  # then bounds may be computed at run time, and any places may be gathered
        first, last, length = (new.op("Placeholder", dtype=dtypes.INT32, shape=()) for _ in range(3))
        fed = fed | {x: np.array(n, np.int32) for x, n in ((first, start), (last, stop), (length, stop - start))}
        parts.append(
            (found.rebuild(new, [found.take(new, i, first, last) for i in positions], length), range(start, stop))
        )
        if not any(along and along.may_broadcast for along in found.inputs):
            places = [stop - 1, start, start]
            gathered = [
                new.op("GatherV2", x, new.constant(places), new.constant(along.axis)) if along else x
                for x, along in zip(value.node.inputs, found.inputs, strict=True)
            ]
            parts.append((found.rebuild(new, gathered, 3), places))
    for part, places in parts:
        if part is not None:
            got, expected = computed(part, fed), want.take(places, axis)
            assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
            if got.dtype.kind == "c" or dtypes.is_float(got.dtype):
                tolerance, wide = 3e-2 if got.itemsize == 2 else 1e-4, complex if got.dtype.kind == "c" else float
                np.testing.assert_allclose(got.astype(wide), expected.astype(wide), tolerance, tolerance)
            else:
                assert got.tolist() == expected.tolist()
    return parts[0][0] is not None


@pytest.mark.parametrize("name", STATED)
def test_a_part_equals_that_part_of_the_result(name):
    info, checked = builtin_registry()[name], 0
    wanted = CHECKS if info.axes else CHECKS // 5
    for index in range(20 * CHECKS):
        if checked >= wanted:
            break
        draw = Draw([zlib.crc32(name.encode()), index])
        arrays, attrs = as_node(info, CASES[name](draw))
        graph, fed, inputs = Module(builtin_registry()).graph, {}, []
        graph.module.producer = 1000  # an old Placeholder cannot say that it is a scalar
        for array in arrays:
            if draw.flag(0.85 if array.dtype.kind == "i" else 0.2):
                inputs.append(graph.constant(array))
            else:
                shape = tuple(None if draw.flag(0.15) else size for size in array.shape)
                inputs += graph.add("Placeholder", attrs={"dtype": array.dtype, "shape": shape}).outputs
                fed[inputs[-1]] = array
        try:
            results = info.compute(arrays, attrs)
        except (Error, ValueError, TypeError):  # some cases are meant to be refused
            continue
        node = graph.add(name, inputs, attrs=attrs)
        for value, result in zip(node.outputs, results, strict=True):
            for axis in range(result.ndim):
                try:
                    checked += check(draw, value, axis, fed)
                except Exception as error:
                    error.add_note(f"draw {index}: axis {axis} of {value.name}, {[x.type for x in inputs]}, {attrs}")
                    raise
        assert not graph.module.op_bugs
    assert checked


def mapped(source, axis, ops=()):
    return axis_map(parse(source, ops=ops).graph.value("y"), axis)


IMAGE = "x = Placeholder() : f32[1,13,6,2]\nw = Placeholder() : f32[3,3,2,2]\n"
RESIZES = ("ResizeNearestNeighbor", "ResizeBilinear", "ResizeBicubic")


@pytest.mark.parametrize(
    "line",
    [
        *(f"{op}(x, [52,7], half_pixel_centers={half})" for op in RESIZES for half in ("true", "false")),
        *(f'Conv2D(x, w, strides=[1,{stride},1,1], padding="SAME")' for stride in (1, 2, 5)),
        *(f'Conv2DBackpropInput([1,{rows},6,2], w, x, strides=[1,2,1,1], padding="SAME")' for rows in (25, 26)),
        'AvgPool(x, ksize=[1,4,2,1], strides=[1,2,2,1], padding="SAME")',
        "Pad(x, [[0,0],[4,5],[1,1],[0,0]])",
        "Reshape(x, [1,39,4])",
        "Slice(x, [0,2,1,0], [1,9,-1,2])",
        "StridedSlice(x, [0,-11], [1,12], [1,3])",
        "ConcatV2(x, x, x, 1)",
    ],
)
def test_strips_of_an_image(line):
    graph, draw = parse(f"{IMAGE}y = {line}").graph, Draw(0)
    fed = {x: draw.rng.normal(size=x.shape).astype(np.float32) for x in map(graph.value, "xw")}
    assert all(check(draw, graph.value("y"), 1, fed) for _ in range(12))
    assert len(axis_map(graph.value("y"), 1).cut(1, 2).inputs[2 if "Backprop" in line else 0]) < 13


def test_a_symbolic_axis_is_the_leading_factor_of_a_merged_one():
    graph = parse("x = Placeholder() : f32[?,?,8]\ny = Reshape(x, [-1,8])").graph
    tokens = graph.value("x").type.shape[1]
    merged = axis_map(graph.value("y"), 0)
    assert (merged.reach, merged.inputs) == (Reach.SCALED, (Along(0, divisor=tokens), None))
    assert merged.cut(0, 4) is None


def test_heads_are_blocks_of_channels():
    source = "x = Placeholder() : f32[?,5,8]\ny = Reshape(x, [-1,5,2,4])"
    assert mapped(source, 0).reach is mapped(source, 1).reach is Reach.SAME
    assert mapped(source, 2).cut(1, 2).inputs == (range(4, 8), None)
    assert mapped(source, 3) is None


@pytest.mark.parametrize(("training", "free"), [("false", [0, 1, 2, 3]), ("true", [3])])
def test_a_batch_norm_in_training_mixes_all_but_the_channels(training, free):
    source = f"{IMAGE}v = Placeholder() : f32[2]\ny = FusedBatchNormV3(x, v, v, v, v, is_training={training})"
    assert [axis for axis in range(4) if mapped(source, axis)] == free


def test_a_plugin_states_its_axes():
    rows = Op("Rows", Effects.NONE, TensorType.plain, axes=lambda x, *, out_axis: None if out_axis else Axes([0]))
    source = "x = Placeholder() : f32[4,3]\ny = Rows(x)"
    assert mapped(source, 1, [rows]) is None
    found = mapped(source, 0, [rows])
    part = found.part(Builder(found.value.node), 1, 3)
    assert (part.op, part.shape) == ("Rows", (2, 3))
