"""The bridges against the frameworks' real C headers, and ONNX Runtime's oldest release from C."""

import ctypes
import fcntl
import importlib.util
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import onnx.parser
import ophost.onnxruntime
import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def onnxruntime_flags(root, tmp_path_factory):
    """The benchmarks know how to install the C library. One process at a time may do so."""
    sys.path.append(str(root / "tools/bench"))
    from harness import Skipped, Workspace

    with open(__file__) as lock, ExitStack() as cleanup:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            return Workspace(tmp_path_factory.mktemp("unused"), cleanup).onnxruntime_flags()
        except Skipped as reason:
            pytest.skip(str(reason))


def check_declarations(command, lists, tmp_path, right, wrong):
    """They must compile as they are, and fail with one mistake in them."""

    def errors(folder):
        result = subprocess.run(
            [*command, "-fsyntax-only", f"-I{folder}"], capture_output=True, text=True, check=False
        )
        return result.stderr if result.returncode else None

    assert errors(lists.parent) is None
    (tmp_path / lists.name).write_text(lists.read_text().replace(right, wrong))
    assert "differs" in errors(tmp_path)


@pytest.mark.full
def test_the_declarations_of_onnxruntime(root, onnxruntime_flags, tmp_path):
    command = ["cc", onnxruntime_flags[0], HERE / "onnxruntime_declarations.c"]
    lists = root / "host/bridges/onnxruntime/declarations.h"
    check_declarations(command, lists, tmp_path, "X(26,", "X(25,")


@pytest.mark.full
def test_the_declarations_of_torch(root, tmp_path):
    headers = Path(importlib.util.find_spec("torch").origin).with_name("include")
    command = ["c++", "-std=c++17", f"-isystem{headers}", HERE / "torch_declarations.cc"]
    lists = root / "host/bridges/torch/declarations.h"
    check_declarations(command, lists, tmp_path, "(uint32_t *)", "(uint64_t *)")
    subprocess.run([*command, "-DLATER", "-fsyntax-only", f"-I{lists.parent}"], check=True)


