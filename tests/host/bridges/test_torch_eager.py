"""Eager calls in PyTorch that go round the dispatcher, and `out=` on either way."""

import contextlib
import inspect
import os
import re
import sys
import threading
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
def load(torch):
    import ophost.torch

    return ophost.torch.load_op_library


@pytest.fixture(scope="module")
def ops(load, sampler_so):
    return load(sampler_so)


@pytest.fixture(scope="module")
def halve(load, halve_so):
    return load(halve_so).halve


@pytest.fixture(scope="module")
def eager(load, compile_plugin):
    return load(compile_plugin(Path(__file__).with_name("eager.c")))


def in_general(function):
    """The way of every call that is not plain."""
    return function.__call__


@pytest.fixture(params=[lambda function: function, in_general], ids=["direct", "general"])
def way(request):
    return request.param


def goes_direct(function, *arguments, **keywords):
    """Makes the call, and says whether it did without Python code."""
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        function(*arguments, **keywords)
    finally:
        sys.setprofile(None)
    return "call" not in events


def outcome(function, *arguments, **keywords):
    """All that can be seen of the results, or the error."""
    try:
        results = function(*arguments, **keywords)
    except Exception as error:
        return type(error), str(error)
    return [
        (type(y), y.dtype, y.shape, y.stride(), y.device, y.requires_grad, y.is_inference())
        + (() if y.is_meta else (y.tolist(), y.untyped_storage().resizable()))
        for y in (results if isinstance(results, tuple) else [results])
    ]


# ---- Which calls go round the dispatcher ----


def test_plain_calls_go_direct_and_agree(torch, ops, halve):
    x = torch.arange(12.0).reshape(3, 4)
    wide, parameter = x.double(), torch.nn.Parameter(x)
    with torch.inference_mode():
        inferred = x + 1
    tally = ops.tally_create()
    calls = [
        *((halve, [view], {}) for view in (x, x.T, x[::2, 1:], x[0, 0], x[:0], x[0].expand(2, 4))),
        (halve, [inferred], {}),
        (halve, [parameter], {}),
        (halve, [], {"x": x, "out": None}),
        (ops.bend, [wide, None], {"factor": 0.1}),
        (ops.bend, [wide], {"bias": wide, "factor": 2**24 + 1}),
        (ops.last, [None, x > 3], {}),
        (ops.both, [x.half(), x.to(torch.int8)], {}),
        (ops.total, [x[0], x[1], x[2]], {}),
        (ops.positives, [x[0]], {}),
        (ops.zeros, [x], {"kind": "wide"}),
        (ops.summarize, [x], {"s": "é\0", "f": -0.5, "i": -(2**63), "p": None}),
        (ops.tally_add, [tally, torch.tensor(0)], {}),
    ]
    for mode in torch.no_grad, torch.inference_mode:
        for function, arguments, keywords in calls:
            with mode():
                assert goes_direct(function, *arguments, **keywords)
                direct = outcome(function, *arguments, **keywords)
                assert direct == outcome(in_general(function), *arguments, **keywords)
    assert goes_direct(halve, x) and halve(x).tolist() == (x / 2).tolist()


@pytest.mark.filterwarnings("ignore:.*was resized")
@pytest.mark.parametrize("release", ["2.14.0", "2.13.0a0+git1f2e3d", "2.130.0+cpu", "3.11.0"])
def test_a_release_that_was_not_tried_goes_the_general_way_and_agrees(
    torch, load, eager, compile_plugin, monkeypatch, release
):
    domain = "untried_" + re.sub(r"\W", "_", release)
    plugin = compile_plugin(Path(__file__).with_name("eager.c"), f'-DDOMAIN="{domain}"')
    with monkeypatch.context() as patch:
        patch.setattr(torch, "__version__", release)
        patch.setattr("ophost._bridges.torch.eager._function_type", pytest.fail)
        untried = load(plugin)
    x = torch.arange(6.0).reshape(2, 3)
    assert goes_direct(eager.reverse, x) and not goes_direct(untried.reverse, x)

    def outcomes(ops):
        same, outs = x.clone(), (torch.empty(2, 3), torch.empty(3, 2).T, torch.empty(1))
        found = [
            *(outcome(ops.reverse, view) for view in (x, x.T, x[0, 0], x[:0], x.double(), None)),
            *(outcome(ops.reverse, x, out=out) for out in (*outs, x.int())),
            outcome(ops.reverse, same, out=same),
            *(outcome(ops.count, label=release) for _ in range(2)),
        ]
        return repr(found).replace(f"{ops.domain}.", "")

    assert outcomes(untried) == outcomes(eager)


