import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

import mfn3d
from mfn3d.cli import run

ISLAND = Path(__file__).parents[2] / "scenes" / "island"
DOWNSCALE_OPTIONS = "--downscale", "10"  # 48 x 48 pixels


@pytest.fixture(scope="module")
def island(tmp_path_factory):
    path = tmp_path_factory.mktemp("radiance") / "island.mfn3d"
    assert (
        run(
            ["fit-nerf", str(ISLAND), "-o", str(path), *DOWNSCALE_OPTIONS, "--steps", "100", "--holdout", "8"]
        )
        == 0
    )
    return path


def test_eval_scores_only_the_held_out_photographs(island, run_json):
    scores = run_json("eval", island, "--against", ISLAND)
    assert (scores["views"], scores["withheld"]) == (8, True)
    assert scores["psnr"] > 25
    assert 0.9 < scores["ssim"] < 1


def test_info_reports_the_fit_of_a_radiance_field(island, run_json):
    summary = run_json("info", island)
    assert summary["kind"] == "radiance field"
    assert (
        summary["settings"]["summary"].items() >= {"photographs": 56, "space": "object", "steps": 100}.items()
    )


def test_given_cameras_reproduce_the_alpha_of_the_photographs(island, run_json):
    transforms = json.loads((ISLAND / "transforms.json").read_text())
    Path("cameras.json").write_text(json.dumps(transforms | {"frames": transforms["frames"][:2]}))
    run_json("render", island, "--cameras", "cameras.json", "--background", "none", "-o", "views")
    rendered, photograph = (
        np.array(Image.open(path)) / 255 for path in ("views/00.png", ISLAND / "images/00.webp")
    )
    assert np.abs(rendered[..., 3] - photograph[..., 3]).mean() < 0.03


def test_color_depth_and_normals_have_the_same_silhouette(island, run_json):
    silhouettes = []
    for show in "color", "depth", "normals":
        run_json(
            "render", island, "-o", f"{show}.png", "--show", show, "--size", "90x60", "--background", "none"
        )
        silhouettes.append(np.array(Image.open(f"{show}.png"))[..., 3] > 127)
    assert silhouettes[0].shape == (60, 90)
    assert silhouettes[0].mean() > 0.05
    assert (np.array(silhouettes) == silhouettes[0]).mean() > 0.95


def test_a_video_has_the_requested_frame_count_and_the_capture_size(island, run_json):
    run_json("render", island, "-o", "tour.gif", "--views", 5)
    with Image.open("tour.gif") as video:
        assert (video.n_frames, video.size) == (5, (48, 48))


def test_a_glb_holds_the_mesh_and_the_cameras(island, run_json):
    summary = run_json("mesh", island, "-o", "island.glb", "--with-cameras")
    glb = Path("island.glb").read_bytes()
    assert len(json.loads(glb[20 : 20 + int.from_bytes(glb[12:16], "little")])["cameras"]) == 56
    assert len(trimesh.load_mesh("island.glb", process=False).faces) == summary["faces"] > 500


def test_ctrl_c_keeps_the_model_and_resume_finishes_it(run_json, capsys, interrupt_at):
    interrupt_at("Training:", 10)
    assert run(["fit-nerf", str(ISLAND), *DOWNSCALE_OPTIONS, "--steps", "20", "--filter", "fourier"]) == 130
    assert "--resume" in capsys.readouterr().err
    summary = run_json("fit-nerf", ISLAND, "--resume", "--steps", 5)
    expected = {"steps": 15, "done": 1, "filter": "fourier", "downscale": 10, "model": "island-nerf.mfn3d"}
    assert summary.items() >= expected.items()


def test_invalid_arguments_are_rejected_and_leave_the_model_unchanged(island, run_failing):
    shutil.copy(island, "old.mfn3d")
    np.save("points.npy", np.zeros((1, 3)))
    assert "--overwrite" in run_failing("fit-nerf", ISLAND, "-o", "old.mfn3d")
    assert "other photographs" in run_failing(
        "fit-nerf", ISLAND, "-o", "old.mfn3d", "--resume", "--holdout", 3
    )
    assert "--minutes" in run_failing(
        "fit-nerf", ISLAND, "-o", "old.mfn3d", "--overwrite", *DOWNSCALE_OPTIONS, "--minutes", 1e-4
    )
    assert "absent.mfn3d" in run_failing("fit-nerf", ISLAND, "-o", "absent.mfn3d", "--resume")
    assert ".mfn3d" in run_failing("fit-nerf", ISLAND, "-o", "island.glb")
    assert "--recipe paper" in run_failing("fit-nerf", ISLAND, "--width", 64)
    assert "radiance field" in run_failing("query", "old.mfn3d", "points.npy", "-o", "distances.npy")
    assert ".glb" in run_failing("mesh", "old.mfn3d", "-o", "island.ply", "--with-cameras")
    assert "fit-nerf" in run_failing("eval", "island.ply", "--against", ISLAND)
    assert Path("old.mfn3d").read_bytes() == island.read_bytes()


def test_a_short_resume_keeps_the_better_stored_model(island, run_json):
    shutil.copy(island, "model.mfn3d")
    summary = run_json("fit-nerf", ISLAND, "-o", "model.mfn3d", "--resume", "--steps", 2)
    assert Path("model.mfn3d").read_bytes() == island.read_bytes()
    assert (summary["improved"], summary["steps"]) == (False, 100)
    assert [path.name for path in Path().iterdir()] == ["model.mfn3d"]


@pytest.mark.parametrize("option", ["--resume", "--overwrite"])
def test_an_interrupted_fit_never_replaces_a_finished_model(
    island, run_failing, run_json, interrupt_at, option
):
    shutil.copy(island, "model.mfn3d")
    arguments = ["fit-nerf", ISLAND, "-o", "model.mfn3d", *DOWNSCALE_OPTIONS, "--holdout", 8, option]
    interrupt_at("Training:", 2)
    message = run_failing(*arguments, "--steps", 50, status=130)
    assert Path("model.mfn3d").read_bytes() == island.read_bytes()
    assert "model.checkpoint.mfn3d" in message
    assert mfn3d.load("model.checkpoint.mfn3d").summary["steps"] == (102 if option == "--resume" else 2)
    if option == "--overwrite":
        assert not run_json(*arguments, "--resume", "--steps", 2)["improved"]
        assert Path("model.mfn3d").read_bytes() == island.read_bytes()


@pytest.mark.parametrize("options", [[], ["--downscale", 7]])
def test_resume_rejects_other_photographs_with_the_same_poses(island, run_failing, options):
    shutil.copy(island, "model.mfn3d")
    shutil.copytree(ISLAND, "edited")
    with Image.open("edited/images/01.webp") as image:
        pixels = np.array(image)
    pixels[..., :3] = 255 - pixels[..., :3]
    Image.fromarray(pixels).save("edited/images/01.webp")
    arguments = ["fit-nerf", "edited", "-o", "model.mfn3d", "--resume", "--steps", 1, *options]
    assert "other photographs" in run_failing(*arguments)


def test_resume_accepts_the_same_photographs_at_another_resolution(island, run_json):
    shutil.copy(island, "model.mfn3d")
    summary = run_json("fit-nerf", ISLAND, "-o", "model.mfn3d", "--resume", "--steps", 1, "--downscale", 7)
    assert summary["photographs"] == 56


def test_a_model_without_a_fingerprint_resumes(island, run_json):
    field = mfn3d.load(island)
    field.fingerprint = None
    field.save("model.mfn3d")
    assert run_json("fit-nerf", ISLAND, "-o", "model.mfn3d", "--resume", "--steps", 1)["photographs"] == 56
