from pathlib import Path

import numpy as np

from mfn3d.io.captures import read_capture
from scenes.island import build_island
from scenes.scene import Part, Scene
from scenes.shapes import create_box
from scenes.studio import Studio, create_orbit_cameras, write_capture

CAPTURE_DIRECTORY = Path(__file__).parents[2] / "scenes" / "island"


def compute_silhouette_error(scene, photograph):
    """Return the fraction of pixels in which the photograph's alpha and the scene's silhouette disagree."""
    camera = photograph.camera
    is_hit = scene.cast_rays(camera.position, camera.directions(camera.pixels()))[1] >= 0
    return np.mean(np.abs(photograph.alpha.ravel() / 255 - is_hit) > 0.8)


def test_the_sample_is_a_small_capture_of_this_island():
    assert sum(path.stat().st_size for path in CAPTURE_DIRECTORY.rglob("*.*")) < 5e6
    capture = read_capture(CAPTURE_DIRECTORY, downscale=4)
    scene = Scene(build_island())
    assert (len(capture), capture.skipped, capture.placement.up) == (64, 0, "z")
    for photograph in capture.photographs[::9]:
        assert compute_silhouette_error(scene, photograph) < 0.002
        assert photograph.alpha[1:-1, 1:-1].sum() == photograph.alpha.sum()


def test_the_studio_renders_its_parts_and_finds_their_exposed_surface(tmp_path):
    studio = Studio(
        [
            Part(create_box((0, 0, 0), (2, 1, 1)), "#c04020"),
            Part(create_box((1.5, 0.25, 0.25), (3, 0.75, 0.75)), "#c04020"),
        ],
        0.2,
    )
    assert np.isclose(studio.extract_exposed_surface().area, 10 + 2, rtol=0.02)
    write_capture(studio, create_orbit_cameras(studio.scene.mesh, 3, 48), tmp_path)
    for photograph in read_capture(tmp_path).photographs:
        assert compute_silhouette_error(studio.scene, photograph) < 0.002
        red, green, blue = np.median(photograph.pixels[photograph.alpha == 255], axis=0)
        assert red > 2 * green > 2 * blue
