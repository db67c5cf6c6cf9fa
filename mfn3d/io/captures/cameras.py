"""The cameras of a `transforms.json`, as Blender's NeRF scenes, Instant NGP and Nerfstudio write it."""

import json
import math
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.data.camera import MAX_IMAGE_SIDE, Camera, Lens
from mfn3d.io.captures.image_files import IMAGE_SUFFIXES
from mfn3d.io.file_references import parse_reference
from mfn3d.io.read_errors import file_error_context

type FrameEntries = ChainMap[str, Any]
"""A frame's own JSON entries, followed by the top-level entries that apply to every frame."""

PINHOLE_MODELS = ("OPENCV", "FULL_OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL")
UNSUPPORTED_LENS_KEYS = (
    *("k4", "k5", "k6"),
    *("is_fisheye", "latlong", "equirectangular", "orthographic", "ftheta_p1"),
)
LENS_KEYS = ("k1", "k2", "k3", "p1", "p2")
DISTORTION_PARAMS_ORDER = ("k1", "k2", "k3", "k4", "p1", "p2")  # Nerfstudio's, which is not OpenCV's
MAX_POSE_SKEW = 0.01  # a pose's axes may be scaled, but must be orthogonal to within rounded decimals
MAX_CAMERA_SIDE = 1_000_000  # pixels: far beyond any sensor
MAX_MAGNITUDE = 1e15  # of any number in a camera, and 1 / this of a scale, so that products stay finite


def read_cameras(path: Path) -> dict[str, Camera]:
    """Each frame's camera, under its output name: `images/0001.jpg` is `0001.png`. No image is opened."""
    cameras, used_names = {}, set()
    for index, frame in enumerate(read_frame_entries(path)):
        with frame_error_context(path, index):
            name = _make_output_name(get_path_entry(frame, "file_path") or Path(f"{index:04}"))
            camera = parse_camera(frame)
            if max(camera.size) > MAX_IMAGE_SIDE:
                raise ValueError(f"w and h must be from 1 to {MAX_IMAGE_SIDE}")
        if name.casefold() in used_names:
            raise InputError(f"{path}: two frames would both be written as {name}. Rename one file_path.")
        used_names.add(name.casefold())
        cameras[name] = camera
    return cameras


def read_frame_entries(path: Path) -> list[FrameEntries]:
    """The entries of each frame. A null counts as absent."""
    with file_error_context(path):
        data = path.read_bytes()
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}). Give a transforms.json.") from error
    frames = document.get("frames") if isinstance(document, dict) else None
    if not frames or not isinstance(frames, list) or not all(isinstance(frame, dict) for frame in frames):
        raise InputError(f'{path} lists no "frames". Give a transforms.json.')
    shared_entries = _drop_nulls(document)
    return [ChainMap(_drop_nulls(frame), shared_entries) for frame in frames]


@contextmanager
def frame_error_context(path: Path, index: int) -> Iterator[None]:
    """Report a missing or invalid entry with the index of its frame."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: frame {index}: {error}") from error
    except KeyError as error:
        raise InputError(f"{path}: frame {index} has no {error}. Add it there or at the top.") from error
    except (ArithmeticError, TypeError, ValueError) as error:
        raise InputError(f"{path}: frame {index} is not a usable camera: {error}.") from error


def get_path_entry(frame: FrameEntries, key: str) -> Path | None:
    """The path under `key`, or None if it is absent or empty."""
    reference = frame.get(key, "")
    if not isinstance(reference, str):
        raise TypeError(f"{key} must be a string")
    return parse_reference(reference) if reference else None


def parse_camera(frame: FrameEntries) -> Camera:
    """The camera that a frame's entries describe."""
    size = round(float(frame["w"])), round(float(frame["h"]))
    principal_point = float(frame.get("cx", size[0] / 2)), float(frame.get("cy", size[1] / 2))
    lens = _parse_lens(frame)
    pose = _parse_pose(frame["transform_matrix"])
    return validate_camera(Camera(pose, size, _parse_focal_lengths(frame, size), principal_point, lens))


