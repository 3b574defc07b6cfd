"""Saved states and forks from Python, on the counter of the SDK's examples."""

import copy
import pickle
import struct
import warnings

import numpy as np
import ophost
import pytest

ONE = {"x": np.int64(1)}
COUNT = """g (int64 x) => (int64 total) {
    handle = counter.Counter<start = 10%s>()
    total = counter.Increment(handle, x)
}"""


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def counter_so(root, compile_plugin):
    return compile_plugin(root / "sdk/examples/counter.c")


@pytest.fixture
def ops(counter_so):
    return ophost.Host().load_op_library(counter_so)


@pytest.fixture
def tapes(build_dir):
    host = ophost.Host()
    yield host.load_op_library(build_dir / "tests/host/lifetimes/tapes.so")
    host.clear_container()


@pytest.fixture(params=["file", "isolated", "symbols", "nodes"])
def open_counter(request, counter_so, text_model, ops):
    """Opens a session that counts from 10, in each of the ways that one can hold a resource."""

    def open_session():
        if request.param in ("file", "isolated"):
            model, isolated = text_model(COUNT % "", "counter"), request.param == "isolated"
            return ophost.Session(model, plugins=[counter_so], isolated=isolated)
        handle = (ops.counter if request.param == "symbols" else ops.counter.node)(start=10)
        return ophost.Session({"total": ops.increment(handle, ophost.input("x", "int64", []))})

    return open_session


def count(session):
    return session.run(ONE)["total"]


def framed(body, kind=1, version=1):
    """A state as docs/state.md lays it out."""
    data, checksum = b"OPHSTATE" + struct.pack("<QQ", version, kind) + body, 0xCBF29CE484222325
    for byte in data:
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    return data + struct.pack("<Q", checksum)


RECORD = b"\0counter.Counter\0" + struct.pack("<QQQq", 3, 1, 8, 42)


def test_a_handle_saves_the_documented_bytes(ops):
    handle, other = ops.counter(start=40), ops.counter()
    ops.increment(handle, 2)
    assert handle.save() == framed(RECORD)
    for form in (bytes, bytearray, memoryview):
        other.restore(form(framed(RECORD)))
        assert ops.increment(other, 1) == 43


def test_a_refused_state_changes_nothing(ops):
    handle = ops.counter(start=5)
    refused = [(framed(RECORD[:end]), "damaged") for end in range(len(RECORD))]
    refused += [
        (framed(RECORD * 2), "damaged"),
        (framed(RECORD, version=2), "use a newer ophost"),
        (framed(RECORD.replace(b"Counter", b"Clock")), "that of a counter.Clock"),
        (framed(RECORD[:-16] + struct.pack("<Qi", 4, 0)), "has 8 bytes, not 4"),
        (b"", "not a saved state"),
        ("state.bin", "takes the bytes"),
    ]
    for data, words in refused:
        with pytest.raises(ophost.Error, match=words):
            handle.restore(data)
    assert ops.increment(handle, 0) == 5


def test_each_fork_counts_alone(open_counter):
    with open_counter() as parent:
        assert count(parent) == 11
        first, second = parent.fork(), parent.fork()
        assert [count(first), count(first), count(second), count(parent)] == [11, 12, 11, 12]
    with first, second, first.fork() as third:
        assert [count(first), count(third)] == [13, 11]
    with pytest.raises(ophost.Error, match="closed"):
        first.fork()


def test_a_session_made_from_a_fork_leaves_the_parent_alone(open_counter):
    with open_counter() as parent, parent.fork() as fork, ophost.Session(fork) as other:
        assert [count(other), count(parent), count(parent), count(other)] == [11, 11, 12, 12]


def test_a_fork_shares_the_handles_that_it_only_reads_or_that_have_a_name(tapes):
    read, own, named = tapes.tape(), tapes.tape(), tapes.tape(shared_name="named")
    tapes.append(read, 5)
    x = ophost.input("x", "int64", [])
    outputs = {"read": tapes.read.node(read), "own": tapes.append(own, x)}
    with ophost.Session({**outputs, "named": tapes.append(named, x)}) as parent:
        parent.run(ONE)
        with parent.fork() as fork:
            results = {name: value.tolist() for name, value in fork.run(ONE).items()}
    assert results == {"read": [5], "own": [1], "named": [1, 1]}


def test_a_handle_that_cannot_be_made_again_stops_a_fork(tapes):
    note = tapes.keep(tapes.tape())
    session = ophost.Session(tapes.scribble(note, ophost.input("x", "int64", [])))
    with session, pytest.raises(ophost.Error, match="which no loading op made"):
        session.fork()


def test_a_pickle_and_a_copy_carry_the_state(open_counter):
    with open_counter() as parent, parent.fork() as session:
        assert [count(session), count(session)] == [11, 12]
        with pickle.loads(pickle.dumps(session)) as unpickled, copy.deepcopy(session) as copied:
            assert [count(unpickled), count(copied), count(session)] == [13, 13, 13]


def test_a_file_takes_the_state_to_a_new_process(open_counter, run_python, tmp_path):
    with open_counter() as session:
        (tmp_path / "fresh").write_bytes(pickle.dumps(session))
        count(session)
        session.save_state(tmp_path / "state")
        count(session)
        session.restore_state(tmp_path / "state")
        assert count(session) == 12
    script = """
        import pathlib, pickle
        session = pickle.loads(pathlib.Path("fresh").read_bytes())
        session.restore_state("state")
        print(session.run({"x": 5})["total"])
    """
    assert run_python(script) == "16\n"


def test_errors_name_the_file_and_leave_none_half_written(open_counter, tmp_path):
    (tmp_path / "other").write_bytes(b"something else")
    with open_counter() as session:
        with pytest.raises(ophost.Error, match="other: the data is not a saved state"):
            session.restore_state(tmp_path / "other")
        with pytest.raises(ophost.Error, match="missing: No such file"):
            session.restore_state(tmp_path / "missing")
        (tmp_path / "folder").mkdir()
        with pytest.raises(ophost.Error, match="folder: cannot write"):
            session.save_state(tmp_path / "folder")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder", "other"]


def test_copies_of_one_pickle_go_on_sharing_a_named_resource(counter_so, text_model):
    model = text_model(COUNT % ', shared_name = "all"', "counter")
    with ophost.Session(model, plugins=[counter_so], host=ophost.Host()) as session:
        count(session)
        early = pickle.dumps(session)
        assert [count(session) for _ in range(5)][-1] == 16
        late = pickle.dumps(session)
    with pickle.loads(early) as first:
        assert count(first) == 12
        with pickle.loads(early) as second:
            assert count(second) == 13
        with pickle.loads(late) as third:
            assert count(third) == 17


def test_a_change_that_cannot_be_carried_is_warned_of(tapes, tmp_path):
    graph = ophost.Graph(tapes.scribble(tapes.note(), ophost.input("x", "int64", [])))
    with ophost.Session(graph) as session:
        with warnings.catch_warnings(action="error"):
            pickle.dumps(session)
            graph.serialize()
        session.run(ONE)
        with pytest.warns(UserWarning, match="drops part .* tapes.Note .* no `save`"):
            pickled = pickle.dumps(session)
        with pytest.warns(UserWarning, match="not what has changed in it"):
            graph.save(tmp_path / "model.onnx")
        with pytest.raises(ophost.Error, match="no `save`"):
            session.save_state(tmp_path / "state")
    with pickle.loads(pickled) as session:
        assert session.run(ONE)["output"].tolist() == [1]
