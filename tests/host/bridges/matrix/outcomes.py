"""Each framework's transforms, and the kinds of op that each refuses. All other cells are right.

tools/maintain/transform_table makes the table of docs/bridges.md from this file, which therefore
imports nothing of the suite.
"""

from typing import NamedTuple

FRAMEWORKS = {
    "jax": "JAX",
    "onnxruntime": "ONNX Runtime",
    "torch": "PyTorch",
    "tensorflow": "TensorFlow",
}

ROWS = "Call", "Trace", "Reverse mode", "Forward mode", "Map", "Loop", "Save"

# The kinds of op, as the manual describes them. A program of several meets the first refusal.
KINDS = {
    "strings": "An op on strings.",
    "ragged": "An op whose output's size depends on the data.",
    "effect": "An effect; in `Scan` and ONNX, only one that no value keeps in place.",
    "no gradient": "A gradient through an op that has none.",
    "floats": "A tangent through an op; in TensorFlow, unless its gradient op has a gradient.",
    "any": "Any op.",
}


class Transform(NamedTuple):
    row: str
    label: str
    name: str  # of its function, in the framework's module
    refuses: dict = {}  # a pattern of the error's words, for each kind
    batch: tuple = ()  # the axes that it takes in front of each input
    is_mapped: bool = False  # whether each op runs on a whole batch before the next op
    derivative: str = ""  # "reverse" or "forward"


def call(label, name, refuses=None):
    return Transform("Call", label, name, refuses or {})


def trace(label, name, refuses=None):
    return Transform("Trace", label, name, refuses or {})


def reverse(label, name, refuses=None):
    refuses = {"no gradient": "has no gradient"} | (refuses or {})
    return Transform("Reverse mode", label, name, refuses, derivative="reverse")


def forward(label, name, refuses):
    return Transform("Forward mode", label, name, refuses, derivative="forward")


def mapped(label, name, refuses=None, batch=(4,)):
    return Transform("Map", label, name, refuses or {}, batch, is_mapped=True)


def mapped_reverse(label, name, refuses=None):
    return reverse(label, name, refuses)._replace(batch=(4,), is_mapped=True)


def loop(label, name, refuses=None):
    return Transform("Loop", label, name, refuses or {}, batch=(4,))


def save(label, name, refuses=None):
    return Transform("Save", label, name, refuses or {})


# What a framework refuses under every transform.
ALWAYS_REFUSED = {
    "jax": {"strings": "needs strings .* and JAX has none"},
    "torch": {"strings": "needs strings"},
}

NO_ROOM = {"ragged": "depends on values that are not known while JAX traces"}
NOT_IN_ONNX = {
    "ragged": "the size of an output is not known beforehand",
    "effect": "no output depends on a call that has an effect|calls are made from the same values",
}
# XLA may stop at a string, or at the name of a file, before it gets to the op.
NOT_IN_XLA = {"any": "unsupported operations.* on XLA_CPU_JIT: (Ophost_|_Arg .*T=DT_STRING)"}

TRANSFORMS = {
    "jax": [
        call("eager", "eager"),
        trace("`jit`", "jit", NO_ROOM),
        reverse("`grad`", "grad"),
        reverse("`jacrev`", "jacrev"),
        reverse("`jit(grad)`", "jit_of_grad", NO_ROOM),
        mapped_reverse("`vmap(grad)`", "vmap_of_grad", NO_ROOM),
        forward("`jvp`", "jvp", {"floats": "has no forward-mode derivative"}),
        mapped("`vmap`", "vmap", NO_ROOM),
        mapped("nested", "nested_vmap", NO_ROOM, batch=(2, 2)),
        loop("`scan`", "scan", NO_ROOM),
        save("`export`", "export", NO_ROOM),
    ],
    "onnxruntime": [
        call("session", "session"),
        loop("`Scan`", "scan", {"effect": "only values keep nodes in order"}),
    ],
    "torch": [
        call("eager", "eager"),
        call("`out=`", "out"),
        call("autocast", "autocast"),
        trace("`compile`", "compiled"),
        trace("`fx`", "fx"),
        reverse("autograd", "autograd"),
        reverse("compiled", "compiled_autograd"),
        reverse("`grad`", "grad"),
        reverse("`vjp`", "vjp"),
        reverse("`jacrev`", "jacrev"),
        mapped_reverse("`vmap(grad)`", "vmap_of_grad"),
        forward("`jvp`", "jvp", {"floats": "has no forward-mode derivative"}),
        forward("`forward_ad`", "dual_tensors", {"floats": "has no forward-mode derivative"}),
        mapped("`vmap`", "vmap"),
        mapped("nested", "nested_vmap", batch=(2, 2)),
        save("`deepcopy`", "deepcopy"),
        save("`pickle`", "pickled"),
        save("`save`", "saved"),
        save("`export`", "export"),
        save("ONNX", "onnx_export", NOT_IN_ONNX),
    ],
    "tensorflow": [
        call("eager", "eager"),
        trace("`function`", "function"),
        trace("`jit_compile`", "jit_compile", NOT_IN_XLA),
        reverse("tape", "tape"),
        reverse("traced", "traced_tape"),
        forward(
            "`ForwardAccumulator`",
            "accumulator",
            {"floats": "has no (second or forward-mode derivative|gradient)"},
        ),
        mapped("`vectorized_map`", "vectorized_map", {"effect": "would repeat; use tf.map_fn"}),
        loop("`map_fn`", "map_fn"),
        loop("`tf.data`", "dataset"),
        save("SavedModel", "saved_model"),
    ],
}


def refusal(framework, transform, kinds):
    """The pattern of the error that a program of these kinds gets, or None if it must be right."""
    refused = transform.refuses | ALWAYS_REFUSED.get(framework, {})
    return next((refused[kind] for kind in KINDS if kind in refused and kind in kinds), None)
