"""Folders of models, and servers on free loopback ports that must all end cleanly."""

import functools
import http.client
import json
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

PATIENCE = 60  # seconds; only a failing test waits this long
TOKEN = "open-sesame"
IMPORTS = '"": 21, "stamp": 1, "image": 1, "risky": 1, "faults": 1, "counter": 1, "kv": 1'
HEADER = f"<ir_version: 10, opset_import: [{IMPORTS}]>\n"
GRAPHS = {
    "echo": "echo (x) => (y) { y = Identity(x) }",
    "floats": "floats (float[N] x) => (float[N] y) { inner = Neg(x) y = Neg(inner) }",
    "fill": "fill (int64[1] x) => (y) { z = ConstantOfShape(x) y = ReduceMax(z) }",
    "fail": "fail () => (int64 never) { never = stamp.Fail() }",
    "stamps": """stamps () => (int64 held, int64[2] stamps, int64 block) {
        held = stamp.Hold<while_exists = "hold">()
        block = stamp.Load<shared_name = "block">()
        stamps = stamp.Read(block)
    }""",
}


class Folder:
    """What a server is pointed at."""

    def __init__(self, path, root, compile):
        self.path, self.root, self.compile = path, root, compile
        (path / "plugins").mkdir(parents=True)
        self.plugin = path / "plugins" / "stamp.so"
        self.write_plugin(1)

    def build(self, stamp):
        return self.compile("tests/tools/serve/stamp.c", f"-DSTAMP={stamp}")

    def write_plugin(self, stamp):
        """Overwrites the file in place, as a linker or cp may."""
        shutil.copyfile(self.build(stamp), self.plugin)

    def add_plugin(self, source):
        shutil.copyfile(self.compile(source), self.path / "plugins" / f"{Path(source).stem}.so")
        return self

    def configure(self, model, **members):
        (self.path / model / "serve.json").write_text(json.dumps(members))
        return self

    def add(self, place, graph=None):
        (self.path / place).mkdir(parents=True, exist_ok=True)
        (self.path / place / "model.onnxtxt").write_text(HEADER + GRAPHS.get(graph or place, graph))
        return self

    def add_fst(self, place="lexicon"):
        shutil.copytree(self.root / "plugins" / "fst" / "example", self.path / place)
        (self.path / place / "step.onnxtxt").rename(self.path / place / "model.onnxtxt")
        return self

    @contextmanager
    def holding(self):
        """Runs of the model "stamps" do not end inside this."""
        (self.path / "stamps" / "hold").touch()
        try:
            yield
        finally:
            (self.path / "stamps" / "hold").unlink()


