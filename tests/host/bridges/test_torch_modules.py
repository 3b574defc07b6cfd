"""In PyTorch, functions and handles are copied, pickled and saved with their modules."""

import copy
import io
import os
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import ophost
import pytest

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.fixture(scope="module")
def ops(torch, held_so):
    return ophost.torch.load_op_library(held_so)


@pytest.fixture(scope="module")
def sampler(torch, sampler_so):
    return ophost.torch.load_op_library(sampler_so)


@pytest.fixture(scope="module")
def fst(torch):
    return ophost.torch.load_op_library("fst")


@pytest.fixture
def chain(tmp_path):
    """Writes an FST with so many states."""

    def write(count, name=None):
        path = tmp_path / (name or f"{count}.txt")
        path.write_text("".join(f"{at} {at + 1} 1 1\n" for at in range(count - 1)))
        return path

    return write


@pytest.fixture
def holding(torch):
    def make(handle, as_buffer=True):
        inner = torch.nn.Linear(1, 1)
        (inner.register_buffer if as_buffer else inner.__setattr__)("handle", handle)
        return torch.nn.Sequential(inner)

    return make


@pytest.fixture
def through_file(torch):
    def save_and_load(value, weights_only=False):
        file = io.BytesIO()
        torch.save(value, file)
        return torch.load(io.BytesIO(file.getvalue()), weights_only=weights_only)

    return save_and_load


@pytest.fixture(params=["deepcopy", "pickle", "torch.save"])
def duplicate(request, through_file):
    ways = {"deepcopy": copy.deepcopy, "pickle": lambda value: pickle.loads(pickle.dumps(value))}
    return ways.get(request.param, through_file)


# ---- Functions and libraries ----


def test_a_function_or_a_library_comes_back_as_itself(ops, fst, duplicate):
    for value in ops, ops.turn, fst, fst.open_fst_symbols_to_labels:
        assert duplicate(value) is value


def stored(*lines):
    return "\n".join(lines).encode()


def stored_library(path, domain="held", op="held.Dial"):
    return stored("cophost.torch", "_unpickle_library", f"(V{path}", f"V{domain}", f"V{op}", "NtR")


def stored_function(op, since):
    start, end = stored("cophost.torch", "_unpickle_function", "("), f"V{op}\nI{since}\ntR"
    return start + stored_library("/moved/held.so") + end.encode()


def test_a_stored_function_keeps_its_version_and_finds_a_plugin_that_has_moved(ops):
    old = pickle.loads(stored_function("held.Version", 1) + b".")
    assert (old(), pickle.loads(pickle.dumps(old))(), ops.version()) == (1, 1, 2)
    with pytest.raises(ophost.Error, match="needs version 3 of held.Version"):
        pickle.loads(stored_function("held.Version", 3) + b".")
    with pytest.raises(ophost.Error, match="needs /gone.so, which is gone"):
        pickle.loads(stored_library("/gone.so", "gone", "gone.Op") + b".")


def test_a_plugin_that_its_domain_found_is_not_pickled_by_its_path(fst):
    assert os.fsencode(fst.path) not in pickle.dumps(fst.open_fst_load)


# ---- Copies ----


@pytest.mark.parametrize("as_buffer", [False, True])
def test_a_copy_goes_on_from_the_state_alone(
    torch, ops, holding, duplicate, as_buffer, only_new_resources
):
    module = holding(ops.dial(step=5, factor=torch.tensor(2)), as_buffer)
    assert ops.turn(module[0].handle, 1) == 10
    other = duplicate(module)
    assert [int(ops.turn(it[0].handle, 2)) for it in (other, other, module)] == [30, 50, 30]
    module.load_state_dict(other.state_dict())
    assert ops.turn(module[0].handle, 0) == 50
    del module
    assert ops.turn(duplicate(other)[0].handle, 1) == 60
    del other
    assert not only_new_resources()


def test_handles_of_one_resource_become_those_of_one_copy(torch, ops, duplicate):
    dial = torch.ops.held.dial(step=2)
    copies = duplicate([ops.same(ops.same(dial)), dial, dial.detach(), copy.copy(dial)])
    assert [int(ops.turn(it, 1)) for it in (*copies, dial)] == [2, 4, 6, 8, 2]


