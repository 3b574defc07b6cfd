"""JAX's transforms, in the form that cells.py describes. It has its default of 32 bits."""

import os

import jax
import jax.numpy as jnp
import numpy as np
from ophost.jax import clear_container, load_op_library  # noqa: F401

jax.config.update("jax_platforms", "cpu")
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # LLVM's, which never sees our ops

NARROWED = {"int64": "int32"}
to_array = np.asarray


def to_tensor(array):
    """JAX has no strings, so a user might try bytes."""
    return jnp.asarray(np.zeros(array.shape, "uint8") if array.dtype == object else array)


class Model:
    def __init__(self, program, ops):
        self.body, self.ops, self.handle = program.body, ops, program.load and program.load(ops)

    def __call__(self, *inputs):
        return self.body(self.ops, self.handle, *inputs)


def weighted(model):
    return lambda weights, *xs: (
        weights * jnp.hstack([y.ravel() for y in model(*xs)], dtype="float32")
    )


def float_positions(arguments):
    return tuple(i for i, x in enumerate(arguments) if x.dtype == "float32")


def eager(model, _):
    return model


def jit(model, _):
    return jax.jit(model)


def grad(model, first):
    return jax.grad(lambda cotangent, *xs: cotangent @ model(*xs), float_positions(first)[1:])


def jacrev(model, first):
    jacobians = jax.jacrev(model, float_positions(first[1:]))
    return lambda cotangent, *xs: [np.tensordot(cotangent, it, 1) for it in jacobians(*xs)]


def jit_of_grad(model, first):
    return jax.jit(grad(model, first))


def vmap_of_grad(model, first):
    return jax.jit(jax.vmap(grad(model, first)))


def jvp(model, _):
    def call(tangent, weights, *inputs):
        tangents = [x if x.dtype == "float32" else np.zeros(x.shape, jax.float0) for x in inputs]
        return jax.jvp(model, (weights, *inputs), (tangent, *tangents))[1:]

    return call


def vmap(model, _):
    return jax.vmap(model)


def nested_vmap(model, _):
    return jax.jit(jax.vmap(jax.vmap(model)))


def scan(model, _):
    def step(carry, inputs):
        return carry, model(*inputs)

    return lambda *xs: jax.lax.scan(step, None, xs)[1]


def export(model, first):
    saved = jax.export.export(jax.jit(model))(*first).serialize()
    return jax.export.deserialize(saved).call
