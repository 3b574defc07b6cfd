"""What the host itself gives for a program: its values, and its gradients by a Gradient node."""

import numpy as np
import ophost


def is_float(value):
    return value.dtype.kind == "f"


class Batch(list):
    """One value for each sample."""


class Mapped:
    """A library whose ops each run on all the samples in turn, which is what a map means."""

    def __init__(self, ops):
        self._ops = ops

    def __getattr__(self, name):
        op = getattr(self._ops, name)

        def call(*inputs, **attributes):
            batches = [x for x in inputs if isinstance(x, Batch)]
            if not batches:
                return op(*inputs, **attributes)
            results = [
                op(*(x[i] if isinstance(x, Batch) else x for x in inputs), **attributes)
                for i in range(len(batches[0]))
            ]
            is_tuple = isinstance(results[0], tuple)
            return tuple(map(Batch, zip(*results, strict=True))) if is_tuple else Batch(results)

        return call


def values(program, ops, batches, is_mapped):
    """For each batch, the outputs of each sample, from a new resource."""
    ophost.clear_container()
    handle, outputs = program.load and program.load(ops), []
    for batch in batches:
        if is_mapped:
            inputs = map(Batch, zip(*batch, strict=True))
            outputs.append(zip(*program.body(Mapped(ops), handle, *inputs), strict=True))
        else:
            outputs.append([program.body(ops, handle, *inputs) for inputs in batch])
    return outputs


def gradients(program, ops, inputs, cotangent):
    """By each float input, given the cotangent of all the outputs, flattened and joined."""
    if not any(map(is_float, inputs)):
        return []
    std = ophost.load_op_library("std")
    symbols = [ophost.input(f"x{i}", x.dtype.name, x.shape) for i, x in enumerate(inputs)]
    outputs = program.body(ops, program.load and program.load(ops), *symbols)
    joined = std.concat([std.reshape(y, [-1]) for y in outputs], axis=0)
    wrt = [symbol for symbol, x in zip(symbols, inputs, strict=True) if is_float(x)]
    slopes = ophost.grad(joined * cotangent, wrt)
    with ophost.Session({f"slope{i}": slope for i, slope in enumerate(slopes)}) as session:
        feeds = {f"x{i}": x for i, x in enumerate(inputs) if f"x{i}" in session.inputs}
        return list(session.run(feeds).values())


def joined(outputs):
    return np.concatenate([np.ravel(y).astype("float32") for y in outputs])


def kinds_of(program, ops):
    """Those of outcomes.KINDS that it has."""
    inputs = program.inputs(0)
    [[outputs]] = values(program, ops, [[inputs]], is_mapped=False)
    kinds = {"any", *program.kinds}
    if any(value.dtype == object for value in (*inputs, *outputs)):
        kinds.add("strings")
    if any(map(is_float, inputs)):
        kinds.add("floats")
        try:
            gradients(program, ops, inputs, joined(outputs))
        except ophost.Error as error:
            assert "lies on the path of a gradient, but has none" in str(error)
            kinds.add("no gradient")
    return kinds
