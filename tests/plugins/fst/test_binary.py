"""Binary files: each type that OpenFst writes reads as fstprint reads it; the rest is refused."""

import lzma
import os
import random
import struct

import pytest

ARC_TYPES = ["standard", "log", "log64"]
# Each type, and what it needs of an FST.
TYPES = {
    "vector": set(),
    "const": set(),
    "compact_acceptor": {"acceptor"},
    "compact_unweighted": {"unweighted"},
    "compact_unweighted_acceptor": {"acceptor", "unweighted"},
    "compact_string": {"acceptor", "unweighted", "string"},
    "compact_weighted_string": {"acceptor", "string"},
}
PUBLIC_FILES = {
    "openfst_a0_empty.fst": 0,
    "openfst_compact2.fst": 5050,
    "openfst_const1.fst": 5050,
    "openfst_const2.fst": 5050,
    "openfst_lattice.fst": 2128,
    "openfst_m12_log64.fst": 3,
    "openfst_mediumlexicon.fst": 2032,
    "openfst_serialize.fst": 4612,
    "openfst_vector1.fst": 5050,
    "opengrm_ofst5_log_opt.fst": 67,
    "rustfst_012_hcl.fst": 942,
    "wetext_zh_itn_verbalizer.fst": 7172,
}
SMALL = "0 1 7 8 0.5\n1 2\n"
STATE_COUNT_OFFSET = 50  # in a vector file with standard arcs


def random_text(needs, fan_outs=(3, 1, 0, 4, 5, 2, 40, 9, 0), labels=range(30)):
    """An unsorted FST with epsilons and repeated labels, as far as `needs` allows; and its arcs."""
    generator = random.Random(1)

    def weight():
        return 0 if "unweighted" in needs else generator.randrange(-64, 64) / 8

    fan_outs = [1] * 6 + [0] if "string" in needs else fan_outs
    lines = []
    for state, fan_out in enumerate(fan_outs):
        for _ in range(fan_out):
            label = generator.choice(labels)
            output = label if "acceptor" in needs else generator.randrange(1000)
            target = state + 1 if "string" in needs else generator.randrange(len(fan_outs))
            lines.append(f"{state} {target} {label} {output} {weight()}\n")
        if not fan_out or ("string" not in needs and state % 2):
            lines.append(f"{state} {weight()}\n")
    return "".join(lines), sum(fan_outs)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "machine"


@pytest.mark.parametrize("name", PUBLIC_FILES)
def test_every_arc_of_a_public_file(data_dir, assert_same_fst, name):
    file = data_dir / "fst" / name
    assert assert_same_fst({"filename": file}, file.read_bytes()) == PUBLIC_FILES[name]


@pytest.mark.parametrize("aligned", ["false", "true"])
@pytest.mark.parametrize("arc_type", ARC_TYPES)
@pytest.mark.parametrize("fst_type", TYPES)
def test_each_type_that_fstconvert_writes(
    openfst, assert_same_fst, path, fst_type, arc_type, aligned
):
    text, arc_count = random_text(TYPES[fst_type])
    vector = openfst("fstcompile", f"--arc_type={arc_type}", data=text)
    openfst(
        "fstconvert", f"--fst_type={fst_type}", f"--fst_align={aligned}", "-", path, data=vector
    )
    assert fst_type.encode() in path.read_bytes()
    assert assert_same_fst({"filename": path}, vector) == arc_count


@pytest.mark.parametrize("arc_type", ["standard", "log64"])
@pytest.mark.parametrize("bits", [8, 16, 64])
@pytest.mark.parametrize("fst_type", ["const{}", "compact{}_acceptor"])
def test_narrow_and_wide_indices(openfst, assert_same_fst, path, fst_type, bits, arc_type):
    text, arc_count = random_text({"acceptor"})
    vector = openfst("fstcompile", f"--arc_type={arc_type}", data=text)
    flag = f"--fst_type={fst_type.format(bits)}"
    openfst("fstconvert", flag, "-", path, data=vector, preload="libfstconst.so libfstcompact.so")
    assert assert_same_fst({"filename": path}, vector) == arc_count


@pytest.mark.parametrize("fst_type", TYPES)
def test_an_fst_with_no_states(openfst, assert_same_fst, path, fst_type):
    empty = openfst("fstcompile")
    openfst("fstconvert", f"--fst_type={fst_type}", "-", path, data=empty)
    assert assert_same_fst({"filename": path}, empty) == 0


def backoff_text(order):
    """A backoff model as OpenGrm lays one out, with a state for each history."""
    generator = random.Random(order)
    grams = set()
    for _ in range(150):
        words = (0, *generator.choices(range(1, 30), k=6))  # 0 stands for the sentence's start
        grams |= {words[i : i + n] for i in range(7) for n in range(1, order + 1)}
    states = {
        gram: i for i, gram in enumerate([(0,), (), *sorted(grams - {(0,)})]) if len(gram) < order
    }
    lines = []
    for history, state in states.items():
        arcs = [(states[history[1:]], 0)] if history else []
        for gram in (history + (word,) for word in range(1, 30)):
            if gram in grams:
                arcs.append((states[gram[-(order - 1) :]], gram[-1]))
        lines += [
            f"{state} {to} {word} {word} {generator.randrange(-8, 64) / 8}" for to, word in arcs
        ]
        if generator.random() < 0.3:
            lines.append(f"{state} {generator.randrange(64) / 8}")
    return "\n".join(lines)


