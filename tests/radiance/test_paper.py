import numpy as np
import pytest
from radiance.ball_captures import CAPTURES, TEST_CAMERA, compute_test_psnr

import mfn3d
from mfn3d.radiance.evaluation import evaluate_views


def test_the_paper_recipe_learns_the_ball_and_is_saved_exactly(ball_capture, tmp_path):
    path = tmp_path / "paper.mfn3d"
    paper = mfn3d.PaperNerfSettings(width=16, depth=2, steps=50, lr=0.05, input_scale=6)
    field = mfn3d.fit_nerf(ball_capture, recipe="paper", paper=paper, checkpoint=path)
    assert field.summary["steps"] == 50
    assert compute_test_psnr(field) > 17
    assert np.array_equal(mfn3d.load(path).render(TEST_CAMERA), field.render(TEST_CAMERA))
    assert 2 < field.depth(TEST_CAMERA)[20, 20] < 3.5


@pytest.mark.parametrize(("filter", "lr", "input_scale"), [("siren", 5e-3, 5), ("ff-gaussian", 0.02, 3)])
def test_a_baseline_learns_the_ball_and_is_saved_exactly(filter, lr, input_scale, tmp_path):
    capture, path = CAPTURES["object"](), tmp_path / "ball.mfn3d"
    paper = mfn3d.PaperNerfSettings(width=16, depth=2, steps=150, lr=lr, input_scale=input_scale, rays=64)
    field = mfn3d.fit_nerf(capture, holdout=12, filter=filter, recipe="paper", paper=paper, checkpoint=path)
    images = [each.pixels / 255 * (each.alpha[..., None] > 0) for each in capture.photographs]
    black_image_psnr = -10 * np.log10(np.square(images).mean())
    assert evaluate_views(field, capture).psnr > black_image_psnr + 4
    assert np.array_equal(mfn3d.load(path).render(capture.cameras[0]), field.render(capture.cameras[0]))
