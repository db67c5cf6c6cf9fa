from pathlib import Path

import numpy as np
import pytest
from clouds import (
    Cloud,
    concatenate_clouds,
    normalize,
    sample_box,
    sample_cylinder,
    sample_furnished_room,
    sample_plane,
    sample_sphere,
    sample_terrain,
    simulate_room_scan,
)
from scipy.spatial.transform import Rotation

from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.io.scans import read_scan

TILT = Rotation.from_rotvec([0.3, 0.5, 0.7]).as_matrix()
SPHERE, BOX, ROOM = sample_sphere(), sample_box((0, 0, 0), (1, 0.7, 0.4)), sample_furnished_room()
STATION = np.array([1.5, 1.2, 1.4])
STATION_SCAN = simulate_room_scan(STATION, sample_sphere(12_000).points)
SURVEY_OFFSET = (5e5, 5e6, 200)


def sample_plate(thickness_in_spacings):
    return sample_box((0, 0, 0), (1, 1, thickness_in_spacings / 63), 8000).transform(rotation=TILT)


def sample_sphere_on_table():
    table = sample_plane((-2, -2, -0.9), (2, 2, -0.9), 8000)
    return concatenate_clouds(
        SPHERE.select(SPHERE.points[:, 2] > -0.9), table.select(np.hypot(*table.points.T[:2]) > 0.44)
    )


def subsample(cloud, probabilities):
    return cloud.select(np.random.default_rng(4).random(len(cloud.points)) < probabilities)


def sample_unevenly(get_probabilities, count):
    cloud = sample_box((0, 0, 0), (1, 0.7, 0.4), count)
    return subsample(cloud, get_probabilities(cloud.points))


SCENES = {
    "sphere": SPHERE,
    "box": BOX.transform(rotation=TILT),
    "noisy box": BOX.add_noise(0.008),
    "box with a density gradient": sample_unevenly(lambda points: 20 ** -points[:, 0], 20_000),
    "box with a dense patch": sample_unevenly(
        lambda points: np.where(np.linalg.norm(points - (0.5, 0.3, 0.4), axis=1) < 0.1, 1, 0.01), 300_000
    ),
    "thin plate": sample_plate(1.2),
    "noisy plate": sample_plate(2).add_noise(0.0015),
    "hollow sphere": concatenate_clouds(SPHERE, sample_sphere(2000).transform(0.5).flip()),
    "separate spheres": concatenate_clouds(
        *(sample_sphere(800, seed).transform(offset=(2.2 * seed, seed % 2, 0)) for seed in range(8))
    ),
    "adjacent boxes": concatenate_clouds(BOX, BOX.transform(offset=(1.08, 0, 0))),
    "box without a bottom": BOX.select(BOX.normals[:, 2] > -1),
    "spherical cap": SPHERE.select(SPHERE.points[:, 0] > -0.3),
    "sphere on a table": sample_sphere_on_table(),
    "terrain": sample_terrain(),
    "canopy over terrain": concatenate_clouds(
        sample_terrain(), sample_terrain(800).transform(0.3, (0.2, 0, 0.4))
    ),
    "furnished room": ROOM,
    "room without a ceiling": ROOM.select(ROOM.points[:, 2] < 2.5),
    "one station": STATION_SCAN,
    "two stations": concatenate_clouds(
        STATION_SCAN, simulate_room_scan((4, 3, 0.8), sample_sphere(12_000, seed=1).points)
    ),
    "one depth image": STATION_SCAN.select(
        normalize(STATION_SCAN.points - STATION) @ (0.7, 0.6, -0.39) > 0.7
    ),
}


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (30, SURVEY_OFFSET)])
@pytest.mark.parametrize("name", SCENES)
def test_estimated_normals_face_free_space_at_any_scale_and_offset(name, scale, offset, compare_normals):
    cosines, report = compare_normals(SCENES[name].transform(scale, offset))
    assert report.format().startswith("estimated, facing")
    assert (cosines < 0).mean() < 0.02


def test_only_its_size_distinguishes_an_empty_room_from_a_box(compare_normals):
    shell = sample_box((0, 0, 0), (5, 4, 2.5))
    assert compare_normals(shell.flip())[0].mean() > 0.95
    assert compare_normals(shell, system=CoordinateSystem(metres_per_unit=0.01))[0].mean() > 0.95


def test_a_sheet_faces_a_camera_at_the_origin_unless_that_is_known_to_be_below(compare_normals):
    sheet = sample_terrain().transform(offset=(0, 0, 3))
    assert compare_normals(sheet.flip())[0].min() > 0
    assert compare_normals(sheet, system=CoordinateSystem(up="z"))[0].min() > 0


