import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.fft import dctn

from mfn3d.signals.patches import build_weighted_dct, iterate_patch_batches

SIDES = st.integers(1, 20)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.tuples(st.integers(1, 3), SIDES, SIDES), st.sampled_from([1, 8]), st.integers(1, 50))
def test_one_epoch_of_patches_covers_every_pixel(shape, side, count):
    visits = np.zeros(shape, int)
    batches = iterate_patch_batches(shape, side, count, torch.Generator().manual_seed(0))
    padded_pixel_count = shape[0] * np.prod(np.ceil(np.divide(shape[1:], side)) * side)
    while visits.sum() < padded_pixel_count:
        np.add.at(visits, tuple(next(batches).numpy().T), 1)
    assert visits.min() >= 1


def test_the_weighted_dct_matches_scipy():
    patch, k = np.random.default_rng(0).normal(size=(8, 8)), np.arange(8) / 8
    expected = dctn(patch, norm="ortho") * np.sqrt(np.exp(3 * (k[:, None] ** 2 + k**2)))
    np.testing.assert_allclose(patch.ravel() @ build_weighted_dct(8, 3).numpy(), expected.ravel(), atol=1e-4)
