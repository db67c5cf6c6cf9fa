from dataclasses import replace

import numpy as np
import pytest
import torch
from radiance.ball_captures import CAPTURES, TEST_CAMERA, compute_test_psnr

import mfn3d
from mfn3d.core.errors import InputError
from mfn3d.radiance import fit
from mfn3d.radiance.evaluation import evaluate_views
from mfn3d.radiance.settings import PaperNerfSettings
from mfn3d.radiance.tiled import training


def test_a_new_view_of_an_object_in_survey_coordinates_is_predicted(ball_field):
    assert compute_test_psnr(ball_field) > 24
    assert ball_field.render(TEST_CAMERA)[0, 0, 3] == 0


@pytest.mark.parametrize("kind", ["unbounded", "forward-facing"])
def test_held_out_views_of_a_scene_with_a_background_are_predicted(kind):
    capture = CAPTURES[kind]()
    field = mfn3d.fit_nerf(capture, steps=120, holdout=9, device="cpu")
    scores = evaluate_views(field, capture)
    assert (scores.views, scores.withheld) == (len(capture.photographs[::9]), True)
    assert scores.psnr > 22
    assert (field.render(capture.cameras[0])[..., 3] == 255).all()


@pytest.mark.parametrize("recipe", ["tiled", "paper"])
def test_the_seed_and_the_filter_determine_the_model(ball_capture, recipe):
    paper = PaperNerfSettings(width=8, depth=2) if recipe == "paper" else None
    rng_state = torch.get_rng_state()

    def fit_and_render(**options):
        field = mfn3d.fit_nerf(ball_capture, steps=5, recipe=recipe, paper=paper, device="cpu", **options)
        return field.render(TEST_CAMERA)

    image = fit_and_render()
    assert np.array_equal(image, fit_and_render())
    assert not np.array_equal(image, fit_and_render(seed=1))
    assert not np.array_equal(image, fit_and_render(filter="fourier"))
    assert torch.equal(rng_state, torch.get_rng_state())


def test_an_interrupted_fit_is_saved_and_resumes_its_schedule(ball_capture, tmp_path):
    def interrupt(stage, fraction):
        if fraction >= 0.25:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mfn3d.fit_nerf(ball_capture, steps=80, checkpoint=tmp_path / "ball.mfn3d", progress=interrupt)
    field = mfn3d.load(tmp_path / "ball.mfn3d")
    interrupted_psnr = compute_test_psnr(field)
    assert interrupted_psnr > 20
    assert (field.summary["steps"], field.summary["done"]) == (20, 0.25)
    resumed = mfn3d.fit_nerf(ball_capture, steps=60, resume=field)
    assert (resumed.summary["steps"], resumed.summary["done"]) == (80, 1)
    assert compute_test_psnr(resumed) > interrupted_psnr
    with pytest.raises(InputError, match="other photographs"):
        mfn3d.fit_nerf(replace(ball_capture, photographs=ball_capture.photographs[1:]), steps=1, resume=field)


def test_the_schedule_ends_within_the_time_budget_and_writes_checkpoints(ball_capture, tmp_path, monkeypatch):
    path = tmp_path / "ball.mfn3d"
    clock, checkpoint_exists = [0.0], []

    def advance_clock(stage, fraction):
        clock[0] += 10 * stage.startswith("Training")
        checkpoint_exists.append(path.exists())

    monkeypatch.setattr(fit, "monotonic", lambda: clock[0])
    field = mfn3d.fit_nerf(ball_capture, minutes=5, checkpoint=path, progress=advance_clock)
    assert 280 <= clock[0] <= 310
    assert field.summary["done"] == 1
    assert 5 < checkpoint_exists.index(True) < 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minutes": 0}, "minutes"),
        ({"minutes": float("nan")}, "minutes"),
        ({"minutes": 1e-9}, "used all of --minutes"),
        ({"holdout": 1}, "holdout"),
        ({"filter": "siren"}, "gabor"),
        ({"paper": PaperNerfSettings()}, "recipe='paper'"),
        ({"downscale": 2}, "read_capture"),
    ],
)
def test_invalid_options_are_refused(ball_capture, options, message):
    with pytest.raises(InputError, match=message):
        mfn3d.fit_nerf(ball_capture, **options)


def test_a_fit_with_a_time_budget_completes_its_schedule_once_it_has_converged(ball_capture, monkeypatch):
    monkeypatch.setattr(training, "MIN_CONVERGED_STEP_COUNT", 10)
    monkeypatch.setattr(training, "CONVERGED_EPOCH_COUNT", 5)
    monkeypatch.setattr(fit, "monotonic", lambda: 0.0)
    field = mfn3d.fit_nerf(ball_capture, minutes=1, device="cpu")
    assert field.state.schedule_fraction == 1
    assert 10 < field.state.step_count < 30  # five epochs have 192,000 rays, and a step has about 10,000
    assert mfn3d.fit_nerf(ball_capture, steps=31, device="cpu").state.step_count == 31
