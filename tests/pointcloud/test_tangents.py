import numpy as np
import pytest
from clouds import Cloud, normalize, sample_box, sample_sphere, simulate_room_scan


def test_creases_stay_sharp(compare_normals):
    cosines, _ = compare_normals(sample_box((0, 0, 0), (1, 0.7, 0.4)))
    assert (cosines > np.cos(np.radians(2))).mean() > 0.93


def test_normals_are_accurate_in_noise_larger_than_the_spacing(compare_normals):
    cosines, _ = compare_normals(sample_sphere(20_000).add_noise(0.03))
    assert np.median(cosines) > np.cos(np.radians(10))
    assert (cosines < 0).mean() < 0.001


def test_noisy_scan_lines_are_bridged(compare_normals):
    azimuths, elevations = np.meshgrid(np.linspace(0, 2 * np.pi, 1500), np.linspace(-0.9, 0.3, 24))
    directions = np.column_stack([np.cos(azimuths.flat), np.sin(azimuths.flat), np.tan(elevations.flat)])
    cosines, _ = compare_normals(simulate_room_scan((1.5, 1.2, 1.4), normalize(directions), noise=0.015))
    assert (cosines > np.cos(np.radians(20))).mean() > 0.85


@pytest.mark.parametrize("thickness", [1, 2.2])
def test_a_band_of_voxels_is_one_surface(thickness, compare_normals):
    cells = np.mgrid[-30.0:31, -30.0:31, -30.0:31].reshape(3, -1).T
    band = cells[abs(np.linalg.norm(cells, axis=1) - 26) < thickness / 2]
    assert compare_normals(Cloud(band, normalize(band)))[0].min() > 0.8
