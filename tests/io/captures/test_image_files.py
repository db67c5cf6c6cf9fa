import shutil
from pathlib import Path

import numpy as np
import pytest
from synthetic_captures import create_camera_ring, write_capture, write_image

from mfn3d.core.errors import InputWarning
from mfn3d.io.captures import describe_capture, read_capture

HEIC_PATH = Path(__file__).parents[1] / "images" / "portrait.heic"
COLOR, GRAY, DEPTH = (
    np.zeros((64, 48, 3), np.uint8),
    np.zeros((64, 48), np.uint8),
    np.zeros((8, 6), np.uint16),
)


def count_photographs(directory):
    description = describe_capture(directory)
    return description["photographs"], description["skipped"]


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("{}.png", DEPTH),
        ("{}.tif", DEPTH),
        ("{}.png", GRAY),
        ("Depth{}.jpg", COLOR),
        ("{}_normal.png", COLOR),
    ],
)
def test_data_maps_beside_photographs_are_skipped_and_counted(tmp_path, name, pixels):
    for index in range(3):
        write_image(COLOR, tmp_path / f"{index}.jpg")
        write_image(pixels, tmp_path / name.format(index))
    with pytest.warns(InputWarning, match=f"skipped 3 .*{name.format(0)}"):
        assert count_photographs(tmp_path) == (3, 3)


@pytest.mark.parametrize(("name", "pixels"), [("{}.png", GRAY), ("mask_{}.png", COLOR)])
def test_photographs_that_all_resemble_data_maps_are_kept(tmp_path, name, pixels):
    for index in range(3):
        write_image(pixels, tmp_path / name.format(index))
    assert count_photographs(tmp_path) == (3, 0)


def test_heic_photographs_count_unless_a_jpeg_has_their_name(tmp_path):
    pytest.importorskip("pi_heif")
    write_image(COLOR, tmp_path / "0.JPG")
    for index in range(3):
        shutil.copy(HEIC_PATH, tmp_path / f"{index}.HEIC")
    (tmp_path / "0.DNG").write_bytes(b"raw")
    with pytest.warns(InputWarning, match=r"skipped 1 .*0\.(HEIC|DNG)"):
        assert count_photographs(tmp_path) == (3, 2)


def test_a_posed_heic_photograph_is_read(tmp_path):
    pytest.importorskip("pi_heif")
    write_capture(tmp_path, [create_camera_ring(1)[0].resize((48, 64))], ".jpg")
    (tmp_path / "images/0.jpg").unlink()
    shutil.copy(HEIC_PATH, tmp_path / "images/0.HEIC")
    write_image(DEPTH, tmp_path / "images/0.png")
    np.testing.assert_allclose(
        read_capture(tmp_path, downscale=2).photographs[0].pixels[2, 2], [200, 30, 30], atol=3
    )
