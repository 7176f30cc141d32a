"""What a Python server gains from `optimize --freeze`, by `regraft compare`. Prints the table of docs/benchmarks.md.

    python tests/benchmarks/serving.py [MODEL ...]

The models are Keras exports with seeded random weights, built once under build/benchmarks/.
"""

import json
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers

FOLDER = Path(__file__).parents[2] / "build" / "benchmarks" / "serving"
RNG = np.random.default_rng(0)


def network(name):
    model = getattr(keras.applications, name)(weights=None)
    for weight in model.weights:
        if weight.name in ("gamma", "beta", "bias", "moving_mean", "moving_variance"):
            weight.assign(RNG.uniform(0.5, 1.0, weight.shape))  # or the batch norms would do nothing
    return keras.Model(model.input, model.layers[-2].output), RNG.random((1, 224, 224, 3), np.float32)


def text_classifier():
    tokens = keras.Input((128,), dtype="int32")
    x = layers.Embedding(20_000, 256)(tokens)
    for _ in range(4):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 64)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(256)(layers.Dense(1024, activation="gelu")(x)))
    return keras.Model(tokens, layers.Dense(3)(x[:, 0])), RNG.integers(20_000, size=(4, 128), dtype=np.int32)


def recommender():
    ids = keras.Input((8,), dtype="int32")
    x = layers.Flatten()(layers.Embedding(200_000, 48)(ids))
    for units in (256, 128):
        x = layers.ReLU()(layers.BatchNormalization()(layers.Dense(units)(x)))
    return keras.Model(ids, layers.Dense(1)(x)), RNG.integers(200_000, size=(32, 8), dtype=np.int32)


MODELS = {
    "mobilenet_v2": lambda: network("MobileNetV2"),
    "resnet50": lambda: network("ResNet50"),
    "text_classifier": text_classifier,
    "recommender": recommender,
}


def regraft(*arguments):
    return subprocess.run([sys.executable, "-m", "regraft", *arguments], check=True, stdout=subprocess.PIPE).stdout


def main(names):
    print("| Model | One call, ms | Load and first call, s | Resident memory, MiB |\n|---|---|---|---|")
    for name in names:
        export, frozen, inputs = FOLDER / name, FOLDER / f"{name}_frozen", FOLDER / f"{name}.npy"
        if not inputs.exists():
            keras.utils.set_random_seed(0)
            model, batch = MODELS[name]()
            model.export(str(export), verbose=False)
            np.save(inputs, batch)
        regraft("optimize", export, "--freeze", "-o", frozen)
        report = json.loads(regraft("compare", export, frozen, "--inputs", inputs, "--json"))
        columns = [
            (
                f"{1000 * side['step_seconds']:.3g}",
                f"{side['load_seconds'] + side['first_call_seconds']:.2f}",
                f"{side['resident_bytes'] / 2**20:.0f}",
            )
            for side in (report["before"], report["after"])
        ]
        print(f"| `{name}` | {' | '.join(map(' to '.join, zip(*columns, strict=True)))} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or MODELS)
