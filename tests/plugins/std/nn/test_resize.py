"""Resize, where the random nodes and ONNX's cases do not reach."""

import numpy as np
import pytest


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "uint8"])
def test_antialiased_resizing_of_any_axes_agrees_with_the_reference(node, draw, mode, dtype):
    for _ in range(10):
        x = draw.tensor(draw.integers(3, 1, 30), dtype)
        attributes = {"mode": mode, "antialias": 1, "axes": [draw.integer(1, 2), 0]}
        attributes["exclude_outside"] = draw.integer(0, 1)
        attributes["keep_aspect_ratio_policy"] = draw.one_of("stretch", "not_smaller")
        resize = node("Resize", 19, [x, None, None, np.array(draw.integers(2, 1, 30))], attributes)
        (ours,), (expected,) = resize.in_ophost(threads=3), resize.in_reference()
        room = {"uint8": 1, "float16": 4e-3}.get(dtype, 1e-5)  # a half may round either way
        np.testing.assert_allclose(ours.astype(float), expected.astype(float), 0, room, strict=True)
        assert np.mean(np.abs(ours.astype(float) - expected)) < 0.1


def test_the_nearest_element_is_found_exactly_for_any_type(node):
    """Here, dividing by the rounded scale would put some positions just short of their element."""
    attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    for before, after in [(14, 46), (26, 22), (3, 49)]:
        x = np.arange(before).astype(str).astype(object)
        resize = node("Resize", 19, [x, None, None, np.array([after])], attributes)
        assert resize.in_ophost()[0].tolist() == [str(i * before // after) for i in range(after)]


def test_a_scale_gives_the_size_that_its_decimal_form_does(node):
    assert node("Resize", 19, [np.zeros(10), None, np.float32([0.7])]).in_ophost()[0].shape == (7,)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "floor", "ceil"])
@pytest.mark.parametrize("coordinates", ["asymmetric", "half_pixel", "pytorch_half_pixel"])
def test_a_scale_finds_the_nearest_element_as_onnx_runtime_does(node, coordinates, rounding):
    """For round_prefer_ceil it also rounds up some coordinates that fall just short of a half."""
    attributes = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    for scale in (0.3, 1 / 3, 0.6, 0.7, 0.9, 1.1, 1.2, 2.2):
        node("Resize", 19, [np.arange(200.0), None, np.float32([scale])], attributes).check()


def test_a_scale_applies_even_where_the_size_stays(node):
    resize = node("Resize", 19, [np.arange(7.0), None, np.float32([1.1])], {"mode": "linear"})
    resize.check(resize.in_reference())


def test_an_infinity_spreads_only_where_it_has_weight(node):
    attributes = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    resize = node("Resize", 19, [np.float32([1, 3, np.inf]), None, None, np.array([5])], attributes)
    assert resize.in_ophost()[0].tolist() == [1, 2, 3, np.inf, np.inf]
