"""The files of a COLMAP model, binary and text. Its cameras look along +Z, with +Y down."""

import os
import re
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.data.camera import Camera, Lens
from mfn3d.io.captures.cameras import LENS_KEYS, MAX_MAGNITUDE, validate_camera
from mfn3d.io.file_references import MAX_REFERENCE_LENGTH, parse_reference
from mfn3d.io.pointclouds.text_blocks import open_text
from mfn3d.io.read_errors import file_error_context, make_corrupt_file_error

MODEL_SUFFIXES = (".bin", ".txt")  # in order of precedence
# In the order of their IDs in a binary file.
CAMERA_MODELS = (
    *("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "OPENCV_FISHEYE", "FULL_OPENCV"),
    *("FOV", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "THIN_PRISM_FISHEYE", "RAD_TAN_THIN_PRISM_FISHEYE"),
    *("SIMPLE_DIVISION", "DIVISION", "SIMPLE_FISHEYE", "FISHEYE", "EUCM", "EQUIRECTANGULAR"),
)
PARAMETER_NAMES = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
}
KEYPOINT_BYTES, TRACK_ELEMENT_BYTES = 24, 8
IMAGE_FIELD_COUNT = 10  # the ID, a quaternion, a translation, the camera's ID and the name


class ImagePose(NamedTuple):
    name: Path
    camera_id: int
    world_from_camera: np.ndarray  # float64 [4, 4], in OpenGL's camera axes


def read_cameras(model_directory: Path) -> dict[int, Camera]:
    """The cameras by their IDs, each with the identity as its pose."""
    return dict(_read_records(_find_file(model_directory, "cameras"), _read_camera, _parse_camera))


def read_image_poses(model_directory: Path) -> list[ImagePose]:
    return _read_records(_find_file(model_directory, "images"), _read_image_pose, _parse_image_pose)


def read_points(model_directory: Path) -> tuple[np.ndarray, np.ndarray]:
    """The positions [N, 3] and the track lengths [N]. The file may be empty or missing."""
    path = _find_file(model_directory, "points3D")
    has_points = path.is_file() and path.stat().st_size > 0
    records = _read_records(path, _read_point, _parse_point) if has_points else []
    table = np.array(records, np.float64).reshape(-1, 4)
    return table[:, :3], table[:, 3]


def _find_file(model_directory: Path, stem: str) -> Path:
    paths = [model_directory / f"{stem}{suffix}" for suffix in MODEL_SUFFIXES]
    return next((path for path in paths if path.exists()), paths[0])


def _read_records[Record](
    path: Path, read_binary: Callable[[BinaryIO], Record], parse_line: Callable[[str], Record | None]
) -> list[Record]:
    with file_error_context(path):
        if path.suffix == ".txt":
            return _read_text_records(path, parse_line)
        with path.open("rb") as file:
            (record_count,) = _unpack(file, "Q")
            try:
                records = [read_binary(file) for _ in range(record_count)]
            except InputError:
                raise
            except ValueError as error:
                raise make_corrupt_file_error(f"a record is not valid COLMAP data ({error})") from error
            if file.tell() != path.stat().st_size:
                raise make_corrupt_file_error("its records do not end where the file does")
        return records


def _read_text_records[Record](path: Path, parse_line: Callable[[str], Record | None]) -> list[Record]:
    records = []
    with open_text(path) as file:
        for line_number, line in enumerate(map(str.strip, file), 1):
            try:
                record = parse_line(line) if line and not line.startswith("#") else None
            except InputError:
                raise
            except ValueError as error:
                cause = f"line {line_number} is not valid COLMAP text ({str(error)[:100]})"
                raise make_corrupt_file_error(cause) from error
            if record is not None:
                records.append(record)
    return records


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    size = struct.calcsize(f"<{layout}")
    data = file.read(size)
    if len(data) < size:
        raise make_corrupt_file_error("it ends within a record")
    return struct.unpack(f"<{layout}", data)


def _skip_bytes(file: BinaryIO, count: int) -> None:
    """A seek past the end fails at the next read, or at the final check of the position."""
    file.seek(min(count, 2**40), os.SEEK_CUR)  # larger offsets are an error on some file systems


def _read_camera(file: BinaryIO) -> tuple[int, Camera]:
    camera_id, model_id, width, height = _unpack(file, "IIQQ")
    model = CAMERA_MODELS[model_id] if model_id < len(CAMERA_MODELS) else f"number {model_id}"
    parameters = _unpack(file, f"{len(_get_parameter_names(model))}d")
    return camera_id, _create_camera(model, (width, height), parameters)


