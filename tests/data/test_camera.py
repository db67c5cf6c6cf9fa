import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mfn3d.core.errors import InputError
from mfn3d.data.camera import Camera, Lens, look_at
from mfn3d.io.captures.cameras import read_cameras

FRAME = {"file_path": "images/0001.jpg", "transform_matrix": np.eye(4).tolist()}
CAPTURE = {"w": 40, "h": 20.0, "camera_angle_x": np.pi / 2, "frames": [FRAME]}


def read_transforms(directory, content):
    path = directory / "transforms.json"
    path.write_text(json.dumps(content), encoding="utf-8-sig")
    return read_cameras(path)


def test_camera_looks_down_minus_z_with_y_up(tmp_path):
    camera = read_transforms(tmp_path, CAPTURE)["0001.png"]
    directions = camera.directions(np.array([[20, 10], [40, 10], [20, 0]]))
    assert np.allclose(directions / -directions[:, 2:], [[0, 0, -1], [1, 0, -1], [0, 0.5, -1]])


def test_distortion_matches_the_opencv_formula():
    # r² = 0.3125, so the radial factor is 1 + 0.03125 + 0.01953125 + 0.0091552734375.
    distorted = Lens(k1=0.1, k2=0.2, k3=0.3, p1=0.01, p2=0.02).distort(np.array([[0.5, 0.25]]))
    radial = 1.0599365234375
    assert np.allclose(distorted, [0.5 * radial + 0.0025 + 0.01625, 0.25 * radial + 0.004375 + 0.005])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(k1=st.floats(-0.2, 0.3), k2=st.floats(0, 0.1), p1=st.floats(-0.01, 0.01), p2=st.floats(-0.01, 0.01))
def test_projection_inverts_ray_generation(k1, k2, p1, p2):
    pose = look_at(np.array([3.0, -2, 1]), np.zeros(3), np.array([0.0, 0, 1]))
    camera = Camera(pose, (32, 24), (30, 33), (15, 13), Lens(k1, k2, 0.01, p1, p2))
    pixels = camera.pixels()
    assert np.allclose(camera.project(camera.position + 2 * camera.directions(pixels)), pixels, atol=1e-6)


def test_per_frame_intrinsics_override_shared_ones(tmp_path):
    frame = {**FRAME, "file_path": "b", "fl_x": 50, "fl_y": 60, "cx": 1, "cy": 2, "w": 8, "k1": 0.1}
    shared, overridden = read_transforms(tmp_path, {**CAPTURE, "p2": 0.01, "frames": [FRAME, frame]}).values()
    assert (shared.size, shared.centre, shared.lens) == ((40, 20), (20, 10), Lens(p2=0.01))
    assert (overridden.size, overridden.focal, overridden.centre) == ((8, 20), (50, 60), (1, 2))
    assert overridden.lens == Lens(k1=0.1, p2=0.01)


@pytest.mark.parametrize(
    ("file_path", "name"),
    [("./test/r_8", "r_8.png"), ("a\\b.JPG", "b.png"), ("../../c.png", "c.png"), ("t_0.25", "t_0.25.png")],
)
def test_images_are_named_after_the_last_path_component(tmp_path, file_path, name):
    assert list(read_transforms(tmp_path, {**CAPTURE, "frames": [{**FRAME, "file_path": file_path}]})) == [
        name
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"frames": []}, "frames"),
        ({"frames": [FRAME, FRAME]}, "both be written as 0001.png"),
        ({"frames": [{}]}, "no 'transform_matrix'"),
        ({"frames": [{"transform_matrix": np.ones((4, 4)).tolist()}]}, "last row"),
        ({"frames": [{"transform_matrix": np.zeros((4, 4)).tolist()}]}, "rotation"),
        ({"camera_angle_x": 60}, "radians"),
        ({"w": 10**6}, "8192"),
        ({"camera_model": "OPENCV_FISHEYE"}, "pinhole"),
    ],
)
def test_invalid_file_raises_an_error_that_names_the_cause(tmp_path, change, cause):
    with pytest.raises(InputError, match=f"transforms.json.*{cause}"):
        read_transforms(tmp_path, CAPTURE | change)


ANY_JSON = st.recursive(st.none() | st.floats() | st.integers() | st.text(max_size=3), st.lists, max_leaves=4)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(key=st.sampled_from([*CAPTURE, *FRAME, "fl_y", "cx", "k1"]), value=ANY_JSON)
def test_any_value_gives_a_camera_or_an_input_error(tmp_path_factory, key, value):
    content = {**CAPTURE, "frames": value if key == "frames" else [{**FRAME, key: value}]}
    try:
        cameras = read_transforms(tmp_path_factory.getbasetemp(), content)
    except InputError:
        return
    assert all(min(camera.focal) > 0 and min(camera.size) > 0 for camera in cameras.values())
