import numpy as np

from .. import COMPLEX


def complex_transform(rank):
    return lambda draw: {"input": draw.array(draw.choice(COMPLEX), draw.shape(rank - draw.flag(0.1), rank + 2))}


def real_transform(rank, inverse):
    def case(draw):
        real, spectral = map(np.dtype, draw.choice([(np.float32, np.complex64), (np.float64, np.complex128)]))
        lengths = [draw.integer(1, 7) for _ in range(rank)]
        needed = [*lengths[:-1], lengths[-1] // 2 + 1] if inverse else lengths
        shape = (*draw.shape(0, 2), *(max(size + draw.choice([-1, 0, 0, 0, 0, 0, 1, 3]), 1) for size in needed))
        arguments = {"input": draw.array(spectral if inverse else real, shape), "fft_length": np.int32(lengths)}
        return arguments | ({"Treal": real} if inverse else {"Tcomplex": spectral})

    return case


CASES = {}
for rank, suffix in enumerate(["", "2D", "3D"], 1):
    CASES[f"FFT{suffix}"] = CASES[f"IFFT{suffix}"] = complex_transform(rank)
    CASES[f"RFFT{suffix}"] = real_transform(rank, inverse=False)
    CASES[f"IRFFT{suffix}"] = real_transform(rank, inverse=True)
