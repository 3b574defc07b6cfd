""".npy files mean to us what they mean to NumPy."""

import gzip
import io
import os
import re
import stat
import threading

import numpy as np
import pytest

NUMBERS = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
SHAPES = [(), (1,), (5,), (0,), (2, 0, 3), (2, 3, 4), (1,) * 32]


def sample(dtype, shape):
    count = int(np.prod(shape))
    return (np.arange(count) * 37 % 11 * 9.25).astype(dtype).reshape(shape)


def assert_same(actual, expected):
    assert (actual.dtype.name, actual.shape) == (expected.dtype.name, expected.shape)
    np.testing.assert_array_equal(actual, expected)


def with_header(header, data=b""):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + data


def saved(array, write=np.save):
    file = io.BytesIO()
    write(file, array)
    return file.getvalue()


@pytest.mark.parametrize("dtype", NUMBERS)
def test_numbers_are_read_in_every_version_and_order(host, tmp_path, dtype):
    path = tmp_path / "x.npy"
    for shape in SHAPES:
        for version, ends, order in [(1, "<", "C"), (2, ">", "C"), (3, "<", "F"), (1, ">", "F")]:
            array = np.array(sample(dtype, shape), ends + dtype, order=order)
            with path.open("wb") as file:
                np.lib.format.write_array(file, array, (version, 0))
            assert_same(host.array(host.load_value(path)), array)


@pytest.mark.parametrize("dtype", ["<U5", ">U5", "S9"])
@pytest.mark.parametrize("order", "CF")
def test_strings_are_read_as_utf8(host, tmp_path, dtype, order):
    words = np.array([["", "a\0b", "naïve"], ["日本語", "🙂", "full!"]])
    encoded = np.char.encode(words, "utf-8")
    np.save(tmp_path / "x.npy", np.array(encoded if "S" in dtype else words, dtype, order=order))
    assert host.array(host.load_value(tmp_path / "x.npy")).tolist() == encoded.tolist()


def test_a_header_from_python_2_or_another_writer_is_read(host, tmp_path):
    header = '{ "shape":(2L,1L) ,"fortran_order" : False,"descr":"=i2"}\n'
    (tmp_path / "x.npy").write_bytes(with_header(header, b"\x01\x00\xff\xff"))
    assert_same(host.array(host.load_value(tmp_path / "x.npy")), np.int16([[1], [-1]]))


def test_any_nonzero_bool_is_one(host, tmp_path):
    np.save(tmp_path / "x.npy", np.uint8([0, 1, 200]).view(bool))
    assert host.array(host.load_value(tmp_path / "x.npy")).tobytes() == b"\0\1\1"


def header(descr="<f4", shape="(1,)"):
    return with_header(
        f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}}}", bytes(4)
    )


REFUSED = {
    "object arrays": saved(np.array([None])),
    "structured arrays": saved(np.zeros(1, [("a", "i4")])),
    "complex element type '<c8'": saved(np.complex64([1])),
    "datetime element type '<M8[s]'": saved(np.zeros(1, "M8[s]")),
    ".npz archive": saved(np.zeros(1), np.savez),
    "gzipped": gzip.compress(saved(np.zeros(1))),
    "not a .npy file": b"1,2,3\n4,5,6\n",
    "the file is empty": b"",
    "version 4.0": b"\x93NUMPY\x04\x00" + bytes(8),
    "limit of 32": saved(np.zeros((1,) * 33)),
    "has 1000000000000 elements, but there is data for 1": header(shape="(1000000000000,)"),
    "has 1000000000000 elements": header("<U0", "(1000000000000,)"),
    "overflows": header(shape=f"({2**62}, {2**62})"),
    "expected a dimension": header(shape="(-1,)"),
    "expected the keys": with_header("{'descr': '<f4', 'shape': ()}", bytes(4)),
    "U+D800, which is no character": saved(np.array(["\ud800"])),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(host, tmp_path, message):
    (tmp_path / "x.npy").write_bytes(REFUSED[message])
    with pytest.raises(host.Refusal, match=r"x\.npy: .*" + re.escape(message)):
        host.load_value(tmp_path / "x.npy")


def test_what_is_not_a_file_is_refused(host, tmp_path):
    for path, message in [(tmp_path, "a folder"), (tmp_path / "no.npy", "No such file")]:
        with pytest.raises(host.Refusal, match=message):
            host.load_value(path)


def test_a_pipe_is_read(host, tmp_path):
    array = np.arange(100_000, dtype=np.int32)
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[saved(array)])
    writer.start()
    assert_same(host.array(host.load_value(tmp_path / "pipe")), array)
    writer.join()


def save(host, array, path):
    host.call("oph_tensor_save", host.host, host.view(array), path)
    return np.load(path)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_numpy_reads_our_numbers(host, tmp_path, dtype):
    arrays = [sample(dtype, shape) for shape in [*SHAPES, (70_000,)]]
    for index, array in enumerate([*arrays, sample(dtype, (4, 6)).T[::-2]]):
        path = tmp_path / f"{index}.npy"
        assert_same(save(host, array, path), array)
        assert (path.stat().st_size - array.nbytes) % 64 == 0


@pytest.mark.parametrize(
    ("strings", "expected"),
    [
        (["naïve".encode(), b"", "🙂".encode(), b"a\0b"], np.array(["naïve", "", "🙂", "a\0b"])),
        ([b"ok", b"\xff\xfe!"], np.array([b"ok", b"\xff\xfe!"])),
        ([b"\xc0\x80", b"\xed\xa0\x80"], np.array([b"\xc0\x80", b"\xed\xa0\x80"])),
        ([], np.array([], "U1")),
    ],
)
def test_strings_are_written_as_unicode_if_they_can_be(host, tmp_path, strings, expected):
    assert_same(save(host, np.array(strings, object), tmp_path / "x.npy"), expected)


def test_a_string_that_numpy_would_shorten_is_refused_and_the_old_file_stays(host, tmp_path):
    np.save(tmp_path / "x.npy", [1])
    with pytest.raises(host.Refusal, match="string 1 ends in a zero byte"):
        save(host, np.array([b"a", b"b\0"], object), tmp_path / "x.npy")
    assert os.listdir(tmp_path) == ["x.npy"]
    assert np.load(tmp_path / "x.npy") == [1]


def test_saving_over_a_file_keeps_its_mode_and_the_links_to_it(host, tmp_path):
    (tmp_path / "x.npy").touch(0o600)
    (tmp_path / "link.npy").symlink_to("x.npy")
    save(host, np.int32([7]), tmp_path / "link.npy")
    assert np.load(tmp_path / "x.npy") == [7]
    assert stat.S_IMODE((tmp_path / "x.npy").stat().st_mode) == 0o600


def test_saving_into_a_missing_folder_is_an_error(host, tmp_path):
    with pytest.raises(host.Refusal, match=r"no/x\.npy: cannot create the file: No such file"):
        save(host, np.int32([7]), tmp_path / "no" / "x.npy")
