"""Small captures of a colored unit ball, whose every pixel and depth has a closed form."""

import numpy as np

from mfn3d.data.camera import Camera, Lens, look_at, normalize_vectors
from mfn3d.data.capture import Capture, Photograph
from mfn3d.radiance.evaluation import evaluate_views

UP = np.array([0.0, 0.0, 1.0])
ORIGIN = np.zeros(3)
SURVEY_ORIGIN = np.array([500_000.0, 5_400_000.0, 120.0])
IMAGE_SIZE = 40  # pixels
FOCAL_LENGTH = 1.2 * IMAGE_SIZE
BACKGROUND_RADIUS = 9.0  # of the colored sphere around the ball
GOLDEN_ANGLE = 2.4


def create_camera(position, target=ORIGIN, size=(IMAGE_SIZE, IMAGE_SIZE), lens=None):
    pose = look_at(np.asarray(position, float), target, UP)
    return Camera(pose, size, (FOCAL_LENGTH, FOCAL_LENGTH), (size[0] / 2, size[1] / 2), lens or Lens())


def create_orbit_cameras(count=24, center=ORIGIN):
    heights = np.linspace(-0.85, 0.85, count)
    angles = GOLDEN_ANGLE * np.arange(count)
    radii = np.sqrt(1 - heights**2)
    directions = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])
    return [create_camera(center + 3.5 * direction, center) for direction in directions]


def create_forward_facing_cameras():
    offsets = np.linspace(-0.5, 0.5, 4)
    return [create_camera([x, -4, z], np.array([x, 0, z])) for x in offsets for z in offsets]


def compute_colors(unit_vectors):
    return 0.5 + 0.4 * np.sin(3 * unit_vectors + 2 * unit_vectors[:, [1, 2, 0]])


def intersect_sphere(camera, radius, side=-1, center=ORIGIN):
    """The distance along each pixel's ray to the near (−1) or far (+1) `side` of a sphere, or NaN."""
    origin = camera.position - center
    closest_distances = -camera.directions(camera.pixels()) @ origin
    with np.errstate(invalid="ignore"):
        return closest_distances + side * np.sqrt(closest_distances**2 - origin @ origin + radius**2)


def render_photograph(camera, has_background=False, center=ORIGIN):
    width, height = camera.size
    ball_distances = intersect_sphere(camera, 1, -1, center)
    is_ball = np.isfinite(ball_distances)
    distances = np.where(is_ball, ball_distances, intersect_sphere(camera, BACKGROUND_RADIUS, 1, center))
    points = camera.position - center + distances[:, None] * camera.directions(camera.pixels())
    pixels = np.uint8(255 * compute_colors(normalize_vectors(points))).reshape(height, width, 3)
    alpha = None if has_background else np.uint8(255 * is_ball).reshape(height, width)
    return Photograph("view.png", camera, pixels, alpha)


def render_capture(cameras, has_background=False, center=ORIGIN):
    return Capture(tuple(render_photograph(camera, has_background, center) for camera in cameras))


CAPTURES = {
    "object": lambda: render_capture(create_orbit_cameras()),
    "unbounded": lambda: render_capture(create_orbit_cameras(64), has_background=True),
    "forward-facing": lambda: render_capture(create_forward_facing_cameras(), has_background=True),
}
TEST_CAMERA = create_camera(SURVEY_ORIGIN + np.array([2.5, -2.2, 1.0]), SURVEY_ORIGIN)


def compute_test_psnr(field):
    """The PSNR at TEST_CAMERA of a field that was fitted to the ball at SURVEY_ORIGIN."""
    return evaluate_views(field, render_capture([TEST_CAMERA], center=SURVEY_ORIGIN)).psnr
