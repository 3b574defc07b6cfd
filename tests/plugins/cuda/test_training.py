"""Training on devices gives the CPU's weights, with only the batch going up and the loss down."""

import copy
import gc
import pickle

import numpy as np
import ophost
import pytest
from numpy.testing import assert_allclose
from ophost.layers import (
    LSTM,
    Dense,
    Embedding,
    Fold,
    Recurrence,
    Sequential,
    Trainer,
    cross_entropy,
    set_seed,
    squared_error,
)

from .networks import (
    NETWORKS,
    WIDTH,
    assert_same_weights,
    assert_trains_alike,
    batch_of,
    build,
    uneven,
)
from .traffic import so_far, traffic_of, warm_traffic_of

TWO_DEVICES = ("mock:0", "mock:1", "mock:1")


@pytest.mark.parametrize("name", NETWORKS)
def test_the_weights_are_the_cpus(counted, name):
    assert_trains_alike(*build(name, counted, TWO_DEVICES), *build(name, counted))


@pytest.mark.parametrize("devices", [("mock:2",) * 3, TWO_DEVICES], ids=["one", "two"])
@pytest.mark.parametrize("name", NETWORKS)
def test_only_the_batch_goes_up_and_only_the_loss_comes_down(counted, name, devices):
    model, trainer = build(name, counted, devices)
    used = len({layer.device for layer in model})
    for batch in map(batch_of, (1, 5)):
        traffic = warm_traffic_of(counted, lambda batch=batch: trainer.step(*batch))
        assert (traffic.uploads, traffic.uploaded_bytes) == (2, sum(x.nbytes for x in batch))
        assert (traffic.downloads, traffic.downloaded_bytes) == (1, 4)
        assert traffic.waits == used + 1  # the end of the run on each device, and the loss
        assert traffic.allocations == 0


@pytest.mark.parametrize("name", ["Linear, LSTM, Linear", "both ways"])
def test_a_loop_follows_a_cell_that_alone_was_placed(counted, name):
    model, trainer = build(name, counted)
    for layer in model:
        loops = [each for each in layer.layers() if isinstance(each, Recurrence)]
        for each in [loop.cell for loop in loops] or [layer]:
            each.to_device("mock:1")
    assert_trains_alike(model, trainer, *build(name, counted))
    traffic = warm_traffic_of(counted, lambda: trainer.step(*batch_of(5)))
    assert (traffic.uploads, traffic.downloads, traffic.downloaded_bytes) == (2, 1, 4)


def test_only_one_value_and_its_gradient_pass_between_two_devices(counted):
    trainer = build("Linear, LSTM, Linear", counted, TWO_DEVICES)[1]
    assert warm_traffic_of(counted, lambda: trainer.step(*batch_of(5))).device_copies == 2


@pytest.mark.parametrize("name", NETWORKS)
def test_uneven_sequences_add_only_their_indices(counted, name):
    trainer = build(name, counted, ("mock:2",) * 3)[1]
    seen = []
    for batch in (uneven(batch_of(2)), uneven(batch_of(5))):
        traffic = warm_traffic_of(counted, lambda batch=batch: trainer.step(*batch))
        assert (traffic.downloads, traffic.downloaded_bytes, traffic.waits) == (1, 4, 2)
        seen.append(traffic.uploads)
    # A cell that is a Scan chooses the rows of each of its states in each step, and back again.
    states = {"LSTM >> f": 2, "backwards": 2, "function": 1}.get(name, 0)
    assert seen[1] - seen[0] == 3 * 2 * states


def test_a_classifier_of_words_trains_on_a_device(counted):
    words, labels = np.array([[1, 4, 1], [0, 1, 4]]), np.array([2, 0])
    models = []
    for device in ("cpu", "mock:1"):
        set_seed(0)
        models.append(Sequential([Embedding(5, 3), Fold(LSTM(3)), Dense(3)]).to_device(device))
        trainer = Trainer(models[-1], cross_entropy, learning_rate=1)
        traffic = warm_traffic_of(counted, lambda trainer=trainer: trainer.step(words, labels))
    assert (traffic.downloads, traffic.downloaded_bytes, traffic.waits) == (1, 4, 2)
    assert traffic.uploaded_bytes == 3 * (words.nbytes + labels.nbytes)  # and sorted, to go back
    assert_same_weights(*models)


# ---- Reading what was trained ----


def trained(counted):
    pairs = [build("Linear, LSTM, Linear", counted, devices) for devices in (TWO_DEVICES, ())]
    for _, trainer in pairs:
        trainer.step(*batch_of(2))
    return *pairs[0], *pairs[1]


