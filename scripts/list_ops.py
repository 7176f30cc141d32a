"""Write docs/ops.md from the registry."""

import sys
import textwrap
from pathlib import Path

from regraft.graph import Effects
from regraft.graph.ops import families

PAGE = Path(__file__).resolve().parent.parent / "docs" / "ops.md"
INTRODUCTION = """\
regraft runs and sizes these {count} op types. A model may hold any other op: it passes through the optimizer
untouched, and [a plugin](plugins.md) can add a kernel for it. This page is written by `scripts/list_ops.py`.

A pure op whose inputs are constants is folded, unless a number in the model could make that take any amount of time or
memory: Example parsing, feature crosses, n-grams and non-maximum suppression are among those that stay.

Where TensorFlow's result is arbitrary, as for sparse indices out of order, the kernel refuses: the optimizer leaves the
node, and `regraft run` reports it. Ties in CombinedNonMaxSuppression and CTCBeamSearchDecoder, and the rows of an
exported table, may come in another order than TensorFlow's. A MutableDenseHashTableV2 takes scalar keys and cannot be
exported. No kernel writes a file, or reads one other than the model's own checkpoint and assets."""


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


if __name__ == "__main__":
    if sys.argv[1:] == ["--check"]:
        sys.exit(PAGE.read_text() != page() and f"{PAGE.name} is out of date: run scripts/list_ops.py")
    PAGE.write_text(page())
