"""`ophost compare` on folders that NumPy wrote, with numpy.isclose as the oracle."""

import base64
import io
import json
import os
import re
import resource

import numpy as np
import pytest
from PIL import Image

pytestmark = pytest.mark.sanitized


@pytest.fixture
def folders(tmp_path):
    """Saves dicts of arrays as the two folders."""

    def save(values, references):
        paths = tmp_path / "ours", tmp_path / "reference"
        for folder, arrays in zip(paths, (values, references), strict=True):
            folder.mkdir(exist_ok=True)
            for time, (name, array) in enumerate(arrays.items()):
                np.save(folder / f"{name}.npy", array)
                os.utime(folder / f"{name}.npy", (time, time))
        return paths

    return save


@pytest.fixture
def findings(cli, folders):
    """Compares two dicts of arrays, and gives what was found by name."""

    def compare(values, references, *options, status=1):
        result = cli("compare", *folders(values, references), "--json", *options, status=status)
        return {value["name"]: value for value in json.loads(result.stdout)["values"]}

    return compare


def near_the_limit(dtype, rtol, atol):
    """Pairs at about the tolerance from each other, and every pair of special numbers."""
    random = np.random.default_rng(0)
    reference = random.standard_normal(5000) * 10.0 ** random.integers(-7, 5, 5000)
    value = reference + (atol + rtol * abs(reference)) * random.choice([-1, 0.999, 1, 1.001], 5000)
    if np.dtype(dtype).kind == "f":
        info = np.finfo(dtype)
        special = [0, -0.0, 1, np.nan, np.inf, -np.inf, info.max, info.min, info.smallest_subnormal]
        value = np.append(value, np.repeat(special, len(special)))
        reference = np.append(reference, np.tile(special, len(special)))
    return value.astype(dtype), reference.astype(dtype)


@pytest.mark.parametrize(
    ("rtol", "atol", "equal_nan"),
    [(1e-5, 1e-8, False), (0.3, 0, True), (0, 0.7, False), (2, 1e-3, True)],
)
def test_the_same_elements_differ_as_for_numpy(findings, rtol, atol, equal_nan):
    dtypes = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "bool"]
    with np.errstate(all="ignore"):
        pairs = {dtype: near_the_limit(dtype, rtol, atol) for dtype in dtypes}
        expected = {
            name: (~np.isclose(*pair, rtol, atol, equal_nan)).sum() for name, pair in pairs.items()
        }
    sides = ({name: pair[side] for name, pair in pairs.items()} for side in (0, 1))
    found = findings(*sides, "--rtol", rtol, "--atol", atol, *["--equal-nan"] * equal_nan)
    assert {name: value["differing"] for name, value in found.items()} == expected


def test_the_second_folder_is_the_reference(findings):
    assert findings({"x": 1.0}, {"x": 2.0}, "--rtol", 0.5, status=0)["x"]["result"] == "close"
    assert findings({"x": 2.0}, {"x": 1.0}, "--rtol", 0.5)["x"]["result"] == "differs"


