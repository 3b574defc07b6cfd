"""ARPA models: sentences cost what the format defines, and what KenLM says."""

import gzip
import math
import random
import re

import numpy as np
import pytest

pytestmark = pytest.mark.parametrize("isolation", ["in process"], indirect=True)

SMALL = """\\data\\
ngram 1=5
ngram 2=3

\\1-grams:
-99\t<s>\t-0.5
-1\t</s>
-0.5\ta\t0.25
-0.75\tb
-2\té\t-1

\\2-grams:
-0.25\t<s> a
-0.125\ta b
-1.5\tb </s>

\\end\\
"""
# The sum of the logarithms, read off the model above.
SMALL_SCORES = {
    "a b": -0.25 - 0.125 - 1.5,
    "a a é": -0.25 + 0.25 - 0.5 + 0.25 - 2 - 1 - 1,
    "": -1.5,
}
WALK = """labels = fst.OpenFstSymbolsToLabels(handle, words)
    zero = Constant<value = int32 {0}>()
    padded = Max(labels, zero)
    start = fst.OpenFstStart(handle)
    shape = Shape<start = 1>(words)
    starts = Expand(start, shape)
    last, costs = Scan<num_scan_inputs = 1, body = step (s, label) => (next, cost) {
        next, cost = fst.OpenFstTransition<backoff_label = 0>(handle, s, label)
    }>(starts, padded)
    ends = fst.OpenFstFinal<backoff_label = 0>(handle, last)
    plain_ends = fst.OpenFstFinal(handle, last)"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.lm"


@pytest.fixture
def score(run_ops):
    """For each sentence, the base 10 logarithm of each word's probability and of its end."""

    def run(sentences, **load):
        width = max(map(len, sentences))
        words = np.array([[*sentence, *[""] * (width - len(sentence))] for sentence in sentences]).T
        outputs = ["float[T,N] costs", "float[N] ends", "float[N] plain_ends"]
        got = run_ops(load, WALK, outputs, words=words)
        assert got["ends"].tolist() == got["plain_ends"].tolist()
        return [
            np.append(got["costs"][: len(sentence), i], got["ends"][i]) / -math.log(10)
            for i, sentence in enumerate(sentences)
        ]

    return run


@pytest.fixture
def assert_small(score):
    def check(**load):
        scores = score([sentence.split() for sentence in SMALL_SCORES], **load)
        assert list(map(sum, scores)) == pytest.approx(list(SMALL_SCORES.values()))

    return check


def random_model(order, seed, keeps_contexts):
    """{words: (probability, backoff or None)}, pruned at random, and sentences that visit it."""
    generator = random.Random(seed)
    words = [f"{'w' * (i // 2)}{i % 2}" for i in range(40)]
    weights = [1 / (1 + i) ** 1.5 for i in range(len(words))]
    sentences = [generator.choices(words, weights, k=generator.randrange(14)) for _ in range(400)]
    grams = {(word,) for word in [*words, "<s>", "</s>", "<unk>"]}
    for sentence in sentences[:300]:
        marked = ("<s>", *sentence, "</s>")
        for start in range(len(marked)):
            gram = marked[start : start + generator.randint(1, order)]
            grams.update(
                gram[:end] for end in range(1 if keeps_contexts else len(gram), len(gram) + 1)
            )

    def numbers(gram):
        backoff = generator.choice([None, 0, generator.uniform(-2, 0), generator.uniform(0, 1)])
        has_backoff = len(gram) < order and gram[-1] != "</s>"
        return generator.uniform(-9, -6), backoff if has_backoff else None

    shuffled = generator.sample(sorted(grams), len(grams))
    return {gram: numbers(gram) for gram in shuffled}, sentences


def arpa_text(model, order):
    sections = [[gram for gram in model if len(gram) == n] for n in range(1, order + 1)]
    lines = ["\\data\\", *(f"ngram {n}={len(grams)}" for n, grams in enumerate(sections, 1))]
    for n, grams in enumerate(sections, 1):
        lines += ["", f"\\{n}-grams:"]
        for gram in grams:
            probability, backoff = model[gram]
            column = "" if backoff is None else f"\t{backoff:.7g}"
            lines.append(f"{probability:.7f}\t{' '.join(gram)}{column}")
    return "\n".join([*lines, "", "\\end\\", ""])


def defined_scores(model, order, sentence):
    def probability(gram):
        if gram in model:
            return model[gram][0]
        return (model.get(gram[:-1], (0, 0))[1] or 0) + probability(gram[1:])

    marked = ("<s>", *sentence, "</s>")
    return [probability(marked[max(0, end - order) : end]) for end in range(2, len(marked) + 1)]


def test_a_worked_example(assert_small, path):
    path.write_text(SMALL)
    assert_small(filename=path)


@pytest.mark.parametrize("order", [1, 2, 3, 5, 9, 20])
def test_any_order_with_contexts_and_suffixes_pruned(score, path, order):
    model, sentences = random_model(order, order, keeps_contexts=False)
    path.write_text(arpa_text(model, order))
    for sentence, got in zip(sentences, score(sentences, filename=path), strict=True):
        assert got == pytest.approx(defined_scores(model, order, sentence), abs=1e-4)


def assert_as_kenlm(score, path, sentences):
    import kenlm

    peer = kenlm.Model(str(path))
    for sentence, got in zip(sentences, score(sentences, filename=path), strict=True):
        expected = [scores[0] for scores in peer.full_scores(" ".join(sentence))]
        assert got == pytest.approx(expected, abs=1e-4)


