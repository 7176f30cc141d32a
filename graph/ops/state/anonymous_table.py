"""Lookup tables without a name, for the ops of lookup_table.py. Each run of the node makes a new one.

Their effects stay unknown, since the analyses tell resources apart by their names.
"""

from ...registry.op import Effects, Op
from ...tensors import dtypes
from ...tensors.dims import Shape
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common.resources import box
from .lookup_table import new_table


def table_type(*reserved_keys: TensorType, value_dtype: DType, value_shape: Shape | None = ()) -> TensorType:
    scalar_keys = all(key.shape == () for key in reserved_keys)
    return TensorType(None, (), content=TensorType(value_dtype, value_shape) if scalar_keys else None)


def _creator(name: str, mutable: bool) -> Op:
    def kernel(*reserved_keys: Array, key_dtype: DType, value_dtype: DType, value_shape: tuple[int, ...] = ()) -> Array:
        return box(new_table(key_dtype, value_dtype, value_shape, mutable, reserved_keys), dtypes.RESOURCE)

    return Op(name, Effects.UNKNOWN, infer=table_type, kernel=kernel)


OPS = [
    _creator("AnonymousHashTable", mutable=False),
    *(
        _creator(f"AnonymousMutable{form}", mutable=True)
        for form in ("HashTable", "HashTableOfTensors", "DenseHashTable")
    ),
]
