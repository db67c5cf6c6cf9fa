"""LLFF's `poses_bounds.npy`. It names no photographs: its rows follow the order of their names."""

from pathlib import Path

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.data.camera import Camera
from mfn3d.io.captures.cameras import validate_camera
from mfn3d.io.captures.image_files import find_downscaled_directories, list_images
from mfn3d.io.captures.index import CaptureIndex, FrameRecord, PathsByDownscale
from mfn3d.io.read_errors import file_error_context, make_corrupt_file_error, parser_error_context

LLFF_FILE_NAME = "poses_bounds.npy"
COLUMN_COUNT = 17  # a 3 x 5 matrix, then the near and far depths


def read_llff_index(path: Path) -> CaptureIndex:
    """Every row's photograph. None can be skipped, since nothing says which one is missing."""
    with file_error_context(path):
        rows = _read_rows(path)
        cameras = [_create_camera(row[:-2].reshape(3, 5)) for row in rows]
        near, far = float(rows[:, -2].min()), float(rows[:, -1].max())
        if not -np.inf < near < far < np.inf:
            raise make_corrupt_file_error("its depths do not run from near to far")
    frames = [
        FrameRecord(image_paths[min(image_paths)].name, camera, image_paths)
        for camera, image_paths in zip(cameras, _match_images(path, len(rows)), strict=True)
    ]
    return CaptureIndex("LLFF", frames, depths=(near, far) if near > 0 else None)


def _read_rows(path: Path) -> np.ndarray:
    """float64 [N, COLUMN_COUNT], with finite poses."""
    with parser_error_context("LLFF"):
        rows = np.lib.format.open_memmap(path, mode="r")  # a claimed shape allocates nothing
    if rows.ndim != 2 or rows.shape[1] != COLUMN_COUNT or not len(rows):
        raise InputError(f"its shape is {rows.shape}, and LLFF has {COLUMN_COUNT} columns. Export it again.")
    if rows.dtype.kind not in "fiu" or not np.isfinite(rows[:, :-2]).all():
        raise make_corrupt_file_error("LLFF poses must be finite numbers")
    return np.array(rows, np.float64)


def _match_images(path: Path, row_count: int) -> list[PathsByDownscale]:
    """Each row's photograph, in every image directory that has exactly one for each row."""
    directories = find_downscaled_directories(path.with_name("images"))
    photographs = {factor: list_images(directory).photographs for factor, directory in directories.items()}
    complete = {factor: paths for factor, paths in photographs.items() if len(paths) == row_count}
    if not complete:
        photograph_count = max(map(len, photographs.values()), default=0)
        raise InputError(
            f"{path} has {row_count} poses for {photograph_count} photographs. "
            "They are matched by order, so put exactly the posed ones in a directory `images` beside it."
        )
    return [{factor: paths[row] for factor, paths in complete.items()} for row in range(row_count)]


def _create_camera(matrix: np.ndarray) -> Camera:
    down, right, back, position, (height, width, focal_length) = matrix.T
    pose = np.vstack([np.column_stack([right, -down, back, position]), [0, 0, 0, 1]])
    size = round(width), round(height)
    return validate_camera(Camera(pose, size, (focal_length, focal_length), (width / 2, height / 2)))
