from dataclasses import replace

import numpy as np
import pytest
import torch
from radiance.ball_captures import CAPTURES, create_camera, render_capture

from mfn3d.data.camera import Lens, normalize_vectors
from mfn3d.radiance.rays import RaySampler, iterate_camera_rays
from mfn3d.radiance.scene_bounds import choose_scene_transform
from mfn3d.radiance.scene_transform import RayProjector

CPU = torch.device("cpu")


@pytest.mark.parametrize("kind", CAPTURES)
def test_a_polyline_is_the_exact_image_of_its_ray(kind):
    capture = CAPTURES[kind]()
    transform, camera = choose_scene_transform(capture), capture.cameras[3]
    (rays,) = iterate_camera_rays(camera, transform, 10_000, CPU)
    lengths = rays.compute_arc_lengths()[:, -1:]
    box_points = rays.interpolate(lengths * torch.linspace(0, 0.9, 20))
    offsets = transform.to_world(box_points.reshape(-1, 3).numpy()) - camera.position
    errors = normalize_vectors(offsets).reshape(-1, 20, 3) - camera.directions(camera.pixels())[:, None]
    intersects_box = (lengths[:, 0] > 0.01).numpy()
    assert intersects_box.mean() > 0.5
    assert np.abs(errors[intersects_box]).max() < 1e-4


@pytest.mark.parametrize("kind", CAPTURES)
def test_rays_along_the_axes_and_rays_that_miss_have_vertices_in_the_box(kind):
    transform = choose_scene_transform(CAPTURES[kind]())
    directions = torch.cat([torch.eye(3), -torch.eye(3)])
    for origin in torch.zeros(3), torch.tensor([0.0, 0.0, 50.0]):
        vertices = RayProjector(transform, CPU).project(origin, directions).vertices.numpy()
        assert ((vertices >= 0) & (vertices <= transform.size + 1e-6)).all()


def test_rays_follow_the_lens_distortion():
    camera = create_camera([0, -4, 0], size=(50, 30), lens=Lens(k1=0.1, k2=-0.05, p1=0.01))
    batches = iterate_camera_rays(camera, choose_scene_transform(CAPTURES["object"]()), 400, CPU)
    directions = torch.cat([rays.directions for rays in batches]).numpy()
    np.testing.assert_allclose(camera.project(camera.position + directions), camera.pixels(), atol=0.01)


@pytest.fixture
def masked_capture():
    """Two opposite views. The left half of the first is masked."""
    capture = render_capture([create_camera([0, -4, 0], size=(50, 30)), create_camera([0, 4, 0])])
    mask = np.ones((30, 50), bool)
    mask[:, :25] = False
    return replace(capture, photographs=(replace(capture.photographs[0], mask=mask), capture.photographs[1]))


def test_sampled_rays_have_the_colors_of_their_pixels_and_exclude_masked_ones(masked_capture):
    sampler = RaySampler(masked_capture, choose_scene_transform(masked_capture), CPU, seed=0)
    rays, colors = sampler.sample_valid_rays(2000)
    photograph = masked_capture.photographs[0]
    is_from_first = (rays.directions[:, 1] > 0).numpy()
    x, y = photograph.camera.project(photograph.camera.position + rays.directions.numpy()[is_from_first]).T
    pixels = y.astype(int), x.astype(int)
    expected = photograph.pixels[pixels] * (photograph.alpha[pixels][:, None] / 255)
    assert 25 < x.min() < 26
    np.testing.assert_allclose(255 * colors[is_from_first, :3], expected, atol=1e-3)


def test_a_masked_ray_of_a_fixed_size_batch_has_no_length_and_no_color(masked_capture):
    sampler = RaySampler(masked_capture, choose_scene_transform(masked_capture), CPU, seed=0)
    rays, colors, _, is_valid = sampler.create_batch(sampler.draw_uniform(2, 2, 1000))
    assert 400 < (~is_valid).sum() < 600
    assert not rays[~is_valid].compute_arc_lengths().any()
    assert not colors[~is_valid].any()
