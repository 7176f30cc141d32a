"""Passes that lower the peak memory. Each imports its work on first use, since that brings the executor with it."""

from ... import Context, Graph, Module, Pass


def memory(graph: Graph, context: Context) -> None:
    """Add the control edges that hold the peak memory down."""
    if not graph.name:  # a function's sizes depend on its caller
        from .sequencing import sequence

        sequence(graph, context)


def recompute(module: Module, context: Context) -> None:
    """Compute cheap activations again for the backward pass, instead of holding them."""
    from .search import recompute_cheaply

    if context.budget is None:
        recompute_cheaply(module, context)


def budget(module: Module, context: Context) -> None:
    """Order, split and recompute until one run fits in --budget."""
    from .search import fit

    if context.budget is None:
        context.note("The budget pass changed nothing, since no budget was given. Give --budget SIZE.")
    else:
        fit(module, context.budget, context)


PASSES = [
    Pass(recompute, scope="module", final=True, default=False),
    Pass(memory, final=True, default=False),
    Pass(budget, scope="module", final=True, default=False),
]
