"""Rendering of analytic surfaces: ray casting, lighting, shading and framing."""

import numpy as np
import pytest

import mfn3d
from mfn3d.data.camera import Camera, look_at, normalize_vectors
from mfn3d.rendering.framing import create_orbit_cameras, get_up_vector
from mfn3d.rendering.lighting import compute_ambient_visibility
from mfn3d.rendering.ray_casting import cast_pixel_rays
from mfn3d.rendering.shading import render_surface

UP = np.array([0.0, 0.0, 1.0])


class Sphere:
    """Red on the `up` side and blue on the other. With `sign=-1` its front faces point inward."""

    def __init__(self, radius=1.0, center=0.0, sign=1, up=UP):
        self.radius, self.center, self.sign, self.up = radius, center, sign, up
        self.bounds = center + radius * np.array([[-1.0] * 3, [1.0] * 3])

    def query(self, points):
        distances = self.sign * (np.linalg.norm(points - self.center, axis=1) - self.radius)
        return distances, np.ones(len(points), bool)

    def cast_rays(self, origin, directions):
        offset = origin - self.center
        closest_approach = -directions @ offset
        with np.errstate(invalid="ignore"):
            distances = closest_approach - self.sign * np.sqrt(
                self.radius**2 + closest_approach**2 - offset @ offset
            )
        return np.where(distances > 0, distances, np.inf)

    def gradient(self, points):
        return self.sign * normalize_vectors(points - self.center)

    def color(self, points):
        return np.where(((points - self.center) @ self.up)[:, None] > 0, [200, 0, 0], [0, 0, 200])


class Disk(Sphere):
    """The plane z = 0, observed only within the radius."""

    def query(self, points):
        return points[:, 2], np.linalg.norm(points[:, :2], axis=1) < self.radius

    def cast_rays(self, origin, directions):
        distances = -origin[2] / directions[:, 2]
        is_hit = (
            (self.sign * origin[2] > 0)
            & (distances > 0)
            & self.query(origin + distances[:, None] * directions)[1]
        )
        return np.where(is_hit, distances, np.inf)

    def gradient(self, points):
        return np.tile(UP, (len(points), 1))

    def color(self, points):
        return None


class Corner(Sphere):
    """The floor z = 0 and the wall x = 0."""

    def query(self, points):
        return points[:, [0, 2]].min(axis=1), np.ones(len(points), bool)


def create_camera(position, size=96):
    pose = look_at(np.array(position, float), np.zeros(3), np.array([0.0, 1.0, 0.1]))
    return Camera(pose, (size, size), (1.5 * size, 1.5 * size), (size / 2, size / 2))


@pytest.mark.parametrize("sign", [1, -1])
def test_rays_hit_the_front_face_of_a_fitted_sphere(sign):
    camera = create_camera([4, 1, 2])
    outward = normalize_vectors(np.random.default_rng(0).normal(size=(3000, 3)))
    directions = camera.directions(camera.pixels())
    closest_approach = -directions @ camera.position
    discriminant = 1 + closest_approach**2 - camera.position @ camera.position

    hit_indices, points = cast_pixel_rays(mfn3d.fit_sdf(outward, sign * outward), camera, camera.pixels())
    assert (
        set(np.flatnonzero(discriminant > 0.05))
        <= set(hit_indices)
        <= set(np.flatnonzero(discriminant > -0.05))
    )
    is_transversal = discriminant[hit_indices] > 0.3
    roots = closest_approach[hit_indices][is_transversal] - sign * np.sqrt(
        discriminant[hit_indices][is_transversal]
    )
    assert np.allclose(np.linalg.norm(points[is_transversal] - camera.position, axis=1), roots, atol=0.04)


def test_inward_sphere_covers_the_image_of_a_camera_inside_it():
    assert (render_surface(Sphere(sign=-1), create_camera([0.3, 0, 0], 32), UP)[..., 3] == 255).all()


def test_alpha_sums_to_the_observed_area_and_edges_are_antialiased():
    alpha = render_surface(Disk(), create_camera([0, 0, 4]), UP)[..., 3] / 255
    assert alpha.sum() == pytest.approx(np.pi * (1.5 * 96 / 4) ** 2, rel=0.01)
    assert ((alpha > 0) & (alpha < 1)).sum() > 100


def test_back_faces_are_culled():
    assert not render_surface(Disk(), create_camera([0, 0, -4], 32), UP).any()


def test_isolated_plane_has_no_self_shadowing():
    image = render_surface(Disk(), create_camera([2, 1, 3]), UP)
    assert np.ptp(image[image[..., 3] == 255], axis=0).max() < 12  # only the specular highlight varies


def test_ambient_visibility_decreases_toward_a_wall():
    points = np.array([[0.01, 0, 0], [0.1, 0, 0], [2.0, 0, 0]])
    close, between, far = compute_ambient_visibility(
        Corner(), points, np.tile(UP, (3, 1)), np.geomspace(0.02, 0.4, 16)
    )
    assert close < between < far == pytest.approx(1)


@pytest.mark.parametrize("axis", [None, "x", "y", "-y", "-z"])
def test_views_are_upright_and_fill_the_image_without_touching_its_border(axis):
    up = get_up_vector(axis)
    sphere = Sphere(up=up)
    for camera in create_orbit_cameras(sphere, up, (90, 60), 2, is_closed=True):
        image = render_surface(sphere, camera, up)
        rows, columns = np.nonzero(image[..., 3])
        assert 0 < rows.min() < 6
        assert 53 < rows.max() < 59
        assert columns.mean() == pytest.approx(44.5, abs=1)
        assert image[10, 45, :3].argmax() == 0
        assert image[50, 45, :3].argmax() == 2


@pytest.mark.parametrize(("radius", "center"), [(1e-4, 0), (1e4, 0), (1, 5e6)])
def test_image_is_invariant_to_scale_and_offset(radius, center):
    def render_framed(sphere):
        (camera,) = create_orbit_cameras(sphere, UP, (48, 48), 1, is_closed=True)
        return render_surface(sphere, camera, UP).astype(int)

    assert np.abs(render_framed(Sphere(radius, center)) - render_framed(Sphere())).mean() < 0.5


def test_open_surface_is_framed_from_its_front_side():
    up = get_up_vector("y")
    assert create_orbit_cameras(Disk(sign=-1), up, (60, 60), 1, is_closed=False)[0].position[2] < 0


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_sheet_perpendicular_to_the_vertical_is_framed_from_its_front_side(sign):
    camera = create_orbit_cameras(Disk(sign=sign), get_up_vector("z"), (60, 60), 1, is_closed=False)[0]
    assert sign * camera.position[2] > 0
