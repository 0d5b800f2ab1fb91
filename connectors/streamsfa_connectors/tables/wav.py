"""WAV files, in constant memory. The standard library reads neither floats nor many channels."""

import struct
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from streamsfa_connectors.records import Waveform
from streamsfa_connectors.tables.text import MAX_LINE_BYTES, Content

_INTEGER, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_WIDTHS = {_INTEGER: (1, 2, 3, 4), _FLOAT: (4, 8)}  # bytes a sample
MAX_CHUNKS = 1_000  # before the samples; real files have a handful


def is_wav(content: Content) -> bool:
    head = content.at(0, 12)
    return head[:4] in (b"RIFF", b"RF64") and head[8:] == b"WAVE"


def read_wav(content: Content, asset: str) -> Iterator[Waveform]:
    """Yield a recording in pieces. Integer samples are scaled so that full range is ±1."""
    offset, format = 12, b""
    for _ in range(MAX_CHUNKS):
        name, size = struct.unpack("<4sI", content.at(offset, 8).ljust(8, b"\0"))
        offset += 8
        if name == b"data":
            break
        format = content.at(offset, 26) if name == b"fmt " else format
        offset += size + size % 2
    if name != b"data" or len(format) < 26:
        raise ValueError("the WAV file is cut short or damaged: it has no samples")
    code, count, rate, _, frame = struct.unpack_from("<HHIIH", format)
    code = int.from_bytes(format[24:], "little") if code == _EXTENSIBLE else code
    if not (count and rate) or frame / count not in _WIDTHS.get(code, ()):
        raise ValueError("the WAV file is compressed or damaged: save it as PCM or float")
    channels = tuple(f"channel_{index + 1}" for index in range(count))
    # A recorder that was cut off, or passed 4 GiB, leaves no true size.
    end = offset + size if 0 < size < 0xFFFFFFFF else np.inf
    done, piece = 0, MAX_LINE_BYTES // 4 // frame * frame
    while len(data := content.at(offset, int(min(piece, end - offset)))) >= frame:
        samples = _samples(data[: len(data) // frame * frame], code, frame // count)
        samples = samples.reshape(-1, count)
        yield Waveform(asset, channels, samples, float(rate), done / rate, continuous=True)
        offset, done = offset + len(data), done + len(samples)


def _samples(data: bytes, code: int, width: int) -> NDArray[np.float64]:
    if code == _FLOAT:
        return np.frombuffer(data, f"<f{width}").astype(np.float64)
    if width == 1:
        return np.frombuffer(data, np.uint8) / 128.0 - 1.0
    wide = np.zeros((len(data) // width, 4), np.uint8)
    wide[:, 4 - width :] = np.frombuffer(data, np.uint8).reshape(-1, width)
    return np.asarray(wide.view("<i4").ravel() / 2.0**31)
