"""Fixtures that all Python tests share. They run against the tree that tools/test installs."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("OPHOST_BUILD_DIR", ROOT / "build")).resolve()
PREFIX = BUILD / "install"

sys.path.insert(0, str(PREFIX / "python"))

# A shell starts a background job with Ctrl-C ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked `full`")
    parser.addoption("--gpu", action="store_true", help="run the device tests on cuda:0 too")


def pytest_collection_modifyitems(config, items):
    skip = pytest.mark.skip(reason="downloads or needs a large framework; run tools/test --full")
    for item in items:
        if item.get_closest_marker("full") and not config.getoption("--full"):
            item.add_marker(skip)


def pytest_terminal_summary(terminalreporter):
    """Pytest labels every skip as it does the first, which must then not be a subtest."""
    skipped = terminalreporter.stats.get("skipped", [])
    skipped.sort(key=lambda report: isinstance(report, getattr(pytest, "SubtestReport", ())))


@pytest.fixture(scope="session")
def root():
    """The checkout."""
    return ROOT


@pytest.fixture(scope="session")
def build_dir():
    return BUILD


@pytest.fixture(scope="session")
def prefix():
    """The installed tree: bin, include, lib and python."""
    return PREFIX


@pytest.fixture(scope="session")
def mock_plugin():
    """The plugin of the test devices mock:0 to mock:2, which has the CUDA plugin's kernels."""
    return BUILD / "tests" / "host" / "devices" / "mock.so"


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public test files."""
    folder = os.environ.get("OPHOST_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("OPHOST_TEST_DATA does not name the folder of public test files")
    return Path(folder)


@pytest.fixture(scope="session")
def cli():
    """Runs the installed `ophost` command, and asserts its exit status."""

    def run(*arguments, status=0, **options):
        command = [PREFIX / "bin" / "ophost", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def compile_plugin(tmp_path_factory):
    """Builds one source file against the installed headers, and returns the shared object."""

    def build(source, *flags, compiler="cc"):
        output = tmp_path_factory.mktemp("plugin") / f"{Path(source).stem}.so"
        command = [compiler, "-shared", "-fPIC", f"-I{PREFIX / 'include'}", *flags, source]
        subprocess.run([*command, "-o", output], check=True)
        return output

    return build


@pytest.fixture(scope="session")
def halve_so(root, compile_plugin):
    return compile_plugin(root / "sdk/examples/halve.c")


@pytest.fixture(scope="session")
def fst_arguments(root):
    """What a plain C compiler needs to build the OpenFst plugin."""
    folder = root / "plugins/fst"
    includes = [f"-I{folder}", f"-I{root / 'sdk/include'}"]
    return ["-D_GNU_SOURCE", *includes, *sorted(folder.rglob("*.c")), "-lm", "-lz"]


# ---- Isolation ----


@pytest.fixture(scope="session")
def risky_so():
    """The plugin that goes wrong when it is told to. tests/host/worker/risky.h has the numbers."""
    return BUILD / "tests" / "host" / "worker" / "risky.so"


@pytest.fixture(scope="session")
def await_hang():
    """Waits until a process's worker is in risky.Risk's endless loop, and gives the worker's id."""

    def wait(process):
        while process.poll() is None:
            for task in Path(f"/proc/{process.pid}/task").iterdir():
                for child in (task / "children").read_text().split():
                    waits = Path(f"/proc/{child}/task").glob("*/wchan")
                    if any("nanosleep" in wait.read_text() for wait in waits):
                        return int(child)
            time.sleep(0.01)
        raise AssertionError("it ended instead")

    return wait


class Isolation:
    """Runs a plugin in a worker if `is_on`, and proves where its code was each time."""

    def __init__(self, is_on, cli, folder):
        self.is_on, self._cli, self._folder = is_on, cli, folder

    def cli(self, *arguments, plugin, **options):
        """As `cli`, where `plugin` is the path of one that the arguments load."""
        tracing = {**os.environ, "LD_DEBUG": "files"}  # each line starts with a process's id
        result = self._cli(*arguments, *["--isolate"] * self.is_on, env=tracing, **options)
        names = dict(re.findall(r"(\d+):\ttransferring control: .*/(.*)", result.stderr))
        loading = rf"(\d+):\tfile={re.escape(str(plugin))} .* dynamically loaded"
        programs = {names[process] for process in re.findall(loading, result.stderr)}
        result.stderr = re.sub(r" *\d+:\t.*\n", "", result.stderr)
        assert programs == {"ophost-worker" if self.is_on else "ophost"}
        return result

    def load(self, plugin):
        """Its ops, from a copy that this process maps only if isolation is off."""
        import ophost

        copy = shutil.copy(plugin, tempfile.mkdtemp(dir=self._folder))
        return ophost.Host().load_op_library(copy, isolated=self.is_on)


@pytest.fixture(scope="module", params=["in process", "isolated"])
def isolation(request, cli, tmp_path_factory):
    """Has a test run twice, the second time with its plugin in a worker."""
    folder = tmp_path_factory.mktemp("isolation")
    is_on = request.param == "isolated"
    yield Isolation(is_on, cli, folder)
    if is_on:
        assert str(folder) not in Path("/proc/self/maps").read_text()
