import numpy as np
import pytest

from mfn3d.viewer.orbit import FRAMING_FRACTION, OrbitCamera

VIEWPORT_SIZE = (1000, 800)


@pytest.fixture(params=range(8))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def orbit(rng):
    return OrbitCamera(tuple(rng.normal(size=3)), rng.uniform(-4, 4), rng.uniform(-1, 1), rng.uniform(1, 5))


def project_to_cursor(point, orbit):
    return (
        orbit.to_pinhole_camera(VIEWPORT_SIZE).project(np.array([point]))[0] - np.divide(VIEWPORT_SIZE, 2)
    ) / VIEWPORT_SIZE[1]


def test_rotation_never_rolls_or_inverts_the_camera(orbit, rng):
    for drag in rng.normal(size=(20, 2)):
        orbit = orbit.rotate(drag)
        assert orbit.view_from_camera[1, 0] == pytest.approx(0, abs=1e-12)
        assert orbit.view_from_camera[1, 1] > 0


def test_pan_and_zoom_keep_the_target_under_the_cursor(orbit, rng):
    drag = rng.uniform(-0.4, 0.4, 2)
    panned = orbit.pan(drag)
    assert project_to_cursor(orbit.target, panned) == pytest.approx(drag)
    assert project_to_cursor(orbit.target, panned.zoom(0.6, drag)) == pytest.approx(drag)


def test_retargeting_keeps_the_eye_and_looks_at_the_point(orbit, rng):
    point = orbit.target + rng.uniform(-0.2, 0.2, 3)
    retargeted = orbit.retarget(
        project_to_cursor(point, orbit), (orbit.eye - point) @ orbit.view_from_camera[:3, 2]
    )
    assert retargeted.eye == pytest.approx(orbit.eye)
    assert retargeted.target == pytest.approx(tuple(point))


def test_framed_points_fit_the_viewport_and_fill_one_of_its_axes(orbit, rng):
    points = rng.normal(size=(200, 3)) * rng.uniform(0.1, 1, 3)
    fractions = orbit.frame_points(points).to_pinhole_camera(VIEWPORT_SIZE).project(points) / VIEWPORT_SIZE
    assert abs(fractions - 0.5).max() == pytest.approx(FRAMING_FRACTION / 2)
    assert np.ptp(fractions, axis=0).max() == pytest.approx(FRAMING_FRACTION)


def test_drag_projection_inverts_the_camera_projection(orbit):
    edge = np.array([0, 2.0, 0])
    assert orbit.project_drag(project_to_cursor(orbit.target + edge / 1000, orbit), edge) == pytest.approx(
        0.001, rel=0.01
    )
