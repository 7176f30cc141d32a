import numpy as np

from regraft.graph.ops import builtin_registry
from regraft.graph.ops.state import apply_optimizers

from .variable_scatter import rows
from .variables import new_variable, read

FLAGS = ["use_nesterov", "update_slots", "multiply_linear_by_lr"]


def two_steps(op):
    def scenario(program, draw):
        signature = builtin_registry()[op].op_def
        dtype, shape = draw.choice([np.float32, np.float64]), draw.shape("Sparse" in op, 3, empty=False)
        variables = []
        for argument in signature.inputs:
            if argument.is_reference or not argument.type_attr:
                # Slots are positive, and the mean square exceeds the squared mean.
                value = draw.rng.uniform(*{"var": (-2, 2), "mg": (0, 0.3)}.get(argument.name, (0.5, 2)), shape)
                variables.append(new_variable(program, not argument.is_reference, np.asarray(value, dtype)))
        flags = {flag: draw.flag() for flag in FLAGS if flag in signature.kinds}
        for _ in range(2):
            indices = rows(draw, shape[0], draw.integer(1, 5)) if "Sparse" in op else None
            gradient = draw.array(dtype, shape if indices is None else indices.shape + shape[1:])
            lr_power = np.asarray(draw.choice([-0.5, -0.3]), dtype)
            named = {"grad": gradient, "delta": gradient, "indices": indices, "lr_power": lr_power}
            others = signature.inputs[len(variables) :]
            inputs = [named.get(argument.name, np.asarray(draw.rng.uniform(0.1, 0.9), dtype)) for argument in others]
            program.call(op, *variables, *inputs, **flags)
            for variable in variables:
                read(program, variable, dtype)

    return scenario


SCENARIOS = {row.name: two_steps(row.name) for row in apply_optimizers.OPS}
