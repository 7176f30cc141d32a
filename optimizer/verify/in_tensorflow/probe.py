"""Loads and times one model in TensorFlow. It is a script, run in a process of its own, and imports nothing of regraft.

Its argument is a folder with `call.json` and a TensorProto for each input. It adds the outputs and `figures.json`.
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

MIN_STEPS, MAX_STEPS = 5, 200
STEADY_SECONDS = 1.0


def main(folder: Path) -> None:
    call = json.loads((folder / "call.json").read_text())
    tf: Any = importlib.import_module("tensorflow")
    proto: Any = importlib.import_module("tensorflow.core.framework.tensor_pb2").TensorProto
    files = {name: folder / f"input{number}" for number, name in enumerate(call["inputs"])}
    inputs = {name: tf.make_ndarray(proto.FromString(file.read_bytes())) for name, file in files.items()}
    tf.function(lambda: tf.ones([2, 2]) @ tf.ones([2, 2]))()  # TensorFlow's own start-up is not the model's

    idle, began = _resident_bytes(), time.perf_counter()
    step = _signature(tf, call, inputs) if call["signature"] else _session(tf, call, inputs)
    loaded = time.perf_counter()
    outputs = step()
    figures: dict[str, Any] = {"load_seconds": loaded - began, "first_call_seconds": time.perf_counter() - loaded}
    steps: list[float] = []
    while len(steps) < MIN_STEPS or (len(steps) < MAX_STEPS and sum(steps) < STEADY_SECONDS):
        began = time.perf_counter()
        step()
        steps.append(time.perf_counter() - began)
    figures |= {"steps": steps, "resident_bytes": max(_resident_bytes() - idle, 0), "version": tf.__version__}

    for number, array in enumerate(outputs):
        (folder / f"output{number}").write_bytes(tf.make_tensor_proto(array).SerializeToString())
    (folder / "figures.json").write_text(json.dumps(figures))


def _signature(tf: Any, call: dict[str, Any], inputs: dict[str, Any]) -> Callable[[], list[Any]]:
    model = tf.saved_model.load(call["path"], call["tags"])
    tensors = {key: tf.constant(array) for key, array in inputs.items()}

    def step() -> list[Any]:
        results = model.signatures[call["signature"]](**tensors)
        return [results[key].numpy() for key in call["outputs"]]

    return step


def _session(tf: Any, call: dict[str, Any], inputs: dict[str, Any]) -> Callable[[], list[Any]]:
    v1, path = tf.compat.v1, Path(call["path"])
    session = v1.Session(graph=tf.Graph(), config=v1.ConfigProto(allow_soft_placement=True))
    with session.graph.as_default():
        if call["format"] == "SavedModel":
            v1.saved_model.load(session, call["tags"], str(path))
        elif call["format"] == "MetaGraphDef":
            saver = v1.train.import_meta_graph(str(path))
            if call["checkpoint"]:
                saver.restore(session, call["checkpoint"])
        else:
            graph_def = v1.GraphDef()
            if call["is_text"]:
                importlib.import_module("google.protobuf.text_format").Parse(path.read_bytes(), graph_def)
            else:
                graph_def.ParseFromString(path.read_bytes())
            tf.import_graph_def(graph_def, name="")
    for name in call["initializers"]:
        session.run(name, inputs)
    return lambda: session.run(call["outputs"], inputs)


def _resident_bytes() -> int:
    statm = Path("/proc/self/statm")
    if statm.exists():
        return int(statm.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return importlib.import_module("psutil").Process().memory_info().rss


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except Exception as error:  # whatever TensorFlow raises is the answer
        Path(sys.argv[1], "error.txt").write_text(f"{type(error).__name__}: {error}", "utf-8", "backslashreplace")
        sys.exit(1)
