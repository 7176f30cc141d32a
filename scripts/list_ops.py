"""Write docs/ops.md, and the index that tells each op's family, from the op infos."""

import sys
import textwrap
from pathlib import Path

from regraft.graph import Effects
from regraft.graph.ops import INDEX, families

PAGE = Path(__file__).resolve().parent.parent / "docs" / "ops.md"
INTRODUCTION = """\
regraft runs and sizes these {count} op types. A model may hold any other op: it passes through the optimizer
untouched, and [a plugin](plugins.md) can add a kernel for it. This page is written by `scripts/list_ops.py`.

A pure op whose inputs are constants is folded, unless a number in the model could make that take any amount of time or
memory: Example parsing, feature crosses, n-grams and non-maximum suppression are among those that stay.

Where TensorFlow's result is arbitrary, as for sparse indices out of order, the kernel refuses: the optimizer leaves the
node, and `regraft run` reports it. Ties in CombinedNonMaxSuppression and CTCBeamSearchDecoder, and the rows of an
exported table, may come in another order than TensorFlow's. A MutableDenseHashTableV2 takes scalar keys and cannot be
exported. No kernel writes a file, or reads one other than the model's own checkpoint and assets.

Decoding and encoding JPEG, PNG and GIF needs the extra `images`; optimizing a model that does so does not.
An image that would take 512 MiB or more is refused before it is decoded, and so is a truncated one or one with a
damaged header. The 16
bits of a PNG are read and written in full only if it is plain gray. EncodePng gives TensorFlow's pixels in other bytes,
DecodeAndCropJpeg may differ at the edge of its window, and CMYK or 16-bit colour may convert a level or two otherwise.
Images, decompositions, banded solvers, gamma and Poisson
draws, serialized tensors and text that is not UTF-8 are never folded. Svd's vectors may have other signs than
TensorFlow's, and ExtractGlimpse's noise is other noise.

The optimizer takes the Inplace ops, anonymous tables and tf.data to have any effect. An Inplace kernel gives its result
in a copy, so a graph that reads the overwritten input afterwards is refused. Datasets run in order on one
thread, and `regraft memory` does not count what their functions allocate.

These stay out: ops that write files or read any others (ReadFile, summaries, file datasets), run foreign code (PyFunc,
generators, XLA, TPU) or talk to other processes; queues and readers; the datasets that are not listed below, such as
shuffle, cache, interleave and padded batch; eigendecompositions and CSR matrices; WebP; and text encodings other than
UTF-8, UTF-16, UTF-32, ASCII, ISO 8859, Windows 125x, KOI8, and valid Shift JIS, EUC, GB and Big5."""


def page() -> str:
    by_runtime = (Effects.CONTROL, Effects.CALLS)
    runnable = {
        family: sorted(info.name for info in infos if info.kernel or info.effects in by_runtime)
        for family, infos in families().items()
    }
    paragraphs = INTRODUCTION.format(count=sum(map(len, runnable.values()))).split("\n\n")
    introduction = "\n\n".join(textwrap.fill(paragraph, 120) for paragraph in paragraphs)
    lines = [f"| {family.replace('.', '/')} | {', '.join(names)} |" for family, names in runnable.items() if names]
    return "\n".join(["# Supported ops", "", introduction, "", "| Family | Ops |", "|---|---|", *lines, ""])


def index() -> str:
    return "".join(f"{info.name} {family}\n" for family, infos in families().items() for info in infos)


if __name__ == "__main__":
    for path, text in {PAGE: page(), INDEX: index()}.items():
        if sys.argv[1:] != ["--check"]:
            path.write_text(text)
        elif path.read_text() != text:
            sys.exit(f"{path.name} is out of date: run scripts/list_ops.py")