class Server:
    token = {"Authorization": f"Bearer {TOKEN}"}
    has_ended = False

    def __init__(self, command, folder, environment):
        self.folder = folder
        self.log_path = folder.path.parent / "server.log"
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(command, stderr=log, env=environment)

    def wait_for(self, condition):
        end = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert self.process.poll() is None, self.log_path.read_text()
            assert time.monotonic() < end, self.log_path.read_text()
            time.sleep(0.01)
        return result

    def log(self):
        """The messages so far. Each whole line must be JSON."""
        return [json.loads(line)["message"] for line in self.log_path.read_text().split("\n")[:-1]]

    def wait_for_log(self, pattern):
        return self.wait_for(lambda: re.search(pattern, "\n".join(self.log())))

    def wait_for_metric(self, name, value):
        self.wait_for(lambda: self.metrics().get(name) == value)

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE))

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE)

    def ask(self, method, path, body=None, headers=None, connection=None):
        """The status, and the body, decoded if it is JSON."""
        with self.connect() as own:
            connection = connection or own
            body = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method, path, body, headers or {})
            reply = connection.getresponse()
            data = reply.read()
        is_json = data and reply.getheader("Content-Type") == "application/json"
        return reply.status, json.loads(data) if is_json else data

    def infer(self, model, *inputs, headers=None, connection=None, **fields):
        body = {"inputs": inputs, **fields}
        return self.ask("POST", f"/v2/models/{model}/infer", body, headers, connection)

    def stamps(self, model="stamps", connection=None):
        """The builds that two nodes and the shared resource of one answer came from."""
        status, body = self.infer(model, connection=connection)
        assert status == 200, body
        return {stamp for output in body["outputs"] for stamp in output["data"]}

    def risk(self, risk, x=3, model="risk", connection=None):
        """Has risky.Risk do as tests/host/worker/risky.h says. An answer must be the right one."""
        status, body = self.infer(
            model,
            {"name": "risk", "datatype": "INT64", "shape": [], "data": [risk]},
            {"name": "x", "datatype": "FP32", "shape": [1], "data": [x]},
            connection=connection,
        )
        assert status != 200 or body["outputs"][0]["data"] == [x / 3]
        return status, body.get("error")

    def is_ready(self, model):
        return self.ask("GET", f"/v2/models/{model}/ready")[0] == 200

    def control(self, action, model):
        return self.ask("POST", f"/v2/repository/models/{model}/{action}", headers=self.token)

    def hang_up(self):
        before = self.log().count("reloaded the folder")
        self.process.send_signal(signal.SIGHUP)
        self.wait_for(lambda: self.log().count("reloaded the folder") > before)

    def index(self):
        return {entry["name"]: entry for entry in self.ask("POST", "/v2/repository/index")[1]}

    def metrics(self):
        lines = self.ask("GET", "/metrics")[1].decode().splitlines()
        pairs = (line.removeprefix("ophost_").rsplit(" ", 1) for line in lines if line[0] != "#")
        return {name: float(value) for name, value in pairs}

    def wait_for_end(self):
        """The status of a server that is not expected to end cleanly."""
        self.has_ended = True
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()

    def stop(self):
        if self.has_ended:
            return
        self.process.terminate()
        try:
            assert self.process.wait(PATIENCE) == 0, self.log_path.read_text()
        finally:
            self.process.kill()
        assert self.log()[-1] == "stopped with 0 sessions and 0 resources alive"
        assert not list(self.folder.path.glob("plugins/.*"))


@pytest.fixture(scope="session")
def make_folder(root, compile_plugin, tmp_path_factory):
    @functools.cache
    def build(source, *flags):
        return compile_plugin(root / source, *flags)

    return lambda: Folder(tmp_path_factory.mktemp("serve") / "models", root, build)


@pytest.fixture(scope="session")
def serving(prefix):
    if not (prefix / "bin" / "ophost-serve").exists():
        pytest.skip("the server was not built; it needs libmicrohttpd")

    @contextmanager
    def start(folder, *options, token=TOKEN):
        command = [prefix / "bin" / "ophost", "serve", folder.path, "--port", 0, *options]
        environment = {**os.environ, "OPHOST_SERVE_TOKEN": token}
        environment = {name: value for name, value in environment.items() if value is not None}
        server = Server(list(map(str, command)), folder, environment)
        try:
            server.port = int(server.wait_for_log(r"listening on http://127\.0\.0\.1:(\d+)")[1])
            yield server
        finally:
            server.stop()

    return start


@pytest.fixture
def folder(make_folder):
    return make_folder().add("stamps")


@pytest.fixture(scope="session")
def faulty_plugins(root, compile_plugin):
    sources = [root / "tests/host/worker/risky.c", Path(__file__).with_name("faults.c")]
    return [compile_plugin(each, "-pthread", "-Wl,--no-as-needed", "-lm") for each in sources]


@pytest.fixture
def risky_folder(folder, faulty_plugins):
    """This test's folder, with plugins that go wrong. Their crashes leave no core files."""
    for plugin in faulty_plugins:
        shutil.copy(plugin, folder.path / "plugins")
    before = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (0, before[1]))
    yield folder.add("risk", "g (int64 risk, float[N] x) => (y) { [step] y = risky.Risk(risk, x) }")
    resource.setrlimit(resource.RLIMIT_CORE, before)


@pytest.fixture
def start(serving, folder):
    """Starts a server on this test's own folder."""
    with ExitStack() as stack:
        yield lambda *options, **token: stack.enter_context(serving(folder, *options, **token))


@pytest.fixture(scope="session")
def server(serving, make_folder):
    """For the tests that change nothing."""
    folder = make_folder().add_fst()
    for name in GRAPHS:
        folder.add(name)
    folder.add(
        "image", "image (uint8[H, W] x) => (double[H, W] y) { y = image.EqualizeAdaptHist(x) }"
    )
    with serving(folder) as running:
        yield running
