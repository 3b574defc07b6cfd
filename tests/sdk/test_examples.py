"""The examples in C, C++ and Rust, and the installed tree after it has been moved."""

import os
import shutil
import subprocess

import pytest


@pytest.fixture
def run_example(isolation, root):
    def run(plugin, name, *options, status=0):
        model = root / f"sdk/examples/{name}.onnxtxt"
        return isolation.cli("run", model, "-p", plugin, *options, plugin=plugin, status=status)

    return run


def test_halving(run_example, halve_so):
    assert run_example(halve_so, "halve", "-i", "x=[1, 3]").stdout.endswith("= [0.5, 1.5]\n")


def test_the_counter_keeps_its_total(run_example, build_dir):
    result = run_example(build_dir / "tests/sdk/counter.so", "counter", "-i", "amount=3")
    assert result.stdout.endswith("total: int64[] = 16\n")


def test_the_counter_refuses_to_overflow(run_example, build_dir):
    plugin = build_dir / "tests/sdk/counter.so"
    result = run_example(plugin, "counter", "-i", f"amount={2**62}", status=1)
    assert f"{2**62 + 10} + {2**62} does not fit in int64" in result.stderr


def test_cpp_code_that_throws_gives_an_error(run_example, build_dir):
    plugin = build_dir / "tests/sdk/parse.so"
    result = run_example(plugin, "parse", "-i", 'texts=["1.5", "-2e3"]')
    assert result.stdout == "numbers: float64[2] = [1.5, -2000.0]\n"
    result = run_example(plugin, "parse", "-i", 'texts=["1", "1,5"]', status=1)
    assert '(parse.ParseNumber): "1,5" is not a float64' in result.stderr


@pytest.mark.parametrize(
    ("callback", "status", "message"),
    [
        ("infer", 1, "100%s thrown from infer"),
        ("create", 1, "100%s thrown from create"),
        ("prepare", 1, "100%s thrown from prepare"),
        ("compute", 1, "100%s thrown from compute"),
        ("new", 1, "out of memory"),
        ("task", 1, "not a std::exception"),
        ("nowhere", 0, "thrown from describe"),
        ("nowhere", 0, "thrown from destroy"),
    ],
)
def test_no_exception_reaches_the_host(isolation, build_dir, tmp_path, callback, status, message):
    model = tmp_path / "throw.onnxtxt"
    model.write_text(f"""<ir_version: 10, opset_import: ["throwing" : 1]>
        g () => (int64 y) <float x = {{1}}> {{ y = throwing.Throw<from = "{callback}">(x) }}""")
    plugin = build_dir / "tests/sdk/throwing.so"
    result = isolation.cli("run", model, "-p", plugin, "--threads", 2, plugin=plugin, status=status)
    assert message in result.stderr


@pytest.mark.skipif(not shutil.which("rustc"), reason="rustc is not installed")
def test_a_plugin_in_rust(run_example, root, tmp_path):
    plugin = tmp_path / "square.so"
    options = ["--edition=2021", "--crate-type=cdylib", "-Cpanic=abort", "-Dwarnings"]
    subprocess.run(["rustc", *options, root / "sdk/examples/square.rs", "-o", plugin], check=True)
    assert run_example(plugin, "square", "-i", "x=[3, -0.5]").stdout.endswith("= [9.0, 0.25]\n")
    assert run_example(plugin, "square", "-i", "x=[]").stdout == "y: float32[0] = []\n"


def test_a_moved_tree_builds_a_plugin_and_embeds_the_host(root, prefix, tmp_path):
    moved = tmp_path / "moved"
    shutil.copytree(prefix, moved, symlinks=True)
    environment = {"PATH": os.environ["PATH"], "PKG_CONFIG_PATH": f"{moved}/lib/pkgconfig"}

    def shell(script):
        command = ["sh", "-ec", script]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    for name in ("sdk/examples/halve.c", "sdk/examples/halve.onnxtxt", "host/examples/embed.c"):
        shutil.copy(root / name, tmp_path)
    output = shell("""
        cc -shared -fPIC $(pkg-config --cflags ophost-plugin) halve.c -o halve.so
        cc embed.c $(pkg-config --cflags --libs ophost) -o embed
        LD_LIBRARY_PATH=$(pkg-config --variable=libdir ophost) ./embed ./halve.so halve.onnxtxt""")
    assert output == "0.5\n1\n1.5\n"

    # The original is still there, so look at where each path leads.
    paths = shell("""
        pkg-config --cflags --libs ophost ophost-plugin
        pkg-config --variable=plugindir ophost-plugin
        ldd moved/bin/ophost | grep libophost
        moved/bin/ophost inspect fst | grep ^plugin""")
    assert str(prefix) not in paths
    assert f"plugin {moved}/lib/ophost/plugins/fst.so" in paths

    isolated = "moved/bin/ophost run ./halve.so:Halve -i 'x=[1]' --isolate 2>&1"
    assert shell(isolated) == "y: float32[1] = [0.5]\n"
    error = shell(f"rm moved/lib/ophost-worker; ! {isolated}")
    assert f"cannot start the worker program {moved}/lib/ophost-worker" in error
