"""Element types, shapes, stored tensors, and what is known of a tensor before a run."""
