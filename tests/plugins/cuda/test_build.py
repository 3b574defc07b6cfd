"""The CUDA code compiles and links, nothing else needs it, and it fails well with no GPU."""

import json
import os
import re
import subprocess

import pytest


@pytest.fixture(scope="module")
def plugin(nvcc, cli):
    """What `inspect` says of it. Where there is a toolkit, it must have been built."""
    return json.loads(cli("inspect", "cuda", "--json").stdout)


def needs_cuda(path):
    return bool(re.search(r"\blib(cu(da|blas|dnn)|nv)", subprocess.getoutput(f"ldd '{path}'")))


def test_only_the_cuda_plugin_links_a_cuda_library(prefix):
    binaries = {path.name: path for path in [*prefix.rglob("*.so*"), *prefix.glob("bin/*")]}
    assert {"ophost", "libophost.so", "std.so", "fst.so", "_native.abi3.so"} <= set(binaries)
    linked = {name for name, path in binaries.items() if needs_cuda(path)}
    assert linked == {"cuda.so"} & set(binaries)


def test_it_exports_one_symbol_and_has_the_kernels_that_the_mock_plugin_runs(
    plugin, cli, mock_plugin
):
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", plugin["path"]], text=True)
    assert symbols.split()[2::3] == ["oph_plugin_entry"]
    tested = json.loads(cli("inspect", mock_plugin, "--json").stdout)["kernels"]
    assert plugin["kernels"] == [{**kernel, "device": "cuda"} for kernel in tested]


def test_the_example_builds_with_one_line_and_runs_or_says_why_not(cube_so, plugin, cli, root):
    cube, source = cube_so, root / "sdk/examples/cube.cu"
    run = ["run", source.with_suffix(".onnxtxt"), "-p", cube, "-i", "x=[2, -0.5]"]
    assert cli(*run).stdout == "y: float32[2] = [8.0, -0.125]\n"
    [devices] = plugin["devices"]
    checks = json.loads(cli("check", cube, "--json", "--timeout", 120).stdout)["checks"]
    [compared] = {row["result"] for row in checks if row["check"] == "devices"}
    assert ("gradient", "passed") in {(row["check"], row["result"]) for row in checks}
    if devices["count"]:
        assert (cli(*run, "--device", "cuda").stdout, compared) == (cli(*run).stdout, "passed")
    else:
        assert devices["problem"] in cli(*run, "--device", "cuda:0", status=1).stderr
        assert compared == "not_checked"


def test_with_no_driver_the_error_says_so_and_lists_the_devices(plugin, cli, mock_plugin, root):
    if os.path.exists("/dev/nvidiactl") or "libcuda.so.1" in subprocess.getoutput("ldconfig -p"):
        pytest.skip("this machine has an NVIDIA driver")
    model = root / "tools/demo/walk.onnxtxt"
    result = cli("run", model, "-p", mock_plugin, "--device", "cuda:1", status=1)
    assert result.stderr.endswith(
        'no device "cuda:1": cuda: no NVIDIA driver is installed; '
        "the devices are cpu, mock:0, mock:1, mock:2\n"
    )
    assert "no NVIDIA driver" in cli("check", "cuda", "-p", "fst").stdout
