"""Axes and per-axis values, taken from one data format to another."""

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors.dtypes import Array
from ..common.elementwise import unchanged_type


def _require_permutation(source: str, target: str) -> None:
    if len(source) not in (4, 5) or len(set(source)) < len(source) or sorted(source) != sorted(target):
        raise KernelError(f"the formats {source!r} and {target!r} must be orders of the same 4 or 5 letters")


def map_axes(x: Array, *, src_format: str, dst_format: str) -> Array:
    _require_permutation(src_format, dst_format)
    rank = len(src_format)
    if ((x < -rank) | (x >= rank)).any():
        raise KernelError(f"the axes must be in [{-rank}, {rank})")
    return np.array([dst_format.index(letter) for letter in src_format], x.dtype)[x]


def permute(x: Array, *, src_format: str, dst_format: str) -> Array:
    """`x` has a value or a pair for each axis, or for each spatial one."""
    _require_permutation(src_format, dst_format)
    if x.shape[:1] == (len(src_format) - 2,):
        spatial = "DHW"[-len(x) :]
        src_format, dst_format = ("".join(filter(spatial.__contains__, order)) for order in (src_format, dst_format))
    if x.shape not in ((len(src_format),), (len(src_format), 2)):
        raise KernelError(f"the shape {list(x.shape)} has neither a value nor a pair for each of {src_format!r}")
    return x[[src_format.index(letter) for letter in dst_format]]


OPS = [
    Op("DataFormatDimMap", Effects.NONE, infer=unchanged_type, kernel=map_axes),
    Op("DataFormatVecPermute", Effects.NONE, infer=unchanged_type, kernel=permute),
]
