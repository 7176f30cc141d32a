"""What regraft knows of each op: its OpDef, attributes, effects, shape rule and kernel."""
