"""Captures posed by COLMAP: finding the model, and matching its images to the files on disk."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.io.captures.colmap_files import MODEL_SUFFIXES, read_cameras, read_image_poses, read_points
from mfn3d.io.captures.image_files import ImageFinder, find_downscaled_directories
from mfn3d.io.captures.index import CaptureIndex, FrameRecord, PathsByDownscale

MODEL_DIRECTORY_PATTERNS = ("", "sparse/", "sparse/*/", "colmap/sparse/*/", "colmap_text/")
MIN_TRACK_LENGTH = 3  # photographs that must show a point: a false match between two has no residual


def find_colmap_model(directory: Path) -> Path | None:
    """The directory of the largest model. A scene whose photographs do not all connect has several."""
    paths = [
        path
        for pattern in MODEL_DIRECTORY_PATTERNS
        for suffix in MODEL_SUFFIXES
        for path in directory.glob(f"{pattern}images{suffix}")
        if path.is_file()
    ]
    return max(paths, key=lambda path: path.stat().st_size).parent if paths else None


def read_colmap_index(
    model_directory: Path, image_directories: PathsByDownscale, mask_directory: Path
) -> CaptureIndex:
    """The posed photographs that are in `image_directories`, in the order of their names."""
    cameras = read_cameras(model_directory)
    image_poses = sorted(read_image_poses(model_directory), key=lambda pose: pose.name.as_posix())
    mask_directories, image_finder = find_downscaled_directories(mask_directory), ImageFinder()
    frames = []
    for name, camera_id, world_from_camera in image_poses:
        if camera_id not in cameras:
            raise InputError(
                f"{model_directory}: {name} has camera {camera_id}, which the model lacks. Export it again."
            )
        if image_paths := image_finder.find_copies(image_directories, name):
            mask_paths = image_finder.find_copies(mask_directories, name)
            mask_path = mask_paths[min(mask_paths)] if mask_paths else None
            camera = replace(cameras[camera_id], world_from_camera=world_from_camera)
            frames.append(FrameRecord(name.as_posix(), camera, image_paths, mask_path))
    skipped_count = len(image_poses) - len(frames)
    return CaptureIndex("COLMAP", frames, skipped_count, _read_reliable_points(model_directory))


def _read_reliable_points(model_directory: Path) -> np.ndarray | None:
    """The points [N, 3] with long enough tracks. A model of known poses has none."""
    points, track_lengths = read_points(model_directory)
    is_finite = np.isfinite(points).all(axis=1)
    if not is_finite.any():
        return None
    min_track_length = min(MIN_TRACK_LENGTH, np.median(track_lengths[is_finite]))
    return points[is_finite & (track_lengths >= min_track_length)]
