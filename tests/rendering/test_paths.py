import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from mfn3d.data.camera import Camera, Lens, estimate_up_vector, look_at, normalize_vectors
from mfn3d.rendering.paths import camera_path, classify_camera_motion

WORLD_ROTATION = Rotation.from_rotvec([0.7, -1.9, 0.4]).as_matrix()  # a capture can have any world frame
UP = WORLD_ROTATION[:, 2]
WORLD_OFFSET = np.array([40.0, -7.0, 3.0])


def create_handheld_cameras(origins, targets, up=(0, 0, 1)):
    """Cameras in random order, with an orientation noise of about one degree."""
    rng = np.random.default_rng(0)
    cameras = []
    for origin, target in zip(*np.broadcast_arrays(origins, targets), strict=True):
        pose = look_at(
            WORLD_ROTATION @ origin + WORLD_OFFSET,
            WORLD_ROTATION @ target + WORLD_OFFSET,
            WORLD_ROTATION @ up,
        )
        pose[:3, :3] = pose[:3, :3] @ Rotation.from_rotvec(rng.normal(0, 0.02, 3)).as_matrix()
        cameras.append(Camera(pose, (64, 48), (60, 60), (30, 25), Lens(k1=0.1)))
    return [cameras[index] for index in rng.permutation(len(cameras))]


def create_arc(degrees, radius=4.0, height=2.0):
    angles = np.radians(np.linspace(0, degrees, 40))
    return np.column_stack(
        [radius * np.cos(angles), radius * np.sin(angles), height + 0.2 * np.sin(9 * angles)]
    )


GRID = np.array([(x, 0, z) for x in np.linspace(-1, 1, 7) for z in np.linspace(-0.5, 0.5, 4)])
CORNER = np.array([(min(step, 6), max(step - 6, 0), 0) for step in np.arange(0, 12, 0.3)])
CORRIDOR = np.outer(np.arange(30) * 0.3, (1, 0, 0))
CAPTURES = {
    "circle": ("orbit", create_handheld_cameras(create_arc(350), np.zeros(3))),
    "one side": ("orbit", create_handheld_cameras(create_arc(120), np.zeros(3))),
    "window": ("forward-facing", create_handheld_cameras(GRID, GRID + np.array([0, 9, 0]))),
    "corner": ("walk-through", create_handheld_cameras(CORNER[:-4], CORNER[4:])),
    "corridor": ("walk-through", create_handheld_cameras(CORRIDOR[:-1], CORRIDOR[1:])),
    "looking out": ("walk-through", create_handheld_cameras(create_arc(350, 1), create_arc(350, 5))),
}


def get_positions(cameras):
    return np.array([camera.position for camera in cameras])


@pytest.mark.parametrize("name", CAPTURES)
def test_up_vector_and_camera_motion_are_detected(name):
    motion, cameras = CAPTURES[name]
    assert classify_camera_motion(cameras) == motion
    assert estimate_up_vector(cameras) @ UP > np.cos(np.radians(2))


@pytest.mark.parametrize("name", CAPTURES)
def test_path_is_smooth_and_level_and_stays_near_the_cameras(name):
    _, cameras = CAPTURES[name]
    path = camera_path(cameras, 120)
    poses = np.array([camera.world_from_camera[:3] for camera in path])
    capture_poses = np.array([camera.world_from_camera[:3] for camera in cameras])
    extent = cdist(get_positions(cameras), get_positions(cameras)).max()
    distances = cdist(get_positions(path), get_positions(cameras))
    assert distances.min(axis=1).max() < 0.15 * extent
    assert np.linalg.norm(np.ptp(get_positions(path), axis=0)) > 0.55 * extent
    nearest_poses = capture_poses[distances.argmin(axis=1)]
    assert np.sum(poses[..., 2] * nearest_poses[..., 2], axis=1).min() > np.cos(np.radians(20))
    assert np.abs(poses[..., 0] @ UP).max() < 0.04
    assert np.abs(np.diff(poses / (1, 1, 1, extent), 2, axis=0)).max() < 0.02
    assert {(camera.size, camera.centre, camera.lens) for camera in path} == {((64, 48), (32, 24), Lens())}


@pytest.mark.parametrize("name", ["circle", "one side", "window"])
def test_orbits_and_ellipses_are_closed_and_keep_the_subject_centered(name):
    path = camera_path(CAPTURES[name][1], 60, depth=9)
    steps = np.linalg.norm(get_positions(path) - np.roll(get_positions(path), 1, axis=0), axis=1)
    assert steps[0] < 1.05 * steps[1:].max()
    subject = WORLD_OFFSET + (9 * WORLD_ROTATION[:, 1] if name == "window" else 0)
    assert np.abs([camera.project(subject[None]) - camera.centre for camera in path]).max() < 1


def test_up_vector_of_a_nadir_survey_opposes_the_view_direction():
    ground = GRID[:, [0, 2, 1]]
    flight_lines = [
        create_handheld_cameras(ground + np.array([0, 0, 5]), ground, up=(0, sign, 0)) for sign in (1, -1)
    ]
    assert estimate_up_vector(flight_lines[0] + flight_lines[1]) @ UP > 0.99


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("name", CAPTURES)
def test_one_or_two_cameras_give_a_path(name, count):
    for camera in camera_path(CAPTURES[name][1][:count], 5):
        axes = camera.world_from_camera[:3, :3]
        np.testing.assert_allclose(axes.T @ axes, np.eye(3), atol=1e-9)


def test_cameras_at_one_position_give_a_pan():
    path = camera_path(create_handheld_cameras(np.zeros(3), create_arc(180, height=0)), 30)
    np.testing.assert_allclose(get_positions(path), np.tile(WORLD_OFFSET, (30, 1)))
    assert normalize_vectors(path[0].world_from_camera[:3, 2]) @ path[-1].world_from_camera[:3, 2] < -0.9


@pytest.mark.parametrize(("yaw_degrees", "is_expected"), [(24, True), (26, False)])
def test_forward_facing_cameras_all_look_within_25_degrees_of_their_mean(yaw_degrees, is_expected):
    cameras = []
    for x, yaw in enumerate(np.radians([-yaw_degrees, 0, 0, 0, yaw_degrees])):
        position = np.array([x, 0.0, 0.0])
        pose = look_at(position, position + np.array([np.sin(yaw), np.cos(yaw), 0]), np.array([0, 0, 1]))
        cameras.append(Camera(pose, (64, 48), (60, 60), (32, 24)))
    assert (classify_camera_motion(cameras) == "forward-facing") == is_expected
