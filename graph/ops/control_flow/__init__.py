"""Control flow, calls, and the containers that loops use."""
