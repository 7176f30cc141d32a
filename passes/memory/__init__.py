"""The memory pass: control edges that make any runtime follow an order that keeps few bytes alive."""

from ... import Context, Graph, Pass


def memory(graph: Graph, context: Context) -> None:
    """Add the control edges that hold the peak memory down."""
    if not graph.name:  # a function's sizes depend on its caller
        from .sequencing import sequence  # the executor is too much to import for a pass that is off

        sequence(graph, context)


PASSES = [Pass(memory, final=True, default=False)]