def test_a_resource_that_nothing_changes_is_not_loaded_again_for_a_deep_copy(
    fst, chain, only_new_resources
):
    graph = fst.open_fst_load(filename=chain(3))
    chain(3).unlink()
    other = copy.deepcopy(graph)
    assert len(only_new_resources()) == 1
    ophost.torch.release(graph)
    assert fst.open_fst_state_count(other) == 3
    del other
    assert not only_new_resources()


def test_a_pickle_names_the_file_that_was_loaded(torch, fst, chain, monkeypatch):
    monkeypatch.chdir(chain(3, "it.txt").parent)
    graph = torch.ops.fst.open_fst_load(filename="it.txt")
    monkeypatch.chdir("/")
    assert fst.open_fst_state_count(pickle.loads(pickle.dumps(graph))) == 3
    chain(4, "it.txt")
    with pytest.raises(ophost.Error, match="it.txt has changed since it was loaded"):
        pickle.dumps(graph)


def test_what_cannot_be_copied_is_neither_reset_nor_shared(ops, sampler, duplicate):
    tally = sampler.tally_load()
    assert sampler.tally_add(duplicate(tally), 1) == sampler.tally_add(tally, 1) == 1
    released, overwritten = ops.dial(), ops.dial()
    ophost.torch.release(released)
    for handle, message in [
        (tally, "it has changed, and its type has no `save`"),
        (ops.new_dial(), "no loading op made it"),
        (released, "is stale"),
        (overwritten.zero_(), "has been overwritten"),
    ]:
        with pytest.raises(ophost.Error, match=message):
            duplicate(handle)


def test_a_shared_name_is_shared_and_is_never_turned_back(ops):
    dial = ops.dial(container="modules", shared_name="dial")
    ops.turn(dial, 1)
    data = pickle.dumps(dial)
    assert [int(ops.turn(it, 1)) for it in (pickle.loads(data), copy.deepcopy(dial))] == [2, 3]
    with pytest.raises(ophost.Error, match="has another state in this process"):
        pickle.loads(data)
    ophost.torch.clear_container("modules")
    assert ops.turn(pickle.loads(data), 1) == 2
    ophost.torch.clear_container("modules")


def test_a_spawned_worker_gets_the_plugins_and_the_state(prefix, held_so, chain):
    command = [sys.executable, Path(__file__).with_name("torch_workers.py"), held_so, chain(2)]
    paths = os.pathsep.join([str(prefix / "python"), *sys.path])
    assert subprocess.check_output(command, env=os.environ | {"PYTHONPATH": paths}) == b"done\n"


def test_a_handle_stays_where_it_is_when_its_module_moves(torch, ops, fst, chain, holding):
    module = holding(ops.dial())
    dial = module[0].handle
    assert module.double().type(torch.float16).to("meta")[0].handle is dial is dial.cuda()
    assert (ops.turn(dial, 1), dial.type()) == (1, "torch.LongTensor")
    assert ops.turn(copy.deepcopy(ops.dial(step=4).to("meta")), 1) == 4
    with pytest.raises(ophost.Error, match="processes cannot share a held.Dial"):
        holding(dial).share_memory()
    shared = holding(fst.open_fst_load(filename=chain(3))).share_memory()
    assert fst.open_fst_state_count(shared[0].handle) == 3


def test_an_averaged_model_follows_the_state_and_does_not_share_it(torch, ops, holding):
    module = holding(ops.dial())
    average = torch.optim.swa_utils.AveragedModel(module)
    ops.turn(module[0].handle, 5)
    average.update_parameters(module)
    assert ops.turn(average.module[0].handle, 1) == ops.turn(module[0].handle, 1) == 6


# ---- State dicts ----


@pytest.mark.parametrize("as_buffer", [False, True])
@pytest.mark.parametrize("assign", [False, True])
def test_a_state_dict_is_a_snapshot(ops, holding, through_file, as_buffer, assign):
    for make in ops.dial, ops.new_dial:
        source, target = holding(make(), as_buffer), holding(make(), as_buffer)
        untouched, dial = source.state_dict(), target[0].handle
        ops.turn(source[0].handle, 7)
        entries = {key: value.clone() for key, value in source.state_dict().items()}
        ops.turn(source[0].handle, 1)
        for given, total in [
            (through_file(entries, weights_only=True), 7),
            (untouched, 0),
            (source.state_dict(keep_vars=True), 8),
        ]:
            target.load_state_dict(given, assign=assign)
            assert target[0].handle is dial and ops.turn(dial, 100) == total + 100
        assert ops.turn(source[0].handle, 0) == 8


