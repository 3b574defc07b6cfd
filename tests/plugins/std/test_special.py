"""Worked examples, where ONNX Runtime has no kernel or no answer for an op's edge cases."""

import numpy as np
import pytest

from .one_node import Node, assert_same, run

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("length", [1, 2, 20, 31, 37, 400, 512, 1009, 2 * 3 * 5 * 7 * 41])
@pytest.mark.parametrize("inverse", [0, 1])
def test_a_dft_of_any_length_is_numpys(length, inverse):
    x = np.random.default_rng(length).normal(size=(3, length, 2))
    expected = (np.fft.ifft if inverse else np.fft.fft)(x @ [1, 1j])
    np.testing.assert_allclose(run("DFT", x, inverse=inverse) @ [1, 1j], expected, atol=1e-11)


@pytest.mark.parametrize("length", [1, 5, 8, 9, 14, 37])
def test_a_one_sided_spectrum_is_cut_or_padded_to_the_length_of_its_signal(length):
    x = np.random.default_rng(0).normal(size=(2, 5, 2))
    y = run("DFT", x, np.int64(length), inverse=1, onesided=1)
    assert_same(y[..., 0], np.fft.irfft(x @ [1, 1j], length), 0, 1e-12)


def test_the_first_and_last_bins_of_a_real_frame_have_no_stray_phase():
    signal = np.random.default_rng(0).normal(size=(2, 100)).astype(np.float32)
    assert not run("STFT", signal, np.int64(5), None, np.int64(20))[:, :, [0, -1], 1].any()


def test_all_nans_are_one_value_and_both_zeros_another():
    y, firsts, inverse, counts = Node("Unique", [[NAN, 0.0, INF, -0.0, NAN]], output_count=4).run()
    assert_same(y, [0, INF, NAN])
    assert [x.tolist() for x in (firsts, inverse, counts)] == [
        [1, 2, 0],
        [2, 0, 1, 0, 2],
        [2, 1, 2],
    ]


def test_a_score_that_is_nan_is_never_selected():
    boxes = np.float32([[[0, 0, 1, 1], [2, 2, 3, 3], [4, 4, 5, 5]]])
    selected = run("NonMaxSuppression", boxes, np.float32([[[-INF, NAN, 1]]]), np.int64(9))
    assert selected.tolist() == [[0, 0, 2], [0, 0, 0]]


@pytest.mark.parametrize(("padding", "far"), [("zeros", [0, 0]), ("border", [2, 6])])
def test_a_point_far_off_is_padded_and_one_that_is_nan_gives_zero(padding, far):
    grid = np.float32([-INF, 1e30, NAN, 0]).reshape(1, 4, 1)
    y = run("GridSample", np.float32([[[2, 6]]]), grid, padding_mode=padding)
    assert y.tolist() == [[[*far, 0, 4]]]


def test_the_nearest_pixel_may_be_of_any_type():
    grid = np.float32([1, -1, 5]).reshape(1, 3, 1) / 2
    assert run("GridSample", [[["a", "b"]]], grid, mode="nearest").tolist() == [[["b", "a", ""]]]


def test_a_query_that_sees_no_key_gives_zeros():
    q, k, v = (
        np.ones((1, 1, 2, 4), np.float32),
        np.ones((1, 1, 3, 4), np.float32),
        np.eye(3, dtype="f"),
    )
    y = run("Attention", q, k, v[None, None], np.array([[0, 0, 0], [1, 0, 1]], bool))
    assert y.tolist() == [[[[0, 0, 0], [0.5, 0, 0.5]]]]


def test_a_negative_scale_turns_attention_round():
    q, k = np.float32([[[[1]]]]), np.float32([[[[1], [2]]]])
    assert_same(run("Attention", q, k, k, scale=-float(np.log(3))), np.float32([[[[1.25]]]]), 1e-6)


def test_sentences_may_share_their_angles():
    x, cos, sin = np.float32([[[[1, 2]]], [[[3, 4]]]]), np.float32([[[0]]]), np.float32([[[1]]])
    assert run("RotaryEmbedding", x, cos, sin).tolist() == [[[[-2, 1]]], [[[-4, 3]]]]


def test_an_ignored_sample_may_have_an_infinite_score():
    scores = np.float32([[-INF, 0], [-2, -1]])
    assert run("NegativeLogLikelihoodLoss", scores, [7, 0], ignore_index=7) == 2


def test_a_byte_becomes_a_proper_bool():
    assert run("BitCast", np.uint8([0, 1, 2]), to=9).view(np.uint8).tolist() == [0, 1, 1]


def test_hardmax_marks_the_first_winner_as_argmax_does_and_takes_an_empty_axis():
    x = np.float32([[1, 3, 3], [9, NAN, NAN], [-INF, -INF, -INF]])
    assert_same(run("Hardmax", x), np.eye(3, dtype="f")[x.argmax(1)])
    assert run("Hardmax", x[:, :0]).shape == (3, 0)


def test_an_lrn_may_raise_a_negative_base_to_a_whole_power():
    y = run("LRN", np.float32([[[1], [3]]]), size=1, alpha=1.0, bias=-5.0, beta=2.0)
    assert_same(y, np.float32([[[1 / 16], [3 / 16]]]), 1e-6)
