"""Fuzz the passes, with TensorFlow as the judge. Prints a minimal graph for each failure, and then exits 1."""

import os
import sys
import time
from collections import Counter
from itertools import islice
from pathlib import Path

import click

from regraft import Error
from regraft.optimizer.testing.fuzzing import failures
from regraft.optimizer.testing.fuzzing.budgets import budget_failures


@click.command(help=__doc__)
@click.option("--graphs", type=click.IntRange(1), default=20_000, show_default=True, help="How many graphs to try.")
@click.option("--seed", default=0, show_default=True, help="The seed of the first graph; the others follow.")
@click.option("--only", multiple=True, metavar="PASS", help="Run just these passes.")
@click.option("--op", "ops", multiple=True, metavar="OP", help="Put one of these ops in every graph.")
@click.option("--judge", type=click.Choice(["tensorflow", "regraft"]), default="tensorflow", show_default=True)
@click.option("--ordinary", is_flag=True, help="Also run the results in TensorFlow with Grappler and oneDNN on.")
@click.option("--budget", is_flag=True, help="Fit random networks and their gradients into tight memory budgets.")
@click.option("--max-failures", type=click.IntRange(1), default=10, show_default=True, help="Stop after so many.")
def main(graphs, seed, only, ops, judge, ordinary, budget, max_failures):
    if budget and (only or ops or judge != "tensorflow"):
        raise click.UsageError("--budget makes its own graphs, and TensorFlow alone judges them.")
    began, tried = time.perf_counter(), []

    def seeds():
        for number in range(seed, seed + graphs):
            tried.append(number)
            if len(tried) % 1000 == 0:
                click.echo(f"{len(tried)} graphs", err=True)
            yield number

    count = 0
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
    chosen = tensorflow_judge() if judge == "tensorflow" else None
    client = ordinary_judge() if ordinary else None
    tally = Counter()
    if budget:
        from support.judge import differentiate

        found = budget_failures(seeds(), chosen, differentiate, tally, client)
    else:
        found = failures(only, seeds=seeds(), judge=chosen, ops=ops, alone=bool(only), client=client)
    try:
        for failure in islice(found, max_failures):
            count += 1
            click.echo(f"{failure}\n")
    except Error as error:
        raise click.UsageError(f"{error}" + (f" (at seed {tried[-1]})" if tried else "")) from None
    click.echo(f"{count} of {len(tried)} graphs failed, in {time.perf_counter() - began:.0f} s.")
    if budget:
        click.echo(f"{tally['split']} were split, and {tally['recomputed']} recomputed.")
    sys.exit(1 if count else 0)


def tensorflow_judge():
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    from support.judge import TensorFlowSession

    return TensorFlowSession


def ordinary_judge():
    from support.ordinary import OrdinarySession

    return OrdinarySession


if __name__ == "__main__":
    main()
