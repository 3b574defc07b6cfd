"""Gzipped files and archives hold the same FSTs as plain files do."""

import gzip
import random
import zlib

import pytest

pytestmark = pytest.mark.parametrize("isolation", ["in process"], indirect=True)

TEXTS = {"first": "0 1 7 8 0.5\n1 2\n", "second": "0 0 1 2\n0 1 3 4 1.5\n1\n"}


@pytest.fixture
def machines(openfst, tmp_path):
    """Two files of different types, named for their keys; and their contents."""
    for (name, text), fst_type in zip(TEXTS.items(), ["const", "vector"], strict=True):
        openfst("fstcompile", f"--fst_type={fst_type}", "-", tmp_path / name, data=text)
    return {name: (tmp_path / name).read_bytes() for name in TEXTS}


@pytest.fixture(params=["sttable", "stlist"])
def archive(request, openfst, machines, tmp_path):
    def create(*names):
        files = [tmp_path / name for name in (*names, "archive")]
        openfst("farcreate", f"--far_type={request.param}", *files)
        return files[-1]

    return create


@pytest.mark.parametrize("save", [bytes, gzip.compress])
def test_a_key_chooses_an_entry(archive, machines, assert_same_fst, save):
    path = archive(*machines)
    path.write_bytes(save(path.read_bytes()))
    counts = [assert_same_fst({"filename": path, "key": key}, machines[key]) for key in machines]
    assert counts == [1, 2]


def test_the_only_entry_needs_no_key(archive, machines, assert_same_fst):
    assert assert_same_fst({"filename": archive("second")}, machines["second"]) == 2


def test_a_missing_or_wrong_key_lists_the_keys(archive, machines, load_error):
    path = archive(*machines)
    assert 'of 2 FSTs; set "key" to one of "first", "second"' in load_error(filename=path)
    assert 'key "firs"; it has "first", "second"' in load_error(filename=path, key="firs")
    assert 'not an archive of FSTs, so leave "key" out' in load_error(filename="first", key="first")


def test_the_keys_of_a_large_archive_are_listed_as_advised(
    openfst, archive, machines, load_error, tmp_path
):
    names = [f"rule{i:02}" for i in range(20)]
    for name in names:
        (tmp_path / name).write_bytes(machines["first"])
    path = archive(*names)
    assert '"rule07" and more, which farinfo --list_fsts lists' in load_error(filename=path)
    assert b"rule19" in openfst("farinfo", "--list_fsts", path)


@pytest.mark.parametrize("fst_type", ["text", "vector", "const"])
def test_a_gzipped_fst_of_many_windows(openfst, assert_same_fst, tmp_path, fst_type):
    generator = random.Random(1)
    text = "".join(f"{i // 9} {generator.randrange(1000)} {i} 7 0.5\r\n" for i in range(9000))
    plain = text.replace("\r", "")
    binary = openfst("fstcompile", f"--fst_type={fst_type.replace('text', 'const')}", data=plain)
    (tmp_path / "packed").write_bytes(
        gzip.compress(text.encode() if fst_type == "text" else binary)
    )
    assert assert_same_fst({"filename": "packed"}, binary) == 9000


def test_a_gzipped_symbol_file(openfst, assert_same_fst, tmp_path):
    (tmp_path / "text").write_text("0 1 a 8\n1\n")
    (tmp_path / "symbols").write_bytes(gzip.compress(b"a 7\n"))
    expected = openfst("fstcompile", data="0 1 7 8\n1\n")
    assert assert_same_fst({"filename": "text", "isymbols": "symbols"}, expected) == 1


def test_a_wrong_checksum_is_refused(machines, load_error, tmp_path):
    for contents in (machines["first"], TEXTS["first"].encode()):
        data = bytearray(gzip.compress(contents))
        data[-8] ^= 1
        (tmp_path / "packed").write_bytes(data)
        assert "its gzipped data is not valid" in load_error(filename="packed")


@pytest.mark.parametrize("kind", ["binary", "text"])
def test_what_unpacks_past_the_limit_is_refused(machines, load_error, tmp_path, kind):
    start = machines["first"] if kind == "binary" else TEXTS["first"].encode()
    mebibyte = zlib.compress((b" " * 1023 + b"\n") * 1024, wbits=31)
    (tmp_path / "packed").write_bytes(gzip.compress(start) + mebibyte * 4096)
    assert "more than the limit of 64 MiB plus 50 times" in load_error(filename="packed")
