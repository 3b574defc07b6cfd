"""Reads a WAV file inside a graph."""

import numpy as np
import ophost

std = ophost.load_op_library("std")
FLOAT, INT64 = 1, 7  # as ONNX numbers its types
FORMAT = [1, 1, 16000, 0]  # as 16-bit numbers: PCM, one channel, and the rate


def numbers(wav: ophost.Symbol) -> ophost.Symbol:
    """The file as little-endian 16-bit numbers. Each of its chunks starts at one."""
    pairs = std.reshape(std.cast(wav, to=INT64), [-1, 2])
    return pairs[:, 0] + 256 * pairs[:, 1]


def chunk(file: ophost.Symbol, tag: bytes) -> ophost.Symbol:
    """The contents of a chunk. Each has a tag of 4 bytes, and then its size in 4 more."""
    wanted = np.frombuffer(tag, "<u2").astype("int64")

    def differs(at: ophost.Symbol) -> ophost.Symbol:
        found = std.gather(file, at + np.array([0, 1]), name=f"the WAV file's {tag.decode()} chunk")
        return std.reduce_sum(abs(found - wanted), keepdims=0) > 0

    def end(at: ophost.Symbol) -> ophost.Symbol:
        return at + 4 + (std.gather(file, at + 2) + 65536 * std.gather(file, at + 3) + 1) / 2

    start = ophost.while_loop(differs, end, [6])
    return std.slice(file, (start + 4)[None], end(start)[None])


def samples(wav: ophost.Symbol) -> ophost.Symbol:
    """The samples as float32. A file of another format fails at the node that says so."""
    file = numbers(wav)
    header = chunk(file, b"fmt ")
    mismatch = std.reduce_sum(abs(header[:4] - FORMAT), keepdims=0) + abs(header[7] - 16)
    zero = std.gather([0], mismatch, name="the WAV file must be 16-bit mono at 16 kHz")
    unsigned = chunk(file, b"data") + zero
    return std.cast(unsigned - unsigned / 32768 * 65536, to=FLOAT)
