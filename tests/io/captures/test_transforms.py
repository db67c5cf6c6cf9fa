import json
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from synthetic_captures import (
    MARKER,
    create_camera_ring,
    create_frame,
    measure_reprojection_error,
    render_marker,
    write_capture,
    write_image,
    write_transforms,
)

from mfn3d.cli import run
from mfn3d.core.errors import InputError
from mfn3d.data.camera import Lens
from mfn3d.io.captures import describe_capture, read_capture
from mfn3d.io.captures.cameras import read_cameras


def test_each_frame_may_have_its_own_intrinsics(tmp_path):
    first, second, third = create_camera_ring()
    cameras = [first, replace(second, focal=(45.0, 44.0), lens=Lens()), third.resize((48, 60))]
    capture = read_capture(write_capture(tmp_path, cameras))
    assert [photograph.name for photograph in capture.photographs] == [f"images/{n}.png" for n in range(3)]
    assert measure_reprojection_error(capture) < 0.05


@pytest.mark.parametrize("file_path", ["./train/r_{}", "train\\r_{}.png", "train/r_{}.jpg"])
def test_blender_scenes_need_only_an_angle_and_the_training_split(tmp_path, file_path):
    cameras = create_camera_ring(lens=Lens(), centre=(32, 24), focal=(60, 60))
    frames = []
    for index, camera in enumerate(cameras):
        write_image(render_marker(camera), tmp_path / f"train/r_{index}.png")
        frames.append(
            {"file_path": file_path.format(index), "transform_matrix": camera.world_from_camera.tolist()}
        )
    for name, split_frames in [("transforms_train.json", frames[:2]), ("transforms_test.json", frames[2:])]:
        write_transforms(tmp_path, split_frames, name, camera_angle_x=2 * np.arctan(32 / 60))
    train, test = read_capture(tmp_path), read_capture(tmp_path / "transforms_test.json")
    assert (len(train), len(test)) == (2, 1)
    assert max(measure_reprojection_error(train), measure_reprojection_error(test)) < 0.05


def test_missing_photographs_are_skipped_and_counted(tmp_path):
    write_capture(tmp_path, create_camera_ring())
    (tmp_path / "images/1.png").unlink()
    capture = read_capture(tmp_path)
    assert (len(capture), capture.skipped) == (2, 1)
    assert measure_reprojection_error(capture) < 0.05


def test_nerfstudio_points_are_read_if_they_exist(tmp_path):
    cameras = create_camera_ring(1)
    write_transforms(
        write_capture(tmp_path, cameras),
        [create_frame(cameras[0], "images/0.png")],
        ply_file_path="sparse.ply",
    )
    assert read_capture(tmp_path).points is None
    trimesh.PointCloud(MARKER).export(tmp_path / "sparse.ply")
    np.testing.assert_allclose(read_capture(tmp_path).points, MARKER, atol=1e-6)


def test_a_split_holds_out_every_nth_photograph(tmp_path):
    kept, held_out = read_capture(write_capture(tmp_path, create_camera_ring(5))).split(3)
    assert [photograph.name[7] for photograph in kept.photographs + held_out.photographs] == list("12403")


def test_a_description_agrees_with_what_is_read(tmp_path):
    description = json.loads(json.dumps(describe_capture(write_capture(tmp_path, create_camera_ring()))))
    expected = {
        "photographs": 3,
        "width": 64,
        "height": 48,
        "cameras": 1,
        "distortion": True,
        "motion": "orbit",
    }
    assert description.items() >= expected.items()
    assert description["up"] == read_capture(tmp_path).placement.up == "z"


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"camera_model": "OPENCV_FISHEYE"}, "OPENCV_FISHEYE"),
        ({"camera_model": "EQUIRECTANGULAR"}, "EQUIRECTANGULAR"),
        ({"is_fisheye": True}, "is_fisheye"),
        ({"fl_x": "wide"}, "frame 0"),
        ({"file_path": None}, "frame 0"),
        ({"file_path": "elsewhere/0.png"}, "none of the 1 photographs"),
        ({"transform_matrix": np.zeros((4, 4)).tolist()}, "rotation"),
        ({"w": 48}, "not cropped"),
        ({"mask_path": "masks/0.png"}, "0.png: no such file"),
        ({"w": 64_000, "h": 48_000}, "--downscale"),
    ],
)
def test_a_frame_that_cannot_be_honored_is_refused(tmp_path, entries, cause):
    write_transforms(
        write_capture(tmp_path, create_camera_ring(1)),
        [create_frame(create_camera_ring(1)[0], "images/0.png") | entries],
    )
    with pytest.raises(InputError, match=cause):
        read_capture(tmp_path, downscale=1)


