"""Sources, pass-through ops and checks."""

import sys

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims, dtypes
from ...tensors.dims import Shape
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common import axis_rules


def constant(*, value: Array) -> Array:
    return value


def declared_type(*_: TensorType, dtype: DType, shape: Shape | None) -> TensorType:
    return TensorType(dtype, shape)


def unfed() -> Array:
    raise KernelError("it is a placeholder, and was not fed")


def same_type(x: TensorType) -> TensorType:
    return x


def same_types(inputs: list[TensorType]) -> list[TensorType]:
    return inputs


def identity(x: Array) -> Array:
    return x


def identity_n(inputs: list[Array]) -> list[Array]:
    return inputs


def copy(x: Array) -> Array:
    return x.copy()


def no_types(*_: object) -> list[TensorType]:
    return []


def nothing() -> None:
    return None


def _summary(data: list[Array], limit: int) -> str:
    shown = ([*array.flat[: limit if limit >= 0 else None]] for array in data)
    words = ((item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in row) for row in shown)
    return " ".join(f"[{' '.join(row)}]" for row in words)


def assert_(condition: Array, data: list[Array], *, summarize: int) -> None:
    if condition.ndim:
        raise KernelError("the condition must be a scalar")
    if not condition:
        raise KernelError(f"assertion failed: {_summary(data, summarize)!r}")


def check_numerics(x: Array, *, message: str) -> Array:
    if not np.isfinite(x).all():
        raise KernelError(f"the tensor holds {'NaN' if np.isnan(x).any() else 'Inf'}: {message!r}")
    return x


def ensure_shape_type(x: TensorType, *, shape: Shape | None) -> TensorType:
    return TensorType(x.dtype, dims.merge_shapes(x.shape, shape), content=x.content)


def ensure_shape(x: Array, *, shape: Shape | None) -> Array:
    if not dims.compatible(x.shape, shape):
        raise KernelError(f"the shape {dims.describe(x.shape)} is not {dims.describe(shape)}")
    return x


def printed_type(x: TensorType, _data: list[TensorType]) -> TensorType:
    return x


def print_(x: Array, data: list[Array], *, message: str, summarize: int) -> Array:
    _print_as_text(message + _summary(data, summarize))
    return x


def print_v2(text: Array) -> None:
    """Always to standard error: `output_stream` may name a file, and a model does not get to write files."""
    _print_as_text(text.item().decode(errors="replace"))


def _print_as_text(text: str) -> None:
    print("".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text), file=sys.stderr)


def nan_count_type(_x: TensorType) -> TensorType:
    return TensorType(dtypes.INT64, (1,))


def nan_count(x: Array) -> Array:
    return np.array([np.isnan(x).sum() if dtypes.is_float(x.dtype) else 0], np.int64)


OPS = [
    Op("Const", Effects.NONE, kernel=constant),  # typed by inference itself, which leaves the value undecoded
    Op("Placeholder", Effects.INPUT, infer=declared_type, kernel=unfed),
    Op("PlaceholderV2", Effects.INPUT, infer=declared_type, kernel=unfed),
    Op("PlaceholderWithDefault", Effects.INPUT, infer=declared_type, kernel=identity, aliases=0),
    Op("NoOp", Effects.NONE, infer=no_types, kernel=nothing),
    Op(
        "Identity",
        Effects.NONE,
        infer=same_type,
        kernel=identity,
        aliases=0,
        exactness=Exactness.REARRANGES,
        axes=axis_rules.first_input,
    ),
    Op(
        "IdentityN", Effects.NONE, infer=same_types, kernel=identity_n, aliases=0, exactness=Exactness.COPIES
    ),  # and so on, port by port
    Op(
        "StopGradient",
        Effects.NONE,
        infer=same_type,
        kernel=identity,
        aliases=0,
        exactness=Exactness.REARRANGES,
        axes=axis_rules.first_input,
    ),
    Op(
        "PreventGradient",
        Effects.NONE,
        infer=same_type,
        kernel=identity,
        aliases=0,
        exactness=Exactness.REARRANGES,
        axes=axis_rules.first_input,
    ),
    Op("GuaranteeConst", Effects.NONE, infer=same_type, kernel=identity, aliases=0, exactness=Exactness.REARRANGES),
    Op(
        "Snapshot",
        Effects.NONE,
        infer=same_type,
        kernel=copy,
        exactness=Exactness.REARRANGES,
        axes=axis_rules.first_input,
        forwards={0: (0,)},
    ),
    Op(
        "DeepCopy",
        Effects.NONE,
        infer=same_type,
        kernel=copy,
        exactness=Exactness.REARRANGES,
        allocates=True,
        axes=axis_rules.first_input,
    ),
    Op("Assert", Effects.RAISES, infer=no_types, kernel=assert_),
    Op(
        "CheckNumerics",
        Effects.RAISES,
        infer=TensorType.plain,
        kernel=check_numerics,
        aliases=0,
        exactness=Exactness.REARRANGES,
    ),
    Op("CheckNumericsV2", Effects.RAISES, infer=TensorType.plain, kernel=check_numerics, aliases=0),
    Op(
        "EnsureShape",
        Effects.RAISES,
        infer=ensure_shape_type,
        kernel=ensure_shape,
        aliases=0,
        exactness=Exactness.REARRANGES,
    ),
    Op("Print", Effects.WRITES, infer=printed_type, kernel=print_, aliases=0),
    Op("PrintV2", Effects.WRITES, infer=no_types, kernel=print_v2),
    Op("DebugIdentity", Effects.WRITES, infer=same_type, kernel=identity, aliases=0),
    Op("DebugNanCount", Effects.WRITES, infer=nan_count_type, kernel=nan_count),
]
