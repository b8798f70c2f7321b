"""PSNR and SSIM over stacks, and around missing pixels."""

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import sparsecli
from helpers import as_bytes, noisy


def test_a_stack_is_scored_over_all_its_planes(gray):
    clean = np.stack([gray] * 3)
    spoilt = np.stack([as_bytes(noisy(gray, sigma)) for sigma in (2, 10, 40)])
    expected = (
        peak_signal_noise_ratio(clean, spoilt),
        structural_similarity(clean, spoilt, channel_axis=0),
    )
    assert sparsecli.compare(clean, spoilt, axes="ZYX") == pytest.approx(expected)


def test_no_window_that_holds_nan_counts(gray):
    spoilt = noisy(gray, 20)
    expected = sparsecli.compare(gray[:, :30], spoilt[:, :30])
    spoilt[:, 30:] = np.nan
    assert sparsecli.compare(gray, spoilt) == pytest.approx(expected)