def test_the_type_of_a_function_has_both_ways_to_be_called(halve):
    """Dynamo traces the Python one."""
    has_vectorcall = 1 << 11
    assert type(halve).__flags__ & has_vectorcall and inspect.isfunction(type(halve).__call__)


def test_mistakes_get_the_same_errors(torch, ops, halve):
    x = torch.ones(2)
    calls = [
        (halve, [x.double()], {}),
        (halve, [x.cfloat()], {}),
        (halve, [torch.ones([1] * 40)], {}),
        (halve, [], {}),
        (halve, [None], {}),
        (halve, [x, x], {}),
        (halve, [x], {"x": x}),
        (halve, [x], {"y": x}),
        (ops.total, [x, None], {}),
        (ops.total, [x, torch.ones(3)], {}),
        (ops.positives, [x * torch.nan], {}),
        (ops.summarize, [x], {"i": 0.5}),
        (ops.summarize, [x], {"i": 2**63}),
        (ops.summarize, [x], {"s": 1}),
        (ops.summarize, [x], {"s": "\ud800"}),
        (ops.tally_add, [torch.tensor(1), torch.tensor(1)], {}),
    ]
    for function, arguments, keywords in calls:
        error = outcome(function, *arguments, **keywords)
        assert isinstance(error, tuple)
        assert error == outcome(in_general(function), *arguments, **keywords)


@pytest.mark.filterwarnings("ignore")
def test_a_tensor_that_is_more_than_its_memory_goes_the_general_way(torch, halve):
    class Subclass(torch.Tensor):
        pass

    x = torch.tensor([2.0, 4.0])
    for tensor in torch._neg_view(x), torch.complex(x, x).conj().imag:
        assert halve(tensor).tolist() == [-1, -2]
    assert halve(torch._efficientzerotensor(3)[1:]).tolist() == [0, 0]
    assert type(halve(x.as_subclass(Subclass))) is Subclass
    assert halve(x.to("meta")).is_meta
    assert halve(x.clone().requires_grad_()).grad_fn
    for tensor in x.to_sparse(), x.to_mkldnn(), torch.nested.nested_tensor([x, x[:1]]):
        assert outcome(halve, tensor) == outcome(in_general(halve), tensor)
        assert isinstance(outcome(halve, tensor), tuple)
    escaped = []
    torch.func.grad(lambda y: escaped.append(y.detach()) or y.sum())(x)
    assert not goes_direct(halve, escaped[0])
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(x, x)
        with pytest.raises(ophost.Error, match="forward-mode"), torch.no_grad():
            halve(dual)


@pytest.mark.filterwarnings("ignore")
def test_whatever_watches_a_thread_sees_its_calls(torch, halve, eager):
    from torch.utils._python_dispatch import TorchDispatchMode

    seen, x = [], torch.ones(2)

    def note(self, function, types, arguments=(), keywords=None):
        seen.append(function)
        return function(*arguments, **keywords or {})

    for base, name in (
        (TorchDispatchMode, "dispatch"),
        (torch.overrides.TorchFunctionMode, "function"),
    ):
        with type("Mode", (base,), {f"__torch_{name}__": note})():
            halve(x)
        assert halve.default in seen
        seen.clear()
    with torch.autograd.profiler.profile() as profile:
        halve(x)
    assert any("halve" in event.name for event in profile.function_events)
    assert "example::halve" in str(torch.jit.trace(lambda y: halve(y), x).graph)
    traced = torch.fx.symbolic_trace(lambda y: y + eager.count(step=9))
    assert [traced(0).item() for _ in range(2)] == [1, 2]
    with torch.autocast("cpu"):
        assert not goes_direct(halve, x)
    verdicts = []
    torch.vmap(lambda y: verdicts.append(goes_direct(halve, x)) or y)(x)
    assert verdicts == [False] and goes_direct(halve, x)


def test_another_thread_has_its_own_modes(torch, halve):
    verdicts, x = [], torch.ones(2)
    with torch.autocast("cpu"), torch.device("cpu"):
        thread = threading.Thread(target=lambda: verdicts.append(goes_direct(halve, x)))
        thread.start()
        thread.join()
    assert verdicts == [True]


