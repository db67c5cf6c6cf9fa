import json

import numpy as np
import pytest
from PIL import Image

from mfn3d.cli import run
from mfn3d.core.errors import InputError
from mfn3d.reproduction import pixel_experiments, runner
from mfn3d.reproduction.plan import Measurement, NetworkSize, Run, Setup, get_published_scores
from mfn3d.signals.fit import fit_pixels

GRAY_IMAGE = np.full((4, 4, 1), 128, np.uint8)


@pytest.fixture
def trained_networks(monkeypatch):
    """Replaces the image table's training with fixed scores, and lists the networks that were trained."""
    names = []

    def plan_runs(setup):
        for name, score in {"siren": 40.0, "fourier": 30.0, "gabor": 35.0}.items():

            def train(progress, name=name, score=score):
                progress("Training", 0)
                names.append(name)
                progress("Training", 1)
                progress("Scoring", 0)
                scores = {"Image, dB": score + setup.seed}
                return Measurement(scores, NetworkSize(8, 2, 1234), {}, [(0, 1.0)]), GRAY_IMAGE

            yield Run("image", name, train, GRAY_IMAGE)

    monkeypatch.setitem(runner.EXPERIMENTS, "image", plan_runs)
    return names


def test_the_report_includes_the_published_scores_and_names_each_reversal(trained_networks, tmp_path):
    runner.reproduce(tmp_path, ["image"])
    report = (tmp_path / "report.md").read_text()
    assert "| Image, dB | 40.00 (1,234) | 30.00 (1,234) | 35.00 (1,234) |" in report
    assert "| in the paper | 56.54 | 43.32 | 73.98 |" in report
    assert "unlike in the paper, SIREN is ahead of GaborNet." in report


def test_an_interrupted_run_resumes_with_the_missing_networks(trained_networks, tmp_path):
    def interrupt(stage, fraction):
        if "gabor" in stage:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        runner.reproduce(tmp_path, ["image"], progress=interrupt)
    assert trained_networks == ["siren", "fourier"]
    assert len(runner.reproduce(tmp_path, ["image"])["image"].runs) == 3
    assert trained_networks == ["siren", "fourier", "gabor"]


def test_results_of_another_setup_are_neither_mixed_in_nor_lost(trained_networks, tmp_path):
    runner.reproduce(tmp_path, ["image"])
    with pytest.raises(InputError, match="--overwrite"):
        runner.reproduce(tmp_path, ["image"], Setup(seed=1))
    assert "40.00" in (tmp_path / "report.md").read_text()
    runner.reproduce(tmp_path, ["image"], Setup(seed=1), overwrite=True)
    assert "41.00" in (tmp_path / "report.md").read_text()


@pytest.mark.parametrize("name", ["report.md", "image.png", "image.json"])
def test_an_unrelated_file_is_not_overwritten(trained_networks, tmp_path, name):
    (tmp_path / name).write_text("user data")
    with pytest.raises(InputError, match=name):
        runner.reproduce(tmp_path, ["image"])
    assert (tmp_path / name).read_text() == "user data"


def test_a_stored_run_is_kept_and_not_retrained(trained_networks, tmp_path):
    """The JSON is as the first release wrote it."""
    runner.reproduce(tmp_path, ["image"])
    stored_run = {"case": "image", "network": "siren", "scores": {"Image, dB": 12.5}, "curve": [[0, 1.0]]}
    stored_run["facts"] = {"width": 64, "depth": 4, "lr": 0.003, "parameters": 4321}
    record = {"setup": {"scale": "reduced", "seed": 0, "inputs": []}, "runs": {"image-siren": stored_run}}
    (tmp_path / "image.json").write_text(json.dumps(record))
    trained_networks.clear()
    runner.reproduce(tmp_path, ["image"])
    assert trained_networks == ["fourier", "gabor"]
    assert "| Image, dB | 12.50 (4,321) |" in (tmp_path / "report.md").read_text()
    assert json.loads((tmp_path / "image.json").read_text())["runs"]["image-siren"] == stored_run


def test_progress_never_decreases(trained_networks, tmp_path):
    fractions = []
    runner.reproduce(tmp_path, ["image"], progress=lambda stage, fraction: fractions.append(fraction))
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_the_command_trains_on_a_custom_image_and_draws_figures(monkeypatch, tmp_path, capsys):
    def fit_briefly(pixels, frame_rate, **options):
        return fit_pixels(pixels, frame_rate, **options | {"steps": 2, "batch": 64})

    monkeypatch.setattr(pixel_experiments, "fit_pixels", fit_briefly)
    Image.new("RGB", (90, 70), "red").save(tmp_path / "red.png")
    arguments = ["-o", str(tmp_path / "out"), "--picture", str(tmp_path / "red.png"), "--json"]
    assert run(["reproduce", "image", "sweep", *arguments]) == 0
    assert json.loads(capsys.readouterr().out)["Image, dB"].keys() == get_published_scores("Image, dB").keys()
    assert Image.open(tmp_path / "out/image/image-truth.png").getpixel((5, 5)) == (255, 0, 0, 255)
    assert all(np.ptp(Image.open(tmp_path / "out" / name)) for name in ("image.png", "sweep.png"))


@pytest.mark.parametrize(
    ("command_line", "cause"),
    [("tables", "'sweep'"), ("views", "--capture"), ("image video --clip a.mp4", "a.mp4")],
)
def test_an_invalid_argument_is_rejected_before_any_work(command_line, cause, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    assert run(["reproduce", *command_line.split()]) == 1
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("key", "value"), [("network", "other"), ("scores", {"Image, dB": "1"}), ("facts", {}), ("curve", [1])]
)
def test_an_invalid_stored_run_is_refused_by_name(trained_networks, tmp_path, key, value):
    runner.reproduce(tmp_path, ["image"])
    record = json.loads((tmp_path / "image.json").read_text())
    record["runs"]["image-siren"][key] = value
    (tmp_path / "image.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"image\.json: .*'image-siren'"):
        runner.reproduce(tmp_path, ["image"])
