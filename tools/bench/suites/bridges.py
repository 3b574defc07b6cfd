"""A trivial op through each bridge, beside the same op written for the framework, on one thread."""

import ctypes
import hashlib
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, reduce
from pathlib import Path
from typing import Any

from halving import CHAIN_LENGTH, HALVE, chain, further_nodes, write_model
from harness import Row, Side, Workspace, require_module, timed

TARGET = 1 / 1.25


def native_library(workspace: Workspace, source: str, version: str, flags: Sequence[str]) -> Path:
    """Builds a peer once for each release of its framework, whose headers are slow to compile."""
    text = (workspace.drivers / source).read_text()
    digest = hashlib.sha256("\0".join([text, version, *flags]).encode()).hexdigest()[:16]
    library = workspace.cache / "bench" / f"{Path(source).stem}-{digest}.so"
    if not library.exists():
        built = workspace.compile_plugin(source, flags=flags)
        library.parent.mkdir(parents=True, exist_ok=True)
        Path(shutil.copy(built, library.with_suffix(".part"))).replace(library)
    return library


def onnxruntime_rows(workspace: Workspace, halve_so: Path) -> Iterator[Row]:
    @cache
    def program() -> Path:
        return workspace.compile("executor_peer.c", flags=workspace.onnxruntime_flags())

    @cache
    def sides(length: int) -> tuple[Side, Side]:
        model = write_model(workspace.scratch / f"chain{length}.onnx", chain(length), 1)
        command = (program(), model, "1", "shapes")
        bridge = workspace.prefix / "lib" / "libophost-onnxruntime.so"
        ours, peer = workspace.start(*command, bridge, halve_so), workspace.start(*command)
        return ours.side("Run"), peer.side("Run")

    def each_node() -> tuple[Side, Side]:
        ours, peer = map(further_nodes, sides(CHAIN_LENGTH), sides(1))
        return ours, peer

    peer = "a custom op in C"
    yield Row("ONNX Runtime: a run of one op", peer, TARGET, lambda: sides(1))
    yield Row("ONNX Runtime: each further node", peer, TARGET, each_node)


def torch_rows(workspace: Workspace, halve_so: Path) -> Iterator[Row]:
    @cache
    def load() -> tuple[Any, Any]:
        torch = require_module("torch")
        torch.set_num_threads(1)
        folder = Path(str(torch.__file__)).parent
        flags = [f"-isystem{folder / 'include'}", f"-L{folder / 'lib'}", "-ltorch_cpu"]
        torch.ops.load_library(
            native_library(workspace, "halve_torch.cc", torch.__version__, flags)
        )
        plain = torch.ops.native.halve.default  # an overload is quicker than its packet
        torch.library.register_autograd("native::halve_with_gradient", lambda _, grad: plain(grad))
        return torch, require_module("ophost.torch").load_op_library(halve_so)

    def call() -> tuple[Side, Side]:
        torch, ops = load()
        x, ours, peer = torch.ones(4), ops.halve, torch.ops.native.halve.default
        return timed(lambda: ours(x)), timed(lambda: peer(x))

    def through_torch_ops() -> tuple[Side, Side]:
        torch, _ = load()
        x, ours = torch.ones(4), torch.ops.example.halve.default
        peer = torch.ops.native.halve_with_gradient.default
        return timed(lambda: ours(x)), timed(lambda: peer(x))

    def backward() -> tuple[Side, Side]:
        torch, ops = load()
        x, seed = torch.ones(4, requires_grad=True), torch.ones(4)

        def side(function: Any) -> Side:
            return timed(lambda: torch.autograd.grad(function(x), x, seed))

        return side(ops.halve), side(torch.ops.native.halve_with_gradient.default)

    with_gradient = "a C++ op with register_autograd"
    yield Row("PyTorch: a call", "a C++ op with no gradient", TARGET, call)
    yield Row("PyTorch: a call through torch.ops", with_gradient, TARGET, through_torch_ops)
    yield Row("PyTorch: a call and its gradient", with_gradient, TARGET, backward)


def tvm_ffi_rows(workspace: Workspace, halve_so: Path) -> Iterator[Row]:
    """The peer takes and gives PyTorch's tensors through DLPack's table of C functions."""

    @cache
    def load() -> tuple[Any, Any, Any]:
        torch = require_module("torch")
        torch.set_num_threads(1)
        library = workspace.compile_plugin("halve_tvm_ffi.cc", flags=workspace.tvm_ffi_flags())
        module = require_module("tvm_ffi").load_module(library)
        return torch, require_module("ophost.torch").load_op_library(halve_so).halve, module

    def allocating(ours: Any) -> tuple[Side, Side]:
        torch, _, module = load()
        x, peer = torch.ones(4), module.halve_allocating
        return timed(lambda: ours(x)), timed(lambda: peer(x))

    def with_out() -> tuple[Side, Side]:
        torch, ours, module = load()
        x, y, z, peer = torch.ones(4), torch.zeros(4), torch.zeros(4), module.halve
        theirs = timed(lambda: peer(x, z))
        return timed(lambda: ours(x, out=y)), replace(theirs, result=lambda: peer(x, z) or z)

    def plain() -> tuple[Side, Side]:
        return allocating(require_module("ophost").Host(threads=1).load_op_library(halve_so).halve)

    peer = "TVM-FFI, allocating"
    yield Row("PyTorch: a call, beside TVM-FFI", peer, 1, lambda: allocating(load()[1]))
    yield Row("PyTorch: a call with out=", "TVM-FFI, output given", TARGET, with_out)
    yield Row("PyTorch: a plain ophost op on a tensor", peer, 1, plain)


