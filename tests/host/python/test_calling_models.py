"""ophost.Model: a model from a file as a part of another."""

import pickle
import shutil

import numpy as np
import onnx
import onnxruntime
import ophost
import pytest

AFFINE = b"""<ir_version: 10, opset_import: ["": 21]>
affine (float[N, 2] x, float[2] bias) => (float[N, 2] y, float total)
    <float[2, 2] weights = {1, 2, 3, 4}, float[2] bias = {10, 20}> {
    product = MatMul(x, weights)
    y = Add(product, bias)
    total = ReduceSum<keepdims = 0>(y)
}"""
X = np.array([[1, 0], [0, 1]], np.float32)


@pytest.fixture
def x():
    return ophost.input("x", "float32", ["B", 2])


def results(model, **feeds):
    with ophost.Session(model) as session:
        return [value.tolist() for value in session.run(feeds).values()]


def test_calls_share_one_function_that_other_runtimes_can_run(x):
    affine = ophost.Model(AFFINE)
    y, total = affine(affine(x)[0][:1])
    assert y.type.element == "float32" and total.shape == ()
    graph = ophost.Graph({"y": y, "total": total + 1})
    expected = [[[11 + 22 * 3 + 10, 22 + 22 * 4 + 20]], 218]
    data = graph.serialize()
    assert results(graph, x=X) == results(data, x=X) == expected
    saved = onnx.load_from_string(data)
    onnx.checker.check_model(saved, full_check=True)
    assert len(saved.functions) == 1
    assert [v.tolist() for v in onnxruntime.InferenceSession(data).run(None, {"x": X})] == expected


def test_on_arrays_it_runs_at_once():
    y, total = ophost.Model(AFFINE)([[1, 1]], bias=[0, 0.5])
    assert (y.tolist(), total) == ([[4, 6.5]], 10.5)


def test_a_default_may_be_replaced_in_all_calls_of_a_saved_model_or_in_none(x):
    affine = ophost.Model(AFFINE)
    kept, replaced = affine(x)[1], affine(x, [0, 0])[1]
    assert results(ophost.Graph(replaced).serialize(), x=X) == [10]
    assert results([kept, replaced], x=X) == [70, 10]
    with pytest.raises(ophost.Error, match='either all calls of "model" must pass "bias", or none'):
        ophost.Graph([kept, replaced]).serialize()


def test_it_keeps_its_own_opset(std):
    """Before opset 13, Softmax took all the axes from the second on."""
    old = ophost.Model(b'<ir_version: 7, opset_import: ["": 11]> g (x) => (y) { y = Softmax(x) }')
    x = ophost.input("x", "float32", [1, 2, 2])
    graph = ophost.Graph([old(x), std.softmax(x)])
    got = results(graph.serialize(), x=np.zeros((1, 2, 2), np.float32))
    assert np.ravel(got).tolist() == [0.25] * 4 + [0.5] * 4


def test_it_works_in_bodies_gradients_pickles_and_other_called_models(x):
    affine = ophost.Model(AFFINE)
    totals = ophost.map_fn(lambda row: affine(row[None])[1], x)
    graph = ophost.Graph([totals, ophost.grad(affine(x)[1], x)])
    expected = [[33, 37], [[3, 7], [3, 7]]]
    assert results(pickle.loads(pickle.dumps(graph)), x=X) == expected
    session = pickle.loads(pickle.dumps(ophost.Session(graph)))
    assert [value.tolist() for value in session.run({"x": X}).values()] == expected
    outer = ophost.Model(ophost.Graph(totals).serialize())
    assert results(ophost.Graph([outer(x), ophost.Model(AFFINE)(x)[1]]).serialize(), x=X) == [
        [33, 37],
        70,
    ]


def test_its_files_are_found_from_its_own_folder(root, tmp_path):
    folder = shutil.copytree(root / "plugins/fst/example", tmp_path / "first")
    phones = ophost.input("phones", "string", [1])
    word = ophost.Model(folder / "step.onnxtxt")([2], phones)[2]
    graph = ophost.Graph(word)
    assert results(graph, phones=["T"]) == [["cat"]]
    (tmp_path / "loop.txt").write_text("0 0 1 1\n")
    handle = ophost.load_op_library("fst").open_fst_load(filename=tmp_path / "loop.txt")
    start = ophost.load_op_library("fst").open_fst_start.node(handle)
    for outputs in (word, [word, start]):
        copy = pickle.loads(pickle.dumps(ophost.Session(outputs)))
        assert copy.run({"phones": ["B"]})["output"] == "cab"
    graph.save(folder / "outer.onnx")
    assert results(folder / "outer.onnx", phones=["T"]) == [["cat"]]
    with pytest.raises(ophost.ArgumentError, match="save this one in the same folder"):
        graph.save(tmp_path / "outer.onnx")
    other = ophost.Model(shutil.copytree(folder, tmp_path / "second") / "step.onnxtxt")
    with pytest.raises(ophost.ArgumentError, match=r"means both .*first.* and .*second"):
        ophost.Session([word, other([2], phones)[2]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, x: model(), 'needs the input "x"'),
        (lambda model, x: model(x, x, x), "given 3 inputs; it takes x, bias"),
        (lambda model, x: model(x, x=x), 'given "x" twice'),
        (lambda model, x: model(x, bais=x), 'no input "bais".*bias'),
        (lambda model, x: model(x[0]), r'"x" is float32\[2\], but must be float32\[N, 2\]'),
        (lambda model, x: model(x > 0), r'"x" is bool'),
    ],
)
def test_a_wrong_call_is_reported_at_once(x, call, message):
    with pytest.raises(ophost.ArgumentError, match=message):
        call(ophost.Model(AFFINE), x)
