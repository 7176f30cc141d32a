"""Optimize and run full-size models, beside TensorFlow in the same run. Prints the tables of docs/benchmarks.md.

    python tests/benchmarks/beside_tensorflow.py [MODEL ...]

The models have seeded random weights, and are built once under build/benchmarks/.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
FOLDER = Path(__file__).parents[2] / "build" / "benchmarks"
NETWORKS = {"resnet50": "ResNet50", "mobilenet_v2": "MobileNetV2", "efficientnet_b0": "EfficientNetB0"}
CHAINS = {"chain_10k": 10_000, "chain_100k": 100_000}
STEPS = 12


def build(name):
    """Write a frozen graph whose input is `x` and whose output is `Identity`."""
    import keras
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    if name in CHAINS:
        with tf.Graph().as_default() as graph:
            h = tf.compat.v1.placeholder(tf.float32, [16], "x")
            for index in range(CHAINS[name] // 8):
                with tf.name_scope(f"block{index}"), tf.control_dependencies([h]):
                    h = tf.identity(h) + tf.sin(h) * tf.sin(h) * tf.negative(1 / (index + 2))
            tf.identity(h)
    else:
        keras.utils.set_random_seed(0)
        model = getattr(keras.applications, NETWORKS[name])(weights=None)
        for weight in model.weights:
            if weight.name in ("gamma", "beta", "bias", "moving_mean", "moving_variance"):
                weight.assign(tf.random.uniform(weight.shape, 0.5, 1.0))  # or the batch norms would do nothing
        function = tf.function(lambda x: model(x, training=False), autograph=False)
        concrete = function.get_concrete_function(tf.TensorSpec(model.input_shape))
        graph = convert_variables_to_constants_v2(concrete).graph
    (FOLDER / f"{name}.pb").write_bytes(graph.as_graph_def().SerializeToString())


def grappler(name):
    """Load, optimize and save, without the passes whose output only this build of TensorFlow can run."""
    import tensorflow as tf
    from tensorflow.python.grappler import tf_optimizer

    meta, config = tf.compat.v1.MetaGraphDef(), tf.compat.v1.ConfigProto()
    meta.graph_def.ParseFromString((FOLDER / f"{name}.pb").read_bytes())
    meta.collection_def["train_op"].node_list.value.append("Identity")
    options = config.graph_options.rewrite_options
    options.remapping = options.layout_optimizer = options.OFF
    options.memory_optimization = options.NO_MEM_OPT
    began = time.perf_counter()
    optimized = tf_optimizer.OptimizeGraph(config, meta)
    print(json.dumps({"seconds": time.perf_counter() - began, "nodes": len(optimized.node)}))
    (FOLDER / "theirs.pb").write_bytes(optimized.SerializeToString())


def steps(name):
    """Milliseconds for one picture through the graph as written: TensorFlow's, then ours."""
    import numpy as np
    import tensorflow as tf

    import regraft

    v1, path = tf.compat.v1, FOLDER / f"{name}.pb"
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    with tf.Graph().as_default() as graph:
        v1.import_graph_def(v1.GraphDef.FromString(path.read_bytes()), name="")
    feeds = {"x:0": np.random.default_rng(0).random((1, 224, 224, 3), np.float32)}

    def median(runner):
        times = []
        for _ in range(STEPS):
            began = time.perf_counter()
            runner.run("Identity:0", feeds)
            times.append(time.perf_counter() - began)
        return 1000 * statistics.median(times)

    print(json.dumps([median(v1.Session(graph=graph, config=config)), median(regraft.Executor(regraft.load(path)))]))


def process(*arguments):
    """Seconds, peak megabytes and output. A child's peak starts from ours, so we import nothing large."""
    began = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(map(str, arguments))}")
    return time.perf_counter() - began, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output


def main(names):
    FOLDER.mkdir(parents=True, exist_ok=True)
    print("| Model | Nodes as stored | Nodes after | Command, s | Passes, s | Memory, MiB |")
    print("|---|---|---|---|---|---|")
    for name in names:
        model, report = FOLDER / f"{name}.pb", FOLDER / "report.json"
        if not model.exists():
            process(__file__, "--build", name)
        their_time, their_memory, output = process(__file__, "--grappler", name)
        command = ["optimize", model, "--fetch", "Identity", "-o", FOLDER / "ours.pb", "--report", report]
        our_time, our_memory, _ = process("-m", "regraft", *command)
        theirs, ours = json.loads(output), json.loads(report.read_text())
        cells = [
            f"{ours['nodes']['before']:,}",
            f"{ours['nodes']['after']:,} / {theirs['nodes']:,}",
            f"{our_time:.2f} / {their_time:.1f}",
            f"{ours['seconds']['optimize']:.2f} / {theirs['seconds']:.2f}",
            f"{our_memory:,.0f} / {their_memory:,.0f}",
        ]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    print("\n| Model | One step, ms |\n|---|---|")
    for name in (name for name in names if name in NETWORKS):
        theirs, ours = json.loads(process(__file__, "--steps", name)[2])
        print(f"| `{name}` | {ours:.0f} / {theirs:.0f} |", flush=True)
    starts = (
        min(process(*words)[0] for _ in range(5)) for words in (["-m", "regraft", "--help"], ["-c", "import numpy"])
    )
    print("\n`regraft --help`: {:.3f} s; `import numpy`: {:.3f} s".format(*starts))


if __name__ == "__main__":
    parts = {"--build": build, "--grappler": grappler, "--steps": steps}
    if sys.argv[1:2] and sys.argv[1] in parts:
        parts[sys.argv[1]](sys.argv[2])
    else:
        main(sys.argv[1:] or [*NETWORKS, *CHAINS])
