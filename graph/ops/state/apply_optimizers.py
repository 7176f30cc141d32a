"""Optimizers. Each update is one formula, which its dense, sparse, reference and resource ops all share.

A formula takes the variable, its slots and the op's other inputs, in the op's order, and returns their new values.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from attrs import frozen

from ...errors import KernelError
from ...registry.op import Effects, Op, keywords
from ...tensors import dims
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..array.const_identity import no_types
from ..common.resources import Variable, scalar, vector
from .variables import check_same_shape, current, reference_type, variable_in

Updated: TypeAlias = tuple[Array, ...]


def gradient_descent(var: Array, lr: Array, grad: Array) -> Updated:
    return (var - grad * lr,)


def momentum(var: Array, accum: Array, lr: Array, grad: Array, decay: Array, *, use_nesterov: bool) -> Updated:
    accum = accum * decay + grad
    return var - (grad * lr + accum * decay * lr if use_nesterov else accum * lr), accum


def keras_momentum(var: Array, accum: Array, lr: Array, grad: Array, decay: Array, *, use_nesterov: bool) -> Updated:
    accum = accum * decay - grad * lr
    return var + (accum * decay - grad * lr if use_nesterov else accum), accum


def _moving_average(average: Array, sample: Array, decay: Array) -> Array:
    return average + (sample - average) * (1 - decay)


def _adam_step(m: Array, v: Array, beta1_power: Array, beta2_power: Array, lr: Array, epsilon: Array) -> Array:
    return m * (lr * np.sqrt(1 - beta2_power) / (1 - beta1_power)) / (np.sqrt(v) + epsilon)


def adam(var: Array, m: Array, v: Array, *inputs: Array, use_nesterov: bool) -> Updated:
    beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad = inputs
    m, v = _moving_average(m, grad, beta1), _moving_average(v, grad * grad, beta2)
    direction = grad * (1 - beta1) + beta1 * m if use_nesterov else m
    return var - _adam_step(direction, v, beta1_power, beta2_power, lr, epsilon), m, v


def amsgrad(var: Array, m: Array, v: Array, largest_v: Array, *inputs: Array) -> Updated:
    beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad = inputs
    m, v = _moving_average(m, grad, beta1), _moving_average(v, grad * grad, beta2)
    largest_v = np.maximum(largest_v, v)
    return var - _adam_step(m, largest_v, beta1_power, beta2_power, lr, epsilon), m, v, largest_v


def ada_max(var: Array, m: Array, v: Array, *inputs: Array) -> Updated:
    beta1_power, lr, beta1, beta2, epsilon, grad = inputs
    m, v = _moving_average(m, grad, beta1), np.maximum(beta2 * v, np.abs(grad))
    return var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v


def adagrad_v2(var: Array, accum: Array, lr: Array, epsilon: Array, grad: Array, *, update_slots: bool) -> Updated:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / (np.sqrt(accum) + epsilon), accum


def adagrad(var: Array, accum: Array, lr: Array, grad: Array, *, update_slots: bool) -> Updated:
    return adagrad_v2(var, accum, lr, np.zeros_like(lr), grad, update_slots=update_slots)


def adadelta(var: Array, accum: Array, steps: Array, lr: Array, rho: Array, epsilon: Array, grad: Array) -> Updated:
    accum = accum * rho + grad * grad * (1 - rho)
    step = np.sqrt(steps + epsilon) / np.sqrt(accum + epsilon) * grad
    return var - step * lr, accum, steps * rho + step * step * (1 - rho)


def rms_prop(var: Array, square: Array, velocity: Array, *inputs: Array) -> Updated:
    lr, rho, decay, epsilon, grad = inputs
    square = _moving_average(square, grad * grad, rho)
    velocity = velocity * decay + grad * lr / np.sqrt(square + epsilon)
    return var - velocity, square, velocity


def centered_rms_prop(var: Array, mean: Array, square: Array, velocity: Array, *inputs: Array) -> Updated:
    lr, rho, decay, epsilon, grad = inputs
    mean, square = _moving_average(mean, grad, rho), _moving_average(square, grad * grad, rho)
    velocity = velocity * decay + grad * lr / np.sqrt(square - mean * mean + epsilon)
    return var - velocity, mean, square, velocity


def ftrl_v2(var: Array, accum: Array, linear: Array, *inputs: Array, multiply_linear_by_lr: bool) -> Updated:
    grad, lr, l1, l2, shrinkage, lr_power = inputs
    if not ((lr >= 0 if multiply_linear_by_lr else lr > 0) and l1 >= 0 and l2 >= 0 and shrinkage >= 0 >= lr_power):
        raise KernelError("Ftrl needs a positive rate, no negative regularization, and a power of at most 0")
    new_accum = accum + grad * grad
    shrunk = grad + (shrinkage + shrinkage) * var
    power, new_power = accum**-lr_power, new_accum**-lr_power
    if multiply_linear_by_lr:
        linear = linear + (shrunk * lr - (new_power - power) * var)
        threshold, quadratic = l1 * lr, new_power + (l2 + l2) * lr
    else:
        linear = linear + (shrunk - (new_power - power) / lr * var)
        threshold, quadratic = l1, new_power / lr + (l2 + l2)
    solution = (threshold * np.sign(linear) - linear) / quadratic
    return np.where(np.abs(linear) > threshold, solution, np.zeros_like(var)), new_accum, linear


def ftrl(var: Array, accum: Array, linear: Array, *inputs: Array, multiply_linear_by_lr: bool) -> Updated:
    grad, lr, l1, l2, lr_power = inputs
    inputs = (grad, lr, l1, l2, np.zeros_like(lr), lr_power)
    return ftrl_v2(var, accum, linear, *inputs, multiply_linear_by_lr=multiply_linear_by_lr)


def _shrunk(var: Array, rate: Array, l1: Array, l2: Array) -> Array:
    return np.sign(var) * np.maximum(np.abs(var) - rate * np.maximum(l1, 0), 0) / (1 + l2 * rate)


def proximal_descent(var: Array, lr: Array, l1: Array, l2: Array, grad: Array) -> Updated:
    return (_shrunk(var - grad * lr, lr, l1, l2),)


def proximal_adagrad(var: Array, accum: Array, lr: Array, l1: Array, l2: Array, grad: Array) -> Updated:
    if not (lr > 0 and l1 >= 0 and l2 >= 0):
        raise KernelError("ProximalAdagrad needs a positive rate and no negative regularization")
    accum = accum + grad * grad
    rate = lr / np.sqrt(accum)
    return _shrunk(var - grad * rate, rate, l1, l2), accum


def distinct_rounds(rows: Array) -> Iterator[Array]:
    """Positions in `rows`, in groups without a repeated row, so that repeats take effect one after another."""
    remaining = np.arange(len(rows))
    while remaining.size:
        first = np.unique(rows[remaining], return_index=True)[1]
        yield remaining[first]
        remaining = np.delete(remaining, first)


def check_rows(target: Variable, rows: Array) -> None:
    value = target.read()
    if value.ndim == 0:
        raise KernelError(f"the variable {target.name!r} is a scalar, so it has no rows")
    outside = rows[(rows < 0) | (rows >= len(value))]
    if outside.size:
        raise KernelError(f"the index {outside[0]} is outside the {len(value)} rows of the variable {target.name!r}")


@frozen
class Optimizer:
    name: str
    formula: Callable[..., Updated]
    variables: int  # how many of the first inputs are variables
    gradient: int  # its position among the other inputs; a sparse op's indices come right after it
    flops: int  # for each element of the gradient
    sparse: bool = True
    references: bool = True

    def op_infos(self) -> Iterator[Op]:
        for sparse in (False, True) if self.sparse else (False,):
            name = f"{'Sparse' if sparse else ''}Apply{self.name}"
            kernel = self._kernel(sparse, resource=True)
            yield Op(f"Resource{name}", Effects.WRITES, infer=no_types, kernel=kernel, flops=self._flops)
            if self.references:
                kernel = self._kernel(sparse, resource=False)
                yield Op(name, Effects.WRITES, infer=reference_type, kernel=kernel, aliases=0, flops=self._flops)

    def _flops(self, *inputs: TensorType) -> int:
        return self.flops * (dims.known(inputs[self.variables + self.gradient].size) or 0)

    def _kernel(self, sparse: bool, resource: bool) -> Callable[..., Variable | None]:
        def kernel(
            *inputs: Any, use_nesterov: bool = False, update_slots: bool = True, multiply_linear_by_lr: bool = False
        ) -> Variable | None:
            given = {
                "use_nesterov": use_nesterov,
                "update_slots": update_slots,
                "multiply_linear_by_lr": multiply_linear_by_lr,
            }
            options = {name: given[name] for name in keywords(self.formula)}
            targets = [variable_in(item) if resource else item for item in inputs[: self.variables]]
            self._apply(targets, list(inputs[self.variables :]), sparse, options)
            return None if resource else targets[0]

        return kernel

    def _apply(self, targets: Sequence[Variable], inputs: list[Array], sparse: bool, options: dict[str, bool]) -> None:
        rows = inputs.pop(self.gradient + 1) if sparse else None
        grad = inputs[self.gradient]
        for setting in inputs[: self.gradient] + inputs[self.gradient + 1 :]:
            scalar(setting, "each of an optimizer's settings")
        values = [current(target, grad) for target in targets]
        for target, value in zip(targets, values, strict=True):
            check_same_shape(target, value.shape, values[0])
        if rows is None:
            check_same_shape(targets[0], values[0].shape, grad)
            values = self.formula(*values, *inputs, **options)
        else:
            check_rows(targets[0], rows)
            if grad.shape != (len(vector(rows, "the indices")), *values[0].shape[1:]):
                raise KernelError(f"the gradient {dims.describe(grad.shape)} is not one row for each index")
            values = [value.copy() for value in values]
            for positions in distinct_rounds(rows):
                chosen, inputs[self.gradient] = rows[positions], grad[positions]
                updated = self.formula(*(value[chosen] for value in values), *inputs, **options)
                for value, new in zip(values, updated, strict=True):
                    value[chosen] = new
        for target, value in zip(targets, values, strict=True):
            target.write(np.asarray(value, grad.dtype))


OPTIMIZERS = [
    Optimizer("GradientDescent", gradient_descent, variables=1, gradient=1, flops=2, sparse=False),
    Optimizer("Momentum", momentum, variables=2, gradient=1, flops=4),
    Optimizer("KerasMomentum", keras_momentum, variables=2, gradient=1, flops=4, references=False),
    Optimizer("Adam", adam, variables=3, gradient=6, flops=12, sparse=False),
    Optimizer("AdamWithAmsgrad", amsgrad, variables=4, gradient=6, flops=13, sparse=False, references=False),
    Optimizer("AdaMax", ada_max, variables=3, gradient=5, flops=10, sparse=False),
    Optimizer("Adagrad", adagrad, variables=2, gradient=1, flops=6),
    Optimizer("AdagradV2", adagrad_v2, variables=2, gradient=2, flops=7),
    Optimizer("Adadelta", adadelta, variables=3, gradient=3, flops=16),
    Optimizer("RMSProp", rms_prop, variables=3, gradient=4, flops=11),
    Optimizer("CenteredRMSProp", centered_rms_prop, variables=4, gradient=4, flops=16),
    Optimizer("Ftrl", ftrl, variables=3, gradient=0, flops=17),
    Optimizer("FtrlV2", ftrl_v2, variables=3, gradient=0, flops=19),
    Optimizer("ProximalGradientDescent", proximal_descent, variables=1, gradient=3, flops=8),
    Optimizer("ProximalAdagrad", proximal_adagrad, variables=2, gradient=3, flops=15),
]
OPS = [info for optimizer in OPTIMIZERS for info in optimizer.op_infos()]
