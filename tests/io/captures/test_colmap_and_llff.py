import shutil

import numpy as np
import pycolmap
import pytest
from synthetic_captures import create_camera_ring, measure_reprojection_error, render_marker, write_image

from mfn3d.core.errors import InputError
from mfn3d.data.camera import Lens
from mfn3d.io.captures import read_capture

PARAMETERS = {
    "SIMPLE_PINHOLE": [60, 30, 25],
    "PINHOLE": [60, 66, 30, 25],
    "SIMPLE_RADIAL": [60, 30, 25, 0.1],
    "RADIAL": [60, 30, 25, 0.1, -0.05],
    "OPENCV": [60, 66, 30, 25, 0.1, -0.05, 0.02, -0.01],
    "FULL_OPENCV": [60, 66, 30, 25, 0.1, -0.05, 0.02, -0.01, 0.3, 0, 0, 0],
}


def write_model(
    directory, encoding="binary", model="OPENCV", parameters=None, model_directory="sparse/0", views=3
):
    """A scene that COLMAP itself synthesizes and writes, with blank_capture photographs."""
    pycolmap.set_random_seed(0)
    options = pycolmap.SyntheticDatasetOptions(
        num_rigs=1,
        num_frames_per_rig=views,
        num_points3D=20,
        camera_width=64,
        camera_height=48,
        camera_model_id=getattr(pycolmap.CameraModelId, model),
        camera_params=parameters or PARAMETERS[model],
    )
    scene = pycolmap.synthesize_dataset(options)
    for image in scene.images.values():
        image.name = f"day one/{9 - image.image_id}.png"
        write_image(np.zeros((48, 64), np.uint8), directory / "images" / image.name)
    (directory / model_directory).mkdir(parents=True, exist_ok=True)
    getattr(scene, f"write_{encoding}")(directory / model_directory)
    return scene


def write_llff(directory):
    rows = []
    for index, camera in enumerate(create_camera_ring(lens=Lens(), centre=(32, 24), focal=(60, 60))):
        right, up, back, position = camera.world_from_camera[:3].T
        rows.append(
            [*np.column_stack([-up, right, back, position, (384, 512, 480)]).flat, 1 + index, 5 + index]
        )
        write_image(render_marker(camera), directory / f"images_8/image{index}.png")
    np.save(directory / "poses_bounds.npy", rows)
    return directory


@pytest.mark.parametrize("encoding", ["binary", "text"])
@pytest.mark.parametrize("model", PARAMETERS)
def test_points_project_to_the_same_pixels_as_in_colmap(tmp_path, encoding, model):
    scene = write_model(tmp_path, encoding, model)
    capture = read_capture(tmp_path)
    assert [photograph.name for photograph in capture.photographs] == [f"day one/{n}.png" for n in (6, 7, 8)]
    assert sorted(capture.points[:, 0]) == sorted(point.xyz[0] for point in scene.points3D.values())
    for photograph in capture.photographs:
        expected = np.array(
            [scene.find_image_with_name(photograph.name).project_point(p) for p in capture.points]
        )
        np.testing.assert_allclose(photograph.camera.project(capture.points), expected, atol=1e-9)
        offsets = capture.points - photograph.camera.position
        assert (np.sum(photograph.camera.directions(expected) * offsets, axis=1) > 0).all()


@pytest.mark.parametrize("encoding", ["binary", "text"])
def test_a_point_that_only_two_photographs_show_is_dropped(tmp_path, encoding):
    scene = write_model(tmp_path, encoding)
    two_view_point = next(iter(scene.points3D.values()))
    observation = two_view_point.track.elements[0]
    scene.delete_observation(observation.image_id, observation.point2D_idx)
    getattr(scene, f"write_{encoding}")(tmp_path / "sparse/0")
    points = read_capture(tmp_path).points
    assert len(points) == 19
    assert two_view_point.xyz[0] not in points[:, 0]


@pytest.mark.parametrize("model_directory", [".", "sparse", "sparse/1", "colmap/sparse/0"])
def test_the_largest_model_is_found_wherever_tools_put_it(tmp_path, model_directory):
    write_model(tmp_path, views=2)
    write_model(tmp_path, views=4, model_directory=model_directory)
    assert len(read_capture(tmp_path)) == len(read_capture(tmp_path / model_directory)) == 4


