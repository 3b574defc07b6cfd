"""The vocabulary example reads word lists as people save them. docs/tutorial.md uses it whole."""

import gzip
import json
import shutil

import pytest


@pytest.fixture(scope="module")
def plugin(compile_plugin, root):
    return compile_plugin(root / "sdk/examples/vocab/vocab.c")


@pytest.fixture
def look_up(cli, root, plugin, tmp_path):
    def run(word_list, **options):
        model = shutil.copy(root / "sdk/examples/vocab/vocab.onnxtxt", tmp_path)
        (tmp_path / "words.txt").write_bytes(word_list)
        words = 'words=["the", "cat", "café", "dog", ""]'
        return cli("run", model, "-p", plugin, "-i", words, "--json", **options)

    return run


@pytest.mark.parametrize(
    "text",
    [
        "the\ncat\ncafé\n",
        "the\ncat\ncafé",
        "the\r\ncat\r\ncafé\r\n",
        "the\rcat\rcafé\r",
        "\ufeffthe\ncat\ncafé\n",
        " the \ncat\t\ncafé\n\n \n",
    ],
)
def test_each_way_to_save_a_list_gives_the_same_ids(look_up, text):
    assert json.loads(look_up(text.encode()).stdout)["ids"]["data"] == [0, 1, 2, -1, -1]


@pytest.mark.parametrize(
    ("word_list", "message"),
    [
        (b"", "words.txt has no words"),
        (b"the\n\ncat\n", "words.txt:2: the line is empty"),
        (b"the 120\ncat 7\n", "words.txt:1: the line has several words"),
        (b"the\ncat\nthe\n", '"the" is on lines 1 and 3'),
        (gzip.compress(b"cat\n", mtime=0), "words.txt is gzipped"),
        ("café\n".encode("cp1252"), "is not UTF-8"),
        ("cat\n".encode("utf-16"), "is not UTF-8"),
        ("cat\n".encode("utf-16-le"), "is not UTF-8"),
    ],
)
def test_a_list_whose_ids_would_be_a_guess_is_refused(look_up, word_list, message):
    assert message in look_up(word_list, status=1).stderr
