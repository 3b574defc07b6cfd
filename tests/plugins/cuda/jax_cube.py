"""Runs sdk/examples/cube.cu in JAX on a GPU. Usage: jax_cube.py CASE CUBE_SO"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import ophost.jax
from jax.experimental import compute_on
from numpy.testing import assert_allclose

case, cube_so = sys.argv[1:]
cube = ophost.jax.load_op_library(cube_so).cube
SIZE = 4096


def late(x):
    """Gives x, after work that keeps the stream busy. A kernel on another stream would be early."""
    square = jnp.full((SIZE, SIZE), x[0] * 0 + 1 / SIZE)
    for _ in range(5):
        square = square @ square
    return x * jnp.round(square[0] * SIZE)


def check(op, **options):
    """Several runs with new values, since XLA records a graph in one and replays it later."""
    function = jax.jit(lambda x: op(op(late(x))) + 1, compiler_options=options)
    slope = jax.jit(jax.grad(lambda x: op(late(x)).sum()), compiler_options=options)
    for seed in range(4):
        x = np.random.default_rng(seed).uniform(0.5, 1.5, SIZE).astype(np.float32)
        y = function(x)
        assert y.devices() == {jax.devices()[0]}
        assert_allclose(y, x**9 + 1, rtol=1e-5)
        assert_allclose(slope(x), 3 * x**2, rtol=1e-5)


def on_its_own_stream():
    assert cube(jnp.array([2, -0.5])).tolist() == [8, -0.125]
    check(cube, xla_gpu_enable_command_buffer="")


def on_a_side_stream():
    decorate = getattr(compute_on, "compute_on2", compute_on.compute_on)
    aside = decorate(cube, compute_type="gpu_stream:1", out_memory_spaces=jax.memory.Space.Device)
    check(aside, xla_gpu_enable_command_buffer="", xla_gpu_experimental_stream_annotation=True)


def in_a_cuda_graph():
    options = {
        "xla_gpu_enable_command_buffer": "FUSION,CUSTOM_CALL",
        "xla_gpu_graph_min_graph_size": 1,
    }
    check(cube, **options)

    # cuBLAS would like a workspace for so thin a product, and Clip reads its bound on the host.
    std = ophost.jax.load_op_library("std")
    function = jax.jit(lambda x, k: std.clip(std.mat_mul(x, x.T), k), compiler_options=options)
    for size in range(1, 5):
        x = jnp.full((8, SIZE), size, "float32")
        assert_allclose(function(x, jnp.float32(5 * SIZE)), max(size**2, 5) * SIZE)


globals()[case]()
