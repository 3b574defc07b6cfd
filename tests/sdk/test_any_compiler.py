"""A plugin gives the same results and closes clean, with any compiler and any flags."""

import shutil
import subprocess

import pytest

CLEAN = "1 created, 1 destroyed, 0 blocks left"

any_flags = pytest.mark.parametrize("flags", ["-O0", "-O2", "-O0 -DNDEBUG", "-O2 -DNDEBUG"])


def symbols(plugin, which):
    listing = subprocess.check_output(
        ["nm", "--dynamic", "--without-symbol-versions", which, plugin], text=True
    )
    return {line.split()[-1] for line in listing.splitlines()}


@pytest.fixture(scope="module")
def host_symbols(prefix):
    exported = symbols(prefix / "lib/libophost.so", "--defined-only")
    assert "oph_host_create" in exported
    return exported


@pytest.fixture
def feed_back(build_dir, prefix, tmp_path, host_symbols):
    """Builds a plugin, checks its symbols, and passes a handle from one graph to another."""

    def run(compiler, flags, sources, domain, *graphs):
        if not shutil.which(compiler):
            pytest.skip(f"{compiler} is not installed")
        plugin = tmp_path / "plugin.so"
        options = ["-shared", "-fPIC", "-fvisibility=hidden", f"-I{prefix}/include", *flags.split()]
        subprocess.run([compiler, *options, *sources, "-o", plugin], check=True)
        assert symbols(plugin, "--defined-only") == {"oph_plugin_entry"}
        imported = symbols(plugin, "--undefined-only")
        assert not [name for name in imported if name in host_symbols or "oph_" in name]

        models = [tmp_path / "load.onnxtxt", tmp_path / "use.onnxtxt"]
        for model, graph in zip(models, graphs, strict=True):
            model.write_text(f'<ir_version: 10, opset_import: ["{domain}" : 1]>\n{graph}')
        command = [build_dir / "tests/sdk/feed_back", plugin, *models]
        return subprocess.check_output(command, text=True).splitlines()

    return run


@any_flags
@pytest.mark.parametrize("compiler", ["gcc", "clang", "g++"])
def test_the_counter(feed_back, root, compiler, flags):
    assert feed_back(
        compiler,
        flags,
        [root / "sdk/examples/counter.c"],
        "counter",
        "load () => (int64 handle) { handle = counter.Counter<start = 10>() }",
        """use (int64 handle) => (int64 total) <int64 amount = {4}> {
            unused = counter.Increment(handle, amount)
            total = counter.Increment(handle, amount)
        }""",
    ) == ["<counter.Counter #1: total 10>", "int64[] 18", CLEAN]


@any_flags
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_openfst_pair(feed_back, fst_arguments, tmp_path, compiler, flags):
    """This plugin is C that is not also C++, so g++ has no part here."""
    (tmp_path / "small.txt").write_text("0 1 7 70 0.5\n1 2 8 80 1.25\n2\n")
    handle, *rest = feed_back(
        compiler,
        flags,
        fst_arguments,
        "fst",
        'load () => (int64 handle) { handle = fst.OpenFstLoad<filename = "small.txt">() }',
        """use (int64 handle) => (int32[3] next, float[3] scores)
            <int32[3] states = {0, 1, 1}, int32[3] labels = {7, 8, 7}>
        {
            next, scores = fst.OpenFstTransition(handle, states, labels)
        }""",
    )
    assert handle.startswith("<fst.Fst #1: 3 states, 2 arcs")
    assert rest == ["int32[3] 1 2 -1", "float32[3] 0.5 1.25 inf", CLEAN]
