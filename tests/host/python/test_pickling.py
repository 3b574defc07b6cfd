"""Sessions that go to another process, which has none of the original files."""

import pickle
import shutil

import numpy as np
import ophost
import pytest
from ophost.ray import Predictor

FEEDS = {"states": np.array([2, 2], "int32"), "phones": np.array(["T", "B"])}


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def lexicon(root, tmp_path):
    return shutil.copytree(root / "plugins" / "fst" / "example", tmp_path / "lexicon")


def words(pickled):
    with pickle.loads(pickled) as session:
        return session.run(FEEDS)["words"].tolist()


def test_another_process_needs_neither_the_plugin_nor_the_files(
    lexicon, probe_path, text_model, run_python, tmp_path
):
    plugin = shutil.copy(probe_path, lexicon / "private.so")
    answer = text_model("g () => (int64 y) { x = probe.Answer() y = Neg(x) }", "", "probe")
    with (
        ophost.Session(answer, plugins=[plugin], host=ophost.Host()) as first,
        ophost.Session(lexicon / "step.onnxtxt") as second,
    ):
        (tmp_path / "pickled").write_bytes(pickle.dumps((first, second, FEEDS)))
    shutil.rmtree(lexicon)
    output = run_python("""
        import pathlib, pickle
        first, second, feeds = pickle.loads(pathlib.Path("pickled").read_bytes())
        print(first.run()["y"], *second.run(feeds)["words"])
    """)
    assert output == "-42 cat cab\n"


def test_absolute_paths_and_paths_in_functions_travel_and_can_travel_on(
    lexicon, text_model, tmp_path
):
    model = text_model(
        f"""g (int32[N] states, string[N] phones) => (string[N] words) {{
            fst = local.Open<name = "{lexicon}/lexicon.txt">()
            labels = fst.OpenFstSymbolsToLabels(fst, phones)
            next, costs, outputs = fst.OpenFstTransition(fst, states, labels)
            words = fst.OpenFstLabelsToSymbols(fst, outputs)
        }}
        <domain: "local", opset_import: ["fst": 1]>
        Open <name> () => (fst) {{
            fst = fst.OpenFstLoad<filename: string = @name, isymbols = "../lexicon/phones.txt",
                                  osymbols = "words.txt">()
        }}""",
        "fst",
        "local",
    )
    with ophost.Session(model, folder=lexicon) as session:
        pickled = pickle.dumps(session)
    shutil.rmtree(lexicon)
    with pickle.loads(pickled) as copy:
        again = pickle.dumps(copy)
    shutil.rmtree(tmp_path / "cache")
    assert words(again) == ["cat", "cab"]


def test_a_graph_takes_its_handles_and_current_parameters(lexicon):
    host = ophost.Host()
    fst = host.load_op_library("fst")
    handle = fst.open_fst_load(
        filename=lexicon / "lexicon.txt",
        isymbols=lexicon / "phones.txt",
        osymbols=lexicon / "words.txt",
    )
    scale = ophost.Parameter(np.float32(1), host=host)
    costs = fst.open_fst_transition(handle, ophost.input("states", "int32", [1]), [4])[1]
    with ophost.Session({"cost": costs * scale}) as session:
        scale.assign(np.float32(10))
        pickled = pickle.dumps(session)
    shutil.rmtree(lexicon)
    with pickle.loads(pickled) as copy:
        assert copy.run({"states": [2]})["cost"].tolist() == [5]


def test_options_travel(text_model):
    model = text_model("g (int64[1] n) => (float[N] y) { y = ConstantOfShape(n) }", "")
    copy = pickle.loads(pickle.dumps(ophost.Session(model, memory_limit=10000)))
    with pytest.raises(ophost.Error, match="memory limit is 10000"):
        copy.run({"n": [10000]})


def test_a_file_past_the_limit_must_be_on_shared_storage(lexicon):
    small = [lexicon / "phones.txt", lexicon / "words.txt"]
    limit = sum(path.stat().st_size for path in small)
    with ophost.Session(lexicon / "step.onnxtxt", pickle_limit=limit) as session:
        pickled = pickle.dumps(session)
    for path in small:
        path.unlink()
    assert words(pickled) == ["cat", "cab"]
    (lexicon / "lexicon.txt").unlink()
    with pytest.raises(ophost.Error, match=f"needs {lexicon}/lexicon.txt, .* shared storage"):
        pickle.loads(pickled)


def test_a_damaged_cache_is_mended_and_an_unusable_one_is_named(lexicon, tmp_path, monkeypatch):
    with ophost.Session(lexicon / "step.onnxtxt") as session:
        pickled = pickle.dumps(session)
    assert words(pickled) == ["cat", "cab"]
    next((tmp_path / "cache").rglob("words.txt")).write_text("<eps> 0\n")
    assert words(pickled) == ["cat", "cab"]
    monkeypatch.setenv("XDG_CACHE_HOME", str(lexicon / "words.txt"))
    with pytest.raises(ophost.Error, match="set XDG_CACHE_HOME"):
        pickle.loads(pickled)


def test_what_cannot_be_pickled_says_why(lexicon):
    with ophost.Session(lexicon / "step.onnxtxt") as session:
        (lexicon / "words.txt").write_text("<eps> 0\n")
        with pytest.raises(ophost.Error, match=r"words\.txt has changed since it was opened"):
            pickle.dumps(session)
        (lexicon / "words.txt").unlink()
        with pytest.raises(ophost.Error, match=r"cannot read .*words\.txt"):
            pickle.dumps(session)
    with pytest.raises(ophost.Error, match="closed"):
        pickle.dumps(session)

    same = ophost.op("Same(x: float32[N]) -> (y: float32[N])")(lambda x: x)
    with pytest.raises(ophost.Error, match="the Python op"):
        pickle.dumps(ophost.Session(same(ophost.input("x", "float32", ["N"]))))


def test_a_predictor_makes_no_column_of_a_handle(lexicon):
    handle = ophost.load_op_library("fst").open_fst_load.node(
        filename=lexicon / "lexicon.txt",
        isymbols=lexicon / "phones.txt",
        osymbols=lexicon / "words.txt",
    )
    with ophost.Session({"handle": handle, "y": -ophost.input("x", "int64")}) as session:
        assert list(Predictor(session)({"x": [1]})) == ["x", "y"]


def test_copies_of_a_predictor_share_one_session(lexicon):
    with ophost.Session(lexicon / "step.onnxtxt") as session:
        pickled = pickle.dumps(Predictor(session, columns={"phones": "phone"}))
        with pytest.raises(ophost.Error, match='no input "phone"'):
            Predictor(session, columns={"phone": "phones"})
    first, second = pickle.loads(pickled), pickle.loads(pickled)
    batch = second({"states": FEEDS["states"], "phone": FEEDS["phones"]})
    assert list(batch) == ["states", "phone", "next", "costs", "words"]
    assert batch["words"].tolist() == ["cat", "cab"]
    assert first.session is second.session
    assert len(first.session.host.ledger()) == 1
    with pytest.raises(ophost.Error, match='no column "phone" .did you mean "phones"'):
        first(FEEDS)
    first.session.close()
