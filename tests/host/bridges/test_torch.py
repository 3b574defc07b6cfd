"""Plugins inside PyTorch."""

import copy
import json
import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ophost
import pytest
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.fixture(scope="module")
def bridge(torch):
    import ophost.torch

    return ophost.torch


@pytest.fixture(scope="module")
def ops(bridge, sampler_so):
    return bridge.load_op_library(sampler_so)


@pytest.fixture(scope="module")
def example(bridge, halve_so):
    return bridge.load_op_library(halve_so)


@pytest.fixture(scope="module")
def fst(bridge):
    return bridge.load_op_library("fst")


@pytest.fixture
def doubles(torch):
    return lambda *values: torch.tensor(values, dtype=torch.float64, requires_grad=True)


# ---- The host's results ----


def test_halve_in_any_layout(torch, example):
    x = torch.arange(12.0).reshape(3, 4)
    for view in (x, x.T, x[::2, 1:], x[0, 0], x[:0], x[0].expand(2, 4)):
        assert torch.equal(example.halve(view), view / 2)
        assert torch.equal(torch.ops.example.halve(view), view / 2)


def test_fst(torch, fst, lexicon):
    host = ophost.load_op_library("fst")
    ours, theirs = fst.open_fst_load(**lexicon), host.open_fst_load(**lexicon)
    arguments = {"states": [0, 2, 2], "inputs": [1, 4, 99]}
    for name, extra in [
        ("open_fst_transition", {"outputs": ["output_labels"]}),
        ("open_fst_arcs", {}),
    ]:
        results = getattr(fst, name)(handle=ours, **arguments, **extra)
        expected = getattr(host, name)(theirs, **arguments, **extra)
        assert len(expected[0])
        for result, wanted in zip(results, expected, strict=True):
            assert_array_equal(result.numpy(), wanted, strict=True)
    states = torch.zeros(1, dtype=torch.int32)
    assert len(fst.open_fst_transition(ours, states, states, miss_score=1.0)) == 2


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_image(torch, bridge, dtype):
    scale = 1 if dtype == np.float32 else 255
    image = (np.random.default_rng(0).random((24, 32, 3)) * scale).astype(dtype)
    expected = ophost.load_op_library("image").equalize_adapt_hist(image, kernel_size=[8, 4])
    equalize = bridge.load_op_library("image").equalize_adapt_hist
    result = equalize(torch.from_numpy(image), kernel_size=[8, 4])
    assert_array_equal(result.numpy(), expected, strict=True)


def test_tensors_are_not_copied(torch, ops):
    x = torch.ones(5)[1:]
    y = ops.address(x)
    assert y.tolist() == [x.data_ptr(), y.data_ptr()]


def test_loading_twice_gives_the_same_library(bridge, example, halve_so, monkeypatch):
    monkeypatch.chdir(halve_so.parent)
    assert bridge.load_op_library("halve.so") is example
    assert copy.deepcopy(example) is example


def test_a_library_says_which_ops_it_has(example):
    assert all(name in example for name in ("Halve", "example.Halve", example.halve))
    assert not any(name in example for name in ("Add", "other.Halve", 3))


# ---- Signatures ----


def test_attributes(torch, ops):
    x = torch.ones(1)
    assert ops.summarize(x).tolist() == [7, -1, -1, -1, -1, -1, 1.5, -1]
    strided = torch.tensor([1.0, 9.0, 2.0])[::2]
    given = {"i": -2, "f": 3, "s": "abé", "p": "/ab", "t": strided, "ints": [4, 5] * 100}
    sums = ops.summarize(x, **given, floats=[], strings=["a", "", "bcd"])
    assert sums.tolist() == [-2, 3, 4, 3, 3, 900, 0, 4]
    strided[1] = 5
    assert ops.summarize(x, **given)[4] == 6


def test_more_combinations_of_attributes_than_are_kept(torch, ops, bridge):
    before = bridge.ledger().sessions
    assert [int(ops.summarize(torch.ones(1), i=i)[0]) for i in range(200)] == list(range(200))
    assert bridge.ledger().sessions - before <= 64


def test_a_relative_path_follows_the_current_folder(torch, ops, tmp_path, monkeypatch):
    for folder in (tmp_path, tmp_path.parent):
        monkeypatch.chdir(folder)
        assert torch.ops.sampler.summarize(torch.ones(1), p="f")[3] == len(os.getcwd()) + 2


def test_optional_inputs_and_outputs(torch, ops):
    x = torch.tensor([1.0, 3.0], dtype=torch.float64)
    assert ops.bend(x).tolist() == [1, 9]
    y, total = ops.bend(x, x, factor=2, outputs=["total"])
    assert (y.tolist(), total.item()) == ([3, 21], 24)
    assert ops.last(None, x).tolist() == ops.last(second=x).tolist() == [1, 3]
    assert torch.ops.sampler.bend(x)[1] is None


