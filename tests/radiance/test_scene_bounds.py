from dataclasses import replace

import numpy as np
import pytest
from radiance.ball_captures import CAPTURES, create_camera, create_orbit_cameras, render_capture

from mfn3d.core.errors import InputError
from mfn3d.data.camera import normalize_vectors
from mfn3d.radiance.scene_bounds import choose_scene_transform


@pytest.mark.parametrize("kind", CAPTURES)
def test_the_kind_of_transform_matches_the_capture_and_its_box_contains_the_subject(kind):
    transform = choose_scene_transform(CAPTURES[kind]())
    points = normalize_vectors(np.random.default_rng(0).normal(size=(500, 3)))
    box_points = transform.to_box(points)
    assert transform.kind == kind
    assert ((box_points > 0) & (box_points < transform.size)).all()
    np.testing.assert_allclose(transform.to_world(box_points), points, atol=1e-9)


def test_the_box_of_an_object_is_tight():
    transform = choose_scene_transform(CAPTURES["object"]())
    assert np.abs(transform.to_world(np.array([np.zeros(3), transform.size]))).max() < 1.5


def test_sparse_points_set_the_near_depth_of_a_forward_facing_scene():
    points = np.random.default_rng(0).uniform([-1, 6, -1], [1, 9, 1], (200, 3))
    transform = choose_scene_transform(replace(CAPTURES["forward-facing"](), points=points))
    assert 3 < transform.to_world(transform.size[None] * [0.5, 0.5, 0])[0, 1] < 6


def test_photographs_from_one_position_are_refused():
    cameras = [create_camera([3, 0, 0], camera.position) for camera in create_orbit_cameras(6)]
    with pytest.raises(InputError, match="one position"):
        choose_scene_transform(render_capture(cameras, has_background=True))
