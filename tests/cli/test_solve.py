from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data


@pytest.fixture
def image_path():
    Image.fromarray(data.chelsea()[::10, ::10]).save("cat.png")
    return "cat.png"


def test_poisson_reconstructs_the_image_and_keeps_existing_files(image_path, run_json, run_failing):
    summary = run_json("solve", "poisson", image_path, "--from", "laplacian")
    np.testing.assert_array_equal(Image.open("cat-from-laplacian.png"), Image.open(image_path))
    assert summary["psnr"] > 60
    assert "--overwrite" in run_failing("solve", "poisson", image_path, "--from", "laplacian")
    assert "input" in run_failing("solve", "poisson", image_path, "-o", image_path, "--overwrite")


def test_size_limits_the_longer_side(image_path, run_json):
    assert run_json("solve", "poisson", image_path, "--size", 23)["size"] == "23x15"


@pytest.mark.parametrize("arguments", [["helmholtz"], ["wave", "--duration", 0.1]])
def test_the_wave_solution_matches_the_reference_drawn_below_it(arguments, run_json):
    assert run_json("solve", *arguments)["error"] < 0.01
    solution, expected = np.vsplit(np.asarray(Image.open(f"{arguments[0]}.png"), float), 2)
    assert np.abs(solution - expected).mean() < 1 < expected.std()


@pytest.mark.parametrize(
    ("equation", "filter"), [("helmholtz", "siren"), ("wave", "fourier"), ("wave", "relu")]
)
def test_the_paper_recipe_lowers_its_loss_with_any_network(equation, filter, run_json):
    options = f"--recipe paper --filter {filter} --width 8 --depth 2 --batch 300 --overwrite".split()
    before, after = (run_json("solve", equation, *options, "--steps", steps) for steps in (1, 40))
    assert after["loss"] < before["loss"]
    assert (after["filter"], after["width"], after["steps"]) == (filter, 8, 40)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["poisson"], "needs an image"),
        (["poisson", "missing.png"], "missing.png"),
        (["wave", "--wavenumber", 10], "solve helmholtz"),
        (["helmholtz", "--filter", "siren"], "--recipe paper"),
        (["helmholtz", "--steps", 5], "--recipe paper"),
        (["helmholtz", "--recipe", "paper", "--batch", 0], "--batch"),
        (["wave", "-o", "wave.glb"], ".png"),
        (["wave", "--duration", 3], "limit is 5,000"),
    ],
)
def test_invalid_arguments_are_explained_and_write_nothing(arguments, message, run_failing):
    assert message in run_failing("solve", *arguments)
    assert not list(Path().iterdir())