@pytest.mark.parametrize("depth", [0.8, -0.8])
def test_an_off_center_crop_of_a_depth_image_faces_the_camera(depth, compare_normals):
    bowl = SPHERE.flip().transform(0.1, (0.25, -0.1, depth))
    visible = bowl.select((bowl.normals * normalize(bowl.points)).sum(1) < -0.4)
    cosines, report = compare_normals(visible.add_noise(0.0005))
    assert cosines.min() > 0
    assert report.hypothesis == "facing a scanner at the origin"


@pytest.mark.parametrize(("system", "offset"), [(CoordinateSystem(up="z"), 0), (None, SURVEY_OFFSET)])
def test_a_roof_above_a_strip_of_ground_faces_up(system, offset, compare_normals):
    roof = sample_plane((-15, 0, 12), (15, 40, 12), 2000)
    roof.points[:, 2] -= 0.25 * abs(roof.points[:, 0])
    scene = concatenate_clouds(roof, sample_plane((15, 0, 0), (19, 40, 0), 250)).add_noise(0.03)
    assert compare_normals(scene.transform(offset=offset), system=system)[0].min() > 0


def test_a_tunnel_in_coordinates_rounded_to_float32_faces_inward(compare_normals):
    heading = Rotation.from_euler("z", 0.4).as_matrix()
    points, normals = sample_cylinder(3.5, 8, 10_000).flip().transform(1, (4e5, 3.5e6, 500), heading)
    cosines, _ = compare_normals(Cloud(points.astype(np.float32).astype(np.float64), normals))
    assert (cosines > np.cos(np.radians(25))).mean() > 0.97


def test_a_post_two_spacings_thick_faces_outward_and_its_floor_up(compare_normals):
    upright = Rotation.from_euler("y", -90, degrees=True).as_matrix()
    post = sample_cylinder(0.012, 0.8, 550).transform(rotation=upright)
    cosines, _ = compare_normals(
        concatenate_clouds(post, sample_plane((-0.15, -0.15, 0), (0.15, 0.15, 0), 900)).add_noise(0.001)
    )
    assert (cosines > np.cos(np.radians(30))).mean() > 0.95


def test_a_joint_of_thin_rods_faces_outward_on_both_sides(compare_normals):
    upright = Rotation.from_euler("y", 90, degrees=True).as_matrix()
    rail = sample_cylinder(0.012, 0.8, 550).transform(offset=(-0.4, 0, 0))
    cloud = concatenate_clouds(
        rail, sample_cylinder(0.012, 0.8, 550).transform(1, (0, 0, -0.012), upright)
    ).add_noise(0.001)
    assert (compare_normals(cloud)[0] < 0).mean() < 0.015


def test_a_partial_room_faces_inward_in_any_axes(compare_normals):
    corner = ROOM.select((ROOM.points < (4, 3.5, 2)).all(1)).transform(1, (1, -2, 0.5), TILT)
    assert (compare_normals(corner.add_noise(0.005))[0] < 0).mean() < 0.02


def test_a_plate_thinner_than_the_spacing_keeps_both_faces(compare_normals):
    assert (compare_normals(sample_plate(0.4))[0] < 0).mean() < 0.03


def test_a_closed_plate_keeps_both_faces_in_noise_of_half_its_thickness(compare_normals):
    cosines, _ = compare_normals(sample_plate(3).add_noise(1.5 / 63), is_closed=True)
    assert (cosines < 0).mean() < 0.22  # 16% of the points lie beyond the middle plane


def test_a_noisy_box_without_a_bottom_is_not_a_thin_shell(compare_normals):
    cosines, _ = compare_normals(SCENES["box without a bottom"].add_noise(0.008), is_closed=True)
    assert (cosines < 0).mean() < 0.03


def test_the_report_marks_only_a_close_decision(compare_normals):
    tilted_sheet = sample_terrain().transform(rotation=Rotation.from_euler("y", 80, degrees=True).as_matrix())
    assert "--normals flip" in compare_normals(tilted_sheet)[1].format()
    assert compare_normals(SPHERE)[1].format() == "estimated, facing outward"


def test_the_sample_room_faces_inward_and_its_vases_outward(compare_normals):
    room = read_scan(Path(__file__).parents[2] / "scenes" / "room.ply")
    cosines, report = compare_normals(Cloud(room.points, room.normals))
    assert report.format() == "estimated, facing inward"
    assert (cosines < 0).mean() < 0.01
