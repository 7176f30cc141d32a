"""A small hostile file is refused, or left as it is, within a cap on memory and CPU time."""

import resource

import pytest

from regraft.graph.formats.graph_def import graph_def
from regraft.graph.proto import wire
from support.commands import assert_refused, regraft, regraft_process
from support.graphs import graph_def as as_proto
from support.graphs import parse


def capped(tmp_path, content):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    (tmp_path / "in.pb").write_bytes(content.encode() if isinstance(content, str) else content)
    environment = {"OPENBLAS_NUM_THREADS": "1"}
    return regraft_process(
        "optimize", tmp_path / "in.pb", "-o", tmp_path / "out.pb", preexec_fn=cap, environment=environment
    )


def constant(tensor):
    return """
        node { name: "c" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
               attr { key: "value" value { tensor { dtype: DT_FLOAT TENSOR } } } }
        node { name: "y" op: "Neg" input: "c" attr { key: "T" value { type: DT_FLOAT } } }
    """.replace("TENSOR", tensor)


def nested_binary(depth):
    value = b""
    for _ in range(depth):
        entry = wire.field(wire.tag(1), b"f") + wire.field(wire.tag(2), value)
        value = wire.field(wire.tag(10), wire.field(wire.tag(2), entry))
    node = b"\n\x01y\x12\x0fPartitionedCall" + wire.field(
        wire.tag(5), wire.field(wire.tag(1), b"f") + wire.field(wire.tag(2), value)
    )
    empty_lists = (
        wire.field(wire.tag(5), wire.field(wire.tag(1), key) + b"\x12\x02\n\x00") for key in (b"Tin", b"Tout")
    )
    return wire.field(wire.tag(1), node + b"".join(empty_lists))


REFUSED = {
    "nested too deeply": 'node { name: "y" op: "X" ' + 'attr { key: "f" value { func { ' * 3000,
    "corrupt": nested_binary(3000),
    "have over 2,000,000": "".join(
        f'node {{ name: "u{i}" op: "Unpack" attr {{ key: "num" value {{ i: 999999 }} }} }}' for i in range(500)
    ),
    "no such output": 'node { name: "a" op: "X" } node { name: "b" op: "X" input: "a:999999999" }',
    "holds 4 bytes": constant('tensor_shape { dim { size: 100000000000 } } tensor_content: "abcd"'),
    "impossible shape": constant("tensor_shape { dim { size: 4000000000 } dim { size: 4000000000 } }"),
    "65 dimensions": constant("tensor_shape {" + "dim { size: 1 }" * 65 + "} float_val: 1"),
    "lists only 2 values": constant("tensor_shape { dim { size: 100000000000 } } float_val: [1, 2]"),
}


@pytest.mark.parametrize("phrase", REFUSED)
def test_past_a_limit_a_file_is_refused(tmp_path, phrase):
    assert_refused(capped(tmp_path, REFUSED[phrase]), phrase)
    assert not (tmp_path / "out.pb").exists()


def doubling_calls(depth):
    lines = ["def f0(a: f32) {\nb = Sin(a)\nreturn b\n}"]
    lines += [f"def f{i + 1}(a: f32) {{\nb = f{i}(a)\nc = f{i}(b)\nreturn c\n}}" for i in range(depth)]
    return as_proto(parse("\n".join([*lines, f"x = Placeholder() : f32[]\ny = f{depth}(x)\ns = Shape(y)"])))


def recursion():
    graph = as_proto(
        parse(
            "def g(a: f32) {\nreturn a\n}\ndef f(a: f32) {\nb = g(a)\nreturn b\n}\nx = Placeholder() : f32[]\ny = f(x)"
        )
    )
    graph.library.function[1].node_def[0].op = "f"
    return graph


@pytest.mark.parametrize(
    "content",
    [
        constant("tensor_shape { dim { size: 100000000000000 } } float_val: 1"),
        doubling_calls(60).SerializeToString(),
        recursion().SerializeToString(),
        recursion().SerializeToString() + wire.field(wire.tag(15), b"") * 200_000,
    ],
    ids=["huge constant", "doubling calls", "recursion", "many unknown fields"],
)
def test_what_would_explode_is_left_as_it_is(tmp_path, content):
    outcome = capped(tmp_path, content)
    assert (outcome.status, outcome.err) == (0, "")
    assert (tmp_path / "out.pb").stat().st_size < 20 << 20


def test_too_many_nodes(tmp_path, monkeypatch):
    monkeypatch.setattr(graph_def, "MAX_NODES", 1000)
    (tmp_path / "in.pb").write_bytes(b"\n\x03\n\x01a" * 1001)
    assert_refused(regraft("inspect", tmp_path / "in.pb"), "over 1,000 nodes")
