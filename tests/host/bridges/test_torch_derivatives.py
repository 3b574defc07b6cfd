"""In PyTorch a derivative is right, or is an error that says what is missing."""

import functools
import json
import os
import subprocess
import sys
import weakref
from pathlib import Path

import ophost
import pytest

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.fixture(scope="module")
def ops(torch, derivatives_so):
    return ophost.torch.load_op_library(derivatives_so)


@pytest.fixture(params=["function", "operator"])
def cube(request, ops):
    return ops.cube if request.param == "function" else ops.cube.default


@pytest.fixture
def x(torch):
    return torch.arange(1.0, 7.0, dtype=torch.float64).reshape(2, 3).requires_grad_()


def slope(torch, function, x, **options):
    """With another path from x, so that a lost gradient would not show as None."""
    return torch.autograd.grad((function(x) + x).sum(), x, **options)[0]


def reverse_modes(torch):
    """Each takes a function and its argument, and gives a derivative."""
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.utils.checkpoint import checkpoint

    func, functional, vmap = torch.func, torch.autograd.functional, torch.vmap
    through = functools.partial(slope, torch)

    def grad(f):
        return func.grad(lambda x: f(x).sum())

    def module(f):
        return type("Model", (torch.nn.Module,), {"forward": lambda self, x: f(x)})()

    def compiled(f):
        torch.compiler.reset()
        return torch.compile(lambda x: f(x), backend="aot_eager", fullgraph=True)

    def traced_backward(f, x):
        y = f(x)
        backward = make_fx(lambda v: torch.autograd.grad(y, x, v, retain_graph=True)[0])
        return through(backward(torch.ones_like(x)), x)

    return {
        "vmap": lambda f, x: through(vmap(f), x),
        "nested vmap": lambda f, x: through(vmap(vmap(f), in_dims=1, out_dims=1), x),
        "older vmap": lambda f, x: through(torch._vmap_internals._vmap(f), x),
        "functionalize": lambda f, x: through(func.functionalize(f), x),
        "grad": lambda f, x: grad(f)(x),
        "vmap of grad": lambda f, x: vmap(grad(f))(x),
        "grad of vmap": lambda f, x: grad(vmap(f))(x),
        "grad of grad": lambda f, x: grad(grad(f))(x),
        "backward of grad": lambda f, x: through(grad(f), x),
        "grad by another": lambda f, x: through(lambda x: grad(lambda w: w * f(x))(x), x),
        "jacrev": lambda f, x: func.jacrev(f)(x),
        "jacrev of jacrev": lambda f, x: func.jacrev(func.jacrev(f))(x[0]),
        "double backward": lambda f, x: through(lambda x: through(f, x, create_graph=True), x),
        "batched backward": lambda f, x: functional.hessian(
            lambda x: f(x).sum(), x, vectorize=True
        ),
        "jvp by backward": lambda f, x: functional.jvp(f, x, x.detach())[1],
        "checkpoint": lambda f, x: through(lambda x: checkpoint(f, x, use_reentrant=False), x),
        "make_fx": lambda f, x: through(make_fx(lambda x: f(x))(x.detach()), x),
        "make_fx before dispatch": lambda f, x: through(
            make_fx(lambda x: f(x), pre_dispatch=True)(x.detach()), x
        ),
        "make_fx of backward": traced_backward,
        "jit.trace": lambda f, x: through(torch.jit.trace(module(f), x.detach()), x),
        "export": lambda f, x: through(torch.export.export(module(f), (x.detach(),)).module(), x),
        "compile": lambda f, x: through(compiled(f), x),
        "compile of vmap": lambda f, x: through(compiled(vmap(f)), x),
        "compile of grad": lambda f, x: compiled(grad(f))(x.detach()),
    }


@pytest.mark.filterwarnings("ignore")
def test_each_reverse_mode_agrees_with_pytorchs_own_op(torch, cube, x):
    for name, mode in reverse_modes(torch).items():
        assert mode(cube, x).tolist() == mode(lambda x: x**3, x).tolist(), name