def validate_camera(camera: Camera) -> Camera:
    """Return the camera, or raise a ValueError that says why it is invalid."""
    if not 1 <= min(camera.size) <= max(camera.size) <= MAX_CAMERA_SIDE:
        raise ValueError(f"its width and height must be at least 1, and at most {MAX_CAMERA_SIDE:,}")
    numbers = [*camera.focal, *camera.centre, *astuple(camera.lens), *camera.world_from_camera.flat]
    if min(camera.focal) < 1 / MAX_MAGNITUDE or not np.abs(numbers).max() < MAX_MAGNITUDE:
        raise ValueError("its focal length must be positive, and all its numbers finite")
    rotation = camera.world_from_camera[:3, :3]
    gram_matrix = rotation.T @ rotation
    squared_scale = gram_matrix[0, 0]
    skew = np.abs(gram_matrix - squared_scale * np.eye(3)).max()
    if squared_scale < MAX_MAGNITUDE**-2 or skew >= MAX_POSE_SKEW * squared_scale:
        raise ValueError("its pose must be a rotation and a translation")
    return camera


def _drop_nulls(entries: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if value is not None}


def _make_output_name(path: Path) -> str:
    """Only the last component is kept, so no name leads out of the output directory."""
    name = path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name
    return f"{name.rpartition(':')[2]}.png"  # `C:name` would leave it on Windows


def _parse_lens(frame: FrameEntries) -> Lens:
    entries: FrameEntries = ChainMap()
    for level in frame.maps:
        entries.maps += [_parse_distortion_params(level), level]
    model = str(entries.get("camera_model", "OPENCV"))
    unsupported = [key for key in UNSUPPORTED_LENS_KEYS if entries.get(key)]
    if model.upper() not in PINHOLE_MODELS:
        unsupported.insert(0, model[:40])
    if unsupported:
        raise ValueError(
            f"it has {unsupported[0]}, and only pinhole lenses with k1, k2, k3, p1 and p2 are supported"
        )
    return Lens(**{key: float(entries.get(key, 0)) for key in LENS_KEYS})


def _parse_distortion_params(entries: Mapping[str, Any]) -> dict[str, Any]:
    if "distortion_params" not in entries:
        return {}
    values = entries["distortion_params"]
    if not isinstance(values, list) or len(values) != len(DISTORTION_PARAMS_ORDER):
        raise ValueError(f"distortion_params must be six numbers: {', '.join(DISTORTION_PARAMS_ORDER)}")
    return dict(zip(DISTORTION_PARAMS_ORDER, map(float, values), strict=True))


def _parse_focal_lengths(frame: FrameEntries, size: tuple[int, int]) -> tuple[float, float]:
    """A frame's own value, in any notation, overrides the top level. One value applies to both axes."""
    focal_lengths: dict[str, float] = {}
    for level in reversed(frame.maps):
        level_values = {
            axis: focal_length
            for axis, pixel_count in zip("xy", size, strict=True)
            if (focal_length := _parse_focal_length(level, axis, pixel_count)) is not None
        }
        if level_values.keys() & focal_lengths.keys():
            focal_lengths.clear()
        focal_lengths |= level_values
    if not focal_lengths:
        raise KeyError("camera_angle_x")
    only_value = next(iter(focal_lengths.values()))
    return focal_lengths.get("x", only_value), focal_lengths.get("y", only_value)


def _parse_focal_length(entries: Mapping[str, Any], axis: str, pixel_count: int) -> float | None:
    """The focal length in pixels along `axis`, from a length, an angle in radians or one in degrees."""
    if f"fl_{axis}" in entries:
        return float(entries[f"fl_{axis}"])
    if f"camera_angle_{axis}" in entries:
        angle = float(entries[f"camera_angle_{axis}"])
        requirement = f"camera_angle_{axis} must be in radians, between 0 and pi"
    elif f"{axis}_fov" in entries:
        angle = math.radians(float(entries[f"{axis}_fov"]))
        requirement = f"{axis}_fov must be in degrees, between 0 and 180"
    else:
        return None
    if not 0 < angle < math.pi:
        raise ValueError(requirement)
    return pixel_count / 2 / math.tan(angle / 2)


def _parse_pose(rows: object) -> np.ndarray:
    matrix = np.array(rows, np.float64)
    if matrix.shape not in ((4, 4), (3, 4)) or not np.isfinite(matrix).all():
        raise ValueError("transform_matrix must be 4 x 4 finite numbers")
    if matrix[3:, :3].any():
        raise ValueError("transform_matrix must have its translation in the last column, not the last row")
    return np.vstack([matrix[:3], [0, 0, 0, 1]])