def test_both_ways_have_one_state(torch, eager):
    x, count = torch.ones(1), eager.count
    for keywords in {}, {"step": 1}, {"label": "a", "rate": 0.1, "step": 1}, {"rate": 2}:
        for arguments in [], [x]:
            ways = count, in_general(count), count.default, count
            assert [way(*arguments, **keywords).item() for way in ways] == [1, 2, 3, 4]
            assert goes_direct(count, *arguments, **keywords)


def test_a_kernel_lets_other_threads_run(torch, eager):
    (arrived, arrive), (answered, answer) = os.pipe(), os.pipe()
    thread = threading.Thread(target=lambda: os.write(answer, os.read(arrived, 1)))
    thread.start()
    assert goes_direct(eager.meet, torch.tensor([arrive, answered], dtype=torch.int32))
    thread.join()
    for descriptor in arrived, arrive, answered, answer:
        os.close(descriptor)


def test_a_kernel_follows_the_thread_count(torch, eager):
    before = torch.get_num_threads()
    try:
        for count in 1, 2:
            torch.set_num_threads(count)
            assert eager.threads(torch.ones(1)).item() == count
    finally:
        torch.set_num_threads(before)


def test_a_call_keeps_nothing_alive(torch, ops):
    x, out = torch.ones(2), (torch.ones(2), torch.ones(0))
    counts = [sys.getrefcount(item) for item in (x, out, *out)]
    ops.both(x, x, out=out)
    ops.both(x, x, out=out)
    assert [sys.getrefcount(item) for item in (x, out, *out)] == counts
    results = [weakref.ref(y) for y in (*ops.both(x, x), ops.positives(x))]
    assert [result() for result in results] == [None] * 3


# ---- out= ----


def test_a_kernel_writes_straight_to_out(torch, ops):
    x, out = torch.ones(2), torch.empty(2, dtype=torch.int64)
    assert goes_direct(ops.address, x, out=out)
    assert out.tolist() == [x.data_ptr(), out.data_ptr()]


def test_out_in_any_layout(torch, eager, way):
    x = torch.arange(6.0).reshape(2, 3)
    for select in (lambda y: y[2:4], lambda y: y[:3, :2].T, lambda y: y[::3]):
        whole, expected = torch.zeros(6, 3), torch.zeros(6, 3)
        select(expected).copy_(x.flip(0, 1))
        out = select(whole)
        assert way(eager.reverse)(x, out=out) is out
        assert torch.equal(whole, expected)
    negated = torch._neg_view(torch.zeros(2, 3))
    assert torch.equal(way(eager.reverse)(x, out=negated), x.flip(0, 1))
    copy = x._lazy_clone()
    way(eager.reverse)(x, out=copy)
    assert (x[0, 0], copy[0, 0]) == (0, 5)
    assert way(eager.clash)(out=x, out_=copy.zero_())[0, 0] == 5


@pytest.mark.filterwarnings("error")
def test_out_is_resized_and_the_op_runs_once(torch, ops, eager, way):
    x = torch.tensor([1.0, -1.0, 2.0])
    assert way(ops.positives)(x, out=torch.empty(0)).tolist() == [1, 2]
    assert way(ops.positives)(x, out=torch.empty(2)).tolist() == [1, 2]
    assert way(ops.positives)(-x.abs(), out=torch.empty(0)).tolist() == []
    first = eager.count(step=5).item()
    with pytest.warns(UserWarning, match=r"had the shape \[3\], and was resized to \[\]"):
        out = way(eager.count)(step=5, out=torch.zeros(3, dtype=torch.int64))
    assert out.tolist() == first + 1


def test_several_outputs(torch, ops, way):
    x, y = torch.tensor([1.0, 2.0]), torch.tensor([3])
    for kind in tuple, list:
        out = kind([torch.empty(2), torch.empty(0, dtype=torch.int64)])
        given = way(ops.both)(x, y, out=out)
        assert type(given) is tuple and list(map(id, given)) == list(map(id, out))
        assert [item.tolist() for item in out] == [[1, 2], [3]]
    pairs = torch.zeros(2, 2)
    way(ops.forward)(x, -x, out=pairs.unbind(1))
    assert pairs.tolist() == [[1, -1], [2, -2]]
    out = torch.empty(2).double(), torch.empty(()).double()
    assert way(ops.bend)(x.double(), outputs=["total"], out=out)[1] == 5


