"""End-to-end tests with the real Open3D window, on a virtual display."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from viewer.headless import RADIUS, SURVEY_OFFSET
from viewer.virtual_display import VIEWPORT_CENTER

import mfn3d
from mfn3d.data.camera import normalize_vectors
from mfn3d.io.meshes.files import read_mesh
from mfn3d.viewer.protocol import BACKGROUND_COLOR

ISLAND = Path(__file__).parents[2] / "scenes" / "island"
# Screen positions in the panel, for one distance field without walls.
SCAN_COLOR_BUTTON = 161, 87
NORMALS_BUTTON = 161, 113
MIN_X_SLIDER_CENTER = 72, 468
SAVE_MESH_BUTTON = 40, 637
SAVE_SESSION_BUTTON = 205, 637


def is_red(image):
    return (image[..., 0] > 120) & (image[..., 1:] < 45).all(-1)


def is_blue(image):
    return image[..., 2] > image[..., 0] + 70


def is_foreground(image):
    return abs(image - BACKGROUND_COLOR).max(-1) > 8


def test_model_is_opened_manipulated_exported_and_restored_from_its_session(driver, sphere_model, tmp_path):
    driver.open_window("view", sphere_model)
    first_image = driver.wait_for_image(lambda image: is_red(image).mean() > 0.3)
    disk = is_red(first_image)
    rows, columns = np.nonzero(disk)
    assert np.ptp(rows) == pytest.approx(0.9 * 768, rel=0.02)
    assert disk.sum() == pytest.approx(np.pi / 4 * np.ptp(rows) ** 2, rel=0.02)
    assert (rows.mean(), columns.mean()) == pytest.approx((384, 504), abs=6)
    assert abs(first_image[5, 5] - BACKGROUND_COLOR).max() <= 2

    # Z is up, so the top of the sphere has blue normals. A downward drag rotates it toward the eye.
    driver.wait_for_image(lambda image: image[70, 504, 2] > 240, click=NORMALS_BUTTON)
    driver.drag_between(VIEWPORT_CENTER, (VIEWPORT_CENTER[0], 700))
    driver.wait_for_image(lambda image: abs(image[384, 504] - [128, 128, 255]).max() < 20)
    driver.wait_for_image(lambda image: is_red(image).mean() > 0.3, click=SCAN_COLOR_BUTTON)

    driver.run_xdotool("key", "s")
    blue_fraction = is_blue(driver.wait_for_image(lambda image: is_blue(image).mean() > 0.3)).mean()
    driver.run_xdotool("key", "f", "keydown", "ctrl")
    driver.drag_between(VIEWPORT_CENTER, (VIEWPORT_CENTER[0], 100))
    driver.run_xdotool("keyup", "ctrl")
    driver.wait_for_image(
        lambda image: 0 < is_blue(image[:500]).mean() < blue_fraction / 4 and is_red(image[500:]).any()
    )
    driver.run_xdotool("key", "s")
    driver.wait_for_image(lambda image: is_red(image).mean() > 0.3 and not is_blue(image).any())

    driver.wait_for_image(lambda image: is_red(image[:, :230]).sum() == 0, click=MIN_X_SLIDER_CENTER)
    for button, name in (
        (SAVE_MESH_BUTTON, "sphere-mesh-1.glb"),
        (SAVE_SESSION_BUTTON, "sphere-session-1.json"),
    ):
        driver.wait_for_image(lambda image: is_foreground(image[:8]).all(), click=button)
        driver.run_xdotool("key", "Return")
        driver.wait_until((tmp_path / name).exists)
        driver.wait_for_image(lambda image: not is_foreground(image[:8]).all())
    driver.run_xdotool("key", "--delay", 0, "p", "q")
    assert driver.wait_for_exit() == (0, "")

    half = read_mesh(tmp_path / "sphere-mesh-1.glb").vertices - SURVEY_OFFSET
    assert (half[:, 0].min(), half[:, 0].max()) == pytest.approx((0, RADIUS), abs=0.15)
    assert json.loads((tmp_path / "sphere-session-1.json").read_text())["settings"]["slice_at"] > 0.8
    screenshot = np.asarray(Image.open(tmp_path / "sphere-screenshot-1.png"))
    assert 0.15 < is_red(screenshot).mean() < disk.mean()

    driver.open_window("view", "sphere-session-1.json")
    driver.wait_for_image(lambda image: (is_red(image) != is_red(screenshot)).mean() < 0.002)
    assert driver.close_window() == (0, "")


def test_radiance_field_is_drawn_among_its_cameras_and_follows_the_mouse(driver, radiance_model):
    driver.open_window("view", radiance_model)
    near = driver.wait_for_image(lambda image: is_foreground(image).mean() > 0.2)
    assert np.ptp(near[is_foreground(near)], axis=0).min() > 120  # the sphere is multicolored
    driver.run_xdotool("mousemove", *VIEWPORT_CENTER, "click", "--repeat", 9, "--delay", 150, 5)
    far = driver.wait_for_image(
        lambda image: is_foreground(image).mean() < 0.06 and is_foreground(image)[384, 504]
    )
    assert is_blue(far[:, :400]).sum() > 200
    assert driver.close_window() == (0, "")


def test_previewed_fit_stays_displayed_and_equals_one_without_previews(
    driver, sphere_scan, sphere_model, tmp_path
):
    driver.open_window("fit-sdf", sphere_scan, "--view", "--units", "m", "--device", "cpu")
    driver.wait_for_image(lambda image: is_red(image).mean() > 0.3)
    driver.wait_until((tmp_path / "sphere-sdf.glb").exists)
    assert driver.close_window()[0] == 0
    points = SURVEY_OFFSET + RADIUS * normalize_vectors(np.random.default_rng(0).normal(size=(2000, 3)))
    expected = mfn3d.load(sphere_model, "cpu").distance(points)
    assert mfn3d.load(tmp_path / "sphere-sdf.mfn3d", "cpu").distance(points) == pytest.approx(
        expected, abs=1e-5
    )


def test_closing_the_window_does_not_stop_the_fit(driver, tmp_path):
    driver.open_window("fit-nerf", ISLAND, "--view", "--downscale", 8, "--steps", 150)
    driver.wait_for_image(lambda image: is_foreground(image).mean() > 0.05)
    assert not (tmp_path / "island-nerf.mfn3d").exists()
    assert driver.close_window()[0] == 0
    assert mfn3d.load(tmp_path / "island-nerf.mfn3d").summary["steps"] == 150


@pytest.mark.parametrize(
    ("variables", "remedy"),
    [
        ({"VK_ICD_FILENAMES": "none.json"}, "needs Vulkan"),
        ({"DISPLAY": "", "WAYLAND_DISPLAY": "none"}, "needs a display"),
    ],
)
def test_window_failure_gives_one_message_before_the_fit_starts(driver, sphere_scan, variables, remedy):
    driver.start_command("fit-sdf", sphere_scan, "--view", **variables)
    status, errors = driver.wait_for_exit()
    assert (status, errors.count("\n")) == (1, 1)
    assert remedy in errors
    assert not list(driver.working_directory.iterdir())
