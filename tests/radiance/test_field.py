import numpy as np
from radiance.ball_captures import SURVEY_ORIGIN, TEST_CAMERA, create_camera, intersect_sphere


def test_depth_and_normals_are_those_of_the_ball(ball_field):
    directions = TEST_CAMERA.directions(TEST_CAMERA.pixels())
    distances = intersect_sphere(TEST_CAMERA, 1, center=SURVEY_ORIGIN)
    expected_depths = distances * (directions @ -TEST_CAMERA.world_from_camera[:3, 2])
    expected_normals = TEST_CAMERA.position - SURVEY_ORIGIN + distances[:, None] * directions
    depths = ball_field.depth(TEST_CAMERA).ravel()
    assert np.nanmedian(np.abs(depths - expected_depths)) < 0.04
    assert np.nanmedian((ball_field.normals(TEST_CAMERA).reshape(-1, 3) * expected_normals).sum(1)) > 0.95
    assert (np.isnan(depths) == np.isnan(expected_depths)).mean() > 0.97


def test_a_camera_that_faces_away_renders_nothing(ball_field):
    camera = create_camera(TEST_CAMERA.position, 2 * TEST_CAMERA.position - SURVEY_ORIGIN)
    assert not ball_field.render(camera).any()
    assert np.isnan(ball_field.depth(camera)).all()
