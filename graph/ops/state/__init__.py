"""Variables, optimizers and lookup tables."""
