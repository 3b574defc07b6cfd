"""Bridged ops under PyTorch's autocast, vmap and fx. test_torch_derivatives.py has torch.func."""

import pickle

import ophost
import pytest

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.fixture(scope="module")
def held(torch, held_so):
    return ophost.torch.load_op_library(held_so)


@pytest.fixture(scope="module")
def ops(torch, sampler_so):
    return ophost.torch.load_op_library(sampler_so)


@pytest.fixture
def same(torch):
    return lambda given, wanted: torch.testing.assert_close(given, wanted, rtol=0, atol=0)


@pytest.fixture
def x(torch):
    return torch.arange(1.0, 13.0, dtype=torch.float64).reshape(2, 3, 2)


# ---- Autocast ----


@pytest.mark.parametrize("narrow", ["bfloat16", "float16"])
def test_autocast_widens_what_has_no_kernel_and_gradients_pass_the_cast(torch, held, same, narrow):
    """The signature of Times allows float16, but not bfloat16."""
    x = torch.tensor([[0.1, 2.3], [-1.7, 0.9]])
    weight = torch.tensor([[0.3, -1.1], [2.9, 0.7]], requires_grad=True)

    def loss(times, weight):
        with torch.autocast("cpu", dtype=getattr(torch, narrow)):
            hidden = x @ weight
            return (times(hidden, hidden * 2) + times(hidden * 4, weight)).sum()

    def eager(function):
        value = function(weight)
        return value, torch.autograd.grad(value, weight)[0]

    wanted = eager(lambda weight: loss(lambda a, b: a.float() * b.float(), weight))
    for times in held.times, torch.ops.held.times:
        same(eager(lambda weight, times=times: loss(times, weight)), wanted)
        same(torch.func.grad(loss, argnums=1)(times, weight), wanted[1])
        same(eager(lambda weight, times=times: loss(torch.vmap(times), weight)), wanted)
    torch.compiler.reset()
    options = {"backend": "aot_eager", "fullgraph": True}
    same(eager(torch.compile(lambda weight: loss(held.times, weight), **options)), wanted)


def test_autocast_casts_no_more_than_it_must(torch, held, ops, short_floats_so, same):
    brief = ophost.torch.load_op_library(short_floats_so)
    wide = torch.tensor([0.1, 3])
    narrow = wide.bfloat16()
    with torch.autocast("cpu"), torch.no_grad():
        same(held.first(narrow, narrow), narrow)
        same(held.first(wide, narrow), wide)
        same(brief.triple(wide), narrow * 3)
        same(brief.triple(wide.half()), wide.half() * 3)
        same(ops.total(narrow, wide), narrow + wide)
        same(held.times(narrow[1], 0.1), wide[1] * wide[0])
        with pytest.raises(RuntimeError, match='"xs.*" is float64'):
            ops.total(wide.double())
    with pytest.raises(RuntimeError, match="is bfloat16"):
        held.times(narrow, narrow)


def test_autocast_on_a_gpu_is_traced(torch, held):
    """The context manager would turn itself off where there is no GPU."""
    with torch._subclasses.FakeTensorMode():
        narrow = torch.empty(2, dtype=torch.bfloat16, device="cuda:0")
        torch.set_autocast_enabled("cuda", True)
        try:
            y = held.times(narrow, narrow)
        finally:
            torch.set_autocast_enabled("cuda", False)
    assert (y.dtype, y.device) == (torch.float32, narrow.device)


# ---- vmap ----


@pytest.mark.filterwarnings("error")
def test_vmap_takes_gaps_lists_and_several_outputs(torch, ops, x, same):
    bias = x[0, 0]
    y, total = torch.vmap(torch.vmap(lambda x: ops.bend(x, bias, outputs=["total"])), 1, 1)(x)
    same((y, total), (x * x + bias, (x * x + bias).sum(2)))
    same(torch.vmap(lambda x: torch.ops.sampler.bend(x, factor=2)[0], 2, 2)(x), 2 * x * x)
    rows = x[0].float()
    same(torch.vmap(lambda row: ops.total(row, rows[0], row))(rows), 2 * rows + rows[0])
    same(torch.vmap(lambda x: ops.forward(x, bias))(x), (x, bias.expand(2, 2)))
    sums = torch.vmap(lambda t: ops.summarize(rows[0], t=t))(rows)
    same(sums[:, 4], rows.sum(1).double())