def test_every_dtype(torch, ops):
    names = "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool"
    for name in names.split():
        x = torch.tensor([1, 0]).to(getattr(torch, name))
        assert_array_equal(ops.last(None, x).numpy(), x.numpy(), strict=True)


def test_variadics(torch, ops):
    x = torch.tensor([1.0, 2.0])
    assert ops.total(*[x] * 40).tolist() == ops.total([x] * 40).tolist() == [40, 80]
    many = [torch.tensor([index]) for index in range(40)]
    assert [int(y) for y in ops.forward(*many)] == list(range(40))
    assert ops.total([1, 2]).tolist() == [1, 2]


# ---- Errors ----


def test_errors_name_their_cause_and_leak_nothing(torch, ops, example, fst):
    x = torch.tensor([1.0, float("nan")])
    with pytest.raises(RuntimeError, match="sampler.Positives: element 1 is not a number"):
        ops.positives(x)
    assert x._use_count() == 1
    assert ops.positives(x[:1]).tolist() == [1]
    for bad, message in [
        (x.double(), '"x" is float64'),
        (x.cfloat(), '"x" has a dtype that ophost lacks'),
        (x.to_sparse(), '"x" is not a dense tensor'),
        (torch.ones([1] * 33), "rank"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            example.halve(bad)
    with pytest.raises(RuntimeError, match="/no/such.fst"):
        fst.open_fst_load(filename="/no/such.fst")
    with pytest.raises(ophost.Error, match="needs strings, and PyTorch has none"):
        fst.open_fst_symbols_to_labels(0, ["a"])
    with pytest.raises(ophost.ArgumentError, match='did you mean "factor"'):
        ops.bend(x, factr=2)
    with pytest.raises(ophost.ArgumentError, match='input "amount"'):
        ops.tally_add(ops.tally_load(), 1.5)


def test_other_devices_are_refused(torch, example):
    with torch._subclasses.FakeTensorMode(), pytest.raises(ophost.Error, match="is on mps:0"):
        example.halve(torch.empty(2, device="mps:0"))
    cpu = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
    with pytest.raises(RuntimeError, match="the bridge takes tensors on the CPU and on NVIDIA"):
        example.halve.default.redispatch(cpu, torch.empty(2, device="meta"))


def test_a_gpu_tensor_is_refused_by_name(torch, example):
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    with pytest.raises(RuntimeError, match="example.Halve.* no cuda kernel|no plugin serves"):
        example.halve(torch.ones(2, device="cuda:0"))


def test_an_old_release_is_refused(torch, bridge, monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.9.1+cpu")
    with pytest.raises(ophost.Error, match=r"needs PyTorch 2.11 or later, but this is 2.9.1\+cpu"):
        bridge.bridge.__wrapped__()


# ---- Handles ----


def test_an_id_ends_with_the_tensor_that_the_op_gave(ops, only_new_resources):
    tally = ops.tally_load()
    copied, passed = tally.clone(), ops.tally_pass(tally)
    assert ops.tally_add(copied, 2) == 2
    del tally
    with pytest.raises(RuntimeError, match="is stale"):
        ops.tally_add(copied, 1)
    assert ops.tally_add(passed, 1) == 3
    passed.zero_()
    with pytest.raises(RuntimeError, match="id 0 was not issued in this process"):
        ops.tally_add(passed, 1)
    del passed
    assert not only_new_resources()


def test_a_handle_from_outside_the_bridge_is_explained(ops, sampler_so):
    handle = ophost.Host().load_op_library(sampler_so).tally_create()
    with pytest.raises(ophost.ArgumentError, match="load the resource in PyTorch"):
        ops.tally_add(handle, 1)


def test_releasing_and_clearing(ops, bridge, only_new_resources):
    private = ops.tally_create()
    shared = [ops.tally_load(container="box", shared_name="tally") for _ in range(2)]
    assert [int(ops.tally_add(tally, 1)) for tally in shared] == [1, 2]
    bridge.clear_container("box")
    assert len(only_new_resources()) == 1
    assert bridge.release(private)
    assert not only_new_resources()
    last = ops.tally_create()
    bridge.release_all()
    for tally in (private, last, *shared):
        with pytest.raises(RuntimeError, match="is stale"):
            ops.tally_add(tally, 1)


def test_threads_share_an_op(torch, ops):
    tally, one = ops.tally_load(), torch.tensor(1)
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda _: int(ops.tally_add(tally, one)), range(400))
    assert sorted(counts) == list(range(1, 401))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_fork_may_come_while_another_thread_is_in_the_bridge(torch, ops):
    """Each new attribute makes a node, under the lock that the child then needs."""
    x, done = torch.ones(1), threading.Event()

    def make_nodes():
        while not done.is_set():
            ops.summarize(x, i=random.getrandbits(60))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(make_nodes)
        statuses = []
        for _ in range(10):
            if not (child := os.fork()):
                try:
                    signal.signal(signal.SIGALRM, signal.SIG_DFL)
                    signal.alarm(60)
                    os._exit(int(ops.summarize(x, i=3)[0]))
                finally:
                    os._exit(1)
            statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        done.set()
    assert statuses == [3] * 10


# ---- Gradients ----


def test_the_gradient_of_halve(torch, example):
    x = torch.ones(3, requires_grad=True)
    example.halve(x).backward(torch.tensor([2.0, 4.0, 6.0]))
    assert x.grad.tolist() == [1, 2, 3]


def test_gradients_agree_with_finite_differences(torch, ops, doubles):
    x, bias = doubles(1, -2, 3), doubles(4, 5, 6)
    check = torch.autograd.gradcheck
    assert check(ops.bend, x)
    assert check(lambda x, bias: ops.bend(x, bias, factor=3, outputs=["total"]), (x, bias))
    assert check(lambda bias: ops.bend(x.detach(), bias), bias)
    assert check(lambda x: ops.forward(x, bias.detach(), 2 * x), x)
    assert check(ops.cube, x)


def test_gradients_of_ops_with_no_lists_or_optional_outputs(torch):
    """They take a shorter way: with saved outputs, attributes, gaps and inputs that need none."""
    std, check = ophost.torch.load_op_library("std"), torch.autograd.gradcheck
    a, b = torch.arange(8.0, dtype=torch.float64).sin().reshape(2, 2, 2).requires_grad_()
    assert check(lambda a: std.softmax(a, axis=0), a)
    assert check(std["Div"], (a, b))
    assert check(lambda b: std.mul(a.detach(), b), b)
    assert check(lambda a, b: std.gemm(a, b, alpha=3, transA=1), (a, b))
    assert check(lambda a, b: std.gemm(a, b, a, beta=2), (a, b))
    assert check(lambda a, b: torch.ops.std.gemm(a, b, alpha=3, transA=1), (a, b))
    weight = torch.nn.Parameter(a.detach())
    std.mul(weight, b.detach()).sum().backward()
    assert torch.equal(weight.grad, b)
    with torch.no_grad():
        assert not std.mul(weight, b).requires_grad


def test_a_missing_gradient_is_an_error(ops, doubles):
    y = ops.square(doubles(1, 2))
    with pytest.raises(ophost.Error, match="sampler.Square has no gradient"):
        y.sum().backward()


# ---- Tracing ----


def test_opcheck(torch, ops, example, fst, lexicon, doubles):
    handle, states = fst.open_fst_load(**lexicon), torch.tensor([0, 2], dtype=torch.int32)
    for op, arguments, keywords in [
        (example.halve, [torch.ones(2, 3, requires_grad=True)], {}),
        (ops.bend, [doubles(1, 2), doubles(3, 4)], {"factor": 2.0, "with_total": True}),
        (ops.forward, [[doubles(1, 2), torch.ones(3)]], {}),
        (fst.open_fst_transition, [handle, states, states], {}),
        (fst.open_fst_arcs, [handle, states, states], {}),
    ]:
        results = torch.library.opcheck(op.default, tuple(arguments), keywords)
        assert set(results.values()) == {"SUCCESS"}


def test_compile_keeps_sizes_symbolic_and_effects_in_order(torch, ops, example):
    tally = ops.tally_load()

    def function(x):
        ops.tally_add(tally, 5)  # nothing uses its result
        fresh = ops.tally_create()
        ops.tally_add(fresh, amount=ops.last(1.5, 2))
        return ops.twice(example.halve(x)), ops.bend(x.double(), factor=2), ops.tally_add(fresh, 1)

    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for size in (2, 3, 7):
            twice, bent, count = compiled(torch.full([size], 4.0))
            assert (twice.tolist(), bent.tolist(), count) == ([2] * 2 * size, [32] * size, 3)
    assert ops.tally_add(tally, 0) == 15


def test_compile_with_the_default_backend(torch, example, ops, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    tally, one = ops.tally_load(), torch.tensor(1)

    def function(x):
        ops.tally_add(tally, one)
        return example.halve(example.halve(x))

    x = torch.tensor([4.0, 8.0], requires_grad=True)
    y = torch.compile(function, fullgraph=True)(x)
    y.backward(torch.ones(2))
    assert (y.tolist(), x.grad.tolist(), ops.tally_add(tally, 0)) == ([1, 2], [0.25, 0.25], 1)


def test_what_cannot_be_exported_says_why(torch, ops, tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            return ops.positives(x)

    arguments = (Model().eval(), (torch.ones(2),), tmp_path / "model.onnx")
    with pytest.warns(match="is not known beforehand"), pytest.raises(torch.onnx.OnnxExporterError):
        torch.onnx.export(*arguments)


def test_an_exported_model_runs_in_ophost_and_in_onnxruntime(
    torch, example, fst, lexicon, halve_so, cli, tmp_path
):
    import onnxruntime
    import ophost.onnxruntime

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.lexicon = fst.open_fst_load(**lexicon)

        def forward(self, states, inputs):
            _, scores = fst.open_fst_transition(self.lexicon, states, inputs, miss_score=9)
            return example.halve(scores + 1)

    def labels(*values):
        return torch.tensor(values, dtype=torch.int32)

    model, path, size = Model().eval(), tmp_path / "model.onnx", torch.export.Dim("N")
    traced = (labels(0, 0), labels(1, 2))
    torch.onnx.export(model, traced, path, output_names=["y"], dynamic_shapes=[{0: size}] * 2)
    feeds = {"states": labels(0, 2, 2), "inputs": labels(1, 4, 99)}
    expected = model(**feeds).tolist()
    assert expected[1:] == [0.75, 5]

    literals = [f"-i{name}={json.dumps(value.tolist())}" for name, value in feeds.items()]
    cli("run", path, "-p", halve_so, *literals, "-o", tmp_path / "out")
    assert np.load(tmp_path / "out/y.npy").tolist() == expected
    options = onnxruntime.SessionOptions()
    ophost.onnxruntime.register(options, halve_so, "fst")
    arrays = {name: value.numpy() for name, value in feeds.items()}
    assert onnxruntime.InferenceSession(path, options).run(None, arrays)[0].tolist() == expected


def test_calls_through_torch_ops_are_exported_too(torch, example, fst, lexicon, halve_so, tmp_path):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.tensor(3.0))

        def forward(self, states, inputs):
            handle = torch.ops.fst.open_fst_load(**lexicon)
            step = torch.ops.fst.open_fst_transition(handle, states, inputs, miss_score=9)
            return torch.ops.example.halve(step[1] * self.weight)

    model, path, size = Model().eval(), tmp_path / "model.onnx", torch.export.Dim("N")
    traced = tuple(torch.tensor([[0, 0], [1, 2]], dtype=torch.int32))
    torch.onnx.export(model, traced, path, output_names=["y"], dynamic_shapes=[{0: size}] * 2)
    states, inputs = torch.tensor([[0, 2, 2], [1, 4, 99]], dtype=torch.int32)
    with ophost.Session(path, plugins=[halve_so]) as session:
        y = session.run({"states": states, "inputs": inputs})["y"]
    assert y.tolist() == model(states, inputs).tolist()
    assert y[-1] == 9 * 3 / 2


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_torchscript_exporter_is_refused(torch, example, tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            return example.halve(x)

    with pytest.raises(ophost.Error, match="example.Halve through TorchScript"):
        torch.onnx.export(Model(), (torch.ones(2),), tmp_path / "model.onnx", dynamo=False)


def test_bfloat16(torch, bridge, short_floats_so):
    brief = bridge.load_op_library(short_floats_so)
    x = torch.tensor([[1, -2.5], [1e30, 0.1]], dtype=torch.bfloat16, requires_grad=True)
    for triple in brief.triple, torch.compile(brief.triple, backend="aot_eager", fullgraph=True):
        y = triple(x.T)
        torch.testing.assert_close(y, x.T * 3, rtol=0, atol=0)
        torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], torch.full_like(x, 3))
    assert brief.tagged([0.5], value=x.detach()) == 0x11004
    with pytest.raises(RuntimeError, match='"x" is bfloat16'):
        brief.float(x.detach())

    negated = ophost.load_op_library("std").neg(x.detach().T)  # which passes by DLPack
    assert negated.dtype == "bfloat16"
    assert_array_equal(negated.astype("float32"), -x.detach().T.float().numpy())


def test_a_traced_call_on_a_gpu_gives_results_there_though_its_handle_is_not(torch, fst, lexicon):
    handle = fst.open_fst_load(**lexicon)
    with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True):
        states = torch.empty(3, dtype=torch.int32, device="cuda:0")
        results = fst.open_fst_transition(handle, states, states)
    assert [str(result.device) for result in results] == ["cuda:0", "cuda:0"]
