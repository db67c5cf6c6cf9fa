"""Captures in a `transforms.json`, as NeRF-synthetic, Instant NGP, Nerfstudio and BlenderNeRF write it."""

from pathlib import Path

import numpy as np

from mfn3d.io.captures.cameras import (
    FrameEntries,
    frame_error_context,
    get_path_entry,
    parse_camera,
    read_frame_entries,
)
from mfn3d.io.captures.image_files import ImageFinder
from mfn3d.io.captures.index import CaptureIndex, FrameRecord
from mfn3d.io.file_references import FileFinder, warn_about_external_files
from mfn3d.io.images.decoding import read_image_header
from mfn3d.io.scans import read_scan


def read_transforms_index(path: Path) -> CaptureIndex:
    """The frames whose photographs exist, in the file's order."""
    frame_entries, image_finder = read_frame_entries(path), ImageFinder()
    frames = []
    for index, entries in enumerate(frame_entries):
        with frame_error_context(path, index):
            if frame := _parse_frame(entries, path.parent, image_finder):
                frames.append(frame)
    with frame_error_context(path, 0):
        points_reference = get_path_entry(frame_entries[0], "ply_file_path")
    # Nerfstudio's sparse points are often omitted when a capture is copied, and are optional.
    points_path = FileFinder().find_file(path.parent, points_reference) if points_reference else None
    points = _read_finite_points(points_path) if points_path else None
    capture_index = CaptureIndex("transforms.json", frames, len(frame_entries) - len(frames), points)
    warn_about_external_files(
        path, path.parent, capture_index.list_files() + ([points_path] if points_path else [])
    )
    return capture_index


def _parse_frame(entries: FrameEntries, root: Path, image_finder: ImageFinder) -> FrameRecord | None:
    """The frame, or None if its photograph is missing."""
    reference = get_path_entry(entries, "file_path")
    if reference is None:
        raise KeyError("file_path")
    image_paths = image_finder.find_referenced_copies(root, reference)
    if not image_paths:
        return None
    factor, image_path = min(image_paths.items())
    if "w" not in entries or "h" not in entries:
        width, height = read_image_header(image_path).upright_size
        entries = entries.new_child({"w": width * factor, "h": height * factor})
    name, camera = reference.as_posix(), parse_camera(entries)

    if mask_reference := get_path_entry(entries, "mask_path"):  # Nerfstudio
        mask_paths = image_finder.find_referenced_copies(root, mask_reference) or {1: root / mask_reference}
        return FrameRecord(name, camera, image_paths, mask_paths[min(mask_paths)])
    dynamic_mask_name = Path(f"dynamic_mask_{image_path.stem}.png")  # Instant NGP
    mask_path = image_finder.find_image(image_path.parent, dynamic_mask_name)
    return FrameRecord(name, camera, image_paths, mask_path, is_mask_inverted=True)


def _read_finite_points(path: Path) -> np.ndarray:
    points = read_scan(path).points
    return points[np.isfinite(points).all(axis=1)]