def test_gradients_for_each_sample_with_a_shared_input(torch, ops, x, same):
    def slopes(bend):
        def loss(bias, x):
            y, total = bend(x, bias)
            return (y * x).sum() + total**2

        return (
            torch.vmap(torch.func.grad(loss, (0, 1)), (None, 0))(x[0], x),
            torch.func.jacrev(bend, (0, 1))(x[0], x[1]),
            torch.func.vjp(torch.vmap(bend), x, x)[1]((x, x[:, 0, 0])),
        )

    wanted = slopes(lambda x, bias: (x * x + bias, (x * x + bias).sum()))
    same(slopes(lambda x, bias: ops.bend(x, bias, outputs=["total"])), wanted)
    same(slopes(lambda x, bias: torch.ops.sampler.bend(x, bias, with_total=True)), wanted)


def test_vmap_over_no_samples(torch, ops, x):
    y, total = torch.vmap(lambda x: ops.bend(x, outputs=["total"]), 1)(x[:, :0])
    assert (y.shape, total.shape, y.dtype) == ((0, 2, 2), (0,), torch.float64)


def test_vmap_keeps_effects_in_order_and_refuses_what_it_cannot_stack(torch, ops, held):
    dial = held.dial()
    assert torch.vmap(lambda by: held.turn(dial, by))(torch.arange(4)).tolist() == [0, 1, 3, 6]
    with pytest.raises(ophost.Error, match="held.Same gives a handle"):
        torch.vmap(held.same)(dial.expand(2))
    with pytest.raises(ophost.Error, match=r'one shape for "y", but samples gave \[2\] and \[1\]'):
        torch.vmap(ops.positives)(torch.tensor([[1.0, 2], [1, -2]]))


# ---- fx ----


def test_a_plain_call_is_traced_as_the_operator(torch, held):
    graph = torch.fx.symbolic_trace(lambda a: held.times(a, torch.ops.held.times.default(a, a)))
    targets = [node.target for node in graph.graph.nodes if node.op == "call_function"]
    assert targets == [torch.ops.held.times.default] * 2
    assert graph(torch.tensor(2.0)) == 8


def test_a_traced_call_means_what_the_function_means(torch, ops, held, x, same):
    def function(x):
        y, total = ops.bend(x=x, bias=ops.bend(x), factor=x.shape[0], outputs=["total"])
        first, second = ops.forward(y, total)
        return first, second, held.times(total.float(), 0.5), ops.last(None, [x.shape[0], 1])

    traced = torch.fx.symbolic_trace(function)
    for module in traced, pickle.loads(pickle.dumps(traced)):
        for given in x, x[0]:
            same(module(given), function(given))
    x.requires_grad_()
    same(*(torch.autograd.grad(f(x)[1], x) for f in (traced, function)))
    with pytest.raises(ophost.Error, match="is an attribute, and only inputs have derivatives"):
        torch.fx.symbolic_trace(lambda x: ops.bend(x, factor=x.sum()))(x)


def test_an_effect_is_traced_even_if_no_proxy_reaches_it(torch, held):
    from torch.fx.experimental.proxy_tensor import make_fx

    dial, one = held.dial(), torch.tensor(1)

    def function(by):
        held.turn(dial, one)
        held.turn(dial, 10)
        return held.turn(held.dial(), by)

    traced = torch.fx.symbolic_trace(function)
    assert held.turn(dial, 0) == 0
    for module in traced, make_fx(function)(one):
        module.graph.eliminate_dead_code()
        module.recompile()
        before = held.turn(dial, 0)
        assert (module(one), module(one), held.turn(dial, 0) - before) == (1, 1, 22)
    unpickled = pickle.loads(pickle.dumps(torch.fx.symbolic_trace(lambda: held.turn(dial, one))))
    assert [int(unpickled()) for _ in range(2)] == [56, 57]


def test_compiling_does_not_run_an_op_with_a_state_on_constants(torch, held):
    compiled = torch.compile(lambda x: x + held.sum_so_far(5), backend="aot_eager", fullgraph=True)
    assert [int(compiled(torch.tensor(100))) for _ in range(2)] == [105, 110]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_frozen", [False, True])
def test_torchscript_neither_drops_nor_merges_nor_folds_an_effect(torch, held, is_frozen):
    dial, one = held.dial(), torch.tensor(1)

    class Model(torch.nn.Module):
        def forward(self, x):
            held.turn(dial, one)
            return x + torch.stack([held.read(dial), held.turn(dial, one), held.read(dial)])

    traced = torch.jit.trace(Model().eval(), torch.tensor(0), check_trace=False)
    traced = torch.jit.freeze(traced) if is_frozen else traced
    for start in range(2, 10, 2):  # it optimizes again after the first calls
        assert traced(torch.tensor(0)).tolist() == [start + 1, start + 2, start + 2]
