"""Optimize a SavedModel of two embedding tables, and report the time and the peak memory that it takes.

    python tests/benchmarks/large_saved_model.py [--gigabytes 2.4] [--limit-megabytes 500] [--folder DIR]

TensorFlow writes the model and judges the results. Exits 1 if one is wrong or over the limit.
"""

import argparse
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
WIDTH = 256


def write_model(folder, rows):
    import tensorflow as tf

    model = tf.Module()
    model.users, model.items = (tf.Variable(tf.random.stateless_uniform([rows, WIDTH], [n, 0])) for n in range(2))
    model.scale = tf.Variable(0.5)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int64, "ids")], autograph=False)
    def score(ids):
        return {"score": tf.gather(model.users, ids) - tf.gather(model.items, ids) * model.scale}

    tf.saved_model.save(model, str(folder), score)


def scores(folder, rows):
    import tensorflow as tf

    model = tf.saved_model.load(str(folder))
    ids = tf.constant([*range(0, rows, 997), rows - 1], tf.int64)
    return model.signatures["serving_default"](ids=ids)["score"].numpy().tobytes()


def apart(function, *arguments):
    """A child's peak memory starts from its parent's, so this process must never hold TensorFlow or the tables."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def measure(model, output, *options):
    """The exit status of `regraft optimize`, and its peak megabytes."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "regraft", "optimize", str(model), *options, "-o", str(output)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    status, seconds = os.waitstatus_to_exitcode(status), time.perf_counter() - began
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    label = " ".join([*options, "-o", output.name])
    print(f"{label:18} exit {status}  {seconds:5.1f} s  {megabytes:4.0f} MB", flush=True)
    return status, megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2.4)
    parser.add_argument("--limit-megabytes", type=float, default=500)
    parser.add_argument("--folder", help="where there is room for the model twice over")
    options = parser.parse_args()
    rows = int(options.gigabytes * 1e9 / (2 * WIDTH * 4))
    faults = []
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        model, output = Path(scratch, "model"), Path(scratch, "out")
        apart(write_model, model, rows)
        expected = apart(scores, model, rows)
        for flags in ([], ["--freeze"]):
            status, megabytes = measure(model, output, *flags)
            if status or apart(scores, output, rows) != expected:
                faults.append(f"with {flags}, the result is missing or wrong")
            if megabytes > options.limit_megabytes:
                faults.append(f"with {flags}, it took {megabytes:.0f} MB")
            shutil.rmtree(output, ignore_errors=True)
        if options.gigabytes * 1e9 >= 2**31 and measure(model, output.with_suffix(".pb"))[0] != 2:
            faults.append("a GraphDef over 2 GB was not refused")
    return "\n".join(faults) or 0


if __name__ == "__main__":
    sys.exit(main())
