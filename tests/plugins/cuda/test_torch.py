"""CUDA tensors through the PyTorch bridge, on a real GPU: streams, graphs and transforms."""

import importlib

import pytest

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("needs_gpu")]

ABOUT_A_SECOND = 2 * 10**9  # in cycles of the GPU


@pytest.fixture(scope="module")
def bridge(torch):
    return importlib.import_module("ophost.torch")


@pytest.fixture(scope="module")
def cube(bridge, cube_so):
    return bridge.load_op_library(cube_so).cube


@pytest.fixture(scope="module")
def std(bridge):
    return bridge.load_op_library("std")


@pytest.fixture(scope="module")
def close(torch):
    """It compares devices too."""
    return lambda ours, theirs: torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.fixture
def normal(torch):
    torch.manual_seed(0)
    return lambda *shape: torch.randn(shape).cuda()


def capture(torch, function):
    """Gives a graph of the function, and the result that each replay rewrites."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        function()  # PyTorch's own ops ask for a first call outside the capture
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function()
    return graph, result


@pytest.mark.parametrize("shape", [(), (0,), (3, 5), (2**20 + 1,)], ids=str)
def test_values_and_gradients_are_right(torch, cube, normal, close, shape):
    x = normal(*shape).requires_grad_()
    y = cube(x)
    close(y, x**3)
    close(torch.autograd.grad(y.sum(), x)[0], 3 * x**2)  # the gradient of a sum has no strides


def test_a_strided_tensor_is_taken(cube, normal, close):
    x = normal(6, 4)
    for view in (x.T, x[::2], x[1:], x[0].expand(3, 4)):
        close(cube(view), view**3)


@pytest.mark.parametrize("is_side_stream", [False, True])
def test_a_call_follows_the_current_stream_and_does_not_wait(torch, cube, is_side_stream):
    def step(value):
        x = torch.full([1000], value, device="cuda:0", requires_grad=True)
        y = cube(x)
        return y.detach(), *torch.autograd.grad(y, x, torch.ones_like(y))

    stream = torch.cuda.Stream() if is_side_stream else torch.cuda.default_stream()
    with torch.cuda.stream(stream):
        step(1.0)  # loading a kernel, as its first launch does, may wait for the GPU
        torch.cuda.synchronize()
        torch.cuda._sleep(ABOUT_A_SECOND)
        y, x_grad = step(2.0)
        assert not stream.query()
    stream.synchronize()
    assert (set(y.tolist()), set(x_grad.tolist())) == ({8}, {12})


def test_two_streams_share_no_working_memory(torch, std, normal, close):
    streams = [torch.cuda.Stream(), torch.cuda.Stream()]
    inputs = [normal(512, 512) for _ in streams]
    torch.cuda.synchronize()
    results = []
    for stream, x in [*zip(streams, inputs, strict=True)] * 10:
        with torch.cuda.stream(stream):
            results.append(std.softmax(std.mat_mul(x, x) / 512))
    torch.cuda.synchronize()
    for x, result in zip(inputs * 10, results, strict=True):
        close(result * 512, torch.softmax(x @ x / 512, -1) * 512)


def test_a_graph_replays_the_op_and_its_gradient_on_new_data(torch, cube, normal, close):
    def step():
        leaf = x.detach().requires_grad_()
        y = cube(leaf)
        return y.detach(), *torch.autograd.grad(y.sum(), leaf)

    x = normal(1000)
    graph, (y, x_grad) = capture(torch, step)
    for _ in range(2):
        x.copy_(normal(1000))
        graph.replay()
        close((y, x_grad), (x**3, 3 * x**2))


def test_a_graph_keeps_its_working_memory_from_later_calls(torch, std, normal, close):
    x = normal(64, 64)
    graph, y = capture(torch, lambda: std.softmax(std.mat_mul(x, x)))
    large = normal(1024, 1024)
    std.softmax(std.mat_mul(large, large))
    x.copy_(normal(64, 64) / 8)
    graph.replay()
    close(y, torch.softmax(x @ x, -1))


def test_a_resource_is_read_on_the_gpu_but_not_in_a_graph(torch, bridge, cube, root, close):
    fst, folder = bridge.load_op_library("fst"), root / "plugins/fst/example"
    files = {"filename": "lexicon.txt", "isymbols": "phones.txt", "osymbols": "words.txt"}
    handle = fst.open_fst_load(**{name: str(folder / file) for name, file in files.items()})
    states = torch.zeros(3, dtype=torch.int32)
    labels = torch.tensor([1, 2, 3], dtype=torch.int32)
    expected = [y.cuda() for y in fst.open_fst_transition(handle, states, labels)]
    states, labels, x = states.cuda(), labels.cuda(), torch.full([2], 2.0, device="cuda:0")
    close(list(fst.open_fst_transition(handle, states, labels)), expected)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(RuntimeError, match="which a replay cannot do"):
            fst.open_fst_transition(handle, states, labels)
        y = cube(x)
    graph.replay()
    assert y.tolist() == [8, 8]


def test_transforms_keep_to_the_gpu(torch, cube, normal, close):
    x = normal(4, 3)
    close(torch.vmap(torch.func.grad(lambda row: cube(row).sum()))(x), 3 * x**2)
    close(torch.compile(lambda x: cube(x) + 1, backend="aot_eager", fullgraph=True)(x), x**3 + 1)
    out = torch.empty_like(x)
    assert cube(x, out=out) is out
    close(out, x**3)
    with torch.autocast("cuda"):
        close(cube(x.half()), x.half().float() ** 3)


def test_what_would_need_a_copy_is_refused_by_name(torch, std, normal, close):
    x = normal(3)
    close(std.add(x, torch.tensor(1.0)), x + 1)
    with pytest.raises(RuntimeError, match='"B" is on cpu, but the call is on cuda:0'):
        std.add(x, x.cpu())
    with pytest.raises(RuntimeError, match="no cuda kernel for float64"):
        std.add(x.double(), x.double())
