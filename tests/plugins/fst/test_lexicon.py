"""A lexicon in text becomes a prefix tree that reads each spelling, and nothing else."""

import random
import re

import pytest

pytestmark = pytest.mark.parametrize("isolation", ["in process"], indirect=True)

TOKENS = "<eps> 0\nA 1\nB 2\nC 3\n| 4\n1 5\n"


@pytest.fixture
def write(tmp_path):
    def write_files(lexicon, isymbols=TOKENS, **others):
        files = {"filename": lexicon, "isymbols": isymbols, **others}
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        return {name: tmp_path / name for name in files}

    return write_files


@pytest.fixture
def read_back(run_ops):
    """The lines of the lexicon that the graph spells, and its number of states."""

    def read(load):
        got = run_ops(
            load,
            """count = fst.OpenFstStateCount(handle)
            zero = Constant<value = int32 {0}>()
            one = Constant<value = int32 {1}>()
            states = Range(zero, count, one)
            source, inputs, next, costs, outputs = fst.OpenFstStateArcs(handle, states)
            tokens = fst.OpenFstLabelsToSymbols<table = "input">(handle, inputs)
            words = fst.OpenFstLabelsToSymbols(handle, outputs)
            finals = fst.OpenFstFinal(handle, states)
            start = fst.OpenFstStart(handle)""",
            ["int32[M] source", "string[M] tokens", "int32[M] next", "string[M] words"]
            + ["float[M] costs", "float[N] finals", "int32 start"],
        )
        assert got["start"] == 0 and not got["costs"].any()
        assert got["finals"].tolist() == [0] + [float("inf")] * (len(got["finals"]) - 1)
        prefixes, lines = {0: ""}, []
        arcs = zip(
            *(got[name].tolist() for name in ("source", "tokens", "next", "words")), strict=True
        )
        for source, token, target, word in arcs:
            if target:
                assert word == "<eps>" and target not in prefixes
                prefixes[target] = f"{prefixes[source]} {token}"
            else:
                lines.append(f"{word}{prefixes[source]} {token}")
        return sorted(lines), len(got["finals"])

    return read


def test_homophones_prefixes_variants_and_repeated_lines(write, read_back):
    generator = random.Random(3)
    lines = [
        " ".join(
            [f"w{generator.randrange(60)}", *generator.choices("ABC", k=generator.randint(1, 5))]
        )
        for _ in range(400)
    ]
    assert len(set(lines)) < len(lines)
    prefixes = {tuple(line.split()[1:end]) for line in lines for end in range(1, len(line.split()))}
    assert read_back(write("\n".join(lines))) == (sorted(set(lines)), len(prefixes))


def test_a_list_of_tokens_numbers_them_by_line(write, run_ops):
    got = run_ops(
        write("CAB\tC A B |\r\n", "<pad>\r\n|\r\n \r\nA\r\nB\r\nC"),
        "labels = fst.OpenFstSymbolsToLabels(handle, tokens)",
        ["int32[3] labels"],
        tokens=["<pad>", "|", "C"],
    )
    assert got["labels"].tolist() == [1, 2, 6]


def test_sphinx_variants_are_one_word(write, read_back):
    assert read_back(write("a A\na(2) B\n(2) C\nb() C\n"))[0] == ["(2) C", "a A", "a B", "b() C"]


def test_osymbols_gives_the_labels(write, run_ops):
    load = write("x A\ny B\n", osymbols="<eps> 0\ny 5\nx 8\n")
    nodes = "a, b, c, d, outputs = fst.OpenFstStateArcs(handle, states)"
    assert run_ops(load, nodes, ["int32[M] outputs"], states=[0])["outputs"].tolist() == [8, 5]


def test_a_first_word_that_is_a_number(write, load_error, read_back):
    assert read_back(write("1 A B |"))[0] == ["1 A B |"]
    line = "1 1 |"
    assert "if this is a lexicon, set lexicon=1" in load_error(**write(line))
    assert read_back(write(line) | {"lexicon": 1})[0] == [line]


@pytest.mark.parametrize(
    ("lexicon", "others", "message"),
    [
        ("a A\nb B X\n", {}, r'filename:2: the token "X" .* "b" is not in .*"isymbols"'),
        ("a A\nb\n", {}, r'filename:2: .*"b" has no tokens'),
        ("a <eps>\n", {}, r"has the label 0"),
        ("a A\n", {"osymbols": "b 1\n"}, r'the word "a" is not in the symbol file "osymbols"'),
        ("a A\n", {"isymbols": "A\nB 2\n"}, r"isymbols:2: expected one symbol"),
    ],
)
def test_a_mistake_is_named_with_its_line(write, load_error, lexicon, others, message):
    assert re.search(message, load_error(**write(lexicon, **others)))


def test_a_lexicon_needs_its_tokens(write, load_error):
    assert 'give its tokens as "isymbols"' in load_error(filename=write("a A\n")["filename"])
