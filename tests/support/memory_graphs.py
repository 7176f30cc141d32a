"""Graphs for the memory estimators and the memory pass, and TensorFlow's own peak on them."""

import numpy as np
import tensorflow as tf

from regraft.graph.formats.graph_def.graph_def import read_graph_def
from regraft.graph.ops import builtin_registry
from support.graphs import graph_def, parse, tensor_name, unoptimized

v1 = tf.compat.v1


def wide(branches, width=64, growth=16, batch="?"):
    """Each branch grows its input, works on that and shrinks it again. Run side by side, all are large at once."""
    lines = [f"x = Placeholder() : f32[{batch},{width}]"]
    for n in range(branches):
        lines += [
            f"up{n} = Const(random:f32[{width},{width * growth}])",
            f"down{n} = Const(random:f32[{width * growth},{width}])",
            f"large{n} = MatMul(x, up{n})",
            f"active{n} = Tanh(large{n})",
            f"small{n} = MatMul(active{n}, down{n})",
        ]
    return "\n".join([*lines, f"y = AddN({', '.join(f'small{n}' for n in range(branches))})", "return y"])


def random_dag(rng, count, *, plumbing=False):
    """Vectors of mixed lengths, with shuffled names. `plumbing` adds control inputs, Identity and NoOp nodes."""
    names = [f"n{number}" for number in rng.permutation(count)]
    lines, lengths, unused = ["x = Placeholder() : f32[8]"], {"x": 8}, {"x": None}
    for position, name in enumerate(names):
        a, b = (str(choice) for choice in rng.choice(list(lengths), 2))
        wait = [str(rng.choice(["x", *names[:position]]))] if plumbing and rng.random() < 0.25 else []
        times, cut = int(rng.integers(2, 5)), int(rng.integers(1, lengths[a] + 1))
        choices = [
            ("Neg", [a], [], lengths[a]),
            ("Tile", [a], [f"[{times}]"], lengths[a] * times),
            ("Slice", [a], ["[0]", f"[{cut}]"], cut),
            ("ConcatV2", [a, b], ["0"], lengths[a] + lengths[b]),
            ("Identity", [a], [], lengths[a]),
            ("NoOp", [], [], None),
        ]
        op, read, literals, length = choices[rng.integers(len(choices) if plumbing else 4)]
        lines.append(f"{name} = {op}({', '.join([*read, *literals, *(f'^{source}' for source in wait)])})")
        for source in (*read, *wait):
            unused.pop(source, None)
        unused[name] = None
        if length is not None:
            lengths[name] = length
    if plumbing:
        return "\n".join([*lines, f"y = Neg(x, {', '.join(f'^{name}' for name in unused)})", "return y"])
    totals = [f"sum_{name} = Sum({name}, 0)" for name in unused]
    return "\n".join([*lines, *totals, f"y = AddN({', '.join(f'sum_{name}' for name in unused)})", "return y"])


def built(build):
    """A module of the TensorFlow graph that `build` makes."""
    with tf.Graph().as_default() as graph:
        build()
    return read_graph_def(graph.as_graph_def().SerializeToString(), builtin_registry())


def tensorflow_peak(module, fetches, feeds, targets=(), init=(), *, threads=False):
    """The most bytes that tensors and scratch space hold at once, when TensorFlow runs one op at a time.

    With `threads` it runs as users run it: with its own optimizer, and eight ops at a time.
    """
    config = v1.ConfigProto() if threads else unoptimized()
    if threads:
        config.session_inter_op_thread_pool.add(num_threads=8)
    else:
        config.inter_op_parallelism_threads = -1
    with tf.Graph().as_default() as graph:
        v1.import_graph_def(graph_def(module), name="")
    with v1.Session(graph=graph, config=config) as runner:
        runner.run(list(init))
        step = [tensor_name(name) for name in fetches], list(targets)
        return traced_peak(runner, step, {tensor_name(name): value for name, value in feeds.items()})


def traced_peak(runner, step, feeds):
    metadata = v1.RunMetadata()
    runner.run(step, feeds)  # the first run also loads the constants
    runner.run(step, feeds, v1.RunOptions(trace_level=v1.RunOptions.SOFTWARE_TRACE), metadata)
    nodes = [node for device in metadata.step_stats.dev_stats for node in device.node_stats]
    records = [record for node in nodes for use in node.memory for record in use.allocation_records]
    changes = [record.alloc_bytes for record in sorted(records, key=lambda record: record.alloc_micros)]
    return int(np.cumsum(changes).max()) + sum(value.nbytes for value in feeds.values())


def training_step(blocks=16):
    """A chain of Tanh on 128 KiB each, and its gradient `g0`. No name says which nodes are the backward pass."""
    lines = ["x = Placeholder() : f32[32768]", "block0/y = Tanh(x)"]
    lines += [f"block{n}/y = Tanh(block{n - 1}/y)" for n in range(1, blocks)]
    lines += [f"g{blocks} = Softmax(block{blocks - 1}/y)"]
    lines += [f"g{n} = TanhGrad(block{n}/y, g{n + 1})" for n in reversed(range(blocks))]
    return parse("\n".join(lines))
