import numpy as np
import pytest
from clouds import Cloud, concatenate_clouds, sample_box, sample_furnished_room, sample_sphere, sample_terrain
from scipy.spatial.transform import Rotation

from mfn3d.pointcloud.up_axis import AXIS_DIRECTIONS, find_up_axis

SPHERE, BOX, ROOM = sample_sphere(), sample_box((0, 0, 0), (1, 0.7, 0.4)), sample_furnished_room()
PLANE = Cloud(sample_terrain().points * (1, 1, 0), np.tile([0.0, 0, 1], (8000, 1)))


def rotate_z_to(direction):
    return Rotation.align_vectors([direction], [[0, 0, 1]])[0].as_matrix()


@pytest.mark.parametrize("axis", AXIS_DIRECTIONS)
def test_up_axis_of_a_furnished_room_is_found_at_any_scale_and_offset(axis):
    assert find_up_axis(*ROOM.transform(1000, 5e6, rotate_z_to(AXIS_DIRECTIONS[axis]))) == axis


def test_the_walls_need_not_follow_the_axes():
    assert (
        find_up_axis(*ROOM.transform(rotation=Rotation.from_euler("z", 30, degrees=True).as_matrix())) == "z"
    )


@pytest.mark.parametrize(("axis", "expected"), [("z", "z"), ("y", "y"), ("x", None), ("-z", None)])
@pytest.mark.parametrize(
    "cloud",
    [
        sample_terrain(),
        ROOM.select(ROOM.points[:, 2] < 2.5),
        concatenate_clouds(PLANE, SPHERE.transform(0.3, (0, 0, 0.3))),
    ],
    ids=["terrain", "room with no ceiling", "sphere on a table"],
)
def test_ground_without_a_ceiling_must_face_a_conventional_up_axis(cloud, axis, expected):
    assert find_up_axis(*cloud.transform(rotation=rotate_z_to(AXIS_DIRECTIONS[axis]))) == expected


def test_a_hillside_is_terrain():
    assert find_up_axis(*sample_terrain().transform(rotation=rotate_z_to((0.2, 0, 1)))) == "z"


@pytest.mark.parametrize(
    "cloud",
    [
        SPHERE,
        BOX,
        BOX.flip(),
        ROOM.transform(rotation=rotate_z_to((0.4, 0.4, 1))),
        SPHERE.select(SPHERE.points[:, 1] > 0.3),
        sample_sphere(32),
    ],
    ids=["sphere", "box", "bare room", "tilted room", "one view of a sphere", "minimum point count"],
)
def test_an_ambiguous_scan_has_no_up_axis(cloud):
    assert find_up_axis(*cloud) is None
