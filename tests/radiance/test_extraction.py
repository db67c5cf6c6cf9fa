from dataclasses import replace

import numpy as np
import pytest
from radiance.ball_captures import SURVEY_ORIGIN, TEST_CAMERA, compute_colors

import mfn3d
from mfn3d.core.errors import InputError
from mfn3d.data.camera import normalize_vectors
from mfn3d.data.capture import Capture
from mfn3d.radiance.extraction import find_large_components


def test_the_mesh_is_one_colored_shell_in_the_frame_of_the_capture(ball_field):
    mesh = ball_field.mesh()
    offsets = mesh.vertices - SURVEY_ORIGIN
    assert mesh.is_watertight
    assert mesh.body_count == 1
    assert np.abs(np.linalg.norm(offsets, axis=1) - 1).mean() < 0.04
    assert (
        np.abs(mesh.visual.vertex_colors[:, :3] / 255 - compute_colors(normalize_vectors(offsets))).mean()
        < 0.05
    )


def test_transparent_photographs_give_an_empty_model_and_no_mesh(ball_capture):
    photographs = tuple(replace(each, alpha=np.zeros_like(each.alpha)) for each in ball_capture.photographs)
    field = mfn3d.fit_nerf(Capture(photographs), steps=60)
    assert field.render(TEST_CAMERA)[..., 3].max() < 8
    with pytest.raises(InputError, match="no solid surface"):
        field.mesh()


def test_small_components_and_isolated_points_are_not_in_a_large_component():
    large, small = (np.argwhere(np.ones((side, side, 1))).astype(float) for side in (60, 5))
    isolated = np.random.default_rng(0).uniform(70, 200, (200, 3))
    is_kept = find_large_components(np.vstack([large, small + 40, isolated]))
    assert is_kept[: len(large)].mean() > 0.95
    assert not is_kept[len(large) :].any()
