"""Writes exported programs, or runs them. Usage: jax_exported.py write|run FOLDER PLUGIN..."""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import ophost.jax
import pytest

step, folder, halve_so, defined_so, counter_so, rebuilt_so = sys.argv[1:]
folder = Path(folder)
jax.config.update("jax_platforms", "cpu")


def load_plugins():
    return map(ophost.jax.load_op_library, (halve_so, defined_so, counter_so, rebuilt_so, "fst"))


def write():
    example, defined, counter, rebuilt, fst = load_plugins()
    (folder / "one_arc.txt").write_text("0 1 7 7 1.5\n1\n")
    outside = counter.counter()

    def walk(x):
        _, scores = fst.open_fst_transition(fst.open_fst_load(filename="one_arc.txt"), [0], [7])
        handle = counter.counter(start=100, shared_name="total")
        counter.increment(handle, 10)
        return x * scores + counter.increment(handle, 1)

    vector = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "float32")
    for name, function in {
        "smooth": lambda x: defined.affine(example.halve(x), x, by=6).sum(),
        "walk": walk,
        "outside": lambda x: x + counter.increment(outside, 1),
        "zeros": rebuilt.zeros,
    }.items():
        exported = jax.export.export(jax.jit(function))(vector)
        (folder / name).write_bytes(exported.serialize(vjp_order=int(name == "smooth")))
    stored = (folder / "walk").read_bytes()
    assert b"ophost.jax._Ordered" in stored and b"ophost.jax._LikeCallback" in stored


def run():
    def read(name):
        return jax.export.deserialize(bytearray((folder / name).read_bytes())).call

    x = jnp.array([1.0, 2.0])
    ophost.jax.load_op_library(defined_so)
    with pytest.raises(Exception, match="needs version 1 of example.Halve; first pass a plugin"):
        read("smooth")(x)
    list(load_plugins())
    y, slope = jax.value_and_grad(read("smooth"))(x)
    assert (y, slope.tolist()) == (15, [6, 12])
    walk = read("walk")
    assert [walk(x).tolist(), walk(jnp.ones(1)).tolist()] == [[112.5, 114], [123.5]]
    with pytest.raises(Exception, match="was not issued in this process"):
        read("outside")(x).block_until_ready()
    with pytest.raises(Exception, match=r"Zeros: output 0 is float32\[3\], but .*\[2\]"):
        read("zeros")(x).block_until_ready()


globals()[step]()