def test_overlap_is_treated_as_by_torch(torch, ops, eager, way):
    x = torch.arange(4.0)
    assert way(eager.reverse)(x, out=x).tolist() == [3, 2, 1, 0]
    assert way(eager.reverse)(x[:2], out=x[2:]).tolist() == [2, 3]
    x = torch.arange(4.0)
    assert way(eager.reverse)(x[::2], out=x[:2]).tolist() == [2, 0]
    square = x.view(2, 2)
    for source, out in (x[:3], x[1:]), (square, square.T), (x[:2], torch.ones(1).expand(2)):
        for function in torch.neg, way(eager.reverse):
            with pytest.raises(RuntimeError, match="a single memory location"):
                function(source, out=out)
    for out in (x[:2], x[:2]), (x[:2], x[1:3]), (x[::2], x[::2]):
        with pytest.raises(RuntimeError, match="two tensors that refer to a single"):
            way(ops.both)(torch.ones(2), torch.ones(2), out=out)


def test_out_and_autograd(torch, halve, way):
    x, weight = torch.ones(2), torch.ones(2, requires_grad=True)
    for source, out in (weight, torch.empty(2)), (x, weight), (x, (weight * 1)[:]):
        with pytest.raises(RuntimeError, match="don't support automatic differentiation"):
            way(halve)(source, out=out)
    with torch.no_grad():
        assert way(halve)(x, out=weight).tolist() == [0.5, 0.5]
    saved = torch.ones(4)
    loss = (weight * saved[:2]).sum()
    way(halve)(x, out=saved[2:])
    assert saved._version == 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        inferred = way(halve)(x, out=torch.empty(2))
        way(halve)(x, out=saved[:2])
    assert inferred.tolist() == [0.5, 0.5] and saved._version == 2
    with pytest.raises(RuntimeError, match="inference tensor outside InferenceMode"):
        way(halve)(x, out=inferred)
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(torch.ones(2), torch.ones(2))
        tangent = torch.autograd.forward_ad.unpack_dual(way(halve)(x, out=dual)).tangent
        assert tangent.tolist() == [0, 0]


def test_an_out_that_cannot_be_used_is_refused(torch, ops, halve, way):
    x = torch.ones(2)
    for out, error, message in [
        (x.double(), RuntimeError, "out= is torch.float64 on cpu, but the result is torch.float32"),
        (x.int(), RuntimeError, "out= is torch.int32"),
        (x.to("meta"), RuntimeError, "on meta"),
        (x.to_sparse(), RuntimeError, "must be a dense tensor"),
        (x.numpy(), TypeError, "must be a tensor"),
        ((x.clone(),), TypeError, "must be a tensor"),
    ]:
        with pytest.raises(error, match=message):
            way(halve)(x, out=out)
    for out in x.clone(), (x.clone(),), (x.clone(), None):
        with pytest.raises(TypeError, match="must be a tuple of 2 tensors"):
            way(ops.both)(x, x, out=out)
    with pytest.raises(ophost.Error, match="cannot take a handle"):
        way(ops.tally_create)(out=torch.tensor(0))


def test_out_under_transforms(torch, halve):
    from torch.fx.experimental.proxy_tensor import make_fx

    def function(x, out):
        return halve(x, out=out) + 1

    def check(transformed, context=contextlib.nullcontext):
        x, out = torch.tensor([[2.0, 4.0]]), torch.zeros(1, 2)
        with context():
            assert transformed(x, out).tolist() == [[2, 3]]
        assert out.tolist() == [[1, 2]]

    examples = torch.ones(1, 2), torch.ones(1, 2)
    check(function, lambda: torch.autocast("cpu"))
    check(function, lambda: torch.device("cpu"))
    check(torch.vmap(function))
    check(torch.func.functionalize(function))
    check(torch.fx.symbolic_trace(function))
    check(make_fx(function, tracing_mode="symbolic")(*examples))
    check(torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True))
    with pytest.raises(RuntimeError, match="automatic differentiation"):
        torch.func.grad(lambda x: function(x, examples[1]).sum())(examples[0])
    with pytest.warns(UserWarning, match="was resized"):
        out = torch.zeros(3)
        assert (
            torch.compile(function, backend="aot_eager")(torch.ones(2), out).tolist() == [1.5] * 2
        )
    assert out.tolist() == [0.5, 0.5]
