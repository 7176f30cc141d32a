"""The speech front end: WAV files, spectrograms and mel-frequency cepstral coefficients."""

import struct

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...errors import KernelError, ShapeError
from ...registry.op import Effects, Op
from ...tensors import dims, dtypes
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common.checks import kernel_shape, known_count, ranked
from ..common.elementwise import stored
from .fft import transform_flops

CHUNK_HEADER = struct.Struct("<4sI")
WAV_FORMAT = struct.Struct("<HHIIHH")
CHUNKS_BEFORE_FORMAT = (b"JUNK", b"bext", b"iXML", b"qlty", b"mext", b"levl", b"link", b"axml")
ENERGY_FLOOR = 1e-12


def wav_types(contents: TensorType, *, desired_channels: int, desired_samples: int) -> list[TensorType]:
    ranked(contents.shape, 0, "the contents")
    if min(desired_channels, desired_samples) < -1:
        raise ShapeError("desired_channels and desired_samples must be -1 or more")
    shape = tuple(None if size == -1 else size for size in (desired_samples, desired_channels))
    return [TensorType(dtypes.FLOAT32, shape), TensorType(dtypes.INT32, ())]


def _read_format(data: bytes) -> tuple[int, int, int]:
    """The number of channels, the sample rate, and where the next chunk starts."""
    if data[:4] != b"RIFF" or data[8:12] != b"WAVE":
        raise KernelError("the contents are not a WAV file")
    offset = 12
    name, size = CHUNK_HEADER.unpack_from(data, offset)
    while name in CHUNKS_BEFORE_FORMAT:
        offset += CHUNK_HEADER.size + size
        name, size = CHUNK_HEADER.unpack_from(data, offset)
    if name != b"fmt " or size not in (16, 18):
        raise KernelError(f"the WAV file has a chunk {name!r} of {size} bytes where its format should be")
    encoding, channels, rate, byte_rate, frame_size, bits = WAV_FORMAT.unpack_from(data, offset + CHUNK_HEADER.size)
    if encoding != 1 or bits != 16:
        raise KernelError("the WAV file is not 16-bit PCM")
    if not channels or frame_size != 2 * channels or byte_rate != frame_size * rate:
        raise KernelError("the WAV file's header contradicts itself")
    return channels, rate, offset + CHUNK_HEADER.size + size


