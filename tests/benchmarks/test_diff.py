"""`diff` takes at most twice as long as optimizing, and a report stays small."""

import resource

import numpy as np
import pytest

import regraft
from regraft.testing import parse
from support.commands import regraft_process


def layered(path, layers, width):
    """Dense layers of ten nodes each, with a scale and an offset to fold."""
    module = parse(f"x = Placeholder() : f32[?,{width}]")
    graph, random = module.graph, np.random.default_rng(0)

    def add(name, op, *inputs):
        return graph.add(op, inputs, name=name).outputs[0]

    def weights(name, *shape):
        value = random.standard_normal(shape, np.float32)
        attrs = module.op_info("Const").attrs({"dtype": value.dtype, "value": value})
        return graph.add("Const", name=name, attrs=attrs).outputs[0]

    value = graph.value("x")
    for layer in range(layers):
        scope = f"model/encoder/layer_{layer}"
        kernel = add(f"{scope}/kernel/read", "Identity", weights(f"{scope}/kernel", width, width))
        value = add(f"{scope}/MatMul", "MatMul", value, kernel)
        value = add(f"{scope}/mul", "Mul", value, add(f"{scope}/Exp", "Exp", weights(f"{scope}/scale", width)))
        value = add(f"{scope}/add", "AddV2", value, weights(f"{scope}/offset", width))
        value = add(f"{scope}/Relu", "Relu", add(f"{scope}/Identity", "Identity", value))
    regraft.save(module, path)
    return path


def seconds(status, *arguments):
    """Of processor time, which a busy machine disturbs least."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert regraft_process(*arguments).status == status
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


@pytest.mark.parametrize(("layers", "width"), [(100, 512), (10_000, 4)], ids=["100 MiB", "100k nodes"])
def test_diff_keeps_up_with_optimizing(layers, width, tmp_path):
    model = layered(tmp_path / "model.pb", layers, width)
    optimizing = seconds(0, "optimize", model, "-o", tmp_path / "small.pb")
    comparing = seconds(1, "diff", model, tmp_path / "small.pb")
    print(f"\noptimize {optimizing:.2f} s, diff {comparing:.2f} s")
    assert comparing <= 2 * optimizing


def test_the_report_of_3000_nodes_is_small(tmp_path):
    model, page = layered(tmp_path / "model.pb", 300, 128), tmp_path / "report.html"
    assert regraft_process("optimize", model, "-o", tmp_path / "small.pb", "--html", page).status == 0
    print(f"\nreport {page.stat().st_size:,} bytes")
    assert page.stat().st_size < 5_000_000
