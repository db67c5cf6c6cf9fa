"""Every published row is filled by the right networks on the right problem. Training itself is faked."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mfn3d.core.progress import ignore_progress
from mfn3d.pde.problem import Accuracy
from mfn3d.reproduction import field_experiments, pde_experiments, pixel_experiments, runner
from mfn3d.reproduction.plan import PUBLISHED_SCORES, TABLES, Setup, get_published_scores

SCENES = Path(__file__).parents[2] / "scenes"
NETWORK = torch.nn.Linear(1, 1)
IMAGE = np.zeros((4, 4, 3), np.uint8)

FITTING_NETWORKS = {"ff-basic", "ff-positional", "siren", "fourier", "gabor"}
GENERALIZATION_NETWORKS = {"ff-basic", "ff-positional", "ff-gaussian", "fourier", "gabor"}
EQUATION_NETWORKS = {"siren", "fourier", "gabor"}
# For each row of the paper: its table, the problem that is trained on, and the networks that it compares.
EXPECTED_ROWS = {
    "Image, dB": ("image", "image", FITTING_NETWORKS),
    "Video, dB": ("video", "video", FITTING_NETWORKS),
    "Natural images, dB": ("unseen", "quarter of a photograph", GENERALIZATION_NETWORKS),
    "Text, dB": ("unseen", "quarter of a white page", GENERALIZATION_NETWORKS),
    "Poisson from gradients, loss": ("equations", "gradients", EQUATION_NETWORKS),
    "Poisson from Laplacians, loss": ("equations", "laplacian", EQUATION_NETWORKS),
    "Helmholtz, loss": ("equations", "helmholtz", EQUATION_NETWORKS),
    "Wave, loss": ("equations", "wave", EQUATION_NETWORKS),
    "Views, dB": ("views", "views", GENERALIZATION_NETWORKS),
}


def make_fake_model(problem, *, filter, recipe, **options):
    """A signal, a solution and a radiance field at once. Its score records how it was trained."""
    score = (problem, filter, recipe)
    return SimpleNamespace(
        report=SimpleNamespace(psnr=score, loss=score, accuracy=Accuracy()),
        settings=SimpleNamespace(width=1, depth=1),
        network=NETWORK,
        model=NETWORK,
        summary={},
        losses=[],
        picture=IMAGE,
        render=lambda *arguments, **options: IMAGE,
    )


def fake_fit_pixels(pixels, frame_rate, quarter=False, **options):
    if quarter:
        problem = "quarter of a white page" if np.median(pixels) == 255 else "quarter of a photograph"
    else:
        problem = "video" if frame_rate else "image"
    return make_fake_model(problem, **options)


@pytest.fixture
def fake_training(monkeypatch):
    fakes = [
        (pixel_experiments, "fit_pixels", fake_fit_pixels),
        (pde_experiments, "solve_poisson", lambda image, given, **options: make_fake_model(given, **options)),
        (pde_experiments, "solve_helmholtz", lambda **options: make_fake_model("helmholtz", **options)),
        (pde_experiments, "solve_wave", lambda **options: make_fake_model("wave", **options)),
        (field_experiments, "fit_nerf", lambda capture, **options: make_fake_model("views", **options)),
        (field_experiments, "evaluate_views", lambda field, capture, progress: field.report),
    ]
    for module, name, fake in fakes:
        monkeypatch.setattr(module, name, fake)


@pytest.fixture(scope="module")
def runs_by_table():
    setup = Setup(capture=SCENES / "island", scan=SCENES / "room.ply")
    return {table: list(runner.EXPERIMENTS[table](setup)) for table in TABLES}


@pytest.mark.parametrize("row", PUBLISHED_SCORES)
def test_every_published_score_has_a_run(row, runs_by_table, fake_training):
    table, problem, expected_networks = EXPECTED_ROWS[row]
    scored_networks = set()
    for run in runs_by_table[table]:
        measurement, _ = run.train(ignore_progress)
        if row in measurement.scores:
            assert measurement.scores[row] == (problem, run.network, "paper")
            scored_networks.add(run.network)
    assert scored_networks == expected_networks == get_published_scores(row).keys()


def test_no_row_of_the_paper_is_missing():
    assert PUBLISHED_SCORES.keys() == EXPECTED_ROWS.keys()


def test_run_names_are_unique_within_a_table(runs_by_table):
    for runs in runs_by_table.values():
        assert len({run.name for run in runs}) == len(runs)
