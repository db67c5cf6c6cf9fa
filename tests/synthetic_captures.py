"""Synthetic captures: cameras, and images of one marker whose projection in each is known."""

import json

import numpy as np
from PIL import ExifTags, Image

from mfn3d.data.camera import Camera, Lens, look_at

IMAGE_SIZE = (64, 48)
MARKER = np.array([[0.5, -0.3, 0.4]])
LENS = Lens(k1=-0.2, k2=0.05, p1=0.03, p2=-0.02)


def create_camera_ring(count=3, lens=LENS, centre=(30.0, 25.5), focal=(60.0, 66.0)):
    """Cameras around the origin, with Z up."""
    positions = [np.array([3 * np.cos(angle), 3 * np.sin(angle), 1]) for angle in np.arange(count) * 2.0]
    poses = [look_at(position, np.zeros(3), np.array([0, 0, 1])) for position in positions]
    return [Camera(pose, IMAGE_SIZE, focal, centre, lens) for pose in poses]


def render_marker(camera):
    squared_distances = np.square(camera.pixels() - camera.project(MARKER)).sum(axis=1)
    gray = np.rint(255 * np.exp(-squared_distances / 18)).astype(np.uint8).reshape(camera.size[::-1])
    return np.dstack([gray] * 3)


def measure_reprojection_error(capture):
    """The largest distance in pixels between the marker in an image and its projection by the camera."""
    errors = []
    for photograph in capture.photographs:
        assert photograph.pixels.shape == (*photograph.camera.size[::-1], 3)
        weights = photograph.pixels[..., 0].ravel().astype(float) ** 2
        centroid = np.average(photograph.camera.pixels(), axis=0, weights=weights)
        errors.append(np.linalg.norm(centroid - photograph.camera.project(MARKER)))
    return max(errors)


def write_image(pixels, path, orientation=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    if orientation:
        exif[ExifTags.Base.Orientation] = orientation
    options = {} if path.suffix == ".tif" else {"quality": 100}
    Image.fromarray(pixels).save(path, exif=exif, **options)


def create_frame(camera, file_path):
    """The entries of one frame of a transforms.json."""
    (w, h), (fl_x, fl_y), (cx, cy) = camera.size, camera.focal, camera.centre
    intrinsics = {"w": w, "h": h, "fl_x": fl_x, "fl_y": fl_y, "cx": cx, "cy": cy, **vars(camera.lens)}
    return {"file_path": file_path, "transform_matrix": camera.world_from_camera.tolist(), **intrinsics}


def write_transforms(directory, frames, name="transforms.json", **shared_entries):
    (directory / name).write_text(json.dumps({**shared_entries, "frames": frames}))
    return directory


def write_capture(directory, cameras, suffix=".png"):
    """A transforms.json with an image of the marker for each camera."""
    frames = [create_frame(camera, f"images/{index}{suffix}") for index, camera in enumerate(cameras)]
    for camera, frame in zip(cameras, frames, strict=True):
        write_image(render_marker(camera), directory / frame["file_path"])
    return write_transforms(directory, frames)