@pytest.mark.parametrize("arc_type", ["standard", "log"])
@pytest.mark.parametrize("order", [2, 3, 5])
def test_the_ngram_type(openfst, assert_same_fst, path, order, arc_type):
    text = backoff_text(order)
    vector = openfst("fstcompile", f"--arc_type={arc_type}", data=text)
    openfst("fstconvert", "--fst_type=ngram", "-", path, data=vector)
    arc_count = sum(len(line.split()) == 5 for line in text.splitlines())
    assert assert_same_fst({"filename": path}, path.read_bytes()) == arc_count


@pytest.mark.parametrize("aligned", ["false", "true"])
@pytest.mark.parametrize("fst_type", ["arc_lookahead", "ilabel_lookahead", "olabel_lookahead"])
def test_the_lookahead_types(openfst, assert_same_fst, path, fst_type, aligned):
    text, arc_count = random_text(set(), labels=range(1, 30))
    flags = [f"--fst_type={fst_type}", f"--fst_align={aligned}"]
    openfst("fstconvert", *flags, "-", path, data=openfst("fstcompile", data=text))
    assert assert_same_fst({"filename": path}, path.read_bytes()) == arc_count


def test_large_states_with_labels_of_any_size(openfst, assert_same_fst, path):
    labels = random.Random(2).sample(range(-(2**31), 2**31 - 1), 6000)
    text, arc_count = random_text(set(), [9000, 33, 700, 0], labels)
    path.write_bytes(openfst("fstcompile", "--allow_negative_labels", data=text))
    assert assert_same_fst({"filename": path}, path.read_bytes()) == arc_count


def test_a_vector_file_whose_writer_could_not_count_the_states(openfst, assert_same_fst, path):
    data = bytearray(openfst("fstcompile", data=SMALL))
    assert struct.unpack_from("<q", data, STATE_COUNT_OFFSET) == (2,)
    struct.pack_into("<q", data, STATE_COUNT_OFFSET, -1)
    path.write_bytes(data)
    assert assert_same_fst({"filename": path}, data) == 1


def test_embedded_symbols_and_files_that_replace_them(openfst, run_ops, path, tmp_path):
    (tmp_path / "old").write_text("<eps> 0\ncafé 7\n")
    (tmp_path / "new").write_text("<eps> 0\ntea 7\n")
    flags = [f"--{side}symbols={tmp_path / 'old'}" for side in "io"]
    flags += ["--keep_isymbols", "--keep_osymbols", "--fst_type=const", "--fst_align"]
    openfst("fstcompile", *flags, "-", path, data="0 1 café <eps>\n1\n")
    got = run_ops(
        {"filename": path, "isymbols": "new"},
        """labels = fst.OpenFstSymbolsToLabels(handle, symbols)
        names = fst.OpenFstLabelsToSymbols(handle, labels)""",
        ["int32[1,2] labels", "string[1,2] names"],
        symbols=[["tea", "café"]],
    )
    assert got["labels"].tolist() == [[7, -1]]
    assert got["names"].tolist() == [["café", ""]]


def test_another_type_is_refused_with_a_command_that_works(
    openfst, load_error, assert_same_fst, path, tmp_path
):
    vector = openfst("fstcompile", data=SMALL)
    openfst("fstconvert", "--fst_type=edit", "-", tmp_path / "IN.fst", data=vector)
    message = load_error(filename="IN.fst")
    assert 'type "edit"' in message
    command = [tmp_path / word if ".fst" in word else word for word in message.split()[-4:]]
    openfst(*command)
    assert assert_same_fst({"filename": "OUT.fst"}, vector) == 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"standard", b"lattice4", '"lattice4" arcs'),
        (b"standard\2", b"standard\7", "version 7 of the vector format"),
        (struct.pack("<qq", 0, 2), struct.pack("<qq", 2, 2), "starts at state 2, but has 2"),
        (struct.pack("<qq", 0, 2), struct.pack("<qq", 0, 2**60), "truncated or damaged"),
        (struct.pack("<qi", 1, 7), struct.pack("<qi", 2**62, 7), "inside the arcs"),
        (struct.pack("<fi", 0.5, 1), struct.pack("<fi", 0.5, 2), "from state 0 to state 2"),
        (struct.pack("<ii", 7, 8), struct.pack("<ii", -1, 8), "input label -1"),
    ],
)
def test_a_wrong_field_is_named(openfst, load_error, path, old, new, cause):
    data = openfst("fstcompile", data=SMALL)
    assert data.count(old) == 1
    path.write_bytes(data.replace(old, new))
    assert cause in load_error(filename=path)


def test_files_of_other_kinds_are_named(openfst, load_error, path, tmp_path):
    path.write_bytes(openfst("fstcompile", data=SMALL))
    (tmp_path / "packed").write_bytes(lzma.compress(path.read_bytes()))
    (tmp_path / "kenlm").write_bytes(b"mmap lm http://kheafield.com/code format version 5\n\0")
    (tmp_path / "noise").write_bytes(bytes(range(256)))
    os.mkfifo(tmp_path / "pipe")
    assert "packed is compressed; unpack it with unxz" in load_error(filename="packed")
    assert "packed is compressed" in load_error(filename=path, isymbols="packed")
    assert "load the ARPA file" in load_error(filename="kenlm")
    (tmp_path / "half").write_bytes("0 1 2 3".encode("utf-16")[:-1])
    assert "half starts as UTF-16, but is not valid" in load_error(filename="half")
    assert "noise is not an FST" in load_error(filename="noise")
    assert "not a regular file" in load_error(filename="pipe")
    assert "is a folder" in load_error(filename=tmp_path)
    assert "absent: No such file" in load_error(filename="absent")
    assert '"filename" is empty' in load_error(filename="")
    assert "expected a symbol table" in load_error(filename=path, isymbols=path)
