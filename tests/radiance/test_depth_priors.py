import numpy as np
from radiance.ball_captures import create_camera

from mfn3d.data.camera import normalize_vectors
from mfn3d.radiance.depth_priors import estimate_depth_priors, interpolate_surface


def test_the_interpolated_surface_lies_on_a_plane_of_sparse_points_despite_an_outlier():
    points = np.random.default_rng(0).uniform(-5, 5, (500, 3)) * [1, 1, 0]
    camera = create_camera([1, -2, 4])
    surface = interpolate_surface(camera, np.vstack([points, camera.position / 2]), camera.pixels())
    assert np.isfinite(surface).all(1).mean() > 0.9
    assert np.nanmax(np.abs(surface[:, 2])) < 1e-9
    assert np.isnan(interpolate_surface(camera, points + 100, camera.pixels())).all()


def test_priors_do_not_bridge_the_depth_discontinuity_between_a_post_and_the_floor():
    rng = np.random.default_rng(0)
    floor = rng.uniform(-5, 5, (300, 3)) * [1, 1, 0]
    post = np.column_stack([0.2 * normalize_vectors(rng.normal(size=(2000, 2))), rng.uniform(0, 1.5, 2000)])
    points = np.vstack([floor, post])
    cameras = [create_camera([3 * np.cos(angle), 3 * np.sin(angle), 2.5]) for angle in np.arange(24) * 2.4]
    image_grid = np.stack(np.meshgrid(np.linspace(0, 1, 33), np.linspace(0, 1, 33)), axis=2)

    def compute_free_space_fraction(positions):
        positions = positions[np.isfinite(positions).all(-1)]
        assert len(positions) > 0.5 * 24 * 33**2
        return np.mean((positions[:, 2] > 0.1) & (np.linalg.norm(positions[:, :2], axis=1) > 0.4))

    coordinates = image_grid.reshape(-1, 2)
    unvalidated = np.array(
        [interpolate_surface(camera, points, coordinates * camera.size) for camera in cameras]
    )
    priors = estimate_depth_priors(points, cameras, image_grid)
    assert compute_free_space_fraction(priors) < compute_free_space_fraction(unvalidated) / 10
