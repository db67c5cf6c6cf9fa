"""Poses for unposed photographs, by structure from motion in a subprocess, with a cache of the results."""

import hashlib
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import ExifTags, Image

from mfn3d.core.errors import InputError
from mfn3d.core.optional import require_module
from mfn3d.core.progress import Progress
from mfn3d.data.camera import estimate_up_vector
from mfn3d.io.captures.colmap import read_colmap_index
from mfn3d.io.captures.image_files import ImageList
from mfn3d.io.captures.index import CaptureIndex
from mfn3d.io.images.decoding import (
    ImageHeader,
    decode_image,
    image_error_context,
    open_image,
    read_image_header,
)

MIN_PHOTOGRAPH_COUNT = 3
WORKER_SCRIPT = Path(__file__).with_name("pose_worker.py")
COLMAP_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")  # every build of pycolmap decodes these
TRANSCODING_QUALITY = 95


def estimate_poses(image_list: ImageList, root: Path, progress: Progress) -> CaptureIndex:
    """The largest group of one directory's photographs that can be posed together, with masks from `root`.

    The poses are cached, because a second solution would have another frame than a model fitted to the first.
    """
    paths = image_list.photographs
    directory = paths[0].parent
    if len(paths) < MIN_PHOTOGRAPH_COUNT:
        raise InputError(f"{directory} has no poses, and too few photographs to find them. Take 20 or more.")
    headers = {path.name: read_image_header(path) for path in paths}
    for module_name in ("pycolmap", "platformdirs"):
        feature = f"{directory} has photographs but no poses, and estimating them"
        require_module(module_name, feature, "add a transforms.json or a COLMAP model")
    has_single_camera = len({(header.size, header.focal_length) for header in headers.values()}) == 1
    try:
        model_directory = get_cache_directory() / _hash_files(paths)
        if not model_directory.is_dir():
            _reconstruct(paths, has_single_camera, model_directory, progress)
    except OSError as error:
        raise InputError(
            f"{directory}: its poses cannot be cached ({error}). "
            "Make the user's cache directory writable, or free some space in it."
        ) from error
    index = _align_up_with_z(read_colmap_index(model_directory, {1: directory}, root / "masks"), headers)
    unposed_count = len(paths) - len(index.frames)
    return replace(index, format="photographs", skipped_count=image_list.skipped_count + unposed_count)


def get_cache_directory() -> Path:
    """Where estimated poses are kept, as COLMAP models."""
    from platformdirs import user_cache_path

    return user_cache_path("mfn3d", appauthor=False, version="poses", ensure_exists=True)


def _hash_files(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.name.encode(errors="surrogateescape") + path.read_bytes())
    return digest.hexdigest()[:24]


def _reconstruct(
    paths: list[Path], has_single_camera: bool, model_directory: Path, progress: Progress
) -> None:
    """Create `model_directory`, atomically."""
    with TemporaryDirectory(dir=model_directory.parent) as temporary_name:
        work_directory = Path(temporary_name)
        colmap_paths = _make_readable_by_colmap(paths, work_directory / "images", progress)
        request = {
            "image_directory": str(colmap_paths[0].parent),
            "original_names": {copy.name: path.name for copy, path in zip(colmap_paths, paths, strict=True)},
            "work_directory": str(work_directory),
            "has_single_camera": has_single_camera,
            "min_image_count": MIN_PHOTOGRAPH_COUNT,
        }
        if failure := _run_worker(request, work_directory / "log.txt", progress):
            raise InputError(
                f"{paths[0].parent}: pose estimation failed ({failure}). "
                "Free some memory, or pose the photographs with COLMAP."
            )
        if not (work_directory / "model").is_dir():
            raise InputError(
                f"{paths[0].parent}: no poses could be found. Photograph a still, textured scene, "
                "moving between photographs so that each overlaps the last by two thirds."
            )
        if not model_directory.is_dir():  # another process may have finished first
            (work_directory / "model").rename(model_directory)


def _make_readable_by_colmap(paths: list[Path], copy_directory: Path, progress: Progress) -> list[Path]:
    """`paths` themselves if pycolmap decodes them all, and otherwise JPEG or PNG copies of them."""
    if all(path.suffix.lower() in COLMAP_IMAGE_SUFFIXES for path in paths):
        return paths
    copy_directory.mkdir()
    copies = []
    for index, path in enumerate(paths):
        progress("Converting photographs", index / len(paths))
        if path.suffix.lower() in COLMAP_IMAGE_SUFFIXES:
            copies.append(shutil.copyfile(path, copy_directory / f"{index:06}{path.suffix}"))
        else:
            copies.append(copy_directory / f"{index:06}.jpg")
            _transcode_to_jpeg(path, copies[-1])
    return copies


def _transcode_to_jpeg(path: Path, output_path: Path) -> None:
    """Keep the stored pixel order, and the EXIF tags from which COLMAP takes its initial focal length."""
    exif = Image.Exif()
    with open_image(path) as image:
        with image_error_context():
            source_exif = image.getexif()
            camera_tags = (ExifTags.Base.Make, ExifTags.Base.Model) & source_exif.keys()
            exif.update({tag: source_exif[tag] for tag in camera_tags})
            lens_tags = source_exif.get_ifd(ExifTags.IFD.Exif)
        for tag in (ExifTags.Base.FocalLength, ExifTags.Base.FocalLengthIn35mmFilm) & lens_tags.keys():
            exif.get_ifd(ExifTags.IFD.Exif)[tag] = lens_tags[tag]
        pixels = decode_image(image)
    Image.fromarray(pixels[..., :3]).save(output_path, quality=TRANSCODING_QUALITY, exif=exif)


def _run_worker(request: dict[str, object], log_path: Path, progress: Progress) -> str | None:
    """Run `pose_worker.py` and relay its progress. Return the cause if it fails."""
    command = [sys.executable, "-P", str(WORKER_SCRIPT)]
    with (
        log_path.open("wb") as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log) as worker,
    ):
        assert worker.stdin is not None
        assert worker.stdout is not None
        try:
            worker.stdin.write(json.dumps(request).encode() + b"\n")
            worker.stdin.flush()
            for line in worker.stdout:
                if line.startswith(b'{"stage"'):  # native libraries may print too
                    report = json.loads(line)
                    progress(report["stage"], report["fraction"])
            exit_status = worker.wait()
        finally:
            worker.kill()
            worker.wait()
    if exit_status == 0:
        return None
    last_line = log_path.read_text(errors="replace").strip().rpartition("\n")[2]
    return f"exit status {exit_status}: {last_line[:200]}".removesuffix(": ")


def _align_up_with_z(index: CaptureIndex, headers: dict[str, ImageHeader]) -> CaptureIndex:
    """Rotate the solution, whose frame is arbitrary, so that Z is up."""
    from scipy.spatial.transform import Rotation

    upright_cameras = [frame.camera.rotate_image(headers[frame.name].quarter_turns) for frame in index.frames]
    rotation, _ = Rotation.align_vectors([0, 0, 1], estimate_up_vector(upright_cameras))
    aligned_from_world = np.eye(4)
    aligned_from_world[:3, :3] = rotation.as_matrix()
    frames = []
    for frame in index.frames:
        pose = aligned_from_world @ frame.camera.world_from_camera
        frames.append(replace(frame, camera=replace(frame.camera, world_from_camera=pose)))
    points = None if index.points is None else index.points @ aligned_from_world[:3, :3].T
    return replace(index, frames=frames, points=points)
