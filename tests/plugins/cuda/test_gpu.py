"""What only a real GPU can show: layers, memory, threads, and tensors shared with PyTorch."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ophost
import pytest
from numpy.testing import assert_allclose
from ophost.layers import LSTM, Linear, Recurrence, Sequential, Trainer

from .networks import NETWORKS, assert_trains_alike, build

pytestmark = pytest.mark.usefixtures("needs_gpu")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


def doubling(**options):
    x = ophost.input("x", "float32", ["N"])
    return ophost.Session({"y": x * 2}, device="cuda:0", **options)


def keep_the_stream_busy(torch):
    square = torch.ones(8192, 8192, device="cuda:0")
    for _ in range(5):
        square @ square


def test_a_network_around_a_cpu_op_equals_the_cpu_in_outputs_and_gradients(halve_so):
    halve = ophost.load_op_library(halve_so).halve
    first, middle, last = Linear(3000, 1000), Recurrence(LSTM(1000, 1000)), Linear(1000, 3000)
    model = Sequential([first, halve, middle, last])
    x = normal(2, 3, 3000)
    trainer = Trainer(model, lambda y, target: y * target)
    expected, (_, gradients) = model(x), trainer.gradients(x, x)

    for layer in (first, middle, last):
        assert layer.to_gpu() is layer
    assert ("LSTM", "cuda:0") in [(step.op, step.device) for step in model.graph().steps()]
    assert_allclose(model(x), expected, 1e-4, 1e-4)
    placed = trainer.gradients(x, x)[1]
    for ours, on_cpu in zip(placed.values(), gradients.values(), strict=True):
        assert_allclose(ours, on_cpu, 1e-4, 1e-4)


@pytest.mark.parametrize("name", NETWORKS)
def test_training_around_a_cuda_op_gives_the_cpus_weights(cube_so, name):
    library = ophost.load_op_library(cube_so)
    assert_trains_alike(*build(name, library, ["cuda:0"] * 3), *build(name, library))


def test_training_on_two_gpus_gives_the_cpus_weights(cube_so):
    try:
        Linear(2, 2).to_gpu(1)
    except ophost.Error:
        pytest.skip("needs a second GPU")
    library, name = ophost.load_op_library(cube_so), "Linear, LSTM, Linear"
    placed = build(name, library, ["cuda:0", "cuda:1", "cuda:1"])
    assert_trains_alike(*placed, *build(name, library))


def test_an_lstm_that_is_moved_in_mid_sequence_carries_on():
    cell, steps = LSTM(4), normal(3, 2, 5)
    expected = [cell(step) for step in steps]
    cell.reset_state()
    for step, output, device in zip(steps, expected, ["cpu", "cuda:0", "cpu"], strict=True):
        assert_allclose(cell.to_device(device)(step), output, 1e-5, 1e-5)


def test_a_gpu_that_is_missing_is_refused_with_those_that_exist():
    with pytest.raises(ophost.Error, match=r'no device "cuda:99".*the devices are cpu, cuda:0'):
        Linear(2, 2).to_gpu(99)


def test_a_session_works_after_the_gpu_has_run_out_of_memory():
    std = ophost.load_op_library("std")
    filled = std.expand(ophost.input("x", "float32", [1]), ophost.input("shape", "int64", [1]))
    with ophost.Session({"y": std.reduce_sum(filled)}, device="cuda:0") as session:
        with pytest.raises(ophost.Error, match=r"cannot allocate \d+ bytes on cuda:0"):
            session.run({"x": [2], "shape": [2**39]})
        assert session.run({"x": [2], "shape": [1000]})["y"] == 2000


@pytest.mark.parametrize("count", [1, 1000, 2**18 + 1, 2**23 + 3])
def test_threads_share_a_session(count):
    def agrees(turn):
        x = np.arange(count, dtype="float32") + turn
        return np.array_equal(session.run({"x": x})["y"], 2 * x)

    with doubling() as session, ThreadPoolExecutor(8) as pool:
        assert all(pool.map(agrees, range(48)))


def test_a_thread_with_no_context_is_left_with_none():
    def context_after_a_run():
        session.run({"x": [1]})
        context = ctypes.c_void_p(1)
        assert ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context)) == 0
        return context.value

    with doubling() as session, ThreadPoolExecutor(1) as pool:
        assert pool.submit(context_after_a_run).result() is None


def test_an_output_passes_to_pytorch_with_no_copy_and_outlives_its_session(torch):
    with doubling(keep_on_device=True) as session:
        y = session.run({"x": torch.arange(5.0, device="cuda:0")})["y"]
        first, second = torch.from_dlpack(y), torch.from_dlpack(y)
        del y
        session.run({"x": np.zeros(5, "float32")})
    gc.collect()
    assert (first.device.type, first.data_ptr()) == ("cuda", second.data_ptr())
    assert first.tolist() == [0, 2, 4, 6, 8]


def test_an_output_is_not_rewritten_while_pytorchs_stream_has_yet_to_read_it(torch):
    with doubling(keep_on_device=True) as session, torch.cuda.stream(torch.cuda.Stream()):
        y = torch.from_dlpack(session.run({"x": np.ones(1000, "float32")})["y"])
        keep_the_stream_busy(torch)
        copy = y.clone()
        del y
        session.run({"x": np.zeros(1000, "float32")})
        assert set(copy.tolist()) == {2}


@pytest.mark.parametrize("on_a_stream_of_its_own", [False, True])
def test_a_run_waits_for_the_work_that_pytorch_has_queued(torch, on_a_stream_of_its_own):
    x = torch.zeros(1000, device="cuda:0")
    stream = torch.cuda.Stream() if on_a_stream_of_its_own else torch.cuda.default_stream()
    with doubling() as session:
        session.run({"x": x})
        with torch.cuda.stream(stream):
            keep_the_stream_busy(torch)
            x.fill_(3)
            assert (session.run({"x": x})["y"] == 6).all()


@pytest.mark.parametrize("count", [5, 2**22])
def test_pinned_memory_is_fed_as_any_host_memory(torch, count):
    x = torch.arange(float(count)).pin_memory()
    with doubling() as session:
        assert np.array_equal(session.run({"x": x})["y"], 2 * x.numpy())


def test_a_strided_tensor_on_a_gpu_is_refused(torch):
    with doubling() as session, pytest.raises(ophost.Error, match="make a contiguous copy"):
        session.run({"x": torch.arange(6.0, device="cuda:0")[::2]})
