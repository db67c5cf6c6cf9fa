"""Models that each released format version wrote, of a colored ball, with the answers that they gave then.

These files are never made again. A new format version adds its own.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import mfn3d
from mfn3d.data.capture import Capture, Photograph

HERE = Path(__file__).parent
ANSWERS = np.load(HERE / "answers.npz")


def composite_over_black(rgba):
    return rgba[..., :3] * (rgba[..., 3:] / 255)


@pytest.mark.parametrize("name", ["1-sdf-tiled", "1-sdf-paper"])
def test_a_released_distance_field_gives_the_same_distances(name):
    field = mfn3d.load(HERE / f"{name}.mfn3d", "cpu")
    np.testing.assert_allclose(field.distance(ANSWERS["probes"]), ANSWERS[name], atol=0.01)
    assert field.placement.metres_per_unit == 1
    assert np.ptp(field.extract_mesh()[0].colors) > 100


@pytest.mark.parametrize("name", ["1-nerf-tiled", "1-nerf-paper"])
def test_a_released_radiance_field_gives_the_same_image(name):
    field = mfn3d.load(HERE / f"{name}.mfn3d", "cpu")
    actual = composite_over_black(field.render(field.cameras[3]))
    np.testing.assert_allclose(actual, composite_over_black(ANSWERS[name]), atol=2)
    assert len(field.cameras) == 24


def render_photograph(field, camera):
    rgba = field.render(camera)
    return Photograph("view.png", camera, rgba[..., :3], rgba[..., 3])


@pytest.mark.parametrize(("recipe", "stored_step_count"), [("tiled", 150), ("paper", 60)])
def test_a_released_radiance_field_resumes_from_its_weights(tmp_path, recipe, stored_step_count):
    """Its own renders serve as photographs, so a resumed fit must stay close to the stored answer."""
    name = f"1-nerf-{recipe}"
    path = Path(shutil.copy(HERE / f"{name}.mfn3d", tmp_path))
    field = mfn3d.load(path, "cpu")
    capture = Capture(tuple(render_photograph(field, camera) for camera in field.cameras))
    mfn3d.fit_nerf(capture, resume=field, steps=2, checkpoint=path, device="cpu")

    assert field.summary.items() >= {"recipe": recipe, "steps": stored_step_count + 2}.items()
    actual, expected = (
        composite_over_black(field.render(field.cameras[3])),
        composite_over_black(ANSWERS[name]),
    )
    assert np.abs(actual - expected).mean() < 0.25 * np.abs(expected - expected.mean()).mean()
    assert path.read_bytes() == (HERE / f"{name}.mfn3d").read_bytes()  # no fit improves on exact renders
