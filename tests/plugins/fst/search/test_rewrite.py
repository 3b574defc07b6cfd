"""OpenFstRewrite against OpenFst's tools and kaldifst, and on worked examples."""

from importlib.resources import files

import numpy as np
import pytest

from .graphs import Fst, outputs_of, random_graph, refusal, shortest_paths


def acceptor(text):
    arcs = [(i, i + 1, byte, byte, 0) for i, byte in enumerate(text.encode())]
    return Fst(arcs, {len(arcs): 0})


def rewritten(fst, graph, texts, **attributes):
    results, costs = fst.open_fst_rewrite(graph, texts, **attributes)
    return list(zip(results.tolist(), costs.tolist(), strict=True))


@pytest.mark.parametrize("seed", range(5))
def test_a_random_transducer_gives_openfsts_shortest_path(fst, load, openfst, write, seed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, list("abé".encode()), list(b"xyz"), arcs=70 + 100 * (seed % 2))
    texts = ["", "abc", *("".join(rng.choice(list("abé"), size)) for size in (3, 40))]
    for text, got in zip(texts, rewritten(fst, load(graph), texts), strict=True):
        paths = shortest_paths(openfst, write, acceptor(text), graph) or [(np.inf, [])]
        expected = bytes(outputs_of(paths[0][1])).decode(), pytest.approx(paths[0][0], abs=1e-3)
        assert got == expected


def test_a_text_with_no_whole_path_gives_nothing(fst, load):
    graph = load("0 1 97 120\n1 2 98 121 1\n1 1 0 0\n2 0.5\n")
    none = ("", np.inf)
    texts = ["ab", "a", "abb", "", "a\0b"]
    assert rewritten(fst, graph, texts) == [("xy", 1.5), none, none, none, none]
    assert rewritten(fst, graph, np.array([], object)) == []


def test_a_long_text_keeps_all_its_output(fst, load):
    graph = load("0 0 97 98 1\n0 1 97 99\n1 0 97 100 3\n0\n")
    assert rewritten(fst, graph, ["a" * 50_000]) == [("b" * 50_000, 50_000)]


def test_labels_can_be_characters_or_symbols(fst, load):
    graph = load(f"0 0 {ord('三')} {ord('3')}\n0 0 {ord('é')} {ord('😀')} 1\n0\n")
    assert rewritten(fst, graph, ["三é三"], token_type="utf8") == [("3😀3", 1)]
    graph = load(
        "0 1 twenty <eps>\n1 0 one 21 1\n0 0 one 1\n0\n",
        isymbols=["one", "twenty"],
        osymbols=["1", "21"],
    )
    texts = [" twenty \t one one\n", "one two"]
    assert rewritten(fst, graph, texts, token_type="symbol") == [("21 1", 1), ("", np.inf)]


@pytest.mark.parametrize(
    ("graph", "text", "token_type", "message"),
    [
        ("0 1 97 0\n1 1 0 98 -1\n1\n", "a", "byte", "cycle of input epsilons with a negative cost"),
        ("0 0 97 256\n0\n", "a", "byte", "texts[1] has the label 256, which is no byte"),
        ("0 0 97 55296\n0\n", "a", "utf8", "no Unicode character"),
        ("0 0 97 1114112\n0\n", "a", "utf8", "no Unicode character"),
        ("0\n", b"\xe4\xb8", "utf8", "texts[1] is not UTF-8"),
        ("0\n", "a", "symbol", '"isymbols"'),
        ("0\n", "a", "bytes", '"token_type" is "bytes"'),
    ],
)
def test_what_cannot_be_rewritten_is_named(fst, load, graph, text, token_type, message):
    assert message in refusal(
        fst.open_fst_rewrite, load(graph), [text[:0], text], token_type=token_type
    )


WRITTEN = {
    "en": ["It costs $12.50 at 7:45 on March 3, 2021.", "2/3 of 10 km is 67%", "call 555-0134"],
    "zh": ["火车在7:45出发，票价是12.5元。", "2021年3月3日有3200人跑了10km", "2/3比67%少"],
    "ja": ["7:45に12.5円です。", "2021年3月3日に10km走った", "2/3と67%"],
}
SPOKEN = {
    "en": ["it costs twelve dollars fifty", "march third twenty twenty one", "two point five kg"],
    "zh": ["火车在七点四十五分出发", "二零二一年三月三日有三千二百人", "百分之六十七"],
    "ja": ["七時四十五分に出発", "三千二百人", "六十七パーセント"],
}


@pytest.mark.full
def test_wetexts_grammars_give_kaldifsts_text_or_an_equal_cost(fst):
    import kaldifst

    def cheapest(grammar, text, result=None):
        paths = kaldifst.compose(kaldifst.make_linear_acceptor(list(text.encode())), grammar)
        if result is not None:
            paths = kaldifst.compose(paths, kaldifst.make_linear_acceptor(list(result.encode())))
        return kaldifst.get_linear_symbol_sequence(kaldifst.shortest_path(paths))[3].value

    def check(path, texts):
        peer = kaldifst.TextNormalizer(str(path))
        ours = rewritten(fst, fst.open_fst_load(filename=str(path)), texts)
        for text, (result, cost) in zip(texts, ours, strict=True):
            if result != peer(text):
                grammar = kaldifst.StdVectorFst.read(str(path))
                assert cheapest(grammar, text, result) == pytest.approx(cheapest(grammar, text))
                assert cost == pytest.approx(cheapest(grammar, text), abs=1e-3)
        assert any(cost < np.inf for _, cost in ours), path
        return [result for result, _ in ours]

    folder = files("wetext") / "fsts"
    for name, texts in [("tn", WRITTEN), ("itn", SPOKEN)]:
        for language, sentences in texts.items():
            tagged = check(folder / language / name / "tagger.fst", sentences)
            check(folder / language / name / "verbalizer.fst", tagged)
    for path in folder.glob("*.fst"):
        check(path, ["呃，這是１２３！", *WRITTEN["en"]])
