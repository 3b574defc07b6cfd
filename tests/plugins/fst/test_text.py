"""AT&T text: it means what it means to fstcompile, however it was saved."""

import re

import pytest

FILES = {
    "filename": "5 3 a x 0.1\n3 9 𝄞 <eps> -2e-3\n5 9 é y\n9 1.5\n5 5 a y Infinity\n3\n9 2.5\n",
    "isymbols": "<eps> 0\na 4\né 2\n𝄞 70000\n",
    "osymbols": "<eps> 0\nx 1\ny 2\nx 3\n",
}
SAVED_AS = {
    "clean": lambda text: text.encode(),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "aligned columns": lambda text: text.replace(" ", " \t ").replace("\n", "  \n ").encode(),
    "crlf and bom": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n\t\n")).encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "joined files": lambda text: text.replace("\n", "\n\ufeff").encode(),
    "dos end of file": lambda text: text.encode() + b"\x1a",
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
}


@pytest.fixture
def write(tmp_path):
    """Writes a file for each attribute, and returns the attributes."""

    def write_files(files, save=str.encode):
        for name, text in files.items():
            (tmp_path / name).write_bytes(save(text))
        return {name: tmp_path / name for name in files}

    return write_files


def compile_like(openfst, load):
    flags = [f"--{name}={value}" for name, value in load.items() if name != "filename"]
    return openfst("fstcompile", *flags, load["filename"])


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it(openfst, assert_same_fst, write, form):
    expected = compile_like(openfst, write(FILES))
    assert assert_same_fst(write(FILES, SAVED_AS[form]), expected) == 4


def test_utf16_symbols_become_utf8(run_ops, write):
    got = run_ops(
        write(FILES, SAVED_AS["utf-16"]),
        "labels = fst.OpenFstSymbolsToLabels(handle, symbols)",
        ["int32[3] labels"],
        symbols=["𝄞", "é", "a"],
    )
    assert got["labels"].tolist() == [70000, 2, 4]


@pytest.mark.parametrize(
    ("files", "flags"),
    [
        ({"filename": "4 2 7 1.5\n2 4 8\n2\n"}, {"acceptor": 1}),
        ({"filename": "4 2 7 1\n2 4 8 8\n2\n"}, {"keep_state_numbering": 1}),
        ({"filename": "b a 7 1\na b 8 8\na 2\n", "ssymbols": "a 0\nb 1\n"}, {}),
        ({"filename": "0 1 a 3\n1 0 b 4\n1\n", "isymbols": "a 1\nb 2\n"}, {}),
    ],
)
def test_attributes_are_the_flags_of_fstcompile(openfst, assert_same_fst, write, files, flags):
    load = write(files) | flags
    assert assert_same_fst(load, compile_like(openfst, load)) == 2


@pytest.mark.parametrize(
    ("files", "flags", "message"),
    [
        ({"filename": "\n0 1 2\n"}, {}, r"filename:2: .*3 fields.*set acceptor=1"),
        ({"filename": "0 1 2 3 4\n"}, {"acceptor": 1}, r"filename:1: .*set acceptor=0"),
        ({"filename": "0 1 2 3 4 5\n"}, {}, r"filename:1: .*found 6 fields"),
        ({"filename": "0\r\n0 1 a 1\r\n"}, {}, r'filename:2: the input label "a".*"isymbols"'),
        ({"filename": "0 1 1 -4\n"}, {}, r'the output label "-4" is not a whole number'),
        ({"filename": "0 2147483648 1 1\n"}, {}, r'the state "2147483648"'),
        ({"filename": "0 1 1 1 0,5\n"}, {}, r'the weight "0,5" is not a number'),
        ({"filename": "0 nan\n"}, {}, r'the weight "nan"'),
        ({"filename": "2000000000\n"}, {"keep_state_numbering": 1}, r"too large for a file"),
        ({"filename": "0\n" + "1" * 2**21}, {}, r"filename:2: the line is longer than the limit"),
        ({"filename": " \n"}, {}, r"filename is empty"),
        (FILES | {"osymbols": "x 1\n"}, {}, r'filename:2: the output label "<eps>" is not in'),
        (FILES | {"isymbols": "a 1\nb\n"}, {}, r"isymbols:2: .*found 1 field"),
        (FILES | {"isymbols": "1 a\n"}, {}, r'isymbols:1: the label "a"'),
        (FILES | {"isymbols": ""}, {}, r"isymbols is empty"),
    ],
)
def test_a_mistake_is_named_with_its_line(load_error, write, files, flags, message):
    assert re.search(message, load_error(**write(files), **flags))
