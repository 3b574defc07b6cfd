"""TensorFlow's transforms, in the form that cells.py describes."""

import tempfile

import numpy as np
import tensorflow as tf
from ophost.tensorflow import clear_container, load_op_library  # noqa: F401

NARROWED = {}
to_tensor = tf.constant


def to_array(tensor):
    return np.asarray(tensor)


class Model:
    def __init__(self, program, ops):
        self.body, self.ops, self.handle = program.body, ops, program.load and program.load(ops)

    def __call__(self, *inputs):
        return self.body(self.ops, self.handle, *inputs)


def weighted(model):
    def call(weights, *inputs):
        flat = [tf.cast(tf.reshape(y, [-1]), tf.float32) for y in model(*inputs)]
        return weights * tf.concat(flat, 0)

    return call


def eager(model, _):
    return model


def function(model, first, **options):
    """It knows the rank of each argument, but none of its sizes."""
    specs = [tf.TensorSpec([None] * x.shape.rank, x.dtype) for x in first]
    return tf.function(lambda *xs: model(*xs), specs, autograph=False, **options)


def jit_compile(model, first):
    return function(model, first, jit_compile=True)


def tape(model, _):
    def call(cotangent, *arguments):
        floats = [x for x in arguments if x.dtype.is_floating]
        with tf.GradientTape() as recorder:
            recorder.watch(floats)
            y = model(*arguments)
        return recorder.gradient(y, floats, cotangent)

    return call


def traced_tape(model, first):
    return function(tape(model, first), first)


def accumulator(model, _):
    def call(tangent, *arguments):
        floats = [x for x in arguments if x.dtype.is_floating]
        with tf.autodiff.ForwardAccumulator(floats, [tangent, *floats[1:]]) as recorder:
            y = model(*arguments)
        return [recorder.jvp(y)]

    return call


def vectorized_map(model, first):
    return function(lambda *xs: tf.vectorized_map(lambda x: model(*x), xs, warn=False), first)


def map_fn(model, first):
    step = function(model, [x[0] for x in first])
    dtypes = tuple(y.dtype for y in step.get_concrete_function().outputs)
    return function(
        lambda *xs: tf.map_fn(lambda x: step(*x), xs, fn_output_signature=dtypes), first
    )


def dataset(model, first):
    step = function(model, [x[0] for x in first])
    return lambda *xs: (
        tf.data.Dataset.from_tensor_slices(xs).map(step).batch(4).get_single_element()
    )


def saved_model(model, first):
    module, folder = tf.Module(), tempfile.TemporaryDirectory()
    module.call = function(model, first)
    tf.saved_model.save(module, folder.name, signatures={})
    loaded = tf.saved_model.load(folder.name)
    loaded.folder = folder  # which has the files that its ops load
    return lambda *inputs: loaded.call(*inputs)
