from types import SimpleNamespace

import numpy as np
import pytest
import torch
import trimesh

from mfn3d.core.errors import InputError
from mfn3d.io.scans import as_scan


def test_arrays_tensors_and_clouds_give_the_same_scan(cloud):
    unit_colors = cloud.colors / 255
    like_open3d = SimpleNamespace(points=cloud.points, normals=cloud.normals, colors=unit_colors)
    like_open3d.has_points = like_open3d.has_normals = like_open3d.has_colors = lambda: True
    tensors = [
        torch.tensor(array, requires_grad=True) for array in (cloud.points, cloud.normals, unit_colors)
    ]
    for scan in [
        as_scan(cloud.points.tolist(), cloud.normals, cloud.colors.tolist()),
        as_scan(*tensors),
        as_scan(like_open3d),
        as_scan(trimesh.PointCloud(cloud.points, cloud.colors), cloud.normals),
    ]:
        for name in ("points", "normals", "colors"):
            np.testing.assert_array_equal(getattr(scan, name), getattr(cloud, name), strict=True)


@pytest.mark.parametrize(
    "arguments",
    [
        (np.zeros((3, 9)),),
        (np.eye(3), np.zeros((2, 3))),
        (None,),
        ([],),
        ([[1, 2, 3], [1]],),
        (np.zeros((0, 3)),),
    ],
)
def test_arrays_of_the_wrong_shape_are_refused(arguments):
    with pytest.raises(InputError, match="shape"):
        as_scan(*arguments)