@pytest.mark.full
@pytest.mark.parametrize("order", [2, 3, 4, 6])
def test_as_kenlm_with_positive_backoffs_missing_columns_and_pruned_suffixes(score, path, order):
    model, sentences = random_model(order, 7, keeps_contexts=True)
    assert order == 2 or any(gram[1:] not in model for gram in model if len(gram) > 1)
    # KenLM puts pruned suffixes back, in the room that its tables have to spare.
    model |= {(f"x{i}",) * n: (-9, None) for i in range(2000) for n in range(1, order + 1)}
    path.write_text(arpa_text(model, order))
    assert_as_kenlm(score, path, sentences)


@pytest.mark.full
def test_a_public_model_as_kenlm(score, data_dir, path):
    packed = (data_dir / "speech/lm.arpa.gz").read_bytes()
    path.write_bytes(gzip.decompress(packed))
    lines = (data_dir / "speech/transcripts.txt").read_text().splitlines()
    assert_as_kenlm(score, path, [line.split()[1:] for line in lines])


SAVED_AS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip in two parts": lambda text: b"".join(
        map(gzip.compress, (text[:40].encode(), text[40:].encode()))
    ),
    "gzipped utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "crlf and bom": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "spaces, no blank lines": lambda text: (
        text.replace("\t", "  ").replace("\n\n", "\n").strip().encode()
    ),
    "preamble": lambda text: (
        "Made by a toolkit\nBeginning of data mark: \\data\\\nngram 1=nr\n" + text
    ).encode(),
    "padded counts": lambda text: text.replace("ngram ", "ngram  ").replace("=", "=    ").encode(),
    "exponents": lambda text: (
        text.replace("-0.125", "-1.25e-01").replace("\t0.25", "\t+.25").encode()
    ),
    "an empty order": lambda text: (
        text.replace("2=3", "2=3\nngram 3=0").replace("\\end", "\\3-grams:\n\\end").encode()
    ),
    "marks inside": lambda text: (
        text.replace("2=3", "2=5").replace("\\end", "-1 <s> <s>\n-1 </s> a\n\\end").encode()
    ),
    "repeats": lambda text: (
        text.replace("1=5", "1=6")
        .replace("2=3", "2=5")
        .replace("\\2-", "-7 a -7\n\\2-")
        .replace("\\end", "-7 a b\n-7 b </s>\n\\end")
        .encode()
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_model_as_people_save_it(assert_small, path, form):
    path.write_bytes(SAVED_AS[form](SMALL))
    assert_small(filename=path)


def test_it_is_an_acceptor_with_no_arcs_for_the_sentence_marks(run_ops, path):
    path.write_bytes(SAVED_AS["repeats"](SMALL))
    got = run_ops(
        {"filename": path},
        """parent, labels, next, costs, outputs = fst.OpenFstStateArcs(handle, states)
        names = fst.OpenFstLabelsToSymbols(handle, outputs)""",
        ["int32[M] parent", "string[M] names"],
        states=[0, 1, 2],
    )
    assert got["parent"].tolist() == [0, 0, 0, 1, 1, 2, 2]
    assert got["names"].tolist() == ["a", "b", "é", "<eps>", "a", "<eps>", "b"]


@pytest.mark.parametrize("attribute", ["isymbols", "osymbols"])
def test_a_symbol_file_gives_the_labels_and_leaves_other_words_out(
    run_ops, score, path, tmp_path, attribute
):
    path.write_text(SMALL)
    (tmp_path / "words").write_text("<eps> 0\nb 7\nc 8\na 9\n")
    load = {"filename": path, attribute: "words"}
    assert sum(score([["a", "b"]], **load)[0]) == pytest.approx(SMALL_SCORES["a b"])
    nodes = "a, labels, b, c, d = fst.OpenFstStateArcs(handle, states)"
    assert run_ops(load, nodes, ["int32[M] labels"], states=[0])["labels"].tolist() == [7, 9]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ngram 1=5\nngram 2=3", "", r':4: expected "ngram 1=COUNT"'),
        ("2=3", "3=3", r':3: expected "ngram 2=COUNT"'),
        ("2=3", "2=99999999999", r"with a count from 0 to 2147483647"),
        ("2=3", "2=2000000000", r'"ngram 2=2000000000", but that section has 3'),
        ("1=5", "1=4", r'"ngram 1=4", but that section has 5'),
        ("\\2-grams", "\\3-grams", r':12: expected "\\2-grams:"'),
        ("-0.125", "-0,125", r':14: the probability "-0,125" is not'),
        ("-0.125", "nan", r'the probability "nan"'),
        ("\t0.25", "\tinf", r':8: the backoff "inf"'),
        ("a b", "a", r":14: expected a probability, 2 words .* found 2 fields"),
        ("a b", "a c", r':14: the word "c" is not among the 1-grams'),
        ("a b", "a " + "c" * 13, r':14: the word "c{13}" is not among'),
        ("é", "<eps>", r'the word "<eps>" has the label 0'),
        ("\\end\\\n", "\\end\\\n\\data\\\n", r':18: expected nothing after "\\end\\"'),
        ("\\end\\\n", "", r"is truncated"),
    ],
)
def test_a_mistake_is_named(load_error, path, old, new, message):
    path.write_text(SMALL.replace(old, new))
    assert re.search(message, load_error(filename=path))


def test_a_symbol_file_of_other_words_is_refused(load_error, path, tmp_path):
    path.write_text(SMALL)
    (tmp_path / "words").write_text("<eps> 0\nA 1\nB 2\n")
    assert "no words that are in the symbol file" in load_error(filename=path, isymbols="words")
