"""Runs a plugin's op in JAX. Run it in a folder that has halve.so."""

import jax
import jax.numpy as jnp
import ophost.jax

ops = ophost.jax.load_op_library("halve.so")

slope = jax.jit(jax.vmap(jax.grad(lambda x: ops.halve(x * x))))
print(slope(jnp.array([1.0, 2.0, 3.0])))  # [1. 2. 3.]
