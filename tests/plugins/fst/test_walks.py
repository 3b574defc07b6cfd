"""Whole walks in a Scan, against OpenFst's matchers: a real lexicon, and backoff models."""

import random
import subprocess
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest

DICTIONARY = Path("/usr/share/pocketsphinx/model/en-us/cmudict-en-us.dict")
RECORD = np.dtype([("states", "i4"), ("outputs", "i4"), ("scores", "f4"), ("finals", "f4")])
WALK = """last, states, outputs, scores, finals = Scan<num_scan_inputs = 1, body =
    step (int32[N] state, int32[N] label)
        => (int32[N] next, int32[N] next, int32[N] output, float[N] score, float[N] final) {{
        next, score, output = fst.OpenFstTransition<backoff_label = {0}>(handle, state, label)
        final = fst.OpenFstFinal<backoff_label = {0}>(handle, next)
    }}>(first, labels)"""


@pytest.fixture(scope="session")
def oracle(tmp_path_factory):
    """What PhiMatcher gives at each step of each row of labels."""
    if not Path("/usr/include/fst/matcher.h").exists():
        pytest.skip("OpenFst's headers are missing; install libfst-dev")
    program = tmp_path_factory.mktemp("oracle") / "oracle"
    source = Path(__file__).with_name("oracle.cc")
    subprocess.run(["c++", "-std=c++17", source, "-o", program, "-lfst", "-ldl"], check=True)

    def walk(path, backoff_label, labels):
        command = [program, path, str(backoff_label), str(labels.shape[1])]
        records = subprocess.check_output(command, input=labels.astype(np.int32).tobytes())
        return np.frombuffer(records, RECORD).reshape(labels.shape)

    return walk


@pytest.fixture
def assert_same_walks(oracle, run_ops):
    """Walks all sequences at once, padded with 0, and returns the steps of each."""

    def check(path, backoff_label, sequences, threads=1):
        labels = np.zeros((len(sequences), max(map(len, sequences))), np.int32)
        for row, sequence in zip(labels, sequences, strict=True):
            row[: len(sequence)] = sequence
        load = {"filename": path}
        start = run_ops(load, "start = fst.OpenFstStart(handle)", ["int32 start"])["start"]
        got = run_ops(
            load,
            WALK.format(backoff_label),
            ["int32[T,N] states", "int32[T,N] outputs", "float[T,N] scores", "float[T,N] finals"],
            threads=threads,
            first=np.full(len(labels), start),
            labels=labels.T,
        )
        expected = oracle(path, backoff_label, labels)
        for name in RECORD.names:
            assert np.array_equal(got[name].T, expected[name]), name
        return expected

    return check


@pytest.mark.parametrize("isolation", ["isolated"], indirect=True)  # once, for its slow oracle
def test_the_cmu_dictionary_word_by_word(openfst, assert_same_walks, tmp_path):
    if not DICTIONARY.exists():
        pytest.skip("the CMU dictionary is missing; install pocketsphinx-en-us")
    entries = [line.split() for line in DICTIONARY.read_text().splitlines()]
    phones, children, homophones = {"<eps>": 0}, {}, Counter()
    lines, sequences = [], []
    for word, *pronunciation in entries:
        # As in Kaldi's lexicons, a last symbol tells homophones apart. Its arc gives the word.
        homophones[tuple(pronunciation)] += 1
        symbols = [*pronunciation, f"#{homophones[tuple(pronunciation)]}"]
        state = 0
        for symbol in symbols:
            if (state, symbol) not in children:
                children[state, symbol] = len(children) + 1
                output = word if symbol[0] == "#" else "<eps>"
                lines.append(f"{state} {len(children)} {symbol} {output} {len(lines) % 97 / 7}\n")
            state = children[state, symbol]
        lines.append(f"{state} {len(word) / 3}\n")
        sequences.append([phones.setdefault(symbol, len(phones)) for symbol in symbols])
    words = ["<eps>", *(entry[0] for entry in entries)]
    flags = []
    for flag, names in (("isymbols", phones), ("osymbols", words)):
        (tmp_path / flag).write_text("".join(f"{name} {i}\n" for i, name in enumerate(names)))
        flags += [f"--{flag}={tmp_path / flag}", f"--keep_{flag}"]
    path = tmp_path / "lexicon.fst"
    openfst("fstarcsort", "-", path, data=openfst("fstcompile", *flags, data="".join(lines)))

    backwards = [sequence[-2::-1] for sequence in sequences[::50]]
    steps = assert_same_walks(path, -1, sequences + backwards, threads=2)
    assert len(entries) > 130_000
    assert steps["outputs"][: len(entries)].max(axis=1).tolist() == list(range(1, len(words)))
    assert np.isfinite(steps["finals"][: len(entries), -1]).all()
    assert (steps["states"][len(entries) :, -1] == -1).any()


