"""PyTorch's transforms, in the form that cells.py describes."""

import copy
import functools
import io
import pickle
import tempfile

import ophost
import torch
from ophost.torch import clear_container, load_op_library  # noqa: F401
from torch.autograd import forward_ad
from torch.onnx._internal.exporter._registration import ONNXRegistry
from torch.utils import _pytree as pytree

from .recording import Recording

NARROWED = {}

# The exporter would spend most of a second in each cell on making the same table of its own ops.
ONNXRegistry.from_torchlib = staticmethod(functools.cache(ONNXRegistry.from_torchlib))


def to_tensor(array):
    """PyTorch has no strings, so a user might try bytes."""
    is_text = array.dtype == object
    return torch.zeros(array.shape, dtype=torch.uint8) if is_text else torch.tensor(array)


def to_array(tensor):
    return tensor.detach().numpy()


class Model(torch.nn.Module):
    def __init__(self, program, ops):
        super().__init__()
        self.body, self.ops, self.handle = program.body, ops, program.load and program.load(ops)
        self.eval()

    def forward(self, *inputs):
        return self.body(self.ops, self.handle, *inputs)


def weighted(model):
    return lambda weights, *inputs: (
        weights * torch.cat([y.flatten().float() for y in model(*inputs)])
    )


# ---- Calls ----


def eager(model, _):
    return model


class IntoTensors:
    """A library whose calls write into these tensors, in turn."""

    def __init__(self, ops, targets):
        self._ops, self._targets = ops, iter(targets)

    def __getattr__(self, name):
        op = getattr(self._ops, name)

        def call(*inputs, **attributes):
            if not inputs:
                return op(**attributes)  # it gives a handle
            out = next(self._targets)
            op(*inputs, **attributes, out=out)
            return out

        return call


def out(model, first):
    """A trial on another resource shows which tensors each op needs. They start empty."""
    trial, ops = Recording(model.ops), model.ops
    model.body(trial, copy.deepcopy(model).handle, *first)
    clear_container()
    results = [call.result for call in trial.calls if call.inputs]
    targets = pytree.tree_map(lambda y: y.new_empty(0), results)

    def call(*inputs):
        outputs = model.body(IntoTensors(ops, targets), model.handle, *inputs)
        return [y.clone() for y in outputs]

    return call


def autocast(model, _):
    """The first input is as a product in the region would leave it."""

    def call(first, *others):
        with torch.autocast("cpu"):
            return model(first.bfloat16() if first.is_floating_point() else first, *others)

    return call


# ---- Traces ----


def compiled(model, _):
    torch.compiler.reset()
    return torch.compile(model, backend="aot_eager", fullgraph=True)


def fx(model, first):
    traced = torch.fx.symbolic_trace(model, concrete_args=(torch.fx.PH,) * len(first))
    traced.graph.eliminate_dead_code()
    traced.recompile()
    return traced


# ---- Derivatives ----


def float_positions(arguments):
    return tuple(i for i, x in enumerate(arguments) if x.is_floating_point())


def of_floats(model, arguments):
    """The model as a function of its float arguments alone, and those."""
    positions = float_positions(arguments)

    def function(*floats):
        given = dict(zip(positions, floats, strict=True))
        return model(*(given.get(i, x) for i, x in enumerate(arguments)))

    return function, tuple(arguments[i] for i in positions)


def autograd(model, _):
    def call(cotangent, *arguments):
        floats = [x.requires_grad_() for x in arguments if x.is_floating_point()]
        return torch.autograd.grad(model(*arguments), floats, cotangent)

    return call


def compiled_autograd(model, first):
    return autograd(compiled(model, first), first)


def grad(model, first):
    def loss(cotangent, *arguments):
        return (cotangent * model(*arguments)).sum()

    return torch.func.grad(loss, float_positions(first)[1:])


def vjp(model, _):
    def call(cotangent, *arguments):
        function, floats = of_floats(model, arguments)
        return torch.func.vjp(function, *floats)[1](cotangent)

    return call


def jacrev(model, first):
    jacobians = torch.func.jacrev(model, float_positions(first[1:]))
    return lambda cotangent, *xs: [torch.tensordot(cotangent, it, 1) for it in jacobians(*xs)]


def vmap_of_grad(model, first):
    return torch.vmap(grad(model, first))


def jvp(model, _):
    def call(tangent, *arguments):
        function, floats = of_floats(model, arguments)
        return torch.func.jvp(function, floats, (tangent, *floats[1:]))[1:]

    return call


def dual_tensors(model, _):
    def call(tangent, *arguments):
        function, floats = of_floats(model, arguments)
        with forward_ad.dual_level():
            duals = map(forward_ad.make_dual, floats, (tangent, *floats[1:]))
            return [forward_ad.unpack_dual(function(*duals)).tangent]

    return call


# ---- Maps ----


def vmap(model, _):
    return torch.vmap(model)


def nested_vmap(model, _):
    """Effects take the samples of the outer map in turn for each of the inner one's."""
    return torch.vmap(torch.vmap(model), in_dims=1, out_dims=1)


# ---- Saving ----


def copied_by(make_copy):
    """Each call is on a copy of the last, and the original then goes on, which must not matter."""

    def transform(model, _):
        def call(*inputs):
            nonlocal model
            original, model = model, make_copy(model)
            if original.handle is not None:
                original(*inputs)
            return model(*inputs)

        return call

    return transform


def through_file(save, load, value):
    file = io.BytesIO()
    save(value, file)
    file.seek(0)
    return load(file)


deepcopy = copied_by(copy.deepcopy)
pickled = copied_by(lambda model: through_file(pickle.dump, pickle.load, model))
saved = copied_by(
    lambda model: through_file(torch.save, lambda file: torch.load(file, weights_only=False), model)
)


def export(model, first):
    program = torch.export.export(model, tuple(first))
    return through_file(torch.export.save, torch.export.load, program).module()


def onnx_export(model, first):
    """The host runs the file."""
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(model, tuple(first), f"{folder}/model.onnx", verbose=False)
        ophost.clear_container()
        session = ophost.Session(f"{folder}/model.onnx")

    def call(*inputs):
        outputs = session.run(dict(zip(session.inputs, inputs, strict=True)))
        return map(torch.tensor, outputs.values())

    return call
