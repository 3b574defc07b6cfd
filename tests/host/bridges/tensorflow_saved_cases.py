"""SavedModels and tf.data checkpoints. test_tensorflow.py runs the `saving` cases in one process,
moves what they saved, deletes the files that they read, and runs the `loading` cases in another."""

import gc
import os
import shutil
from pathlib import Path

import keras
import numpy as np
import ophost
import pytest
import tensorflow as tf

HERE = Path(__file__).parent
SAVED, ORIGINALS = Path(os.environ["SAVED"]), Path(os.environ["ORIGINALS"])
bridge = ophost.tensorflow
fst, counter, files = map(bridge.load_op_library, ["fst", *os.environ["PLUGINS"].split(":")])
gc.freeze()  # or each collection would walk all of TensorFlow


def write(name, text):
    path = ORIGINALS / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def one_arc(cost, name="walk.txt"):
    """Label 7 leads from state 0 to state 1."""
    return write(f"{cost}/{name}", f"0 1 7 7 {cost}\n1\n")


def cost_in(handle, label=7):
    return fst.open_fst_transition(handle, [0], [label])[1][0]


def cost_of(path, label=7, **attributes):
    return cost_in(fst.open_fst_load(filename=path, **attributes), label)


def traced(function, *specs):
    return tf.function(function, input_signature=specs, autograph=False)


def save(name, **parts):
    module = tf.Module()
    for key, part in parts.items():
        setattr(module, key, part)
    tf.saved_model.save(module, SAVED / name)