@pytest.mark.parametrize("shape", [(1500, 1100), (3, 1, 40_000, 2), (70_001,), (2,) * 12])
def test_any_order_of_elements_and_bytes_gives_the_same_finding(findings, shape):
    reference = np.random.default_rng(0).random(shape, "float32")
    value = reference.copy()
    value.flat[[1, value.size // 2, value.size - 2]] += [1, 3, 2]
    worst = np.unravel_index(value.size // 2, shape)
    forms = {"c": np.asarray, "f": np.asfortranarray, "b": lambda array: array.astype(">f4")}
    names = ["cc", "cf", "fc", "ff", "bf"]
    found = findings(
        {name: forms[name[0]](value) for name in names},
        {name: forms[name[1]](reference) for name in names},
    )
    for name in names:
        assert (found[name]["differing"], found[name]["index"]) == (3, list(worst))
        assert np.float32(found[name]["value"]) == value[worst]
        assert np.float32(found[name]["reference"]) == reference[worst]
        assert found[name]["share"] == 3 / value.size


def test_the_worst_element_is_one_that_differs(findings):
    found = findings({"x": [1e6 + 5, 0.5, 0.25]}, {"x": [1e6, 0, 0]})["x"]
    assert (found["index"], found["error"]) == ([1], 0.5)


def test_strings_are_compared_whatever_their_width_and_encoding(findings):
    words = np.array([["a", "né"], ["", "cat"]])
    found = findings(
        {"same": words, "other": words},
        {
            "same": np.asfortranarray(np.char.encode(words, "utf-8").astype("S9")),
            "other": np.array([["a", "né"], ["", "cats"]], ">U4"),
        },
    )
    assert found["same"]["result"] == "close"
    assert [found["other"][key] for key in ("index", "value", "reference")] == [
        [1, 1],
        "cat",
        "cats",
    ]


def test_each_kind_of_mismatch_is_listed(findings):
    block = np.arange(24.0).reshape(2, 3, 4)
    square = np.arange(9).reshape(3, 3)
    pairs = {
        "channels": (block.transpose(2, 0, 1).copy(), block),
        "square": (square.T.copy(), square),
        "reshaped": (block.reshape(4, 2, 3), block),
        "flat": (block.ravel(), block),
        "narrow": (block.astype("float32"), block),
        "text": (np.array(["1"]), np.array([1])),
        "empty": (np.zeros((0, 2)), np.zeros((0, 2))),
        "complex": (np.zeros(1, complex), np.zeros(1)),
    }
    values, references = ({name: pair[side] for name, pair in pairs.items()} for side in (0, 1))
    found = findings(values | {"ours": 1}, references | {"theirs": 1})
    assert [(name, value["result"]) for name, value in found.items()] == [
        ("channels", "transposed"),
        ("square", "transposed"),
        ("reshaped", "shapes differ"),
        ("flat", "shapes differ"),
        ("narrow", "types differ"),
        ("text", "types differ"),
        ("empty", "close"),
        ("complex", "unreadable"),
        ("ours", "only in first"),
        ("theirs", "only in reference"),
    ]
    assert (found["channels"]["axes"], found["square"]["axes"]) == ([2, 0, 1], [1, 0])
    assert (found["narrow"]["type"], found["narrow"]["differing"]) == ("float32[2, 3, 4]", 0)
    assert "complex element type" in found["complex"]["message"]


def test_a_value_on_one_side_is_no_difference_but_something_must_be_compared(cli, folders):
    paths = folders({"a": 1}, {"b": 1})
    (paths[0] / "0_weights.pkl").write_bytes(b"N.")
    text = cli("compare", *paths, status=1).stdout
    assert "Nothing was compared" in text
    assert "Compare .pkl files from Python, with ophost.crosstalk" in text
    cli("compare", *folders({"c": 1}, {"c": 1}))


def test_a_truncated_file_fails_the_comparison(cli, folders):
    paths = folders({"a": 1, "b": np.zeros(9)}, {"a": 1, "b": np.zeros(9)})
    os.truncate(paths[1] / "b.npy", 140)
    assert "reference/b.npy: the file is truncated" in cli("compare", *paths, status=1).stdout


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ('{"version": 2}', "it has version 2, and needs a newer ophost"),
        ('{"version": 1, "values": [{"name": "a"}]}', 'value 0 needs a "name" and a "file"'),
        ("[]", "expected an object"),
        ('{"version": 1,', "line 1"),
    ],
)
def test_a_bad_index_is_refused(cli, folders, index, message):
    paths = folders({"a": 1}, {"a": 1})
    (paths[0] / "watch.json").write_text(index)
    assert f"ours/watch.json: {message}" in cli("compare", *paths, status=1).stderr


def test_an_index_of_version_1_gives_the_order_and_leads_nowhere_else(cli, folders):
    paths = folders({"a": 1, "b": 1, "stale": 1}, {"a": 2, "z": 2, "out": 2, "stale": 2})
    (paths[0] / "watch.json").write_text(
        """\ufeff{"version": 1, "complete": true, "added later": 0, "values": [\r
        {"name": "out", "file": "../reference/a.npy"},
        {"name": "z", "file": "b.npy", "kind": "computed", "node": "n", "domain": "d", "op": "Op"},
        {"name": "a", "file": "a.npy", "kind": "input"}]}"""
    )
    text = cli("compare", *paths, status=1).stdout
    assert 'First difference: "z", made by node "n" (d.Op)' in text
    assert "Compared 2 values" in text
    assert "does not list it: stale.npy" in text


def test_wrong_usage(cli, tmp_path):
    for number in "-1", "nan", "0,1":
        assert f'not "{number}"' in cli("compare", ".", ".", "--rtol", number, status=2).stderr
    assert "cannot open the folder" in cli("compare", tmp_path, tmp_path / "no", status=1).stderr


def test_the_page_stands_alone_and_shows_where_a_value_differs(cli, folders, tmp_path):
    reference = np.ones((48, 130))
    value = reference.copy()
    value[47, 0], value[0, 129] = 2, 1 + 1e-7
    paths = folders({"<b>&": value, "n": 1}, {"<b>&": reference, "n": 1})
    cli("compare", *paths, "--html", tmp_path / "page.html", status=1)
    page = (tmp_path / "page.html").read_text()
    assert "&#60;b&#62;&#38;" in page and "<b>&<" not in page
    assert page.count("<circle") == 2
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    maps = [link.split(",")[1] for link in links if link.startswith("data:")]
    assert len(maps) == 3 and len(links) == 5  # the first difference is shown twice
    image = Image.open(io.BytesIO(base64.b64decode(maps[0], validate=True))).convert("RGB")
    pixels = np.asarray(image)
    assert np.argwhere((pixels != 255).any(axis=2)).tolist() == [[0, 63], [23, 0]]
    assert (pixels[0, 63].argmax(), pixels[23, 0].argmax()) == (2, 0)  # blue, and red


def test_values_larger_than_the_memory_are_compared(cli, prefix, tmp_path):
    """The files are sparse. The limit counts private memory, whether or not it is touched."""
    if re.search(rb"__[at]san_init", (prefix / "bin" / "ophost").read_bytes()):
        pytest.skip("a sanitizer maps more than any limit")
    for side in "a", "b":
        (tmp_path / side).mkdir()
        for name, is_fortran in ("rows", False), ("mixed", side == "b"):
            path = tmp_path / side / f"{name}.npy"
            array = np.lib.format.open_memmap(path, "w+", "float32", (4096, 5000), is_fortran)
            array[4000, 7] = side == "b"

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (64 << 20,) * 2)

    result = cli("compare", tmp_path / "a", tmp_path / "b", "--json", status=1, preexec_fn=limit)
    assert [value["index"] for value in json.loads(result.stdout)["values"]] == [[4000, 7]] * 2
