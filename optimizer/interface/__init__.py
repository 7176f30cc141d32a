"""A model's inputs and outputs: preserving them, and changing them on request."""
