"""Discrete Fourier transforms over the last one, two or three axes."""

import math

import numpy as np
from attrs import frozen

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Op
from ...tensors import dims
from ...tensors.dims import Dim, Shape
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common.checks import kernel_shape, known_count, listed_sizes, require_min_rank
from ..common.elementwise import stored


def transform_flops(points: int) -> int:
    """The customary count for a complex transform. A real one takes half."""
    return round(5 * points * math.log2(points)) if points else 0


def _spectrum(lengths: Shape) -> Shape:
    """A real signal's spectrum is symmetric, so only half of its last axis is kept."""
    last: Dim = dims.known(lengths[-1])
    return (*lengths[:-1], last and last // 2 + 1)


@frozen
class Transform:
    rank: int
    inverse: bool

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(range(-self.rank, 0))

    def complex_type(self, x: TensorType) -> TensorType:
        require_min_rank(x.shape, "the input", self.rank)
        return x.plain()

    def complex_kernel(self, x: Array) -> Array:
        kernel_shape(self.complex_type, x)
        if not x.size:
            return x.copy()
        return stored((np.fft.ifftn if self.inverse else np.fft.fftn)(x, axes=self.axes), x.dtype)

    def complex_flops(self, x: TensorType) -> int:
        return 0 if x.shape is None else self._flops(x.shape, x.shape[-self.rank :])

    def real_type(self, x: TensorType, fft_length: TensorType) -> TensorType:
        shape, lengths = self.complex_type(x).shape, listed_sizes(fft_length, self.rank, "fft_length")
        if shape is None:
            return TensorType(None)
        needed, result = (_spectrum(lengths), lengths) if self.inverse else (lengths, _spectrum(lengths))
        for size, least in zip(shape[-self.rank :], needed, strict=True):
            if isinstance(size, int) and isinstance(least, int) and 0 < size < least:
                raise ShapeError(f"an input of shape {dims.describe(shape)} is too short for {dims.describe(lengths)}")
        return TensorType(None, (*shape[: -self.rank], *result))

    def real_kernel(self, x: Array, fft_length: Array, *, Treal: DType, Tcomplex: DType) -> Array:
        shape, dtype = kernel_shape(self.real_type, x, fft_length), Treal if self.inverse else Tcomplex
        if Tcomplex.itemsize != 2 * Treal.itemsize:
            raise KernelError(f"{Treal} and {Tcomplex} must have the same precision")
        if not x.size or 0 in shape:
            return np.zeros(shape, dtype)
        return stored((np.fft.irfftn if self.inverse else np.fft.rfftn)(x, fft_length.tolist(), self.axes), dtype)

    def real_flops(self, x: TensorType, fft_length: TensorType) -> int:
        return 0 if x.shape is None else self._flops(x.shape, listed_sizes(fft_length, self.rank, "fft_length")) // 2

    def _flops(self, shape: Shape, lengths: Shape) -> int:
        return known_count(shape[: -self.rank]) * transform_flops(known_count(lengths))

    def op_infos(self) -> list[Op]:
        prefix, suffix = "I" if self.inverse else "", f"{self.rank}D" if self.rank > 1 else ""
        return [
            Op(f"{prefix}FFT{suffix}", Effects.NONE, self.complex_type, self.complex_kernel, flops=self.complex_flops),
            Op(f"{prefix}RFFT{suffix}", Effects.NONE, self.real_type, self.real_kernel, flops=self.real_flops),
        ]


OPS = [info for rank in (1, 2, 3) for inverse in (False, True) for info in Transform(rank, inverse).op_infos()]
