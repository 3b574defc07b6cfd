"""EqualizeAdaptHist against scikit-image, its inferred types and its errors."""

from pathlib import Path

import numpy as np
import ophost
import pytest
import skimage.data
from PIL import Image
from skimage.exposure import equalize_adapthist

DTYPES = ["uint8", "uint16", "float32", "float64"]
LAYOUTS = {"grey": (), "rgb": (3,), "rgba": (4,)}

# The pictures inside scikit-image's wheel. It downloads its others.
BUNDLED = sorted(
    path for path in Path(skimage.data.__file__).parent.iterdir() if path.suffix in (".png", ".jpg")
)


@pytest.fixture(scope="module")
def equalize(isolation, prefix):
    return isolation.load(prefix / "lib/ophost/plugins/image.so").equalize_adapt_hist


@pytest.fixture(scope="module")
def assert_matches(equalize):
    def check(image, **attributes):
        np.testing.assert_allclose(
            equalize(image, **attributes),
            equalize_adapthist(image, **attributes),
            rtol=0,
            atol=1e-5,
            equal_nan=False,
            strict=True,
            err_msg=f"{image.dtype}{list(image.shape)} with {attributes}",
        )

    return check


def as_type(unit_image, dtype):
    scale = np.iinfo(dtype).max if dtype.startswith("uint") else 1
    return (unit_image * scale).astype(dtype)


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def test_the_bundled_photographs_are_found():
    assert {"astronaut", "camera", "coffee", "logo", "moon"} <= {path.stem for path in BUNDLED}


@pytest.mark.parametrize("isolation", ["isolated"], indirect=True)  # once, for its slow oracle
@pytest.mark.parametrize("path", BUNDLED, ids=lambda path: path.stem)
def test_a_bundled_photograph_matches(assert_matches, path):
    with Image.open(path) as picture:
        assert_matches(np.asarray(picture))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_photograph_matches_in_each_type(assert_matches, dtype):
    assert_matches(as_type(skimage.data.astronaut()[:448:2, :448:2] / 255, dtype))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_random_sizes_kernels_and_limits_match(assert_matches, dtype, layout):
    random = np.random.default_rng([DTYPES.index(dtype), list(LAYOUTS).index(layout)])
    for turn in range(25):
        size = random.integers(1, random.choice([4, 30, 120]), 2)
        image = random.random((*size, *LAYOUTS[layout])) ** random.choice([0.2, 1, 6])
        attributes = {
            "clip_limit": float(random.choice([0, 0.001, 0.01, 0.03, 0.07, 0.29, 1, 2.5])),
            "nbins": int(random.choice([1, 2, 7, 64, 255, 256, 1000])),
        }
        # scikit-image is slow with many tiles, so there are at most 8 along an axis.
        if turn % 5:
            kernel = random.integers(size // 8 + 1, size * random.choice([1, 1, 4]) + 2)
            attributes["kernel_size"] = kernel.tolist() if turn % 2 else int(kernel.max())
        assert_matches(as_type(image, dtype), **attributes)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [(1, 1), (1, 9), (9, 1), (45, 61)], ids=str)
def test_constant_images_match(assert_matches, dtype, layout, size):
    """Only rounding tells their levels apart, and the last stretch makes that black or white."""
    for value in (0, 0.1, 0.7, 1):
        image = as_type(np.full(size + LAYOUTS[layout], value), dtype)
        assert_matches(image, kernel_size=(13, 21), clip_limit=0.03)
    assert_matches(as_type(np.full(size + LAYOUTS[layout], 0.2), dtype))


@pytest.mark.parametrize("dtype", ["uint16", "float32", "float64"])
def test_levels_that_fall_half_way_round_to_even(assert_matches, dtype):
    # With 65,536 bins each level has its own. Every odd value of this ramp is half way between two.
    ramp = np.arange(32767).reshape(151, 217)
    image = ramp if dtype == "uint16" else (ramp + 0.5 * (ramp % 3 == 1)) / 65535
    assert_matches(image.astype(dtype), kernel_size=(151, 217), clip_limit=0, nbins=65536)


def test_clip_limit_is_the_decimal_that_was_written(assert_matches):
    image = skimage.data.camera()[:400, :400]
    as_float32 = equalize_adapthist(image, clip_limit=float(np.float32(0.01)))
    assert np.abs(as_float32 - equalize_adapthist(image, clip_limit=0.01)).max() > 1e-3
    assert_matches(image)
    assert_matches(image, clip_limit=0.01)


@pytest.mark.parametrize(
    "attributes",
    [
        {"kernel_size": 1},
        {"kernel_size": (1, 500)},
        {"kernel_size": 700},
        {"kernel_size": np.array([4, 5])},
        {"kernel_size": None},
        {"clip_limit": -1},
        {"clip_limit": 1e-30},
        {"kernel_size": 6, "nbins": 16384},
        {"kernel_size": 6, "nbins": 16385, "clip_limit": 0.05},
    ],
    ids=str,
)
def test_extreme_attributes_match(assert_matches, attributes):
    assert_matches(noise(11, 14).round(1), **attributes)


