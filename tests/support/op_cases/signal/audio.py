import struct

import numpy as np


def chunk(name, body):
    return name + struct.pack("<I", len(body)) + body


def decode_wav(draw):
    draw.shape_depends_on_data = True
    channels, rate = draw.integer(1, 3), draw.choice([8000, 44100])
    header = struct.pack("<HHIIHH", 1, channels, rate, 2 * channels * rate, 2 * channels, 16) + b"\0\0" * draw.flag()
    chunks = [chunk(b"fmt ", header), chunk(b"data", draw.rng.bytes(2 * channels * draw.integer(0, 6)))]
    if draw.flag():
        chunks.insert(draw.integer(0, 2), chunk(draw.choice([b"JUNK", b"LIST", b"data"]), bytes(draw.integer(0, 5))))
    data = bytearray(chunk(b"RIFF", b"WAVE" + b"".join(chunks)))
    if draw.flag(0.25):
        data[draw.integer(0, len(data) - 1)] = draw.choice([0, 1, 127])
    elif draw.flag(0.15):
        del data[draw.integer(0, len(data) - 1) :]
    wanted = {"desired_channels": draw.choice([-1, -1, 0, 1, 4]), "desired_samples": draw.choice([-1, -1, 0, 3, 9])}
    return {"contents": np.array(bytes(data), object), **wanted}


def spectrogram(draw):
    audio = draw.array(np.float32, (draw.integer(0, 60), draw.integer(1, 2))[draw.flag(0.05) :])
    attrs = {"window_size": draw.integer(1, 20), "stride": draw.integer(1, 9), "magnitude_squared": draw.flag()}
    return {"input": audio, **attrs}


def mfcc(draw):
    return {
        "spectrogram": draw.array(np.float32, (*draw.shape(2, 2), draw.choice([1, 9, 65, 65, 257, 257]))) ** 2,
        "sample_rate": np.int32(draw.choice([8000, 16000, 22050])),
        "upper_frequency_limit": draw.choice([3000.0, 4000.0, 7600.0]),
        "lower_frequency_limit": draw.choice([0.0, 20.0, 300.0, 3500.0]),
        "filterbank_channel_count": draw.choice([10, 23, 40]),
        "dct_coefficient_count": draw.choice([1, 10, 13]),
    }


CASES = {"DecodeWav": decode_wav, "AudioSpectrogram": spectrogram, "Mfcc": mfcc}
