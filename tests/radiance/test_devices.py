"""Fitting and rendering on devices other than the CPU: fake ones everywhere, and CUDA where there is one."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from cuda_graph_emulator import EmulatedGraph
from fake_cuda import FakeCudaMode
from radiance.ball_captures import CAPTURES, TEST_CAMERA, compute_test_psnr

import mfn3d
from mfn3d.backend.graphs import GraphRunner
from mfn3d.data.camera import normalize_vectors
from mfn3d.radiance.evaluation import evaluate_views
from mfn3d.radiance.tiled import grid_refinement, schedule, training


@pytest.fixture
def small_limits(monkeypatch):
    """Small batches and grids, which a fake device processes quickly."""
    monkeypatch.setattr(schedule, "choose_limits", lambda device: schedule.Limits(128, 2000, 24))
    monkeypatch.setattr(grid_refinement, "INITIAL_CELL_COUNT", 8**3)
    monkeypatch.setattr(training, "MIN_SAMPLES_PER_NODE", 0)


def create_capture(kind):
    """A capture with sparse points and a mask, so that it uses every input of a step."""
    capture = CAPTURES[kind]()
    first, *others = capture.photographs[:16]
    masked = replace(first, mask=np.tri(*first.pixels.shape[:2], dtype=bool))
    points = normalize_vectors(np.random.default_rng(0).normal(size=(300, 3)))
    return replace(capture, photographs=(masked, *others), points=points)


def assert_same_render_on_cpu(path, camera, image, depth):
    field = mfn3d.load(path, "cpu")
    premultiplied = [each[..., :3] / 255 * each[..., 3:] for each in (image, field.render(camera))]
    assert np.isclose(*premultiplied, atol=1.5).mean() > 0.999
    assert np.isclose(depth, field.depth(camera), rtol=1e-3, equal_nan=True).mean() > 0.98


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize(("recipe", "kernels"), [("tiled", "elements"), ("tiled", None), ("paper", None)])
def test_no_tensor_is_on_the_wrong_device(recipe, kernels, tmp_path):
    capture, path = create_capture("forward-facing"), tmp_path / "model.mfn3d"
    paper = mfn3d.PaperNerfSettings(width=4, depth=2, rays=64) if recipe == "paper" else None
    camera = capture.cameras[0].downscale(2)
    with FakeCudaMode(kernels):
        mfn3d.fit_nerf(capture, steps=4, recipe=recipe, paper=paper, checkpoint=path)
        field = mfn3d.load(path, "cuda")
        assert field.device.type == "cuda"
        image, depth = field.render(camera), field.depth(camera)
    assert_same_render_on_cpu(path, camera, image, depth)


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("kind", CAPTURES)
def test_replaying_graphs_gives_the_same_model_as_running_every_step(kind):
    capture = create_capture(kind)

    def fit_features():
        with FakeCudaMode():
            return mfn3d.fit_nerf(capture, steps=30).model.nodes.features.cpu()

    with patch.object(EmulatedGraph, "replay", autospec=True, side_effect=EmulatedGraph.replay) as replay:
        replayed = fit_features()
    assert replay.call_count > 10
    with patch.object(GraphRunner, "run", lambda runner, function: function()):
        assert torch.equal(replayed, fit_features())


@pytest.mark.gpu
def test_a_fit_on_cuda_predicts_a_new_view_and_renders_as_on_the_cpu(ball_capture, tmp_path):
    path = tmp_path / "ball.mfn3d"
    mfn3d.fit_nerf(ball_capture, steps=150, device="cuda", checkpoint=path)
    field = mfn3d.load(path, "cuda")
    assert compute_test_psnr(field) > 24
    assert_same_render_on_cpu(path, TEST_CAMERA, field.render(TEST_CAMERA), field.depth(TEST_CAMERA))


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["unbounded", "forward-facing"])
def test_a_fit_on_cuda_predicts_held_out_views_of_a_scene_with_a_background(kind):
    capture = CAPTURES[kind]()
    assert evaluate_views(mfn3d.fit_nerf(capture, steps=120, holdout=9, device="cuda"), capture).psnr > 22