def test_a_text_model_of_known_poses_has_blank_lines_and_no_points(tmp_path):
    (tmp_path / "cameras.txt").write_text("# one\n7 PINHOLE 64 48 60 60 32 24\n")
    (tmp_path / "images.txt").write_text("".join(f"{n} 1 0 0 0 {n} 0 0 7 {n}.png\n\n" for n in range(3)))
    (tmp_path / "points3D.txt").touch()
    for name in ("images/0.png", "images/2.png", "masks/2.png.png"):
        write_image(np.zeros((48, 64), np.uint8), tmp_path / name)
    capture = read_capture(tmp_path)
    assert ([camera.position[0] for camera in capture.cameras], capture.skipped, capture.points) == (
        [0, -2],
        1,
        None,
    )
    assert [photograph.mask is None for photograph in capture.photographs] == [True, False]


@pytest.mark.parametrize("encoding", ["binary", "text"])
@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("OPENCV_FISHEYE", PARAMETERS["OPENCV"]),
        ("FOV", [60, 60, 32, 24, 0.1]),
        ("FULL_OPENCV", [60, 60, 32, 24] + [0.01] * 8),
    ],
)
def test_other_camera_models_are_refused_by_name(tmp_path, encoding, model, parameters):
    write_model(tmp_path, encoding, model, parameters)
    with pytest.raises(InputError, match=f"{model} .*image_undistorter"):
        read_capture(tmp_path)


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin", "points3D.bin"])
@pytest.mark.parametrize(
    "corrupt", [lambda data: data[:-3], lambda data: data[:20], lambda data: b"<html>" * 99]
)
def test_a_truncated_or_foreign_model_is_named(tmp_path, name, corrupt):
    write_model(tmp_path)
    path = tmp_path / "sparse/0" / name
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(InputError, match=name):
        read_capture(tmp_path)


def test_llff_poses_for_the_full_size_fit_a_downscaled_directory(tmp_path):
    (write_llff(tmp_path) / "images_8/._image0.png").touch()
    capture = read_capture(tmp_path)
    assert (capture.downscale, capture.depths, capture.placement.up) == (8, (1, 7), "z")
    assert measure_reprojection_error(capture) < 0.05


def test_llff_is_used_when_the_photographs_that_colmap_names_are_missing(tmp_path):
    write_model(write_llff(tmp_path))
    shutil.rmtree(tmp_path / "images")
    assert measure_reprojection_error(read_capture(tmp_path)) < 0.05


def test_llff_does_not_guess_which_photograph_is_missing(tmp_path):
    (write_llff(tmp_path) / "images_8/image1.png").unlink()
    with pytest.raises(InputError, match="3 poses for 2 photographs"):
        read_capture(tmp_path)


@pytest.mark.parametrize(
    "rows", [np.ones((3, 12)), np.full((3, 17), np.nan), np.full((3, 17), "1"), np.array([None])]
)
def test_a_foreign_array_is_not_llff(tmp_path, rows):
    np.save(write_llff(tmp_path) / "poses_bounds.npy", rows)
    with pytest.raises(InputError, match=r"poses_bounds\.npy: .*LLFF"):
        read_capture(tmp_path)


@pytest.mark.parametrize("keypoints", ["", "\n", "1.5 2.5 -1\n", "1 2 3 " * 5 + "\n"])
@pytest.mark.parametrize(
    ("newline", "encoding"), [("\r\n", "utf-8-sig"), ("\r", "utf-8"), ("\r\n", "utf-16")]
)
def test_an_edited_text_model_keeps_every_image(tmp_path, keypoints, newline, encoding):
    names = ["a.png", "day 1\\b.png", "c 2 3.png"]
    images = "".join(f"{n} 1 0 0 0 {n} 0 0 7 {name}\n{keypoints}" for n, name in enumerate(names))
    (tmp_path / "images.txt").write_text(images, encoding, newline=newline)
    (tmp_path / "cameras.txt").write_text(
        "7\tPINHOLE\t64.0\t48.0\t60\t60\t32\t24\n", encoding, newline=newline
    )
    for name in names:
        write_image(np.zeros((48, 64), np.uint8), tmp_path / "images" / name.replace("\\", "/"))
    assert [camera.position[0] for camera in read_capture(tmp_path).cameras] == [0, -2, -1]
