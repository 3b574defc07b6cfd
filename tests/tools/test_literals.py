"""JSON literals into `ophost run`, and JSON out of it. NumPy is the oracle."""

import json

import numpy as np
import pytest

pytestmark = pytest.mark.sanitized

ONNX_NAMES = {"float32": "float", "float64": "double"}
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


@pytest.fixture
def feed(cli, probe_model):
    def run(dtype, value, *options, shape="[]", status=0):
        declared = ONNX_NAMES.get(dtype, dtype) + shape
        model = probe_model(f"g ({declared} x) => ({declared} y) {{ y = probe.Copy(x) }}")
        result = cli("run", *model, "--json", "-i", f"x={value}", *options, status=status)
        return result.stderr if status else json.loads(result.stdout)["y"]

    return run


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_reach_their_limits_and_no_further(feed, dtype):
    lowest, highest = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    assert feed(dtype, [lowest, highest])["data"] == [lowest, highest]
    for beyond in (lowest - 1, highest + 1):
        assert f"outside the range of {dtype}, {lowest} to {highest}" in feed(
            dtype, [0, beyond], status=1
        )


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_printed_floats_read_back_to_the_same_bits(feed, tmp_path, dtype):
    limits = np.finfo(dtype)
    special = [0, -0.0, np.inf, -np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal]
    random = np.frombuffer(np.random.default_rng(0).bytes(3000 * limits.bits // 8), dtype)
    values = np.concatenate([np.array(special, dtype), random[np.isfinite(random)]])
    np.save(tmp_path / "x.npy", values)
    printed = feed(dtype, tmp_path / "x.npy")["data"]
    assert printed[2:5] == ["Infinity", "-Infinity", "NaN"]
    assert np.array(printed, "float64").astype(dtype).tobytes() == values.tobytes()
    feed(dtype, json.dumps(printed), "-o", tmp_path)
    assert np.load(tmp_path / "y.npy").tobytes() == values.tobytes()


def test_float16_rounds_as_numpy_does(feed, tmp_path):
    halves = np.arange(1, 0x7BFF, 17, dtype="uint16").view("float16")
    ties = (halves.astype("float64") + np.nextafter(halves, np.float16(np.inf))) / 2
    values = np.concatenate([ties, -np.nextafter(ties, 0), [65519.0, 2047.9]])
    feed("float16", values.tolist(), "-o", tmp_path)
    assert np.array_equal(np.load(tmp_path / "y.npy"), values.astype("float16"))


@pytest.mark.parametrize(
    ("dtype", "text", "shape", "data"),
    [
        ("float32", "0.1", [], 0.1),
        ("float32", "[NaN, -Infinity, inf]", [3], ["NaN", "-Infinity", "Infinity"]),
        ("float32", "\ufeff [1,\r\n 2] ", [2], [1, 2]),
        ("float32", "-INF", [], "-Infinity"),
        ("float32", '[[nan,+inf],["NaN",1]]', [2, 2], [["NaN", "Infinity"], ["NaN", 1]]),
        ("uint64", '["18446744073709551615", 18446744073709551614]', [2], [2**64 - 1, 2**64 - 2]),
        (
            "string",
            r'["[NaN, inf]", "\ud83d\ude00", "\\ud83d"]',
            [3],
            ["[NaN, inf]", "😀", r"\ud83d"],
        ),
        ("float64", "100000000000000000000", [], 1e20),
        ("int32", "[[1, 2.0], [3e2, -0]]", [2, 2], [[1, 2], [300, 0]]),
        ("int32", "[[], []]", [2, 0], []),
        ("bool", "[true, false, 1, 0]", [4], [True, False, True, False]),
        ("string", r'["NaN", "\u00e9\"\\\n", "a\u0000b"]', [3], ["NaN", 'é"\\\n', "a\0b"]),
        ("string", '"a.npy"', [], "a.npy"),
    ],
)
def test_a_literal_takes_the_declared_type(feed, dtype, text, shape, data):
    assert feed(dtype, text) == {"dtype": dtype, "shape": shape, "data": data}


def test_an_empty_list_takes_the_declared_dimensions(feed):
    assert feed("float32", "[]", shape="[N, 3]")["shape"] == [0, 3]


def test_bytes_that_are_not_utf8_still_give_json(feed, tmp_path):
    np.save(tmp_path / "x.npy", np.array([b"a\xffb", b"\xed\xa0\x80", "\U0001f600".encode()]))
    assert feed("string", tmp_path / "x.npy")["data"] == ["a\ufffdb", "\ufffd" * 3, "\U0001f600"]


@pytest.mark.parametrize(
    ("dtype", "text", "message"),
    [
        ("int32", "[[1, 2], [3, 4.5]]", "at [1][1]: 4.5 is not a whole number"),
        ("int32", "NaN", "nan is not a whole number"),
        ("int32", "Infinity", "inf is outside the range"),
        ("int64", "9007199254740993.0", "may have been rounded"),
        ("float32", "16777217", "float32 cannot hold 16777217 exactly"),
        ("float32", "1e39", "too large for float32"),
        ("float32", "1e-60", "too small for float32"),
        ("float64", "[1e-400]", "too small for float64"),
        ("float64", "1e400", "too large for float64"),
        ("float16", "65520.0", "too large for float16"),
        ("bool", "2", "outside the range of bool"),
        ("float32", "[true]", "at [0]: expected float32, but got true"),
        ("float32", '["1"]', "expected float32, but got a string"),
        ("float32", "[null]", "but got null"),
        ("float32", "[1, [2]]", "at [1]: expected float32, but got a list"),
        ("float32", "[[1], 2]", "at [1]: expected a list"),
        ("float32", "[[1], [2, 3]]", "length 2, but the first has length 1"),
        ("float32", "[" * 33 + "]" * 33, "nested more than 32 deep"),
        ("float32", "1,2,3", "expected JSON such as"),
        ("float32", "[NaN.5]", "expected JSON such as"),
        ("float32", "[NaN NaN]", "expected JSON such as"),
        ("float32", "[1,\n 2 3]", "line 2, column 4"),
        ("float32", '[1] "a', "text follows the value"),
        ("float32", "[[1], [2, 3], []]", "at [1]: this list has length 2"),
        pytest.param(
            "int8", "[[" + "0," * 9999 + "0]" + ",[]" * 9999 + "]", "length 0", id="uneven"
        ),
        ("string", r'"\ud83d"', "not valid Unicode"),
        ("string", r'"\ud83d\u0041"', "not valid Unicode"),
        ("string", r'"\ude00"', "not valid Unicode"),
        ("float32", "", "expected JSON such as"),
        ("float32", "absent.npy", "absent.npy"),
        ("string", "hello", 'expected JSON such as "a"'),
        ("string", "[1]", "expected string, but got a number"),
    ],
)
def test_a_literal_that_does_not_fit_is_refused(feed, dtype, text, message):
    error = feed(dtype, text, status=1)
    assert error.startswith('ophost: input "x": ')
    assert message in error
