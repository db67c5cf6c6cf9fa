"""Which scans count as solids."""

import numpy as np
import pytest
from clouds import concatenate_clouds, sample_box, sample_furnished_room, sample_sphere, sample_terrain

from mfn3d.sdf.enclosure import is_solid
from mfn3d.sdf.samples import Samples
from mfn3d.spatial.neighbors import PointTree


def to_samples(cloud):
    spacing = PointTree(cloud.points).find_neighbors(cloud.points).distances[:, -1] * np.sqrt(np.pi / 16)
    return Samples(cloud.points, cloud.normals, spacing, 0 * spacing, spacing)


def sample_blocks_with_a_shadow():
    """Two blocks whose facing sides, 13% of the surface, were not scanned except near their edges."""
    cloud = concatenate_clouds(
        sample_box((-1.05, 0, 0), (-0.05, 1, 1)), sample_box((0.05, 0, 0), (1.05, 1, 1))
    )
    x, y, z = cloud.points.T
    return cloud.select((abs(x) > 0.051) | (np.maximum(abs(y - 0.5), abs(z - 0.5)) > 0.44))


SOLIDS = {
    "sparse sphere": sample_sphere(300),
    "scan shadow": sample_blocks_with_a_shadow(),
    "thin plate": sample_box((0, 0, 0), (1, 1, 0.005), 2000),
}
OPEN_SCANS = {
    "single view": sample_sphere().select(sample_sphere().points[:, 2] > 0.2),
    "opening": sample_sphere().select(sample_sphere().points[:, 2] < 0.85),
    "terrain": sample_terrain(),
    "room": sample_furnished_room(),
}


@pytest.mark.parametrize("cloud", SOLIDS.values(), ids=SOLIDS)
def test_a_scan_that_shows_only_its_front_is_a_solid(cloud):
    assert is_solid(to_samples(cloud))


@pytest.mark.parametrize("cloud", OPEN_SCANS.values(), ids=OPEN_SCANS)
def test_a_scan_that_shows_its_back_is_open(cloud):
    assert not is_solid(to_samples(cloud))
