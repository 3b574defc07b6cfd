"""A script as written for release 1.1, which saves states and programs, and goes on from them.

Usage: states.py save|load NAME. It works in the current folder, finds plugin.c as the domain
frozen2, and prints as JSON what it computed from the files that it loaded.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import ophost

# Label 1 gives the word 10, or at a cost 20. Label 2 then gives 30.
WALK = "0 1 1 10 0.5\n0 1 1 20 1.5\n1 2 2 30 0.25\n2\n"
COUNTING = """\
<ir_version: 10, opset_import: ["" : 21, "frozen2" : 1]>
counting (int64 x) => (int64 y) {
    [own] own = frozen2.Tally <start = 10> ()
    [common] common = frozen2.Tally <start = 100, shared_name = "common"> ()
    first = frozen2.Count(own, x)
    y = frozen2.Count(common, first)
}
"""

# ---- The host ----


def decode_frame(search, column, is_last):
    fst = ophost.load_op_library("fst")
    log_probs = np.full((1, 1, 2), -8, "float32")
    log_probs[0, 0, column] = -1
    walk = fst.open_fst_load(filename="walk.txt")
    return fst.open_fst_decode_chunk(search, walk, log_probs, is_last)


def save_resources():
    ops, fst = map(ophost.load_op_library, ("frozen2", "fst"))
    tally, search = ops.tally(start=10), fst.open_fst_search()
    ops.count(tally, 5)
    Path("tally.state").write_bytes(tally.save())
    Path("walk.txt").write_text(WALK)
    decode_frame(search, 0, False)
    Path("search.state").write_bytes(search.save())


def load_resources():
    ops, fst = map(ophost.load_op_library, ("frozen2", "fst"))
    tally, search = ops.tally(), fst.open_fst_search()
    tally.restore(Path("tally.state").read_bytes())
    search.restore(Path("search.state").read_bytes())
    labels, costs = decode_frame(search, 1, True)
    return {"total": ops.count(tally, 1), "labels": labels, "costs": costs}


def save_session():
    Path("model.onnxtxt").write_text(COUNTING)
    session = ophost.Session("model.onnxtxt")
    session.run({"x": 5})
    session.save_state("session.state")


def load_session():
    session = ophost.Session("model.onnxtxt")
    session.restore_state("session.state")
    return session.run({"x": 1})


# ---- The frameworks ----


def torch_module(ops):
    import torch

    module = torch.nn.Module()
    module.register_buffer("tally", ops.tally(start=10))
    return module


def save_torch():
    import torch

    ops = ophost.torch.load_op_library("frozen2")
    module = torch_module(ops)
    ops.count(module.tally, 5)
    torch.save(module.state_dict(), "state_dict.pt")
    torch.save(module, "module.pt")
    Path("handle.pkl").write_bytes(pickle.dumps((module.tally, ops.count, ops)))


def load_torch():
    import torch

    handle, count, ops = pickle.loads(Path("handle.pkl").read_bytes())
    fresh, whole = torch_module(ops), torch.load("module.pt", weights_only=False)
    fresh.load_state_dict(torch.load("state_dict.pt", weights_only=True))
    return {
        "handle": count(handle, 1),
        "state_dict": count(fresh.tally, 2),
        "module": count(whole.tally, 3),
        "module's entry": str(whole.state_dict()["tally"].dtype),
    }


def save_jax():
    import jax

    jax.config.update("jax_traceback_in_locations_limit", 0)  # those name this machine's files
    ops = ophost.jax.load_op_library("frozen2")
    vector = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "float32")
    for name, function in {
        "smooth": lambda x: ops.minus(x * x, x, negates=1).sum(),
        "counting": lambda x: x + ops.count(ops.tally(start=10, shared_name="jax"), 5),
    }.items():
        exported = jax.export.export(jax.jit(function), platforms=["cpu"])(vector)
        Path(f"{name}.jax").write_bytes(exported.serialize(vjp_order=int(name == "smooth")))


def load_jax():
    import jax

    jax.config.update("jax_platforms", "cpu")
    ophost.jax.load_op_library("frozen2")
    smooth, counting = (
        jax.export.deserialize(bytearray(Path(f"{name}.jax").read_bytes())).call
        for name in ("smooth", "counting")
    )
    x = jax.numpy.array([2.0, 3.0])
    y, slope = jax.value_and_grad(smooth)(x)
    return {"y": y, "slope": slope, "first": counting(x), "second": counting(x)}


def save_tensorflow():
    import tensorflow as tf

    ops, fst = map(ophost.tensorflow.load_op_library, ("frozen2", "fst"))
    Path("walk.txt").write_text(WALK)
    module, captured = tf.Module(), fst.open_fst_load(filename="walk.txt")

    def costs(label):
        loaded = fst.open_fst_load(filename="walk.txt")
        first, second = (
            fst.open_fst_transition(each, [1], [label])[1] for each in (captured, loaded)
        )
        return ops.plus(first, second)

    module.costs = tf.function(costs, [tf.TensorSpec([], tf.int32)], autograph=False)
    tf.saved_model.save(module, "model")
    Path("walk.txt").unlink()


def load_tensorflow():
    import tensorflow as tf

    for domain in ("frozen2", "fst"):
        ophost.tensorflow.load_op_library(domain)
    return {"costs": tf.saved_model.load("model").costs(2)}


step, name = sys.argv[1:]
results = globals()[f"{step}_{name}"]() or {}
print(json.dumps({key: np.asarray(value).tolist() for key, value in results.items()}))
