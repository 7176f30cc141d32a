"""Facts about a graph that passes ask for. Order, frames and shapes live beside the IR, which needs them itself."""
