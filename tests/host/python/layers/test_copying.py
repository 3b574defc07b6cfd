"""Deep copies and pickles of layers, and of the symbols and ops in them."""

import copy
import functools
import pickle

import numpy as np
import ophost
import pytest
from ophost import layers
from ophost.layers import LSTM, Dense, Recurrence, Sequential, Trainer, squared_error


@pytest.fixture(params=["deepcopy", "pickle"])
def duplicate(request):
    return copy.deepcopy if request.param == "deepcopy" else lambda x: pickle.loads(pickle.dumps(x))


def test_a_copy_gives_the_same_results_and_trains_by_itself(duplicate, c_halve, sequences, close):
    f = c_halve(ophost.placeholder() * ophost.Parameter(3, "float32"))
    tied = Dense(3)
    model = Sequential([tied, f, tied(ophost.placeholder()), Recurrence(f >> LSTM(2)), f])
    expected = model(sequences)
    twin = duplicate(model)
    close(twin(sequences), expected, 0)
    assert list(twin.named_parameters()) == list(model.named_parameters())

    targets = [np.ones_like(y) for y in expected]
    Trainer(twin, squared_error, learning_rate=1).step(sequences, targets)
    close(model(sequences), expected, 0)
    assert not np.allclose(twin(sequences)[0], expected[0])
    Trainer(model, squared_error, learning_rate=1).step(sequences, targets)
    close(twin(sequences), model(sequences), 0)


def test_a_copy_of_an_unused_layer_draws_the_same_values(duplicate, normal, close):
    model, x = layers.Convolution(2, 3) >> Recurrence(LSTM(2)), normal(2, 3, 5)
    close(duplicate(model)(x), model(x), 0)


def test_a_copy_and_its_original_work_in_one_graph(duplicate):
    weight = ophost.Parameter([1, 2], "float32")
    y = weight * 2
    other_weight, other_y = duplicate((weight, y))
    other_weight.assign([5, 6])
    with ophost.Session(other_y - y) as session:
        assert session.run()["output"].tolist() == [8, 8]
        assert [v.tolist() for v in session.run(fetch=[y, other_y]).values()] == [[2, 4], [10, 12]]


def test_a_long_function_keeps_its_placeholders_and_attributes(duplicate, std):
    first, second = ophost.placeholder("int64"), ophost.placeholder("int64")
    one = std.constant_of_shape(std.shape(second), value=np.array([1]))
    f = functools.reduce(lambda y, _: y + one, range(400), second) - first
    assert duplicate(layers.Function(f))([1], [20]).tolist() == [419]


def test_a_graph_with_a_tensor_of_strings_is_copied(duplicate, std):
    graph = ophost.Graph(std.constant.node(value=np.array(["a", "b"])))
    assert ophost.Session(duplicate(graph)).run()["output"].tolist() == ["a", "b"]


def test_a_layer_of_another_host_is_copied(duplicate, normal, close):
    model, x = Dense(3, 2, host=ophost.Host(threads=1)) >> Dense(2), normal(2, 3)
    expected = model(x)
    close(duplicate(model)(x), expected, 0)


@pytest.mark.parametrize(
    "source",
    [
        "f = lambda x: dense(x)",
        "f = (lambda inner: lambda x: inner(x))(dense)",
        "f = lambda x, inner=dense, scale=2: inner(x)",
        "f = lambda x, *, inner=dense: inner(x)",
        "several = [dense]; f = lambda x: several[0](x)",
        "named = {'a': (dense,)}; f = lambda x: named['a'][0](x)",
        "helper = lambda x: dense(x) if x is not None else f(x); f = lambda x: helper(x)",
    ],
)
def test_a_function_that_would_keep_the_original_s_parameters_is_refused(duplicate, source):
    module = {"dense": Dense(3, 2)}
    exec(source, module)
    model = Sequential([module["f"]])
    assert set(model.parameters()) == set(module["dense"].parameters())
    with pytest.raises(ophost.Error, match=r"holds <lambda> .* make that function a Module"):
        duplicate(model)


@pytest.mark.parametrize(
    ("loss", "target"), [(layers.squared_error, [[1.0, 0.0]]), (layers.cross_entropy, [1])]
)
def test_a_loss_is_no_part_of_the_trainer_or_model_that_holds_it(duplicate, normal, loss, target):
    assert len(layers.Function(loss).layers()) == 1
    trainer, x = layers.Trainer(Dense(3, 2), loss, learning_rate=0.1), normal(1, 3)
    trainer.step(x, target)
    twin = duplicate(trainer)
    losses = [twin.step(x, target) for _ in range(2)]
    assert losses == [trainer.step(x, target) for _ in range(2)]
    assert losses[1] < losses[0]


def test_a_local_python_op_is_copied_but_not_pickled(python_halve):
    model = Sequential([python_halve])
    assert copy.deepcopy(model)([2.0]) == [1]
    with pytest.raises(ophost.Error, match="python.Halve; define it .* at the top level"):
        pickle.dumps(model)


def test_a_pickle_loads_in_a_process_that_has_made_fewer_nodes(run_python, tmp_path, halve_path):
    (tmp_path / "parts.py").write_text("""import ophost

@ophost.op("Triple(x: T[*S]) -> (y: T[*S])")
def triple(x):
    return x * 3

class Shift(ophost.layers.Module):
    def __init__(self):
        self.offset = ophost.Parameter(1, "float32")

    def __call__(self, x):
        return x + self.offset
""")
    save = """
        import ophost, parts, pickle, sys
        for _ in range(1000): ophost.placeholder()
        halve = ophost.load_op_library(sys.argv[1]).halve
        f = -parts.Shift()(parts.triple(halve(ophost.placeholder())))
        with open("f.pkl", "wb") as file: pickle.dump(f, file)
    """
    load = """
        import pickle
        with open("f.pkl", "rb") as file: print((pickle.load(file) * 10)([2.0]))
    """
    run_python(save, halve_path)
    assert run_python(load) == "[-40.]\n"


def test_copies_of_one_function_take_arguments_in_the_order_of_copying(duplicate):
    f = ophost.placeholder() * 2
    for _ in range(40):
        first, second = duplicate(f), duplicate(f)
        difference = second - first
        for each in (difference, duplicate(difference)):
            assert each(np.float32([5]), np.float32([1])) == [-8]
