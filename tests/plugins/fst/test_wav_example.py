"""The example that reads a WAV file in a graph. tests/docs runs the rest of docs/speech.md."""

import io
import runpy
import struct
import wave

import numpy as np
import ophost
import pytest

SAMPLES = [0, 1, -1, 32767, -32768]


def wav_bytes(channels=1, width=2, rate=16000):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((channels, width, rate, 0, "NONE", ""))
        writer.writeframes(np.array(SAMPLES * channels, "<i2").tobytes())
    return file.getvalue()


@pytest.fixture
def read(root):
    samples = runpy.run_path(root / "docs/examples/speech/wav.py")["samples"]
    with ophost.Session(samples(ophost.input("wav", "uint8", [None]))) as session:
        yield lambda data: session.run({"wav": np.frombuffer(data, np.uint8)})["output"].tolist()


def test_other_chunks_are_passed_over(read):
    plain, tags = wav_bytes(), b"LIST" + struct.pack("<I", 5) + b"data?\0"
    assert read(plain) == read(plain[:36] + tags + plain[36:] + tags) == SAMPLES


@pytest.mark.parametrize("change", [{"channels": 2}, {"width": 1}, {"rate": 8000}])
def test_another_format_is_refused(read, change):
    with pytest.raises(ophost.Error, match="must be 16-bit mono at 16 kHz"):
        read(wav_bytes(**change))


def test_another_kind_of_file_is_refused(read):
    with pytest.raises(ophost.Error, match="the WAV file's fmt +chunk"):
        read(b"fLaC" * 100)
