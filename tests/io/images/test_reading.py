import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps
from synthetic_captures import write_image

from mfn3d.core.errors import InputError
from mfn3d.io.images import reading
from mfn3d.io.images.reading import read_image, read_video
from mfn3d.io.images.writing import save_video

NOISE = np.random.default_rng(0).integers(256, size=(6, 10, 4), dtype=np.uint8)
FADE = [np.full((16, 24, 3), (40 * frame, 200, 30), np.uint8) for frame in range(6)]


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (NOISE, NOISE),
        (NOISE[..., :3], NOISE[..., :3]),
        (NOISE[..., 0], NOISE[..., :1]),
        (NOISE[..., 0].astype(np.uint16) * 257, NOISE[..., :1]),
        (NOISE | np.uint8([0, 0, 0, 255]), NOISE[..., :3]),
    ],
)
def test_an_image_has_only_the_channels_that_it_uses(stored, expected, tmp_path):
    Image.fromarray(stored).save(tmp_path / "a.png")
    assert np.array_equal(read_image(tmp_path / "a.png"), expected)
    assert read_image(tmp_path / "a.png", 2).shape == (3, 5, expected.shape[2])


def test_an_image_is_rotated_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(NOISE).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(read_image(tmp_path / "a.png"), np.rot90(NOISE, -1))


@pytest.mark.parametrize("name", ["fade.gif", "fade.mp4"])
def test_a_video_keeps_its_colors_order_and_rate(name, tmp_path):
    save_video(FADE, tmp_path / name, "black", 20)
    video, rate = read_video(tmp_path / name)
    np.testing.assert_allclose(video.astype(int), FADE, atol=5)
    assert rate == pytest.approx(20)
    assert read_video(tmp_path / name, downscale=4, frames=3)[0].shape == (3, 4, 6, 3)


def test_an_animation_of_uneven_frames_keeps_its_duration(tmp_path):
    first, *rest = map(Image.fromarray, FADE)
    first.save(tmp_path / "a.webp", save_all=True, append_images=rest, duration=[40] * 5 + [400])
    assert read_video(tmp_path / "a.webp")[1] == pytest.approx(10)


def test_a_video_past_the_limit_is_refused_with_the_frames_that_would_fit(tmp_path, monkeypatch):
    save_video(FADE, tmp_path / "fade.gif", "black")
    monkeypatch.setattr(reading, "MAX_VIDEO_PIXELS", 4 * 16 * 24)
    with pytest.raises(InputError, match=r"fade\.gif.*--frames 4"):
        read_video(tmp_path / "fade.gif")


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("channels", [slice(3), 0], ids=["rgb", "gray"])
def test_a_tiff_is_oriented_as_a_png_is(tmp_path, orientation, channels):
    for name in ("a.png", "a.tif"):
        write_image(NOISE[..., channels], tmp_path / name, orientation)
    with Image.open(tmp_path / "a.png") as image:
        expected = np.atleast_3d(ImageOps.exif_transpose(image))
    assert np.array_equal(read_image(tmp_path / "a.png"), expected)
    assert np.array_equal(read_image(tmp_path / "a.tif"), expected)


def test_a_rotated_heic_is_decoded_upright():
    pytest.importorskip("pi_heif")
    pixels = read_image(Path(__file__).with_name("portrait.heic"))
    assert pixels.shape == (64, 48, 3)
    np.testing.assert_allclose(pixels[[5, 60, 60], [5, 5, 40]], 30 + 170 * np.eye(3), atol=3)


def test_a_color_profile_is_converted_to_srgb(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tag_names = {b"rXYZ": b"gXYZ", b"gXYZ": b"rXYZ", "sRGB".encode("utf-16-be"): "sGRB".encode("utf-16-be")}
    swapped_primaries = re.sub(b"|".join(tag_names), lambda match: tag_names[match[0]], profile)
    Image.fromarray(NOISE).save(tmp_path / "a.png", icc_profile=swapped_primaries)
    np.testing.assert_allclose(read_image(tmp_path / "a.png").astype(int), NOISE[..., [1, 0, 2, 3]], atol=1)


def write_noise_video(path, codec, frame_count=12):
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*codec), 25, (64, 48))
    for frame in np.random.default_rng(0).integers(256, size=(frame_count, 48, 64, 3), dtype=np.uint8):
        writer.write(frame)
    writer.release()
    return path


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "mp4v"), ("a.avi", "MJPG"), ("a.mkv", "MJPG")])
@pytest.mark.parametrize("is_zero_padded", [False, True])
def test_a_truncated_video_is_refused(tmp_path, name, codec, is_zero_padded):
    path = write_noise_video(tmp_path / name, codec)
    assert len(read_video(path)[0]) == 12
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data) * is_zero_padded, b"\0"))
    with pytest.raises(InputError, match="truncated"):
        read_video(path)


def test_an_oversized_video_is_refused_before_decoding(tmp_path, monkeypatch):
    path = write_noise_video(tmp_path / "a.avi", "MJPG")
    monkeypatch.setattr(reading, "MAX_VIDEO_PIXELS", 5 * 64 * 48)
    assert len(read_video(path, frames=5)[0]) == 5
    assert len(read_video(path, downscale=2)[0]) == 12
    monkeypatch.delattr(reading.VideoDecoder, "decode_frames")
    with pytest.raises(InputError, match=r"12 frames of 64 x 48.*--frames 5"):
        read_video(path)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.webp", "a.bmp"])
def test_an_image_cut_inside_its_pixels_is_reported_as_damaged(tmp_path, name):
    path = tmp_path / name
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=f"{name}: the file is truncated or damaged"):
        read_image(path)


def test_a_bug_in_the_reader_is_not_reported_as_a_damaged_image(tmp_path, monkeypatch):
    Image.fromarray(NOISE).save(tmp_path / "a.png")
    monkeypatch.setattr(reading, "decode_image", lambda image: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        read_image(tmp_path / "a.png")
