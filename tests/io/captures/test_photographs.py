import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps
from synthetic_captures import (
    create_camera_ring,
    create_frame,
    measure_reprojection_error,
    render_marker,
    write_capture,
    write_image,
    write_transforms,
)

from mfn3d.core.errors import InputError
from mfn3d.data.camera import Lens
from mfn3d.io.captures import describe_capture, read_capture

CAMERA = create_camera_ring(1)[0]


def read_single_photograph(directory, pixels, name="0.png", downscale=1, **entries):
    write_image(pixels, directory / name)
    return read_capture(
        write_transforms(directory, [create_frame(CAMERA, name) | entries]), downscale
    ).photographs[0]


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("downscale", [2, 3, 4, 6])
def test_cameras_follow_their_images_when_downscaled(tmp_path, suffix, downscale):
    capture = read_capture(write_capture(tmp_path, [CAMERA.resize((67, 51))], suffix), downscale)
    assert capture.cameras[0].size == (-(-67 // downscale), -(-51 // downscale))
    assert capture.downscale == downscale
    assert measure_reprojection_error(capture) < 0.25


def test_downscaling_averages_color_weighted_by_alpha(tmp_path):
    rgba = np.random.default_rng(0).integers(0, 256, (48, 64, 4), np.uint8)
    photograph = read_single_photograph(tmp_path, rgba, downscale=4)
    premultiplied = (rgba[..., :3] * (rgba[..., 3:] / 255)).reshape(12, 4, 16, 4, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(
        photograph.pixels * (photograph.alpha[..., None] / 255), premultiplied, atol=1.5
    )


def test_an_alpha_channel_that_is_opaque_is_dropped(tmp_path):
    assert read_single_photograph(tmp_path, np.full((48, 64, 4), 255, np.uint8)).alpha is None


def test_phone_images_are_quartered_by_default(tmp_path):
    assert read_single_photograph(
        tmp_path, np.zeros((3024, 4032), np.uint8), "0.jpg", None, w=4032, h=3024
    ).camera.size == (1008, 756)


@pytest.mark.parametrize(("name", "dtype"), [("0.png", np.uint8), ("0.png", np.uint16), ("0.tif", np.uint16)])
def test_gray_of_any_depth_becomes_eight_bit_color(tmp_path, name, dtype):
    gray = np.random.default_rng(0).integers(0, 256, (48, 64, 1))
    pixels = (gray[..., 0] * (np.iinfo(dtype).max // 255)).astype(dtype)
    assert np.array_equal(read_single_photograph(tmp_path, pixels, name).pixels, gray.repeat(3, axis=2))


def test_a_downscaled_directory_is_preferred_and_never_enlarged(tmp_path):
    write_capture(tmp_path, [CAMERA])
    write_image(render_marker(CAMERA.downscale(2)) // 2, tmp_path / "images_2/0.png")
    assert [read_capture(tmp_path, n).photographs[0].pixels.max() > 128 for n in (1, 2, 3, 4)] == [1, 0, 1, 0]
    shutil.rmtree(tmp_path / "images")
    capture = read_capture(tmp_path, downscale=1)
    assert (capture.cameras[0].size, capture.downscale) == ((32, 24), 2)
    assert measure_reprojection_error(capture) < 0.05


def test_a_numbered_directory_of_another_name_is_not_a_downscaled_copy(tmp_path):
    write_image(np.zeros((48, 64), np.uint8), tmp_path / "take_2/0.png")
    assert read_single_photograph(tmp_path, render_marker(CAMERA), "take/0.png", downscale=2).pixels.any()


@pytest.mark.parametrize(
    ("orientation", "quarter_turns", "is_posed_upright"),
    [(3, 2, False), (6, 1, False), (8, 3, False), (6, 1, True), (8, 3, True)],
)
def test_exif_rotation_rotates_image_mask_and_camera_together(
    tmp_path, orientation, quarter_turns, is_posed_upright
):
    upright = CAMERA.resize((65, 49))
    posed = upright if is_posed_upright else upright.rotate_image(quarter_turns)
    write_image(np.rot90(render_marker(upright), quarter_turns), tmp_path / "0.jpg", orientation)
    write_image(render_marker(posed)[..., 0] < 128, tmp_path / "mask.png")
    write_transforms(tmp_path, [create_frame(posed, "0.jpg") | {"mask_path": "mask.png"}])
    photograph = read_capture(tmp_path).photographs[0]
    with Image.open(tmp_path / "0.jpg") as image:
        assert np.array_equal(photograph.pixels, ImageOps.exif_transpose(image))
    assert np.array_equal(photograph.mask, render_marker(upright)[..., 0] < 128)
    np.testing.assert_allclose(photograph.camera.world_from_camera, upright.world_from_camera)
    assert measure_reprojection_error(read_capture(tmp_path, downscale=2)) < 0.05
    assert describe_capture(tmp_path)["up"] == "z"


def test_a_downscaled_pixel_is_masked_if_any_part_of_it_is(tmp_path):
    mask = np.ones((48, 64), np.uint8)
    mask[9, 22] = 0
    write_image(mask, tmp_path / "masks/0.png")
    photograph = read_single_photograph(tmp_path, render_marker(CAMERA), downscale=4, mask_path="masks/0.png")
    assert np.argwhere(~photograph.mask).tolist() == [[2, 5]]


def test_instant_ngp_masks_are_bright_on_moving_objects(tmp_path):
    result = render_marker(CAMERA)[..., 0] > 128
    write_image(result, tmp_path / "dynamic_mask_0.png")
    assert np.array_equal(read_single_photograph(tmp_path, render_marker(CAMERA)).mask, ~result)


def test_corners_that_the_lens_cannot_reach_are_masked(tmp_path):
    camera = replace(CAMERA, lens=Lens(k1=-0.5))
    mask = read_capture(write_capture(tmp_path, [camera])).photographs[0].mask.ravel()
    radii = np.linalg.norm((camera.pixels() - camera.centre) / camera.focal, axis=1)
    max_radius = 2 / 3 * np.sqrt(2 / 3)  # the maximum of r − r³ / 2
    assert mask[radii < 0.99 * max_radius].all()
    assert not mask[radii > 1.01 * max_radius].any()


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp"])
@pytest.mark.parametrize("fraction", [0, 0.02, 0.8])
def test_a_truncated_photograph_is_named(tmp_path, suffix, fraction):
    path = write_capture(tmp_path, create_camera_ring(), suffix) / f"images/1{suffix}"
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(InputError, match=rf"1\{suffix}: .*copy it again"):
        read_capture(tmp_path)


def test_formats_that_cannot_be_decoded_are_refused_by_name(tmp_path):
    for index in range(3):
        (tmp_path / f"{index}.DNG").write_bytes(b"raw")
    with pytest.raises(InputError, match=r"DNG images .* JPEG"):
        read_capture(tmp_path)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_rotated_once_together_with_its_camera(tmp_path, orientation):
    write_capture(tmp_path, [CAMERA], ".tif")
    write_image(render_marker(CAMERA), tmp_path / "images/0.tif", orientation)
    capture = read_capture(tmp_path)
    assert capture.cameras[0].size == ((48, 64) if orientation >= 5 else (64, 48))
    assert measure_reprojection_error(capture) < 0.05


LABELS = np.arange(48 * 64, dtype=np.uint8).reshape(48, 64) % 4


def create_palette_image(palette):
    image = Image.fromarray(LABELS).convert("P")
    image.putpalette(palette)
    return image


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(LABELS),
        Image.fromarray(LABELS.astype(np.uint16) * 256),
        Image.fromarray(np.dstack([0 * LABELS, 0 * LABELS, LABELS])),
        Image.fromarray(np.dstack([0 * LABELS] * 3 + [np.uint8(255) * (LABELS > 0)])),
        create_palette_image([0, 0, 0, 128, 0, 0, 0, 128, 0, 0, 0, 9]),
        create_palette_image([68, 1, 84, 49, 104, 142, 53, 183, 121, 253, 231, 37]),
    ],
    ids=["gray", "16-bit", "rgb", "alpha", "palette", "colormap"],
)
def test_only_label_zero_is_masked(tmp_path, image):
    image.save(tmp_path / "mask.png")
    photograph = read_single_photograph(tmp_path, render_marker(CAMERA), mask_path="mask.png")
    assert np.array_equal(photograph.mask, LABELS > 0)


@pytest.mark.parametrize("name", ["mask.jpg", "mask.webp"])
def test_compression_noise_does_not_unmask_pixels(tmp_path, name):
    expected = render_marker(CAMERA)[..., 0] > 20
    Image.fromarray(expected).convert("RGB").save(tmp_path / name)
    assert np.array_equal(
        read_single_photograph(tmp_path, render_marker(CAMERA), mask_path=name).mask, expected
    )
