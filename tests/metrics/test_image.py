import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from mfn3d.metrics.image import compute_psnr, compute_ssim_map

RNG = np.random.default_rng(0)
IMAGE = RNG.random((24, 30, 3))
NOISY_IMAGE = (IMAGE + RNG.normal(0, 0.1, IMAGE.shape)).clip(0, 1)


def test_psnr_matches_scikit_image_and_is_finite_for_identical_images():
    expected = peak_signal_noise_ratio(IMAGE, NOISY_IMAGE, data_range=1)
    assert compute_psnr(np.square(IMAGE - NOISY_IMAGE).mean()) == pytest.approx(expected)
    assert compute_psnr(0) == 100


def test_the_ssim_map_matches_scikit_image():
    options = {"data_range": 1, "gaussian_weights": True, "use_sample_covariance": False}
    _, expected = structural_similarity(IMAGE, NOISY_IMAGE, channel_axis=2, full=True, **options)
    np.testing.assert_allclose(compute_ssim_map(IMAGE, NOISY_IMAGE), expected, atol=1e-10)