def tensorflow_rows(workspace: Workspace, halve_so: Path) -> Iterator[Row]:
    @cache
    def load() -> tuple[Any, Any, Any]:
        tf = require_module("tensorflow")
        tf.config.threading.set_inter_op_parallelism_threads(1)
        tf.config.threading.set_intra_op_parallelism_threads(1)
        flags = ["-w", *tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags()]
        library = native_library(workspace, "halve_tensorflow.cc", tf.__version__, flags)
        ours = require_module("ophost.tensorflow").load_op_library(halve_so)
        return tf, ours.halve, tf.load_op_library(str(library)).native_halve

    @cache
    def on_c_interface() -> Any:
        tf = load()[0]
        flags = ["-w", f"-isystem{tf.sysconfig.get_include()}", *tf.sysconfig.get_link_flags()]
        library = workspace.compile_plugin(
            "halve_tensorflow_c.c", flags=[*flags, "-l:libtensorflow_cc.so.2"]
        )
        return tf.load_op_library(str(library)).plain_halve

    def eager() -> tuple[Side, Side]:
        tf, ours, peer = load()
        x = tf.ones(4)
        return timed(lambda: ours(x)), timed(lambda: peer(x))

    def traced(length: int, peer: Any) -> tuple[Side, Side]:
        tf, ours, _ = load()
        x = tf.ones(4)

        def side(op: Any) -> Side:
            def repeat(x: Any) -> Any:
                return reduce(lambda value, _: op(value), range(length), x)

            function = tf.function(repeat, autograph=False).get_concrete_function(x)
            return timed(lambda: function(x))

        return side(ours), side(peer)

    def each_node(op: Any) -> tuple[Side, Side]:
        ours, peer = map(further_nodes, traced(CHAIN_LENGTH, op), traced(1, op))
        return ours, peer

    peer = "a custom op in C++"
    yield Row("TensorFlow: an eager call", peer, TARGET, eager)
    yield Row("TensorFlow: a tf.function of one op", peer, TARGET, lambda: traced(1, load()[2]))
    yield Row("TensorFlow: each further node", peer, TARGET, lambda: each_node(load()[2]))
    yield Row(
        "TensorFlow: each further node, beside its C interface",
        "a custom op in C",
        None,
        lambda: each_node(on_c_interface()),
    )


def jax_rows(workspace: Workspace, halve_so: Path) -> Iterator[Row]:
    @cache
    def load() -> tuple[Any, Any, Any]:
        jax = require_module("jax")
        jax.config.update("jax_platforms", "cpu")
        library = workspace.compile_plugin(
            "halve_jax.c", flags=[f"-isystem{jax.ffi.include_dir()}"]
        )
        jax.ffi.register_ffi_target("halve", jax.ffi.pycapsule(ctypes.CDLL(str(library)).halve))
        peer = jax.ffi.ffi_call("halve", jax.ShapeDtypeStruct((4,), "float32"))
        return jax, require_module("ophost.jax").load_op_library(halve_so).halve, peer

    def compiled(length: int) -> tuple[Side, Side]:
        jax, ours, peer = load()
        x = jax.numpy.ones(4)

        def side(op: Any) -> Side:
            function = jax.jit(lambda x: reduce(lambda value, _: op(value), range(length), x))
            return timed(lambda: function(x).block_until_ready())

        return side(ours), side(peer)

    def each_node() -> tuple[Side, Side]:
        ours, peer = map(further_nodes, compiled(CHAIN_LENGTH), compiled(1))
        return ours, peer

    peer = "a handler in C"
    yield Row("JAX: a jax.jit of one op", peer, TARGET, lambda: compiled(1))
    yield Row("JAX: each further node under jax.jit", peer, 0.7, each_node)


def rows(workspace: Workspace) -> Iterator[Row]:
    halve_so = workspace.compile_plugin(HALVE)
    yield from onnxruntime_rows(workspace, halve_so)
    yield from torch_rows(workspace, halve_so)
    yield from tvm_ffi_rows(workspace, halve_so)
    yield from jax_rows(workspace, halve_so)
    yield from tensorflow_rows(workspace, halve_so)
