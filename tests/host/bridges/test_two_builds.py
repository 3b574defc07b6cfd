"""Two builds of one plugin in a process. In builds.c, Read gives ten times its own build plus that
of the resource, and the second plugin's Peek a hundred times."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
import ophost
import ophost.onnxruntime as bridge
import pytest
from ophost._bridges.common import load_plugin

READ = "() => (int64 y, int64 id) { id = D.Load() y = D.Read(id) }"
PEEK = "() => (int64 y) { id = D.Load() y = D.user.Peek(id) }"


class Builds:
    """A process never forgets a plugin, so each test has a domain of its own."""

    def __init__(self, domain, compile_plugin):
        self.domain, self._compile = domain, compile_plugin

    def __call__(self, build, *flags):
        source = Path(__file__).with_name("builds.c")
        return self._compile(source, f'-DDOMAIN="{self.domain}"', f"-DBUILD={build}", *flags)

    def open(self, graph, *calls, **keywords):
        """Each of `calls` is the plugins for one call of register."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        for plugins in calls:
            bridge.register(options, *plugins, **keywords)
        text = f'<ir_version: 10, opset_import: ["D": 1, "D.user": 1]> g {graph}'
        model = onnx.parser.parse_model(text.replace("D", self.domain))
        return onnxruntime.InferenceSession(model.SerializeToString(), options)


@pytest.fixture
def builds(request, compile_plugin):
    return Builds(request.node.name, compile_plugin)


def result(session, **feeds):
    return session.run(None, feeds)[0]


def test_each_session_runs_its_own_build(builds, only_new_resources):
    files = [builds(build) for build in (1, 2, 3)]
    sessions = [builds.open(READ, [file]) for file in files]
    assert [result(session) for session in sessions] == [11, 22, 33]
    assert len(only_new_resources()) == 3
    libraries = bridge.ledger().libraries
    assert [result(builds.open(READ, [file])) for file in files] == [11, 22, 33]
    assert bridge.ledger().libraries == libraries
    del sessions
    assert not only_new_resources()


def test_a_file_that_is_rebuilt(builds, tmp_path):
    file, copy = tmp_path / "plugin.so", tmp_path / "copy.so"
    shutil.copy(builds(1), file)
    shutil.copy(file, copy)
    old, first = builds.open(READ, [file]), load_plugin(file)
    os.utime(file)
    assert load_plugin(file) is first
    file.unlink()
    shutil.copy(builds(2), file)
    sessions = [old, builds.open(READ, [file]), builds.open(READ, [copy])]
    assert [result(session) for session in sessions] == [11, 22, 11]
    with pytest.raises(ophost.Error, match="plugin.so is not the build that was loaded"):
        load_plugin(file)


def test_a_resource_never_reaches_another_build(builds, only_new_resources):
    old, new = builds(1), builds(2)
    shared = READ.replace("Load", 'Load<container = "builds", shared_name = "one">')
    owner = builds.open(shared, [old])
    assert [result(owner), result(builds.open(shared, [new]))] == [11, 22]
    reader, id = "(int64 id) => (int64 y) { y = D.Read(id) }", np.array(owner.run(None, {})[1])
    assert result(builds.open(reader, [old]), id=id) == 11
    with pytest.raises(Exception, match="Number handle belongs to another host"):
        result(builds.open(reader, [new]), id=id)
    bridge.clear_container("builds")
    assert not only_new_resources()


def test_the_plugins_of_a_session_stay_together(builds):
    owners, users = ([builds(build, *flags) for build in (1, 2)] for flags in ([], ["-DUSER"]))
    for owner, user in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        pair, expected = [owners[owner], users[user]], 100 * (user + 1) + owner + 1
        assert result(builds.open(PEEK, pair[:1], pair[1:])) == expected
        assert result(builds.open(PEEK, pair[1:], pair[:1])) == expected
        assert result(builds.open(PEEK, pair)) == expected


def test_one_build_may_be_isolated(builds):
    plain, isolated = builds.open(READ, [builds(1)]), builds.open(READ, [builds(2)], isolated=True)
    assert [result(plain), result(isolated)] == [11, 22]


def test_two_builds_under_one_name_are_refused(builds):
    old, new = builds(1), builds(2)
    for calls in ([[old, new]], [[new], [old]]):
        with pytest.raises(ophost.Error, match=r"\.Load.* already registered by .*sessions of its"):
            builds.open(READ, *calls)
    # This is how TensorFlow, PyTorch and JAX load a plugin.
    with pytest.raises(ophost.Error, match=f"{new}: .* by {old}.* start a new process"):
        load_plugin(new)