@pytest.mark.parametrize("clip_limit", [1, 1e30, np.inf])
def test_a_limit_of_one_or_more_is_no_limit(equalize, clip_limit):
    image = noise(40, 40) ** 4
    assert np.array_equal(equalize(image, clip_limit=clip_limit), equalize(image, clip_limit=0))


def test_negative_floats_match(assert_matches):
    assert_matches(noise(30, 40) * 2 - 1)
    colour = noise(30, 40, 3) * 2 - 1
    colour[..., 0] = 0.5 + noise(30, 40) / 2  # a dim brightest channel would magnify the others
    assert_matches(colour)


def test_black_and_nearly_black_pixels_match(assert_matches):
    image = noise(20, 20, 3)
    image[::2] = 0
    image[1] *= np.float32(1e-42)
    assert_matches(image, kernel_size=10)


def test_results_stay_within_zero_and_one(equalize):
    """scikit-image's conversions refuse a float that is one bit above 1."""
    result = equalize(noise(100, 100, 3), kernel_size=2)
    assert (result.min(), result.max()) == (0, 1)


def test_alpha_is_ignored_whatever_it_holds(equalize):
    image = noise(16, 16, 4)
    image[..., 3] = [np.nan, 255] * 8
    assert np.array_equal(equalize(image), equalize(image[..., :3]))


@pytest.mark.parametrize(
    ("dtype", "shape", "result_dtype", "result_shape"),
    [
        ("float32", (224, 224, 3), "float32", (224, 224, 3)),
        ("uint8", ("H", "W", 4), "float64", ("H", "W", 3)),
        ("uint16", ("H", None), "float64", ("H", None)),
        ("float64", (None, 5, "C"), "float64", (None, 5, 3)),
        ("float32", None, "float32", None),
    ],
)
def test_the_result_is_inferred(equalize, dtype, shape, result_dtype, result_shape):
    result = equalize(ophost.input("image", dtype, shape))
    assert (result.dtype, result.shape) == (result_dtype, result_shape)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((), r"shape \[\], but must be \[H, W\], \[H, W, 3\] or \[H, W, 4\]"),
        ((9,), r"shape \[9\], but must be"),
        ((9, 9, 1), "drop the last axis"),
        ((9, 9, 2), "put the channels last"),
        ((3, 9, 9), "put the channels last"),
        ((9, 9, 0), r"shape \[9, 9, 0\], but must be"),
        ((2, 9, 9, 3), "for a batch, map the op"),
        ((0, 9), "at least one pixel"),
        ((9, 0, 3), "at least one pixel"),
    ],
)
def test_a_shape_that_is_no_image_is_refused(equalize, shape, message):
    with pytest.raises(ophost.Error, match=message):
        equalize(np.zeros(shape, np.float32))
    with pytest.raises(ophost.Error, match=message):
        equalize(ophost.input("image", "float32", shape))


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"kernel_size": 0}, "is 0 by 0, but both must be at least 1"),
        ({"kernel_size": (4, -1)}, "is 4 by -1, but both must be at least 1"),
        ({"kernel_size": (4, 4, 3)}, "has 3 numbers"),
        ({"kernel_size": []}, "has 0 numbers"),
        ({"kernel_size": (16384, 16385)}, "at most 268435456 pixels"),
        ({"kernel_size": 2**62}, "at most 268435456 pixels"),
        ({"nbins": 0}, '"nbins" is 0, but must be from 1 to 65536'),
        ({"nbins": 65537}, "from 1 to 65536"),
        ({"nbins": 2**32 + 256}, "from 1 to 65536"),
        ({"clip_limit": np.nan}, '"clip_limit" is NaN'),
    ],
)
def test_a_bad_attribute_is_refused(equalize, attributes, message):
    with pytest.raises(ophost.Error, match=message):
        equalize(noise(9, 9), **attributes)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.nan, "has NaN at row 5, column 7"),
        (255, r"has 255 at row 5, column 7, but a float image must lie in \[-1, 1\]"),
        (-1.5, "has -1.5 at row 5, column 7"),
        (np.inf, "has inf at row 5, column 7"),
    ],
)
def test_a_bad_pixel_is_named(equalize, dtype, layout, value, message):
    image = noise(9, 11, *LAYOUTS[layout]).astype(dtype)
    image[5, 7] = value
    with pytest.raises(ophost.Error, match=message):
        equalize(image)


def test_another_type_is_refused(equalize):
    with pytest.raises(ophost.Error, match="int32"):
        equalize(np.zeros((9, 9), np.int32))
