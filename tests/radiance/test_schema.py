from pathlib import Path

import numpy as np
import pytest
from radiance.ball_captures import compute_test_psnr

import mfn3d
from mfn3d.io.model_file import read_model, write_model

RELEASED_DIRECTORY = Path(__file__).parents[1] / "released"


def test_a_saved_model_has_the_same_psnr_cameras_and_summary(ball_field, tmp_path):
    ball_field.save(tmp_path / "ball.mfn3d")
    loaded = mfn3d.load(tmp_path / "ball.mfn3d", "cpu")
    assert abs(compute_test_psnr(loaded) - compute_test_psnr(ball_field)) < 0.2
    assert np.array_equal(loaded.cameras[5].world_from_camera, ball_field.cameras[5].world_from_camera)
    assert loaded.summary == ball_field.summary


@pytest.mark.parametrize("recipe", ["tiled", "paper"])
def test_saving_a_released_model_again_preserves_every_key_and_value(recipe, tmp_path):
    path = RELEASED_DIRECTORY / f"1-nerf-{recipe}.mfn3d"
    mfn3d.load(path, "cpu").save(tmp_path / "copy.mfn3d")
    _, expected_arrays, expected_settings = read_model(path)
    _, arrays, settings = read_model(tmp_path / "copy.mfn3d")
    if recipe == "tiled":
        expected_settings["model"]["feature_count"] = 16
    else:
        expected_settings["model"]["paper"]["rays"] = 1024
    assert settings == expected_settings
    np.testing.assert_equal(arrays, expected_arrays)


def test_a_model_with_another_feature_count_is_refused(tmp_path):
    kind, arrays, settings = read_model(RELEASED_DIRECTORY / "1-nerf-tiled.mfn3d")
    settings["model"]["feature_count"] = 32
    write_model(tmp_path / "wide.mfn3d", kind, arrays, settings)
    with pytest.raises(mfn3d.InputError, match="32 features"):
        mfn3d.load(tmp_path / "wide.mfn3d")
