import struct
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from mfn3d.core.errors import InputError
from mfn3d.io.images.writing import check_video_format, save_image, save_turntable, save_video

IMAGE = np.array([[[200, 100, 0, 255], [200, 100, 0, 51], [0, 0, 0, 0]]], np.uint8)
COLORS = [(200, 40, 20, 255), (20, 60, 220, 255), (0, 0, 0, 0)]
FRAMES = [np.full((33, 48, 4), color, np.uint8) for color in COLORS]
ON_WHITE = [(200, 40, 20), (20, 60, 220), (255, 255, 255)]


@pytest.mark.parametrize(
    ("background", "expected"),
    [
        ("none", IMAGE[0]),
        ("black", [[200, 100, 0], [40, 20, 0], [0, 0, 0]]),
        ("white", [[200, 100, 0], [244, 224, 204], [255, 255, 255]]),
    ],
)
def test_an_image_is_blended_over_its_background(tmp_path, background, expected):
    save_image(IMAGE, tmp_path / "a.PNG", background)
    with Image.open(tmp_path / "a.PNG") as image:
        assert np.array_equal(np.asarray(image)[0], expected)


def test_a_turntable_loops_through_every_image(tmp_path):
    save_turntable((np.roll(IMAGE, shift, axis=1) for shift in range(3)), tmp_path / "a.gif", "white")
    with Image.open(tmp_path / "a.gif") as image:
        assert (image.n_frames, image.info["loop"]) == (3, 0)


@pytest.mark.parametrize(("name", "cause"), [("a.jpg", "transparent"), ("a.mp4", r"\.gif")])
def test_what_a_format_cannot_hold_is_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        save_image(IMAGE, tmp_path / name, "none")
    assert not list(tmp_path.iterdir())


def test_an_mp4_plays_every_frame_in_its_colors(tmp_path):
    save_video(iter(FRAMES), tmp_path / "é 100%d.MP4", "white", frame_rate=25)
    video = cv2.VideoCapture(str((tmp_path / "é 100%d.MP4").rename(tmp_path / "a.mp4")))
    assert (video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FPS)) == (3, 25)
    np.testing.assert_allclose([video.read()[1][16, 24, ::-1] for _ in FRAMES], ON_WHITE, atol=6)


def test_a_gif_plays_every_frame_in_its_colors(tmp_path):
    save_video(iter(FRAMES), tmp_path / "a.gif", "white", frame_rate=25)
    with Image.open(tmp_path / "a.gif") as video:
        for index, color in enumerate(ON_WHITE):
            video.seek(index)
            assert (video.convert("RGB").getpixel((0, 0)), video.info["duration"]) == (color, 40)


def test_an_interrupted_video_leaves_no_file(tmp_path):
    def generate_frames():
        yield from FRAMES
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        save_video(generate_frames(), tmp_path / "a.mp4", "black")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "background", "cause"),
    [("a.avi", "white", r"\.mp4"), ("a.mp4", "none", "transparent"), ("a.mp4", "white", r"\[video\]")],
)
def test_a_video_that_cannot_be_written_is_refused_before_the_work(
    tmp_path, monkeypatch, name, background, cause
):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(InputError, match=cause):
        check_video_format(tmp_path / name, background)


def test_an_mp4_states_its_color_space(tmp_path):
    save_video(FRAMES, tmp_path / "a.mp4", "white")
    box = (tmp_path / "a.mp4").read_bytes().rpartition(b"vpcC")[2]
    assert struct.unpack_from("7x3B", box) == (1, 13, 6)  # BT.709 primaries, sRGB, BT.601 matrix