def forward_modes(torch):
    func, forward_ad = torch.func, torch.autograd.forward_ad

    def dual(f, x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(f(forward_ad.make_dual(x, x))).tangent

    def dual_gradient(f, x):
        y = f(x)
        return dual(lambda v: torch.autograd.grad(y, x, v)[0], x.detach())

    def compiled(mode, backend):
        torch.compiler.reset()
        return torch.compile(mode, backend=backend)

    def jvp(f, x):
        return func.jvp(f, (x,), (x,))[1]

    return {
        "dual": lambda f, x: dual(f, x.detach()),
        "dual with grad": dual,
        "dual under no_grad": torch.no_grad()(dual),
        "dual in vmap": lambda f, x: dual(torch.vmap(f), x),
        "dual gradient": dual_gradient,
        "jvp": jvp,
        "outer jvp": lambda f, x: jvp(lambda x: jvp(lambda w: w * f(x), x), x),
        "jacfwd": lambda f, x: func.jacfwd(f)(x),
        "hessian": lambda f, x: func.hessian(f)(x),
        "linearize": lambda f, x: func.linearize(f, x),
        "compiled dual": lambda f, x: compiled(dual, "eager")(f, x.detach()),
        "compiled jvp": lambda f, x: compiled(jvp, "aot_eager")(f, x.detach()),
    }


@pytest.mark.filterwarnings("ignore")
def test_each_forward_mode_is_refused(torch, cube, x):
    for name, mode in forward_modes(torch).items():
        with pytest.raises(Exception, match="derivatives.Cube(Grad)? has no forward-mode"):
            mode(cube, x)
            pytest.fail(name)


def test_forward_mode_passes_ops_that_no_tangent_goes_through(torch, ops, x):
    constant = torch.full([2, 3], 2.0, dtype=torch.float64)
    _, tangent = torch.func.jvp(lambda x: x * ops.cube(constant) * ops.is_positive(x), (x,), (x,))
    assert torch.equal(tangent, 8 * x)


def test_a_derivative_past_the_last_is_an_error(torch, cube, x):
    first = slope(torch, cube, x, create_graph=True)
    second = torch.autograd.grad(first.sum(), x, create_graph=True)[0]
    with pytest.raises(ophost.Error, match="derivatives.CubeGradGrad has no gradient"):
        (second + x).sum().backward()


def test_a_gradient_that_the_gradient_op_does_not_take_is_an_error(torch, ops, x):
    message = 'its output "slope" lies on the path of a gradient, but "derivatives.SquareGrad"'
    both = functools.partial(ops.square, outputs=["slope"])
    for function in both, torch.compile(lambda x: both(x), backend="aot_eager", fullgraph=True):
        assert torch.equal(slope(torch, lambda x, f=function: f(x)[0], x), 2 * x + 1)
        with pytest.raises((ophost.Error, RuntimeError), match=message):
            slope(torch, lambda x, f=function: sum(f(x)), x)
    with pytest.raises(ophost.Error, match=message):
        slope(torch, ops.square, x, create_graph=True).sum().backward()
    assert ops.square.default(x)[1] is None


def test_the_gradient_op_is_called_as_the_host_calls_it(torch, ops, x):
    weight = torch.tensor(7.0, dtype=torch.float64)
    for function, expected in [
        (ops.stretch, 3),  # with the forward op's default
        (lambda x: ops.stretch.default(x, factor=4), 4),
        (lambda x: ops.weigh(x, weight=weight), 7),
        (lambda x: ops.fork(x)[1], 3),  # with zeros for the other output
        (ops.twice, 2),  # in the forward op's version
    ]:
        assert slope(torch, function, x).unique().tolist() == [expected + 1]
    with pytest.raises(ophost.Error, match='derivatives.Misfit: .* has the output "dx"'):
        slope(torch, ops.misfit, x)


def test_a_derivative_cannot_hide_in_an_attribute_or_a_list(torch, ops, x):
    weight = torch.tensor(7.0, dtype=torch.float64, requires_grad=True)
    for function in (
        lambda x: ops.stretch(x, factor=weight),
        lambda x: ops.weigh(x, weight=weight),
        lambda x: ops.weigh.default(x, weight),
    ):
        with pytest.raises(ophost.Error, match="is an attribute, and only inputs have derivatives"):
            slope(torch, function, x)
    with pytest.raises(ophost.Error, match="is an attribute"):
        torch.func.jvp(lambda w: ops.stretch(x, factor=w), (weight.detach(),), (weight.detach(),))
    with pytest.raises(ophost.ArgumentError, match="use torch.stack"):
        ops.cube([weight, weight])
    with torch.no_grad():
        assert torch.equal(ops.stretch(x, factor=weight), 7 * x)


def test_lazy_bits_and_odd_bools_are_read_as_their_values(torch, ops, cube, sampler_so):
    negated = torch.tensor([1 + 2j, 3 - 1j], dtype=torch.complex128).conj().imag
    assert negated.is_neg() and cube(negated).tolist() == [-8, 1]
    assert ops.weigh(torch.ones(1).double(), weight=negated[0]).tolist() == [-2]
    x = torch.ones(2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.grad(cube(x), x, negated)[0].tolist() == [-6, 3]
    assert cube(torch._efficientzerotensor(2, dtype=torch.float64)).tolist() == [0, 0]
    sampler = ophost.torch.load_op_library(sampler_so)
    assert sampler.forward(negated, negated)[1].tolist() == [-2, 1]
    odd = torch.tensor([0, 2, 9, 255], dtype=torch.uint8).view(torch.bool)
    assert sampler.last(None, odd).view(torch.uint8).tolist() == [0, 1, 1, 1]
    assert sampler.last(None, odd[::2]).view(torch.uint8).tolist() == [0, 1]


def test_a_result_and_its_node_do_not_keep_each_other_alive(torch, cube, x):
    alive = weakref.ref(cube(x))
    assert alive() is None


def test_compiled_code_is_cached_until_the_plugin_means_something_else(
    compile_plugin, prefix, tmp_path
):
    """One process loads PyTorch, and each build gets a fork of it and the same cache."""
    source = Path(__file__).with_name("rebuilt.c")
    changes = ["-DSAME", "-DSLOPE=7", "-DSOURCE=y", "-DLENGTH=3", "-DRESULT=float64"]
    builds = [compile_plugin(source, change) for change in changes]
    script = """
import json, os, sys, torch, torch._dynamo, torch._inductor.compile_fx, ophost.torch
from torch._dynamo.utils import counters
for build in sys.argv[1:]:
    if os.fork():
        assert os.wait()[1] == 0
        continue
    ops = ophost.torch.load_op_library(build)
    x = torch.tensor([2.0], requires_grad=True)
    function = lambda x: (torch.ops.rebuilt.square(x), ops.zeros(x.detach()))
    y, zeros = torch.compile(function, fullgraph=True)(x)
    y.backward(torch.ones(1))
    hits = counters["aot_autograd"]["autograd_cache_hit"]
    print(json.dumps([x.grad.item(), len(zeros), zeros.element_size(), hits]), flush=True)
    os._exit(0)
"""
    settings = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    settings["PYTHONPATH"] = str(prefix / "python")
    command = [sys.executable, "-c", script, *builds]
    printed = subprocess.check_output(command, env=os.environ | settings)
    assert list(map(json.loads, printed.splitlines())) == [
        [4, 2, 4, 0],
        [14, 2, 4, 1],  # only a kernel has changed
        [8, 2, 4, 0],
        [4, 3, 4, 0],
        [4, 2, 8, 0],
    ]
