"""Describing a capture from its index and its image headers."""

from pathlib import Path
from typing import Any

import numpy as np

from mfn3d.core.atomic import PathLike
from mfn3d.data.axes import find_nearest_axis
from mfn3d.data.camera import Lens, estimate_up_vector
from mfn3d.io.captures.index import CaptureIndex
from mfn3d.io.captures.layouts import list_unposed_photographs, read_capture_index
from mfn3d.io.captures.photographs import are_poses_upright
from mfn3d.io.captures.reading import choose_default_downscale
from mfn3d.io.images.decoding import ImageHeader, read_image_header


def describe_capture(path: PathLike) -> dict[str, Any]:
    """What a capture holds, in JSON's types. Photographs are neither decoded nor posed."""
    index = read_capture_index(Path(path))
    return _describe_unposed_capture(Path(path)) if index is None else _describe_posed_capture(index)


def _describe_unposed_capture(directory: Path) -> dict[str, Any]:
    image_list = list_unposed_photographs(directory)
    return {
        "kind": "capture",
        "format": "photographs",
        "posed": False,
        **_describe_images([read_image_header(path) for path in image_list.photographs]),
        "skipped": image_list.skipped_count,
    }


def _describe_posed_capture(index: CaptureIndex) -> dict[str, Any]:
    from mfn3d.rendering.paths import classify_camera_motion

    frames = index.frames
    headers = [read_image_header(frame.choose_image_path(1)) for frame in frames]
    cameras = [frame.camera for frame in frames]
    intrinsics = {(camera.focal, camera.centre, camera.lens) for camera in cameras}
    if not are_poses_upright(frames, headers):
        pairs = zip(cameras, headers, strict=True)
        cameras = [camera.rotate_image(header.quarter_turns) for camera, header in pairs]
    stored_downscale = round(max(cameras[0].size) / max(headers[0].size))
    up_vector = estimate_up_vector(cameras)
    return {
        "kind": "capture",
        "format": index.format,
        "posed": True,
        **_describe_images(headers),
        "skipped": index.skipped_count,
        "masks": sum(frame.mask_path is not None for frame in frames),
        "default_downscale": max(choose_default_downscale(frames), stored_downscale),
        "cameras": len(intrinsics),
        "distortion": any(camera.lens != Lens() for camera in cameras),
        "motion": classify_camera_motion(cameras),
        "points": 0 if index.points is None else len(index.points),
        "depths": index.depths and list(index.depths),
        "vertical": (up_vector.round(3) + 0.0).tolist(),  # adding zero clears the sign of -0.0
        "up": find_nearest_axis(up_vector),
    }


def _describe_images(headers: list[ImageHeader]) -> dict[str, Any]:
    width, height = max((header.upright_size for header in headers), key=np.prod)
    has_alpha = any(header.has_alpha for header in headers)
    return {"photographs": len(headers), "width": width, "height": height, "alpha": has_alpha}
