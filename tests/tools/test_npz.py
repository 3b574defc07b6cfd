"""`ophost run` with .npz inputs. NumPy and Python's zipfile write them."""

import gzip
import io
import json
import struct
import zipfile

import numpy as np
import pytest

pytestmark = pytest.mark.sanitized
A, B = np.arange(6, dtype="f4").reshape(2, 3).T, np.array(["one", "twö"])


def archive(save=np.savez, **arrays):
    buffer = io.BytesIO()
    save(buffer, **arrays)
    return buffer.getvalue()


@pytest.fixture
def feed(cli, probe_model, tmp_path):
    model = probe_model(
        'g (float[] a, string[] "b/c") => (float[] y, string[] z)'
        '{ y = probe.Copy(a) z = probe.Copy("b/c") }'
    )

    def run(data, *inputs, name="lr=0.1.npz", status=0):
        (tmp_path / name).write_bytes(data)
        options = [word for i in inputs or ["{}"] for word in ("-i", i.format(tmp_path / name))]
        result = cli("run", *model, "--json", *options, status=status)
        return result.stderr if status else [v["data"] for v in json.loads(result.stdout).values()]

    return run


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_each_array_feeds_the_input_of_its_name(feed, save):
    assert feed(archive(save, **{"b/c": B, "a": A})) == [A.tolist(), B.tolist()]


def test_an_archive_mixes_with_other_inputs(feed):
    assert feed(archive(a=A), "{}", 'b/c=["x"]') == [A.tolist(), ["x"]]
    assert 'input "a" is given twice' in feed(archive(a=A), "a=1", "{}", status=1)


def test_a_named_input_takes_its_own_array_or_the_only_one(feed):
    for data in archive(arr_0=A), archive(labels=B, a=A):
        assert feed(data, "a={}", "b/c=[]") == [A.tolist(), []]
    assert "has no array of that name" in feed(archive(p=A, q=A), "a={}", status=1)


def test_what_an_archiver_adds_is_passed_over(feed):
    buffer = io.BytesIO(archive(a=A))
    with zipfile.ZipFile(buffer, "a") as zipped:
        zipped.writestr("__MACOSX/", "")
        zipped.writestr("__MACOSX/._a.npy", "attributes")
    assert feed(buffer.getvalue(), "{}", "b/c=[]")[0] == A.tolist()


def claiming(size):
    """An archive whose directory gives its array that size."""
    data = bytearray(archive(np.savez_compressed, a=A))
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, size)
    return data


REFUSED = {
    'no input "labels"; it takes "a", "b/c"': archive(a=A, labels=B),
    'array "a": ': archive(a=np.array([{}])),
    "is damaged": archive(a=A).replace(np.float32(5).tobytes(), np.float32(7).tobytes()),
    "the archive is damaged": claiming(1000),
    "limit of 2 GiB": claiming(3 << 30),
    "is truncated": archive(a=A)[:-30],
    "gzipped": gzip.compress(archive(a=A)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(feed, message):
    error = feed(REFUSED[message], status=1)
    assert "lr=0.1.npz: " in error
    assert message in error
