import numpy as np
import pytest
import torch
from fake_cuda import FakeCudaMode
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

import mfn3d
from mfn3d.core.errors import InputError
from mfn3d.networks.names import NETWORK_NAMES

TINY_FIT = {"width": 8, "depth": 2, "steps": 3}
FACE = data.astronaut()[60:188:4, 160:288:4]


def make_smooth_image(width, height, time=0.0):
    """A smooth image that is known at every size and time."""
    y, x = np.meshgrid(*((np.arange(side) + 0.5) / side for side in (height, width)), indexing="ij")
    return 0.5 + 0.4 * np.sin(7 * x + 2 * time) * np.cos(4 * y)


def measure_psnr(expected, image):
    return peak_signal_noise_ratio(expected, image.squeeze() / 255, data_range=1)


def test_a_photograph_is_fitted_and_scored_like_scikit_image():
    signal = mfn3d.fit_image(FACE, steps=200)
    assert signal.summary["psnr"] > 40
    expected = peak_signal_noise_ratio(FACE / 255, signal.evaluate_frame().astype(float))
    assert signal.summary["psnr"] == pytest.approx(expected, abs=0.01)


def test_emphasis_on_fine_detail_lowers_the_unweighted_error():
    image = data.camera().reshape(64, 8, 64, 8).mean((1, 3)) / 255
    weighted, unweighted = (mfn3d.fit_image(image, steps=300, **options) for options in ({}, {"emphasis": 0}))
    assert weighted.summary["psnr"] > unweighted.summary["psnr"] + 3


def test_an_image_is_accurate_between_its_pixels_and_at_other_sizes():
    signal = mfn3d.fit_image(make_smooth_image(30, 19), steps=200, input_scale=10)
    assert measure_psnr(make_smooth_image(90, 47), signal.render((90, 47))) > 40
    assert measure_psnr(make_smooth_image(15, 10), signal.render((15, 10))) > 33


def test_downsampled_stripes_are_gray_and_not_aliased():
    signal = mfn3d.fit_image(np.tile([0.0, 1.0], (24, 12)), steps=100, batch=24 * 24)
    assert np.abs(signal.render((5, 5)) - 127.5).max() < 20


def test_a_video_is_accurate_between_its_frames():
    signal = mfn3d.fit_video(
        [make_smooth_image(16, 12, frame / 10) for frame in range(11)], 10, steps=200, input_scale=6
    )
    assert signal.duration == 1
    assert measure_psnr(make_smooth_image(16, 12, 0.55), signal.render(time=0.55)) > 40
    with pytest.raises(InputError, match="--time runs from 0 to 1 "):
        signal.render(time=1.1)


def test_a_quarter_fit_never_sees_the_other_pixels_and_predicts_them():
    image, masked = make_smooth_image(32, 32), np.zeros((32, 32))
    masked[::2, ::2] = image[::2, ::2]
    full_fit, masked_fit = (mfn3d.fit_image(pixels, quarter=True, steps=200) for pixels in (image, masked))
    assert np.array_equal(full_fit.evaluate_frame(), masked_fit.evaluate_frame())
    errors = np.square(full_fit.evaluate_frame()[..., 0] - image)
    assert full_fit.summary["unseen_psnr"] == pytest.approx(
        -10 * np.log10(errors[masked == 0].mean()), abs=0.01
    )
    assert full_fit.summary["unseen_psnr"] > 28


def test_the_paper_recipe_minimizes_the_mean_squared_error_of_all_pixels():
    image = make_smooth_image(45, 30)  # more than one chunk
    signal = mfn3d.fit_image(image, recipe="paper", width=8, depth=2, steps=1, lr=1e-12)
    assert signal.losses[0] == pytest.approx(
        4 * np.square(signal.evaluate_frame()[..., 0] - image).mean(), rel=1e-4
    )


@pytest.mark.parametrize("name", NETWORK_NAMES)
def test_every_network_learns_and_is_saved_exactly(name, tmp_path):
    signal = mfn3d.fit_image(FACE, filter=name, recipe="paper", quarter=True, width=16, depth=2, steps=20)
    assert signal.losses[-1] < signal.losses[0]
    signal.save(tmp_path / "face.mfn3d")
    loaded = mfn3d.load(tmp_path / "face.mfn3d")
    assert np.array_equal(loaded.evaluate_frame((40, 9)), signal.evaluate_frame((40, 9)))
    assert (loaded.settings, loaded.report) == (signal.settings, signal.report)


def test_the_seed_alone_determines_a_fit_even_in_inference_mode():
    state, first = torch.get_rng_state(), mfn3d.fit_image(FACE, **TINY_FIT).evaluate_frame()
    with torch.inference_mode():
        assert np.array_equal(mfn3d.fit_image(FACE, **TINY_FIT).evaluate_frame(), first)
    assert not np.array_equal(mfn3d.fit_image(FACE, seed=1, **TINY_FIT).evaluate_frame(), first)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (3, 2, 4)])
def test_the_smallest_images_are_fitted(shape):
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    assert np.abs(mfn3d.fit_image(image, steps=150).render() - np.atleast_3d(image).astype(int)).max() < 8


@pytest.mark.parametrize(
    "image",
    [np.zeros(5), np.zeros((0, 4)), np.zeros((4, 4, 2)), np.full((4, 4), np.nan), np.full((4, 4), 9)],
)
def test_an_invalid_image_array_is_rejected(image):
    with pytest.raises(InputError):
        mfn3d.fit_image(image)


def evaluate_first_batch(network, sample, compute_loss, **options):
    return [sum(map(compute_loss, sample(0)))]


def test_no_tensor_is_on_the_wrong_device(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "fake")
    # The fake device does not support autograd, so only the loss is evaluated.
    monkeypatch.setattr("mfn3d.signals.fit.train_network", evaluate_first_batch)
    expected = mfn3d.fit_image(FACE, device="cpu", **TINY_FIT)
    with FakeCudaMode():
        signal = mfn3d.fit_image(FACE, device="cuda", **TINY_FIT)
        signal.save(tmp_path / "face.mfn3d")
        loaded = mfn3d.load(tmp_path / "face.mfn3d")
        np.testing.assert_allclose(loaded.evaluate_frame(), expected.evaluate_frame(), atol=1e-5)
    torch.testing.assert_close(signal.losses, expected.losses)