def test_a_state_dict_loads_where_pytorch_swaps_tensors(torch, ops, holding, monkeypatch):
    monkeypatch.setattr(torch.__future__, "_swap_module_params_on_conversion", True)
    source, target = holding(ops.dial()), holding(ops.dial())
    for total in 1, 2:
        ops.turn(source[0].handle, 1)
        target.load_state_dict(source.state_dict())
        assert ops.turn(copy.deepcopy(target.double())[0].handle, 0) == total


def test_a_state_dict_loads_what_the_module_lacks(ops, fst, chain, holding):
    target = holding(fst.open_fst_load(filename=chain(2)))
    graph = target[0].handle
    target.load_state_dict(target.state_dict())
    assert target[0].handle is graph
    target.load_state_dict(holding(fst.open_fst_load(filename=chain(3))).state_dict())
    assert fst.open_fst_state_count(target[0].handle) == 3

    source, emptied = holding(ops.dial(step=3)), holding(ops.dial()).to_empty(device="cpu")
    ops.turn(source[0].handle, 1)
    emptied.load_state_dict(source.state_dict())
    assert ops.turn(emptied[0].handle, 1) == 6


def test_only_a_state_or_a_persistent_buffer_has_an_entry(torch, ops, fst, chain):
    module = torch.nn.Module()
    module.dial, module.graph = ops.dial(), fst.open_fst_load(filename=chain(2))
    module.register_buffer("scratch", ops.dial(), persistent=False)
    assert list(module.state_dict()) == ["dial"]


def test_a_state_that_is_lost_does_not_load(sampler, holding):
    changed, fresh = holding(sampler.tally_load()), holding(sampler.tally_load())
    changed.load_state_dict(fresh.state_dict())
    sampler.tally_add(changed[0].handle, 1)
    with pytest.warns(match='cannot restore "0.handle": it has changed'):
        entries = changed.state_dict()
    with pytest.raises(RuntimeError, match='"0.handle": the sampler.Tally was not saved'):
        fresh.load_state_dict(entries)
    with pytest.raises(RuntimeError, match="is not as the saved one was loaded"):
        changed.load_state_dict(fresh.state_dict())
    assert sampler.tally_add(changed[0].handle, 1) == 2


HEADER = (
    b'{"ophost_handle":1,"type":"held.Dial","op":"held.Dial","since":1,"attributes":{"step":3}}'
)


def state_of_dial(total):
    """As docs/state.md lays it out."""

    def numbers(*values):
        return b"".join(value.to_bytes(8, "little") for value in values)

    data, digest = b"OPHSTATE" + numbers(1, 1) + b"\0held.Dial\0", 0xCBF29CE484222325
    data += numbers(3, 1, 8, total)
    for byte in data:
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return data + numbers(digest)


def test_the_stored_forms_of_a_handle_stay_as_they_are(torch, ops, holding):
    data, module = HEADER + b"\n" + state_of_dial(21), holding(ops.dial(step=3))
    ops.turn(module[0].handle, 7)
    assert bytes(module.state_dict()["0.handle"].tolist()) == data
    start = stored("cophost.torch", "_same_handle", "(cophost.torch", "_unpickle_handle", "(")
    content = b"B" + len(data).to_bytes(4, "little") + data
    dial = pickle.loads(start + stored_function("held.Dial", 1) + content + b"tRtR.")
    assert ops.turn(dial, 1) == 24
    names = [line for line in pickle.dumps(module, 0).split(b"cophost")[1:]]
    assert {b" ".join(name.split(b"\n")[:2]).decode() for name in names} == {
        f".torch _{name}"
        for name in (
            *("save_handles", "load_handles", "same_handle"),
            *("unpickle_handle", "unpickle_function", "unpickle_library"),
        )
    }


def test_an_entry_that_is_only_an_id_is_passed_over_with_a_warning(ops, holding):
    module, other = holding(ops.dial()), ops.dial(step=2)
    with pytest.warns(match='"0.handle" is only an id'):
        module.load_state_dict(module.state_dict() | {"0.handle": other.clone()})
    assert ops.turn(module[0].handle, 1) == 1


def test_a_module_that_gets_only_an_id_warns(torch, ops, holding):
    dial = ops.dial()
    for bare in dial.data, dial.clone(), torch.nn.Parameter(dial, requires_grad=False):
        with pytest.warns(match='"handle" is only the id of a .*held.Dial'):
            holding(bare, as_buffer=type(bare) is torch.Tensor)
    with warnings.catch_warnings(action="error"):
        for other in dial, dial.detach(), dial + 2**40, torch.tensor(0), dial.data.to("meta"), None:
            holding(other)