VOCABULARY = range(1, 41)


def trigram_text(backoff_label, has_self_loop, is_acceptor):
    """A backoff model with one state for each history. It does not have the word 40."""
    generator = random.Random(3)
    known = VOCABULARY[:-1]
    histories = [(1,), (), *((word,) for word in known[1:])]
    histories += generator.sample(list(product(known, known)), 300)
    states = {history: state for state, history in enumerate(histories)}
    lines = []

    def add(state, target, label):
        output = label if is_acceptor else label + 100
        lines.append(f"{state} {target} {label} {output} {generator.uniform(-1, 9)}\n")

    for history, state in states.items():
        for word in generator.sample(known, generator.randrange(1, 15)) if history else known:
            add(state, states.get((*history[-1:], word), states[(word,)]), word)
        if history or has_self_loop:
            add(state, states[history[1:]], backoff_label)
        if generator.random() < 0.3 if history else not has_self_loop:
            lines.append(f"{state} {generator.uniform(0, 9)}\n")
    return "".join(lines)


@pytest.mark.parametrize("is_acceptor", [True, False])
@pytest.mark.parametrize("has_self_loop", [False, True])
@pytest.mark.parametrize("backoff_label", [0, 50])
def test_sentences_under_a_backoff_model(
    openfst, assert_same_walks, tmp_path, backoff_label, has_self_loop, is_acceptor
):
    path = tmp_path / "model.fst"
    text = trigram_text(backoff_label, has_self_loop, is_acceptor)
    openfst("fstarcsort", "-", path, data=openfst("fstcompile", data=text))
    generator = random.Random(4)
    sentences = [generator.choices(VOCABULARY, k=generator.randrange(12)) for _ in range(500)]
    steps = assert_same_walks(path, backoff_label, sentences)
    reaches_the_end = [has_self_loop or 40 not in sentence for sentence in sentences]
    assert (steps["states"][:, -1] >= 0).tolist() == reaches_the_end


def test_sentences_under_a_public_backoff_model(data_dir, assert_same_walks):
    sentences = np.random.default_rng(5).integers(1, 2305, (2000, 10))
    steps = assert_same_walks(data_dir / "fst" / "openfst_serialize.fst", 0, sentences)
    assert np.isfinite(steps["scores"].sum(axis=1) + steps["finals"][:, -1]).mean() > 0.9


@pytest.mark.parametrize("has_self_loop", [False, True])
@pytest.mark.parametrize("backoff_label", [-1, 0, 50])
def test_each_column_of_scores_is_a_transition(run_ops, tmp_path, backoff_label, has_self_loop):
    (tmp_path / "model").write_text(trigram_text(max(backoff_label, 0), has_self_loop, True))
    rows = np.arange(-1, 340).repeat(12)  # enough for two threads
    attributes = f"backoff_label = {backoff_label}, miss_score = 99.0"
    got = run_ops(
        {"filename": "model"},
        f"""all = fst.OpenFstScores<num_labels = 45, {attributes}>(handle, rows)
        few = fst.OpenFstScores<num_labels = 7, {attributes}>(handle, rows)
        next, each = fst.OpenFstTransition<{attributes}>(handle, states, labels)""",
        ["float[R,45] all", "float[R,7] few", "float[N] each"],
        threads=2,
        rows=rows,
        states=rows.repeat(45),
        labels=np.tile(np.arange(45), len(rows)),
    )
    assert np.array_equal(got["all"], got["each"].reshape(-1, 45))
    assert np.array_equal(got["few"], got["all"][:, :7])