@pytest.fixture(scope="module")
def run_from_c(root, onnxruntime_flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("from_c")
    source, program = root / "docs/examples/in_onnxruntime.c", folder / "in_onnxruntime"
    subprocess.run(
        ["cc", "-Wall", "-Werror", source, "-o", program, *onnxruntime_flags], check=True
    )

    def run(plugin, nodes):
        """Gives the numbers in y, or the error. The rank of x is unknown."""
        imports = '"": 21, "example": 1, "fst": 1, "image": 1, "sampler": 1'
        model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: [{imports}]>
            g (float[] x) => (float[] y) {{ {nodes} y = Cast<to = 1>(result) }}""")
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        command = [program, ophost.onnxruntime.get_library_path(), plugin, folder / "model.onnx"]
        result = subprocess.run(
            command, cwd=root / "plugins/fst/example", capture_output=True, text=True, check=False
        )
        assert result.returncode in (0, 1), result.stderr
        return result.stderr if result.returncode else list(map(float, result.stdout.split()))

    return run


@pytest.mark.full
def test_the_shipped_plugins_from_c(run_from_c, halve_so):
    assert run_from_c(halve_so, "result = example.Halve(x)") == [0.5, 1, 1.5]
    assert run_from_c(halve_so, "half = example.Halve(x) result = Shape(half)") == [3]
    walk = """lexicon = fst.OpenFstLoad<filename = "lexicon.txt", isymbols = "phones.txt",
                                        osymbols = "words.txt">()
        phones = Constant<value = string[2] {"T", "B"}>()
        states = Constant<value = int32[2] {2, 2}>()
        inputs = fst.OpenFstSymbolsToLabels(lexicon, phones)
        next, result = fst.OpenFstTransition(lexicon, states, inputs)"""
    assert run_from_c("fst", walk) == [0.5, 1.25]
    pixels = [[9, 80, 20], [200, 40, 100]]
    expected = ophost.load_op_library("image").equalize_adapt_hist(
        ophost.constant(pixels, "uint8"), kernel_size=[2]
    )
    equalize = """image = Constant<value = uint8[2, 3] {9, 80, 20, 200, 40, 100}>()
        result = image.EqualizeAdaptHist<kernel_size = [2]>(image)"""
    wanted = ophost.Session({"y": expected}).run()["y"].ravel()
    assert run_from_c("image", equalize) == pytest.approx(wanted, abs=1e-5)


@pytest.mark.full
def test_signatures_and_errors_from_c(run_from_c, sampler_so):
    def run(nodes):
        return run_from_c(sampler_so, nodes)

    attributes = 'f = 2, s = "abc", t = float[1] {4}, ints = [4, 5], floats = [0.25]'
    assert run(f"result = sampler.Summarize<{attributes}>(x)") == [7, 2, 3, -1, 4, 9, 0.25, -1]
    assert "from release 1.25 on" in run('result = sampler.Summarize<strings = ["a"]>(x)')
    assert run("result = sampler.Last(, x)") == [1, 2, 3]
    squares = "a = Constant<value = double[2] {2, 3}>() result = sampler.Bend(a)"
    assert run(squares) == [4, 9]  # its shape is known, and it leaves its last output out
    assert run("result = sampler.Total(x, x)") == [2, 4, 6]
    assert "element 0 is not a number" in run(
        "a = Neg(x) b = Sqrt(a) result = sampler.Positives(b)"
    )
    assert "no plugin for domain" in run_from_c("missing", "result = Neg(x)")


@pytest.mark.full
def test_onnxruntime_tensors_on_a_gpu_are_refused_by_name(onnxruntime_flags, halve_so, tmp_path):
    """A session with only the CPU's provider hands its kernels whatever memory it was given."""
    program, path = tmp_path / "devices", tmp_path / "model.onnx"
    source = HERE / "onnxruntime_devices.c"
    subprocess.run(["cc", source, "-o", program, *onnxruntime_flags], check=True)
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["example": 1]>
        g (float[3] x) => (float[3] y) { y = example.Halve(x) }""")
    path.write_bytes(model.SerializeToString())
    command = [program, ophost.onnxruntime.get_library_path(), halve_so, path]
    for name in "xy":
        printed = subprocess.check_output([*command, name], text=True)
        assert f'example.Halve: "{name}" is on Cuda:1; the bridge takes only CPU tensors' in printed
    assert subprocess.check_output([*command, "pinned"], text=True) == "0.5\n"


@pytest.fixture(scope="module")
def run_as_cuda(root, build_dir, prefix, onnxruntime_flags, tmp_path_factory):
    """Gives the ops that are offered to the CUDA provider, and what came of the run."""
    folder, mock = tmp_path_factory.mktemp("as_cuda"), build_dir / "tests/host/devices/as_cuda"
    flags = [f"-I{root}/tests/host/devices", f"-I{prefix}/include", f"-Wl,-rpath,{mock}"]
    flags += [mock / "libmock_cuda.so", *onnxruntime_flags]
    subprocess.run(["cc", HERE / "onnxruntime_cuda.c", "-o", folder / "run", *flags], check=True)

    def run(nodes, op, device_of_x=1, plugin=mock / "queued.so", searched=mock):
        model = onnx.parser.parse_model(f"""
            <ir_version: 10, opset_import: ["": 21, "queued": 1, "offered": 1]>
            g (float[3] x) => (float[3] y) {{ {nodes} }}""")
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        arguments = [plugin, folder / "model.onnx", op, str(device_of_x)]
        *offered, result = subprocess.check_output(
            [folder / "run", ophost.onnxruntime.get_library_path(), *arguments],
            env={**os.environ, "OPHOST_PLUGIN_PATH": str(searched)},
            text=True,
        ).splitlines()
        return {line.removeprefix("offered: ") for line in offered}, result

    return run


@pytest.mark.full
@pytest.mark.parametrize(
    ("op", "nodes", "last"),
    [
        ("Cube", "y = queued.Cube(x)", 27),
        ("Twice", "y = queued.Twice(x)", 6),  # with scratch memory
        ("Scale", "k = Constant<value = int64[1] {5}>() y = queued.Scale(x, k)", 15),
        ("Shift", "id = queued.LoadOffset<value = 4.0>() y = queued.Shift(id, x)", 7),
    ],
)
def test_onnxruntime_queues_cuda_kernels_with_no_copy_and_no_wait(run_as_cuda, op, nodes, last):
    assert run_as_cuda(nodes, op)[1] == f"0 copies, 0 waits, 0 while held, then {last}"


@pytest.mark.full
def test_onnxruntime_tensors_on_another_gpu_are_refused_by_name(run_as_cuda):
    _, result = run_as_cuda("y = queued.Cube(x)", "Cube", device_of_x=2)
    assert 'queued.Cube: "x" is on Cuda:2; this node on Cuda:1 takes it there' in result


@pytest.mark.full
def test_the_cuda_provider_gets_only_the_kernels_that_it_can_run(run_as_cuda, compile_plugin):
    """Types are ONNX's numbers. The real library takes each beside the CPU's, and picks that."""
    plugin = compile_plugin(HERE / "offered.c")
    offered, result = run_as_cuda("y = offered.Newer(x)", "", plugin=plugin)
    assert offered == {"SomeTypes 1 host7", "SomeTypes 6 7", "Length 11", "Named 1 host8"}
    assert "is on Cuda:1; the bridge takes only CPU tensors here, unless the op has" in result


@pytest.mark.full
def test_the_cuda_provider_gets_nothing_unless_the_cuda_plugin_loads(run_as_cuda, tmp_path):
    """So such a session runs the op on the CPU, where it could otherwise only fail."""
    (tmp_path / "cuda.so").write_text("It hides the installed one.")
    assert "Cube 1" in run_as_cuda("y = queued.Cube(x)", "")[0]
    assert not run_as_cuda("y = queued.Cube(x)", "", searched=tmp_path)[0]


def test_an_old_onnxruntime_is_refused():
    """A stand-in for release 1.23, whose table starts with CreateStatus as every release's does."""
    pointer, function = ctypes.c_void_p, ctypes.CFUNCTYPE
    messages, asked = [], []
    release = ctypes.create_string_buffer(b"1.23.2")

    @function(pointer, ctypes.c_int, ctypes.c_char_p)
    def create_status(code, message):
        messages.append(message.decode())
        return 1

    table = (pointer * 1)(ctypes.cast(create_status, pointer))

    @function(pointer, ctypes.c_uint32)
    def get_api(version):
        asked.append(version)
        return ctypes.addressof(table)

    get_version = function(pointer)(lambda: ctypes.addressof(release))
    base = (pointer * 2)(ctypes.cast(get_api, pointer), ctypes.cast(get_version, pointer))
    assert ctypes.CDLL(ophost.onnxruntime.get_library_path()).RegisterCustomOps(None, base)
    assert asked == [1]
    assert messages == ["ophost needs ONNX Runtime 1.24 or later, but this is 1.23.2; upgrade it"]