def _parse_camera(line: str) -> tuple[int, Camera]:
    camera_id, model, width, height, *parameters = line.split()
    size = _parse_integer(width), _parse_integer(height)
    return int(camera_id), _create_camera(model.upper(), size, [float(value) for value in parameters])


def _parse_integer(text: str) -> int:
    """Scripts that write a model of known poses often print sizes as `1920.0`."""
    if not float(text).is_integer():
        raise ValueError(f"{text} is not an integer")
    return int(float(text))


def _read_image_pose(file: BinaryIO) -> ImagePose:
    _, *pose, camera_id = _unpack(file, "I7dI")
    name, terminator, remainder = file.read(MAX_REFERENCE_LENGTH).partition(b"\0")
    if not terminator:
        raise make_corrupt_file_error("an image name is not terminated")
    file.seek(-len(remainder), os.SEEK_CUR)
    (keypoint_count,) = _unpack(file, "Q")
    _skip_bytes(file, keypoint_count * KEYPOINT_BYTES)
    return _create_image_pose(name.decode(errors="surrogateescape"), camera_id, pose)


def _parse_image_pose(line: str) -> ImagePose | None:
    """None for a line of keypoints. Those are recognized by content, since people delete the empty ones."""
    fields = line.split(maxsplit=IMAGE_FIELD_COUNT + 1)
    ends_with_point_id = re.fullmatch(r"-?\d+", line.rsplit(maxsplit=1)[-1])
    if ends_with_point_id and (len(fields) % 3 == 0 or len(fields) > IMAGE_FIELD_COUNT + 1):
        return None
    if len(fields) < IMAGE_FIELD_COUNT:
        raise ValueError(f"an image has {IMAGE_FIELD_COUNT} fields, and keypoints have three each")
    image_id, *pose, camera_id, name = line.split(maxsplit=IMAGE_FIELD_COUNT - 1)
    _parse_integer(image_id)
    return _create_image_pose(name.strip('"'), int(camera_id), [float(value) for value in pose])


def _read_point(file: BinaryIO) -> tuple[float, ...]:
    x, y, z, track_length = _unpack(file, "8x3d11xQ")  # skips the ID, the color and the error
    _skip_bytes(file, track_length * TRACK_ELEMENT_BYTES)
    return x, y, z, track_length


def _parse_point(line: str) -> tuple[float, ...]:
    fields = line.split()  # the ID, the position, the color, the error, and two for each track element
    x, y, z = map(float, fields[1:4])
    return x, y, z, len(fields[8:]) // 2


def _get_parameter_names(model: str) -> list[str]:
    if model not in PARAMETER_NAMES:
        raise _make_unsupported_model_error(model[:40])
    return PARAMETER_NAMES[model].split()


def _make_unsupported_model_error(model: str) -> InputError:
    return InputError(f"the camera model {model} is not supported. Run `colmap image_undistorter` first.")


def _create_camera(model: str, size: tuple[int, int], parameters: Sequence[float]) -> Camera:
    names = _get_parameter_names(model)
    if len(parameters) != len(names):
        raise ValueError(f"{model} has {len(names)} parameters, not {len(parameters)}")
    values = dict(zip(names, parameters, strict=True))
    if any(values.get(name) for name in ("k4", "k5", "k6")):
        raise _make_unsupported_model_error(f"{model} with k4, k5 or k6")
    focal = (values["f"], values["f"]) if "f" in values else (values["fx"], values["fy"])
    lens = Lens(**{name: values.get(name, 0.0) for name in LENS_KEYS})
    return validate_camera(Camera(np.eye(4), size, focal, (values["cx"], values["cy"]), lens))


def _create_image_pose(name: str, camera_id: int, pose: list[float]) -> ImagePose:
    """`pose` is camera-from-world: a quaternion w, x, y, z, and a translation."""
    from scipy.spatial.transform import Rotation

    if not np.abs(pose).max() < MAX_MAGNITUDE or np.abs(pose[:4]).max() < 1 / MAX_MAGNITUDE:
        raise ValueError(f"the pose of {name} must be finite, with a nonzero quaternion")
    rotation = Rotation.from_quat(pose[:4], scalar_first=True).as_matrix().T
    world_from_camera = np.eye(4)
    world_from_camera[:3, :3] = rotation * (1, -1, -1)
    world_from_camera[:3, 3] = -rotation @ pose[4:]
    return ImagePose(parse_reference(name), camera_id, world_from_camera)
