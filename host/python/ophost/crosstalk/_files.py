"""The files of a work folder: <pass>_<name>.npy for an array, and .pkl for anything else."""

import io
import os
import pickle
import re
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._values.errors import ArgumentError, error_for
from .._values.paths import write_whole
from .._values.types import from_npy
from ._pickles import load_pickle


def _escape(name: str) -> str:
    return re.sub(r"[\x00-\x1f/\\%]", lambda match: f"%{ord(match[0]):02X}", name)


def _write_array(stream: IO[bytes], array: Any) -> None:
    """Not numpy.save, which can miss the failure of its last write."""
    dense = np.asarray(array, order="C")
    np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(dense))
    stream.write(dense.reshape(-1).view(np.uint8).data)


def _pickled(name: str, value: Any) -> bytes:
    try:
        data = pickle.dumps(value, protocol=4)
        load_pickle(io.BytesIO(data))
    except Exception as error:
        raise ArgumentError(f'"{name}" cannot be saved in a form that loads: {error}') from error
    return data


def save_value(folder: Path, passes: int, name: str, value: Any) -> None:
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        if not all(isinstance(item, str) for item in value.flat):
            raise ArgumentError(f'"{name}" is an array of objects; give a list instead')
        value = value.astype(str)
    array_path, pickle_path = (folder / f"{passes}_{_escape(name)}.{end}" for end in ("npy", "pkl"))
    if isinstance(value, np.ndarray):
        write_whole(array_path, lambda stream: _write_array(stream, value))
        pickle_path.unlink(missing_ok=True)
    else:
        data = _pickled(name, value)
        write_whole(pickle_path, lambda stream: stream.write(data))
        array_path.unlink(missing_ok=True)


def _read_array(stream: IO[bytes]) -> Any:
    """After its header, a .npy file of objects is a pickle."""
    if np.lib.format.read_magic(stream) == (1, 0):
        _, _, dtype = np.lib.format.read_array_header_1_0(stream)
        if dtype.hasobject:
            return load_pickle(stream)
    stream.seek(0)
    return from_npy(np.lib.format.read_array(stream, allow_pickle=False))


def load_value(folder: Path, passes: int, name: str) -> Any:
    stems = [f"{passes}_{_escape(name)}"]
    if "/" not in name:
        stems.append(f"{passes}_{name}")  # CNTK escaped nothing
    for path in (folder / f"{stem}.{end}" for stem in stems for end in ("npy", "pkl")):
        if not os.path.exists(path):
            continue
        try:
            with open(path, "rb") as stream:
                return _read_array(stream) if path.suffix == ".npy" else load_pickle(stream)
        except Exception as error:
            raise error_for("bad file", f"{path}: cannot load: {error}") from error
    raise error_for("not found", f'"{name}" was not saved: {folder} has no {stems[0]}.npy or .pkl')