def in_session(folder, *signatures):
    """Runs signatures in turn as a server does, which has none of the model's objects."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        known = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def
        return [session.run(known[name].outputs["output_0"].name).tolist() for name in signatures]


# ---- SavedModels ----

COSTS = [1, 2, 3, 4, 5, 6, 7, 8, 9]


def test_saving_files_from_everywhere():
    symbols = {key: write(f"{key}.txt", f"<eps> 0\n{key} 7\n") for key in ("isymbols", "osymbols")}
    named = write("named.txt", "0 1 isymbols osymbols 2\n1\n")
    asset, outside = tf.saved_model.Asset(one_arc(3)), fst.open_fst_load(filename=one_arc(4))
    inner = traced(lambda: cost_of(one_arc(5, "é.txt")))

    def in_dataset(function):
        return tf.data.Dataset.from_tensors(7).map(function).get_single_element()

    def costs():
        return tf.stack([
            cost_of(one_arc(1)),
            cost_of(named, **symbols),
            cost_of(asset),
            cost_in(outside),
            inner(),
            tf.cond(inner() > 0, lambda: cost_of(one_arc(6)), lambda: 0.0),
            in_dataset(lambda label: cost_of(one_arc(7), label)),
            in_dataset(lambda label: cost_in(outside, label)) * 2,
            cost_of(one_arc(9), container="saved", shared_name="nine"),
        ])  # fmt: skip

    module = tf.Module()
    module.costs = traced(costs)
    assert module.costs().numpy().tolist() == COSTS
    tf.saved_model.save(module, SAVED / "costs", module.costs)
    assert len(list((SAVED / "costs/assets").iterdir())) == 10
    assert tf.saved_model.load(SAVED / "costs").costs().numpy().tolist() == COSTS


def test_loading_files_from_everywhere_and_saving_them_again(tmp_path):
    first = shutil.copytree(SAVED / "costs", tmp_path / "first")
    assert in_session(first, "serving_default") == [COSTS]
    loaded = tf.saved_model.load(first)
    assert loaded.costs().numpy().tolist() == COSTS
    tf.saved_model.save(loaded, tmp_path / "second", loaded.signatures)
    shutil.rmtree(first)
    del loaded
    bridge.clear_container("saved")
    assert tf.saved_model.load(tmp_path / "second").costs().numpy().tolist() == COSTS
    assert in_session(tmp_path / "second", "serving_default") == [COSTS]
    bridge.clear_container("saved")


def named_load(path, **attributes):
    return fst.open_fst_load(filename=path, container="copies", shared_name="one", **attributes)


def test_saving_a_named_resource_whose_copies_share_it(tmp_path):
    def copy(name, cost=1):
        folder = shutil.copytree(SAVED / "named", tmp_path / name)
        shutil.copy(one_arc(cost), folder / "assets/walk.txt")
        return folder

    def cost_from(folder):
        return tf.saved_model.load(folder).cost()

    def refused():
        return pytest.raises(tf.errors.AlreadyExistsError, match='"one".* was loaded with')

    save("named", cost=traced(lambda: cost_in(named_load(one_arc(1)))))
    bridge.clear_container("copies")
    first, second, other = copy("first"), copy("second"), copy("other", 2)

    # The first copy has the name. What counts is what its file held when it was loaded.
    assert cost_from(first) == 1
    shutil.copy(one_arc(2), first / "assets/walk.txt")
    assert cost_from(first) == 1
    with refused():
        cost_from(other)
    shutil.rmtree(first)
    model = tf.saved_model.load(second)
    assert model.cost() == cost_in(named_load(one_arc(1))) == 1
    assert [each.name for each in bridge.ledger()].count("one") == 1
    with refused():
        named_load(one_arc(2))
    with refused():
        named_load(one_arc(1), keep_state_numbering=1)

    # A copy that shared loads its own file again.
    bridge.clear_container("copies")
    assert model.cost() == 1
    bridge.clear_container("copies")
    assert cost_from(other) == 2
    with refused():
        model.cost()

    # The original has the name.
    bridge.clear_container("copies")
    assert cost_in(named_load(one_arc(1))) == model.cost() == 1
    with refused():
        cost_from(other)
    with refused():
        named_load(one_arc(1, "equal_but_no_asset.txt"))
    bridge.clear_container("copies")


def test_saving_an_op_that_loads_no_resource(monkeypatch):
    monkeypatch.chdir(write("default.txt", "3").parent)
    write("first.txt", "2")
    save("scale", scale=traced(lambda x: files.scale(x, first="first.txt"), tf.TensorSpec([])))


def test_loading_an_op_that_loads_no_resource():
    x, loaded = tf.Variable(5.0), tf.saved_model.load(SAVED / "scale")
    with tf.GradientTape() as tape:
        y = loaded.scale(x)
    assert [y, tape.gradient(y, x)] == [30, 6]


def test_saving_names_what_it_cannot_carry():
    changed = counter.counter()
    counter.increment(changed, 1)
    with pytest.warns(match="only the number of a handle whose resource has been changed"):
        save("changed", count=traced(lambda: counter.increment(changed, 1)))
    with pytest.warns(match="only the name of .*missing.txt, which is no file"):
        save("missing", cost=traced(lambda: cost_of(ORIGINALS / "missing.txt")))


def test_saving_warns_of_a_file_that_was_written_after_it_was_loaded():
    handle = fst.open_fst_load(filename=write("rewritten.txt", "0 1 7 7 1\n1\n"))
    write("rewritten.txt", "0 1 7 7 2.5\n1\n")
    with pytest.warns(match="rewritten.txt has been written since a handle was loaded from it"):
        save("rewritten", cost=traced(lambda: cost_in(handle)))


def test_loading_refuses_a_handle_that_had_changed():
    with pytest.raises(tf.errors.InvalidArgumentError, match="was not issued in this process"):
        tf.saved_model.load(SAVED / "changed").count()


def test_saving_leaves_out_a_file_that_an_op_writes():
    log = write("log.txt", "1")
    save("write", write=traced(lambda: (files.write(2.0, to=log), 0)[1]))
    tf.saved_model.load(SAVED / "write").write()
    assert log.read_text() == "2" and not list((SAVED / "write").glob("assets/*"))


def test_saving_a_counter_of_two_functions():
    handle, module = counter.counter(start=10), tf.Module()
    module.one = traced(lambda: counter.increment(handle, 1))
    module.two = traced(lambda: counter.increment(handle, 2))
    tf.saved_model.save(module, SAVED / "counter", {"one": module.one, "two": module.two})


def test_loading_a_counter_of_two_functions():
    first, second = (tf.saved_model.load(SAVED / "counter") for _ in range(2))
    assert [first.one(), first.two(), second.two(), first.one()] == [11, 13, 12, 14]
    assert in_session(SAVED / "counter", "one", "two", "one") == [11, 13, 14]
    del first, second
    gc.collect()
    assert "counter.Counter" not in [resource.type for resource in bridge.ledger()]


def test_saving_a_keras_model():
    class Costs(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.handle, self.file = fst.open_fst_load(filename=one_arc(1)), str(one_arc(2))

        def call(self, x):
            return x * (cost_in(self.handle) + cost_of(self.file))

    x = keras.Input([1])
    keras.Model(x, Costs()(x)).export(str(SAVED / "keras"), verbose=False)


def test_loading_a_keras_model():
    assert tf.saved_model.load(SAVED / "keras").serve(np.float32([[2]])) == 6


def test_saving_a_dataset():
    path = one_arc(1)
    costs = tf.data.Dataset.from_tensors(7).map(lambda x: cost_of(path, x))
    save("dataset", costs=costs, first=traced(lambda: next(iter(costs))))


def test_loading_a_dataset():
    assert tf.saved_model.load(SAVED / "dataset").first() == 1


def test_loading_a_model_of_the_first_release(tmp_path, monkeypatch):
    """Release 1.0 saved it, with the path /proc/self/cwd/walk.txt."""
    (tmp_path / "walk.txt").write_text("0 1 7 7 1.5\n1\n")
    monkeypatch.chdir(tmp_path)
    loaded = tf.saved_model.load(HERE / "saved_model_version1")
    assert loaded.score(7) == 1.5
    assert loaded.signatures["serving_default"](label=tf.constant(7))["output_0"] == 1.5


# ---- Checkpoints of iterators ----


def pipelines():
    """Each gives 1 to 6."""
    path = write("arcs.txt", "".join(f"0 1 {label} 7 {label}\n" for label in range(1, 7)) + "1\n")
    handle, label = fst.open_fst_load(filename=path), tf.TensorSpec([], tf.int32)
    labels = tf.data.Dataset.from_tensor_slices(tf.range(1, 7))
    traced_before = traced(lambda x: cost_of(path, x), label)
    assert traced_before(1) == 1
    return [
        labels.map(lambda x: cost_in(handle, x)),
        labels.map(lambda x: cost_of(path, x), num_parallel_calls=2).prefetch(2),
        labels.map(traced_before),
        labels.flat_map(lambda x: labels.take(1).map(lambda _: cost_in(handle, x))),
    ]


def test_saving_iterators():
    iterators = [iter(dataset) for dataset in pipelines()]
    assert [[next(each), next(each)] for each in iterators] == [[1, 2]] * 4
    tf.train.Checkpoint(iterators=iterators).write(str(SAVED / "iterators"))


def test_loading_iterators():
    iterators = [iter(dataset) for dataset in pipelines()]
    tf.train.Checkpoint(iterators=iterators).read(str(SAVED / "iterators")).assert_consumed()
    assert [list(each) for each in iterators] == [[3, 4, 5, 6]] * 4
    shutil.rmtree(ORIGINALS)


def test_saving_an_iterator_over_what_can_change_is_refused(compile_plugin, tmp_path):
    probe = bridge.load_op_library(compile_plugin(HERE / "tensorflow_probe.c"))
    handle, cell = counter.counter(), probe.load_cell()
    for name, function in {
        "Increment": lambda x: counter.increment(handle, x),
        "Peek": lambda x: probe.peek(cell),
    }.items():
        checkpoint = tf.train.Checkpoint(iterator=iter(tf.data.Dataset.range(3).map(function)))
        with pytest.raises(tf.errors.FailedPreconditionError, match=f"{name} is stateful"):
            checkpoint.write(str(tmp_path / "iterator"))


def test_saving_takes_no_resource_for_unchanging_that_can_change_without_mut(compile_plugin):
    views = bridge.load_op_library(compile_plugin(HERE / "views.c"))
    cell, log = views.cell(), views.log()
    view = views.view(cell)
    peeks = traced(lambda: tf.stack([views.peek(view), views.bump(cell), views.peek(view)]))
    lengths = traced(lambda: tf.stack([views.length(log), views.note(log), views.length(log)]))
    assert [peeks().numpy().tolist(), lengths().numpy().tolist()] == [[0, 1, 1]] * 2


def test_saving_never_folds_a_stateless_load_into_its_id(compile_plugin):
    ops = bridge.load_op_library(compile_plugin(HERE / "builds.c", '-DDOMAIN="fold"', "-DBUILD=1"))
    load = traced(lambda: ops.load())
    assert ops.read(load()) == 11 and load() == load()
    assert ops.read(traced(lambda: load() + 0)()) == 11
    dataset = tf.data.Dataset.range(2).map(lambda x: x + ops.read(load() + x * 0))
    assert list(dataset) == [11, 12]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        fed = tf.compat.v1.placeholder(tf.int64, [])
        assert session.run(ops.read(fed), {fed: session.run(load())}) == 11


def test_saving_cannot_be_misled_by_a_plugin_that_comes_late(compile_plugin, tmp_path):
    flags = '-DDOMAIN="late"', "-DBUILD=1"
    owner = bridge.load_op_library(compile_plugin(HERE / "builds.c", *flags))
    assert traced(lambda: owner.read(owner.load()))() == 11
    source = tmp_path / "changer.c"
    source.write_text((HERE / "builds.c").read_text().replace("Peek(handle: ", "Peek(handle: mut "))
    changer = bridge.load_op_library(compile_plugin(source, *flags, "-DUSER"))
    with pytest.raises(ophost.Error, match="changes a late.Number, which an earlier tf.function"):
        traced(lambda: changer.peek(owner.load()))()
