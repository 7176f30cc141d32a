"""Running a graph: plans, the interpreter, devices, allocators, the cost model and watches."""