def test_a_parameter_comes_down_once_for_each_value_that_is_read(counted):
    model, trainer, _, _ = trained(counted)
    weight = model[0].weight
    for _ in range(2):
        traffic = traffic_of(counted, lambda: [weight.value for _ in range(3)])
        assert (traffic.downloads, traffic.downloaded_bytes) == (1, weight.value.nbytes)
        assert traffic_of(counted, lambda: trainer.step(*batch_of(2))).uploads == 2
    assert traffic_of(counted, lambda: model(batch_of(2)[0])).uploads == 1


def test_files_copies_and_other_sessions_have_the_current_weights(counted, tmp_path):
    model, trainer, on_cpu, cpu_trainer = trained(counted)
    x, weight = batch_of(2)[0], model[0].weight
    given = ophost.input("x", "float32", [None, None, WIDTH])
    with ophost.on_device("cpu"):
        from_packed = given @ weight
    product = {"y": given @ weight, "z": from_packed, "w": weight}
    others = [ophost.Session(product, device=name) for name in ("cpu", "mock:0", "mock:2")]
    for seed in (1, 2):
        trainer.step(*batch_of(2, seed)), cpu_trainer.step(*batch_of(2, seed))
        for session in others:
            y, z, w = session.run({"x": x}).values()
            assert_allclose(w, on_cpu[0].weight.value, 1e-4, 1e-6)
            assert_allclose([y, z], [x @ w] * 2, 1e-4, 1e-6)
    model.save(tmp_path / "m.onnx", x)
    assert_allclose(ophost.Session(tmp_path / "m.onnx").run({"x": x})["y"], on_cpu(x), 1e-4, 1e-6)
    assert_same_weights(copy.deepcopy(model), on_cpu)
    assert_same_weights(pickle.loads(pickle.dumps(model)), on_cpu)


def test_training_goes_on_after_an_assignment_and_after_a_move(counted):
    model, trainer, on_cpu, cpu_trainer = trained(counted)
    for each in (model, on_cpu):
        each[2].bias = np.ones(WIDTH, "float32")
    for device in ("mock:1", "mock:2", "cpu"):
        trainer.step(*batch_of(2)), cpu_trainer.step(*batch_of(2))
        model.to_device(device)
    assert traffic_of(counted, lambda: trainer.step(*batch_of(2))).with_host == (0, 0, 0)
    cpu_trainer.step(*batch_of(2))
    assert_same_weights(model, on_cpu)


def test_a_step_that_fails_changes_no_weight(counted):
    model, trainer, on_cpu, _ = trained(counted)
    counted.limit_allocations(so_far(counted).allocations)
    with pytest.raises(ophost.Error, match="out of memory"):
        trainer.step(*(np.tile(each, (1, 4000, 1)) for each in batch_of(2)))
    counted.limit_allocations(-1)
    assert_same_weights(model, on_cpu)


def test_an_optimizer_of_ones_own_keeps_its_state_on_the_device(counted):
    weight, velocity = ophost.Parameter([1.0, 2.0], "float32"), ophost.Parameter([0, 0], "float32")
    faster = velocity * 0.5 + ophost.grad(weight * weight, weight)
    outputs = {"weight": weight - faster * 0.25, "velocity": faster}
    session = ophost.Session(outputs, device="mock:1", keep_on_device=True)

    def step():
        results = session.run({})
        weight.assign(results["weight"]), velocity.assign(results["velocity"])

    step()
    assert traffic_of(counted, step)[:4] == (0, 0, 0, 0)
    assert (weight.value.tolist(), velocity.value.tolist()) == ([0, 0], [2, 4])


def test_a_subclass_that_changes_the_gradients_steps_by_those(counted):
    class Frozen(Trainer):
        def gradients(self, *batch, lengths=None):
            loss, gradients = super().gradients(*batch, lengths=lengths)
            return loss, {parameter: 0 * each for parameter, each in gradients.items()}

    model, _, on_cpu, _ = trained(counted)
    Frozen(model, squared_error).step(*batch_of(2))
    assert_same_weights(model, on_cpu)


def test_weights_outlive_the_plugin_of_their_device(mock_plugin, tmp_path):
    host, (x, target) = ophost.Host(), batch_of(2)
    layer, on_cpu = (Dense(WIDTH, WIDTH, seed=0, host=each) for each in (host, None))
    for turn in range(2):
        # The second has devices of the same names, which know nothing of the first one's memory.
        path = tmp_path / f"{turn}.so"
        path.write_bytes(mock_plugin.read_bytes())
        library = host.load_op_library(path)
        for each in (layer.to_device("mock:1"), on_cpu):
            Trainer(each, squared_error, learning_rate=1).step(x, target)
        gc.collect()
        library.unload()
    assert_same_weights(layer, on_cpu)
