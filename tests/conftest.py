"""Fixtures that all Python tests share. They run against the tree that tools/test installs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("OPHOST_BUILD_DIR", ROOT / "build")).resolve()
PREFIX = BUILD / "install"

sys.path.insert(0, str(PREFIX / "python"))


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
    skipped.sort(key=lambda report: isinstance(report, pytest.SubtestReport))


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
