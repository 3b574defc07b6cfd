"""Sends a WAV file to a server a second at a time, and prints the words so far.

usage: python stream.py HOST:PORT FILE
"""

import io
import sys
import wave

import numpy as np
from tritonclient.http import InferenceServerClient, InferInput
from tritonclient.utils import np_to_triton_dtype

FRAME = 320  # samples
BEFORE, STEP, AFTER = 50, 50, 25  # frames

client = InferenceServerClient(sys.argv[1])
with wave.open(sys.argv[2]) as recording:
    count = recording.getnframes() // FRAME
    for start in range(0, count, STEP):
        first, piece = max(start - BEFORE, 0), io.BytesIO()
        recording.setpos(first * FRAME)
        with wave.open(piece, "wb") as writer:
            writer.setparams(recording.getparams())
            writer.writeframes(recording.readframes((start + STEP + AFTER - first) * FRAME))
        is_last = start + STEP >= count
        arrays = {
            "wav": np.frombuffer(piece.getvalue(), np.uint8),
            "kept_frames": np.array([start, start + STEP]) - first,
            "is_last": np.array(is_last),
        }
        inputs = [
            InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
                array
            )
            for name, array in arrays.items()
        ]
        reply = client.infer(
            "speech", inputs, sequence_id=1, sequence_start=start == 0, sequence_end=is_last
        )
        print(f"{start // STEP + 1} s:", *(word.decode() for word in reply.as_numpy("words")))
