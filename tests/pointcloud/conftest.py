import pytest
from scipy.spatial import KDTree

from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.data.scan import Scan
from mfn3d.pointcloud.cleaning import clean_scan
from mfn3d.pointcloud.normals import compute_oriented_normals


@pytest.fixture
def compare_normals():
    """A function that returns the cosines between a cloud's computed and true normals, and the report."""

    def compare(cloud, normals=None, viewpoints=None, system=None, **options):
        scan, neighbors, _ = clean_scan(
            Scan(cloud.points, normals, None, viewpoints, system or CoordinateSystem())
        )
        computed, report = compute_oriented_normals(scan, neighbors, **options)
        expected = cloud.normals[KDTree(cloud.points).query(scan.points)[1]]
        return (computed * expected).sum(1), report

    return compare
