"""PSNR and SSIM, for pixel values in [0, 1]."""

import numpy as np
from scipy.ndimage import gaussian_filter

# The window and the stabilizing constants of Wang, Bovik, Sheikh and Simoncelli (2004).
SSIM_SIGMA, SSIM_RADIUS = 1.5, 5
SSIM_C1, SSIM_C2 = 0.01**2, 0.03**2
MIN_SQUARED_ERROR = 1e-10  # identical images score 100 dB instead of infinity, which JSON cannot represent


def compute_psnr(mean_squared_error: float) -> float:
    """The peak signal-to-noise ratio, in decibels."""
    return float(-10 * np.log10(max(mean_squared_error, MIN_SQUARED_ERROR)))


def compute_ssim_map(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The local SSIM [height, width, channels] of two images of that shape."""
    mean_a, mean_b = _compute_local_mean(a), _compute_local_mean(b)
    squared_means = mean_a**2 + mean_b**2
    covariance = _compute_local_mean(a * b) - mean_a * mean_b
    variance_sum = _compute_local_mean(a * a) + _compute_local_mean(b * b) - squared_means
    luminance = (2 * mean_a * mean_b + SSIM_C1) / (squared_means + SSIM_C1)
    return luminance * (2 * covariance + SSIM_C2) / (variance_sum + SSIM_C2)


def _compute_local_mean(image: np.ndarray) -> np.ndarray:
    return gaussian_filter(image, SSIM_SIGMA, radius=SSIM_RADIUS, axes=(0, 1))
