"""The documented example: from scikit-image's function through py_func to the native op."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from skimage.exposure import equalize_adapthist


@pytest.fixture(scope="module")
def example(root, prefix, tmp_path_factory):
    """What the example printed, and the picture that it wrote."""
    picture = tmp_path_factory.mktemp("example") / "picture.png"
    printed = subprocess.check_output(
        [sys.executable, root / "docs" / "examples" / "equalize.py", picture],
        env={**os.environ, "PYTHONPATH": str(prefix / "python")},
        text=True,
    )
    with Image.open(picture) as opened:
        return printed, np.asarray(opened)


def test_it_meets_a_short_float64_error(example):
    message = re.search(r"^1\. .*?\n(.*?)^2\. ", example[0], re.M | re.S)[1]
    assert len(message.splitlines()) <= 3
    for words in ("equalize.py:", "float64", "float32", ".astype", "cast=True"):
        assert words in message


def test_the_fixed_function_and_the_native_op_agree(example):
    assert "it runs, and gives float32[N, 224, 224, 3]" in example[0]
    found = re.search(
        r"gives float64\[N, 224, 224, 3\], and differs by at most (\S+)\.", example[0]
    )
    assert float(found[1]) < 1e-5


def test_the_picture_shows_each_photograph_above_its_equalised_version(example):
    assert example[1].shape == (2 * 224, 4 * 224, 3)
    for column in np.hsplit(example[1], 4):
        before, after = np.vsplit(column, 2)
        assert np.abs(after - equalize_adapthist(before) * 255).max() < 0.501
        assert np.abs(after.astype(int) - before).mean() > 5


def test_it_warns_of_floor_division(example):
    assert float(re.search(r"Warning: .*img // 255 would turn ([\d.]+)%", example[0])[1]) > 99