def test_a_stored_fx_graph_names_its_op_and_version(torch, ops):
    stored = pickle.dumps(torch.fx.symbolic_trace(lambda x: ops.times(x, 2.0)), 0)
    assert b"ophost_torch__call_op('held.Times', 1, x, 2.0)" in stored and b"_bridges" not in stored


def test_a_bad_entry_is_named_and_changes_nothing(torch, ops, fst, chain, holding):
    def entry(data):
        return torch.tensor(list(data), dtype=torch.uint8)

    good = HEADER + b"\n" + state_of_dial(21)
    module, emptied = holding(ops.dial()), holding(ops.dial()).to_empty(device="cpu")
    for target, bad, message in [
        (module, entry(good[:-1]), "damaged"),
        (module, entry(good[:30]), "damaged"),
        (module, entry(b""), "not a saved handle"),
        (module, entry(good.replace(b":1,", b":2,", 1)), "has format 2; use a newer ophost"),
        (module, torch.ones(3), "not the uint8 vector of a saved handle"),
        (module, fst.open_fst_load(filename=chain(2)), "cannot take a fst.Fst's state"),
        (emptied, entry(good.replace(b'"op":"held.Dial', b'"op":"held.Turn')), "no loading op"),
        (emptied, entry(good.replace(b'"op":"held', b'"op":"image')), "is not loaded"),
        (emptied, entry(good.replace(b"step", b"pace")), 'has the attribute "pace"'),
    ]:
        with pytest.raises(RuntimeError, match=f'the handle "0.handle": .*{message}'):
            target.load_state_dict({"0.handle": bad}, strict=False)
    assert ops.turn(module[0].handle, 1) == 1


# ---- Tracing a module ----


def test_a_traced_module_uses_and_saves_the_same_resource(torch, ops, tmp_path):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.dial = ops.dial(step=2)

        def forward(self, by):
            if torch.onnx.is_in_onnx_export():
                return ops.turn(self.dial, by)
            return ops.turn(self.dial.to(by.device).detach(), by)

    model, one = Model().eval(), torch.tensor(1)
    torch.onnx.export(model, (one,), tmp_path / "model.onnx", output_names=["y"])
    with ophost.Session(tmp_path / "model.onnx", plugins=[ops.path]) as session:
        assert session.run({"by": 4})["y"] == 8
    traced = [
        torch.compile(model, backend="aot_eager", fullgraph=True),
        torch.export.export(model, (one,)).module(),
        torch.fx.symbolic_trace(model),
    ]
    entries = model.state_dict()
    assert [int(it(one)) for it in (model, *traced)] == [2, 4, 6, 8]
    assert [int(copy.deepcopy(it)(one)) for it in (traced[0], traced[2])] == [10, 10]
    model.load_state_dict(entries)
    assert [int(it(one)) for it in traced] == [2, 4, 6]


def test_exported_effects_are_right_or_are_refused(torch, ops, tmp_path):
    class Model(torch.nn.Module):
        def __init__(self, body):
            super().__init__()
            self.body, self.first, self.second = body, ops.dial(), ops.dial()

        def forward(self, a, b):
            return self.body(a, b, self.first, self.second)

    def export(body):
        given, path = (torch.tensor(1), torch.tensor(2)), tmp_path / "model.onnx"
        torch.onnx.export(Model(body).eval(), given, path, output_names=["y"])
        with ophost.Session(path, plugins=[ops.path]) as session:
            return int(session.run({"a": 1, "b": 10})["y"])

    def right(a, b, one, two):
        total = turn(one, a) + turn(two, a) + turn(one, b) + turn(two, turn(two, b))
        return total + read(one) + read(one)

    turn, read = ops.turn, ops.read
    assert export(right) == 1 + 1 + 11 + 22 + 11 + 11
    for body, message in [
        (lambda a, b, one, _: [turn(one, a), turn(one, b)][1], "that would be dropped"),
        (lambda a, b, one, _: turn(one, a + 1) * turn(one, a + 1), "Turn: two calls"),
        (lambda a, b, one, _: read(one) + turn(one, a) + read(one), "Read: two calls"),
        (lambda a, b, *_: ops.sum_so_far(a) + ops.sum_so_far(b), "a state of its own"),
    ]:
        with pytest.raises(torch.onnx.OnnxExporterError, match=message):
            export(body)