def _read_frames(data: bytes, offset: int, channels: int) -> Array:
    frames = None
    while offset < len(data):
        name, size = CHUNK_HEADER.unpack_from(data, offset)
        offset += CHUNK_HEADER.size
        if size >= 2**31:
            raise KernelError(f"the WAV file's chunk {name!r} is too large")
        if name == b"data":
            size -= size % (2 * channels)
            if frames is not None or offset + size > len(data):
                raise KernelError("the WAV file's data is cut short, or is in more than one chunk")
            frames = np.frombuffer(data, "<i2", size // 2, offset).reshape(-1, channels)
        offset += size
    if frames is None:
        raise KernelError("the WAV file has no data chunk")
    return frames


def decode_wav(contents: Array, *, desired_channels: int, desired_samples: int) -> tuple[Array, Array]:
    """Missing samples are silence, and missing channels repeat the last."""
    given = TensorType(contents.dtype, contents.shape)
    wav_types(given, desired_channels=desired_channels, desired_samples=desired_samples)
    try:
        channels, rate, offset = _read_format(contents.item())
        frames = _read_frames(contents.item(), offset, channels)
    except struct.error:
        raise KernelError("the WAV file is cut short") from None
    sources = np.minimum(np.arange(channels if desired_channels < 0 else desired_channels), channels - 1)
    audio = np.zeros((len(frames) if desired_samples < 0 else desired_samples, len(sources)), np.float32)
    audio[: len(frames)] = frames[: len(audio), sources] / np.float32(2**15)
    return audio, np.array(rate).astype(np.int32)


def _fft_length(window_size: int) -> int:
    return 1 << (window_size - 1).bit_length()


def spectrogram_type(audio: TensorType, *, window_size: int, stride: int) -> TensorType:
    if window_size < 2 or stride < 1:
        raise ShapeError("window_size must be at least 2, and stride at least 1")
    samples, channels = ranked(audio.shape, 2, "the audio")
    frames = max((samples - window_size) // stride + 1, 0) if isinstance(samples, int) else None
    return TensorType(dtypes.FLOAT32, (channels, frames, _fft_length(window_size) // 2 + 1))


def spectrogram(audio: Array, *, window_size: int, stride: int, magnitude_squared: bool) -> Array:
    shape = kernel_shape(spectrogram_type, audio, window_size=window_size, stride=stride)
    if 0 in shape:
        return np.zeros(shape, np.float32)
    frames = sliding_window_view(audio.T, window_size, axis=1)[:, ::stride]
    periodic_hann = np.hanning(window_size + 1)[:-1]
    magnitudes = np.abs(np.fft.rfft(frames * periodic_hann, _fft_length(window_size)))
    return stored(magnitudes**2 if magnitude_squared else magnitudes, dtypes.FLOAT32)


def spectrogram_flops(audio: TensorType, *, window_size: int, stride: int) -> int:
    shape = ranked(spectrogram_type(audio, window_size=window_size, stride=stride).shape, 3, "the spectrogram")
    return known_count(shape[:2]) * (window_size + transform_flops(_fft_length(window_size)) // 2)


def mfcc_type(power: TensorType, rate: TensorType, *, dct_coefficient_count: int) -> TensorType:
    ranked(rate.shape, 0, "the sample rate")
    if dct_coefficient_count < 1:
        raise ShapeError("dct_coefficient_count must be positive")
    return TensorType(dtypes.FLOAT32, (*ranked(power.shape, 3, "the spectrogram")[:2], dct_coefficient_count))


def _mel(hertz: Array) -> Array:
    return 1127 * np.log1p(hertz / 700)


def mfcc(
    power: Array,
    rate: Array,
    *,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Array:
    shape = kernel_shape(mfcc_type, power, rate, dct_coefficient_count=dct_coefficient_count)
    lower, upper, bands, bins = lower_frequency_limit, upper_frequency_limit, filterbank_channel_count, power.shape[2]
    if bins < 2 or rate <= 0:
        raise KernelError("the spectrogram must have two bins or more, and the sample rate must be positive")
    if not 0 <= lower < upper or bands < dct_coefficient_count:
        raise KernelError(
            "the frequency limits must rise from 0 or more, with a filterbank channel for each coefficient"
        )
    bin_width = 0.5 * int(rate) / (bins - 1)
    if upper / bin_width >= bins:  # TensorFlow logs that the spectrum is too short, and goes on with no bands
        return np.zeros(shape, np.float32)
    used = np.arange(int(1.5 + lower / bin_width), int(upper / bin_width) + 1)
    low, high = _mel(np.array([lower, upper]))
    # Triangular filters, evenly spaced in mels, each reaching to its neighbours' peaks.
    places = (_mel(used * bin_width) - low) / (high - low) * (bands + 1)
    filterbank = np.maximum(1 - np.abs(places[:, None] - np.arange(1, bands + 1)), 0)
    energies = np.sqrt(power[..., used].astype(np.float64)) @ filterbank
    cosines = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(dct_coefficient_count)))
    return stored(np.log(np.maximum(energies, ENERGY_FLOOR)) @ cosines * np.sqrt(2 / bands), dtypes.FLOAT32)


def mfcc_flops(
    power: TensorType, _rate: TensorType, *, filterbank_channel_count: int, dct_coefficient_count: int
) -> int:
    *frames, bins = ranked(power.shape, 3, "the spectrogram")
    per_frame = 5 * (dims.known(bins) or 0) + filterbank_channel_count * (1 + 2 * dct_coefficient_count)
    return known_count(frames) * per_frame


OPS = [
    Op("DecodeWav", Effects.NONE, infer=wav_types, kernel=decode_wav),
    Op("AudioSpectrogram", Effects.NONE, infer=spectrogram_type, kernel=spectrogram, flops=spectrogram_flops),
    Op("Mfcc", Effects.NONE, infer=mfcc_type, kernel=mfcc, flops=mfcc_flops, costly=True),
]
