"""Write docs/ops.md from the registry."""

import sys
import textwrap
from pathlib import Path

from regraft.graph import Effects
from regraft.graph.ops import families

PAGE = Path(__file__).resolve().parent.parent / "docs" / "ops.md"
INTRODUCTION = """\
regraft runs and sizes these {count} op types, and folds those that are pure. A model may hold any other op: it passes
through the optimizer untouched, and [a plugin](plugins.md) can add a kernel for it. This page is written by
`scripts/list_ops.py`."""


def page() -> str:
    by_runtime = (Effects.CONTROL, Effects.CALLS)
    runnable = {
        family: sorted(row.name for row in rows if row.kernel or row.effects in by_runtime)
        for family, rows in families().items()
    }
    introduction = INTRODUCTION.format(count=sum(map(len, runnable.values())))
    lines = [f"| {family.replace('_', ' ')} | {', '.join(names)} |" for family, names in runnable.items() if names]
    return "\n".join(
        ["# Supported ops", "", textwrap.fill(introduction, 120), "", "| Family | Ops |", "|---|---|", *lines, ""]
    )


if __name__ == "__main__":
    if sys.argv[1:] == ["--check"]:
        sys.exit(PAGE.read_text() != page() and f"{PAGE.name} is out of date: run scripts/list_ops.py")
    PAGE.write_text(page())
