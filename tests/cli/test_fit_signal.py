from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

from mfn3d.cli import run
from mfn3d.io.images.reading import read_image, read_video
from mfn3d.io.images.writing import save_video

CAT_IMAGE = data.chelsea()[::15, ::15]
FADE_FRAMES = [np.full((12, 16, 3), (50 * frame, 200, 30), np.uint8) for frame in range(5)]


@pytest.fixture(scope="module")
def signal_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("signals")
    Image.fromarray(CAT_IMAGE).save(directory / "cat.png")
    save_video(FADE_FRAMES, directory / "fade.gif", "black", 10)
    for command, name in ("fit-image", "cat.png"), ("fit-video", "fade.gif"):
        path = directory / name
        assert run([command, str(path), "-o", str(path.with_suffix(".mfn3d")), "--steps", "200"]) == 0
    return directory


def test_an_image_is_rendered_at_its_own_size_or_another(run_json, signal_directory):
    assert run_json("render", signal_directory / "cat.mfn3d")["output"] == "cat.png"
    assert np.abs(read_image(Path("cat.png")) - CAT_IMAGE.astype(int)).mean() < 2
    run_json("render", signal_directory / "cat.mfn3d", "-o", "large.webp", "--size", "100x70")
    assert read_image(Path("large.webp")).shape == (70, 100, 3)
    assert run_json("info", signal_directory / "cat.mfn3d")["kind"] == "picture"


def test_a_video_is_rendered_at_any_frame_rate_or_at_one_time(run_json, signal_directory):
    run_json("render", signal_directory / "fade.mfn3d")
    video, rate = read_video(Path("fade.mp4"))
    assert np.abs(video - np.array(FADE_FRAMES, int)).mean() < 4
    assert rate == pytest.approx(10)
    assert run_json("render", signal_directory / "fade.mfn3d", "-o", "slow/", "--fps", 20)["views"] == 9
    run_json("render", signal_directory / "fade.mfn3d", "--time", 0.25)
    assert np.array_equal(read_image(Path("fade.png")), read_image(Path("slow/frame-00005.png")))
    assert read_image(Path("fade.png"))[..., 0].mean() == pytest.approx(125, abs=8)


def test_options_reach_the_fit(run_json, signal_directory):
    options = "--recipe paper --filter siren --width 8 --steps 2 --quarter --downscale 2 --frames 3"
    summary = run_json("fit-video", signal_directory / "fade.gif", *options.split())
    expected = {"filter": "siren", "lr": 1e-4, "width": 8, "size": "8 x 6", "frames": 3}
    assert summary.items() >= (expected | {"model": "fade-video.mfn3d"}).items()
    assert "unseen_psnr" in summary


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit-image @cat.png --filter siren", "--recipe paper"),
        ("fit-image @cat.png --width 0", "--width"),
        ("fit-image @cat.png --batch 0", "--batch"),
        ("fit-image @cat.png --lr nan", "--lr"),
        ("fit-image @cat.png -o cat.png", ".mfn3d"),
        ("fit-image @cat.png -o @cat.mfn3d", "--overwrite"),
        ("fit-image @none.png", "no such file"),
        ("fit-image @film.mp4", "fit-video"),
        ("fit-video @cat.png", "fit-image"),
        ("render @cat.mfn3d --time 0", "fit-video"),
        ("render @cat.mfn3d --views 3", "3D"),
        ("render @cat.mfn3d -o cat.gif", "only one to render"),
        ("render @fade.mfn3d --time 5", "0 to 0.4"),
        ("render @fade.mfn3d --fps 5 -o a.png", "one frame"),
        ("mesh @cat.mfn3d", "no surface"),
        ("eval @fade.mfn3d --against @fade.mfn3d", "no surface"),
    ],
)
def test_an_invalid_argument_is_explained_and_writes_nothing(run_failing, signal_directory, line, cause):
    assert cause in run_failing(
        *(signal_directory / word[1:] if word[0] == "@" else word for word in line.split())
    )
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.mp4"])
@pytest.mark.parametrize("content", [b"", b"no pixels here"])
def test_a_corrupt_file_is_named_in_the_error(run_failing, name, content):
    Path(name).write_bytes(content)
    assert f"Error: {name}" in run_failing("fit-image" if name == "a.png" else "fit-video", name)


def test_an_image_keeps_its_alpha_if_the_format_supports_it(run_json):
    ramp = np.linspace(0, 255, CAT_IMAGE.shape[1]).astype(np.uint8)
    Image.fromarray(np.dstack([CAT_IMAGE, np.broadcast_to(ramp, CAT_IMAGE.shape[:2])])).save(
        "translucent.png"
    )
    run_json("fit-image", "translucent.png", "--steps", 200)
    run_json("render", "translucent-image.mfn3d")
    assert np.abs(read_image(Path("translucent-image.png"))[..., 3] - ramp.astype(int)).mean() < 3
    run_json("render", "translucent-image.mfn3d", "-o", "opaque.jpg")
    assert read_image(Path("opaque.jpg"))[:, 0].min() > 230
