"""Image and video models that each released format version wrote from generated pixels, with their outputs.

These files are never regenerated. A new format version adds its own.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import mfn3d

DIRECTORY = Path(__file__).parent
EXPECTED = np.load(DIRECTORY / "signal-answers.npz")

# The `paper` models are baselines (Gaussian features and SIREN) fitted with `quarter`.
released_models = pytest.mark.parametrize(
    "name", ["1-image-fast", "1-image-paper", "1-video-fast", "1-video-paper"]
)


@released_models
def test_a_released_signal_gives_the_same_pixels_and_summary(name):
    signal = mfn3d.load(DIRECTORY / f"{name}.mfn3d", "cpu")
    is_video = "video" in name
    values = signal.evaluate_frame(frame=2 if is_video else 0)
    np.testing.assert_allclose(values, EXPECTED[f"{name}.values"], atol=1e-4)
    image = signal.render((25, 9), time=0.25 if is_video else 0)
    np.testing.assert_allclose(image.astype(int), EXPECTED[f"{name}.render"], atol=1)
    assert signal.summary == json.loads(EXPECTED[f"{name}.summary"].item())


@released_models
def test_saving_a_released_signal_reproduces_its_file(name, tmp_path):
    path = DIRECTORY / f"{name}.mfn3d"
    mfn3d.load(path, "cpu").save(tmp_path / "copy.mfn3d")
    assert (tmp_path / "copy.mfn3d").read_bytes() == path.read_bytes()