@pytest.mark.parametrize(
    ("file", "argument", "cause"),
    [
        ("notes.txt", "", "holds no transforms.json"),
        ("notes.txt", "notes.txt", "not a capture"),
        ("notes.txt", "nowhere", "no such file"),
        ("walk.MOV", "walk.MOV", "frames"),
        ("transforms.json", "", "not JSON"),
        ("one.jpg", "", "too few"),
    ],
)
def test_what_is_not_a_capture_is_refused(tmp_path, file, argument, cause):
    (tmp_path / file).write_text('{"frames": [')
    with pytest.raises(InputError, match=cause):
        read_capture(tmp_path / argument)


def read_camera(directory, frame_entries, shared_entries):
    frame = {"file_path": "0.png", "transform_matrix": np.eye(4).tolist(), **frame_entries}
    write_transforms(directory, [frame], w=64, h=48, **shared_entries)
    return read_cameras(directory / "transforms.json")["0.png"]


@pytest.mark.parametrize(
    ("frame_entries", "shared_entries", "expected"),
    [
        ({"camera_angle_x": np.pi / 2}, {"fl_x": 60, "fl_y": 60}, (32, 32)),
        ({"x_fov": 90, "y_fov": 90}, {"camera_angle_x": 0.5}, (32, 24)),
        ({"fl_x": 70}, {"fl_y": 66}, (70, 66)),
        ({"fl_x": None}, {"x_fov": 90}, (32, 32)),
        ({}, {"fl_x": 60, "camera_angle_x": 0.5}, (60, 60)),
    ],
)
def test_a_frames_focal_length_overrides_the_top_level(tmp_path, frame_entries, shared_entries, expected):
    assert read_camera(tmp_path, frame_entries, shared_entries).focal == pytest.approx(expected)


def test_distortion_params_are_in_nerfstudios_order(tmp_path):
    entries = {"fl_x": 60, "distortion_params": [0.1, 0.2, 0.3, 0, 0.01, 0.02]}
    expected = Lens(k1=0.1, k2=0.2, k3=0.3, p1=0.01, p2=0.02)
    assert read_camera(tmp_path, entries, {"k1": 0.5}).lens == expected
    assert read_camera(tmp_path, {"k1": 0.5}, entries).lens == replace(expected, k1=0.5)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"distortion_params": [0, 0, 0, 0.1, 0, 0]}, "it has k4"),
        ({"distortion_params": [0.1, 0, 0, 0]}, "six numbers"),
        ({"file_path": "a\0.png"}, r"a\\x00\.png"),
        ({"file_path": "\ud800.png"}, "no file name"),
    ],
)
def test_an_invalid_camera_entry_is_refused(tmp_path, entries, cause):
    with pytest.raises(InputError, match=cause):
        read_camera(tmp_path, entries, {"fl_x": 60})


@pytest.mark.filterwarnings("error::mfn3d.core.errors.InputWarning")
@pytest.mark.parametrize("file_path", ["D:\\scans\\images\\0.png", "/data/images/0.png", "Images\\0.PNG"])
def test_a_path_from_another_system_is_found_in_the_capture(tmp_path, file_path):
    write_transforms(
        write_capture(tmp_path, create_camera_ring(1)), [create_frame(create_camera_ring(1)[0], file_path)]
    )
    assert measure_reprojection_error(read_capture(tmp_path)) < 0.05


@pytest.mark.parametrize("file_path", ["../private.png", "{parent}/private.png", "link.png"])
def test_a_path_that_leaves_the_capture_is_reported_in_the_summary(tmp_path, capsys, file_path):
    write_image(render_marker(create_camera_ring(1)[0]), tmp_path / "private.png")
    directory = write_capture(tmp_path / "capture", create_camera_ring(1))
    (directory / "link.png").symlink_to(tmp_path / "private.png")
    write_transforms(directory, [create_frame(create_camera_ring(1)[0], file_path.format(parent=tmp_path))])
    assert run(["info", str(directory), "--json"]) == 0
    (warning,) = json.loads(capsys.readouterr().out)["warnings"]
    assert warning.endswith(f"outside its directory: {(tmp_path / 'private.png').resolve()}.")
