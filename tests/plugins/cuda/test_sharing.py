"""Memory that passes between ophost and another library, on the mock under CUDA's name."""

import os
import subprocess
import sys

import pytest

PREAMBLE = """
import ctypes, sys
import numpy as np, ophost

class Counts(ctypes.Structure):
    _fields_ = [("copies", ctypes.c_int64 * 3), ("waits", ctypes.c_int64),
                ("allocations", ctypes.c_int64), ("live_blocks", ctypes.c_int64),
                ("others", ctypes.c_int64 * 16)]

counts = ctypes.CDLL(sys.argv[1]).mock_counts
counts.restype = Counts
"""

MANAGED = """
class Managed:
    def __init__(self, index):
        self.__dlpack_device__ = lambda: (13, index)

    def __dlpack__(self, stream=None, **options):
        self.stream, self.waits = stream, counts().waits
        return np.float32([-1, 2]).__dlpack__(**options)

relu = ophost.load_op_library("std").relu
print(relu(x := Managed(1)), x.stream, counts().waits - x.waits)
try:
    relu(Managed(9))
except ophost.Error as error:
    print(error)
"""

EXPORTED = """
def consume(array):
    '''As a library does, which keeps the tensor and then calls its deleter.'''
    api, capsule = ctypes.pythonapi, ctypes.py_object(array.__dlpack__())
    api.PyCapsule_GetPointer.restype = ctypes.c_void_p
    managed = api.PyCapsule_GetPointer(capsule, b"dltensor")
    api.PyCapsule_SetName(capsule, None)
    deleter = ctypes.c_void_p.from_address(managed + 56).value
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(deleter)(managed)

x = ophost.input("x", "float32", [4])
with ophost.Session({"y": -x}, device="cuda:0", keep_on_device=True) as session:
    for use in (np.asarray, consume):
        use(session.run({"x": [1, 2, 3, 4]})["y"])
        before = counts().allocations
        session.run({"x": [1, 2, 3, 4]})
        print(counts().allocations - before)
print(counts().live_blocks > 0)
ophost.default_host().trim_devices()
print(counts().live_blocks)
"""


@pytest.fixture(scope="module")
def run(mock_plugin, prefix):
    folder = mock_plugin.with_name("as_cuda")
    paths = {"OPHOST_PLUGIN_PATH": str(folder), "PYTHONPATH": str(prefix / "python")}
    return lambda script: subprocess.check_output(
        [sys.executable, "-c", PREAMBLE + script, folder / "libmock_cuda.so"],
        env=os.environ | paths,
        text=True,
    ).splitlines()


def test_managed_memory_is_read_only_after_a_wait_for_its_gpu(run):
    read, refused = run(MANAGED)
    assert read == "[0. 2.] 1 1"
    assert 'cannot be read without waiting for its GPU: no device "cuda:9"' in refused


def test_a_block_that_another_library_had_is_not_written_again(run):
    assert run(EXPORTED) == ["0", "1", "True", "0"]
