"""Runs a model on a device and on the CPU: on a mock device, and with --gpu on cuda:0 too."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass

import onnx
import ophost
import pytest

from ..std.one_node import assert_same


@dataclass
class Device:
    name: str
    plugins: list

    def place(self, model, placed=None):
        """The first `placed` nodes, or all, are placed by name. So one with no kernel is an error,
        not a run on the CPU."""
        copy = onnx.ModelProto.FromString(model.SerializeToString())
        for node in copy.graph.node[:placed]:
            node.metadata_props.add(key="ophost.device", value=self.name)
        return copy.SerializeToString()

    def session(self, model, placed=None):
        return ophost.Session(self.place(model, placed), plugins=self.plugins, threads=1)

    def both_sessions(self, model, placed=None):
        return self.session(model, placed), ophost.Session(model.SerializeToString(), threads=1)

    def assert_agrees(self, model, feeds, tolerance=2e-5, note="", placed=None):
        ours, on_cpu = self.both_sessions(model, placed)
        with ours, on_cpu:
            results = ours.run(feeds)
            for name, expected in on_cpu.run(feeds).items():
                assert_same(results[name], expected, tolerance, tolerance, f"{name} of {note}")

    def assert_fails_alike(self, model, feeds, words):
        messages = []
        for session in self.both_sessions(model):
            with session, pytest.raises(ophost.Error, match=words) as raised:
                session.run(feeds)
            messages.append(str(raised.value))
        assert messages[0] == messages[1]


@pytest.fixture(scope="session")
def needs_gpu(request):
    if not request.config.getoption("--gpu"):
        pytest.skip("needs an NVIDIA GPU; run tools/test --gpu")


@pytest.fixture(scope="session")
def nvcc():
    path = shutil.which("nvcc", path=os.environ["PATH"] + ":/usr/local/cuda/bin")
    if not path:
        pytest.skip("the CUDA Toolkit is missing, so the CUDA code was not compiled")
    release = re.search(r"release (\d+)\.(\d+)", subprocess.check_output([path, "-V"], text=True))
    if tuple(map(int, release.groups())) < (12, 5):
        pytest.skip("the CUDA Toolkit is older than 12.5, so the CUDA code was not compiled")
    return path


@pytest.fixture(scope="session")
def cube_so(nvcc, root, prefix, tmp_path_factory):
    """The example, built as the manual says."""
    cube, source = tmp_path_factory.mktemp("cube") / "cube.so", root / "sdk/examples/cube.cu"
    flags = ["-shared", "-arch=sm_80", "-Xcompiler=-fPIC,-fvisibility=hidden"]
    subprocess.run([nvcc, *flags, f"-I{prefix}/include", source, "-o", cube], check=True)
    return cube


@pytest.fixture(scope="session")
def torch(needs_gpu):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return torch


@pytest.fixture(scope="session")
def mock_plugin(mock_plugin, pytestconfig):
    if pytestconfig.getoption("--gpu") and not mock_plugin.exists():
        pytest.skip("it is for the mock devices, which tools/test --gpu does not build")
    return mock_plugin


@pytest.fixture(scope="module")
def counted(mock_plugin):
    """The mock devices in the default host, with ops that count what they do, and `cube`."""
    library = ophost.load_op_library(mock_plugin.with_name("counted.so"))
    yield library
    library.unload()


@pytest.fixture(scope="session", params=["mock", "cuda"])
def device(request):
    if request.param == "mock":
        return Device("mock:1", [request.getfixturevalue("mock_plugin")])
    request.getfixturevalue("needs_gpu")
    return Device("cuda:0", [])
