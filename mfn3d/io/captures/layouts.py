"""Recognizing which kind of capture a path holds."""

from collections.abc import Iterator
from pathlib import Path

from mfn3d.core.atomic import PathLike
from mfn3d.core.errors import InputError, warn_about_input
from mfn3d.io.captures.colmap import find_colmap_model, read_colmap_index
from mfn3d.io.captures.image_files import ImageList, find_downscaled_directories, list_images
from mfn3d.io.captures.index import CaptureIndex
from mfn3d.io.captures.llff import LLFF_FILE_NAME, read_llff_index
from mfn3d.io.captures.transforms import read_transforms_index
from mfn3d.io.file_references import describe_paths, warn_about_external_files
from mfn3d.io.images.video_decoding import VIDEO_FILE_SUFFIXES

TRANSFORMS_FILE_NAMES = ("transforms.json", "transforms_train.json")
MAX_MODEL_DEPTH = 3  # directories below the capture, as in colmap/sparse/0


def is_capture(path: PathLike) -> bool:
    """Whether a path is to be read as a capture, and not as a scan or a model."""
    path = Path(path)
    return path.is_dir() or path.suffix.lower() == ".json" or path.name == LLFF_FILE_NAME


def read_capture_index(path: Path) -> CaptureIndex | None:
    """The first index that names any photograph on disk, or None for a directory with no index."""
    if not path.exists():
        raise InputError(f"{path}: no such file or directory. Check the name.")
    index = None
    for index in _iterate_indexes(path):
        if index.frames:
            return index
    if index:
        raise InputError(
            f"{path}: none of the {index.skipped_count} photographs in its {index.format} index exists. "
            "Copy them to the paths that it lists, which are usually in a directory `images`."
        )
    return None


def list_unposed_photographs(directory: Path) -> ImageList:
    """The images in the subdirectory `images`, or else in `directory` itself."""
    for candidate in (directory / "images", directory):
        image_list = list_images(candidate)
        if image_list.photographs:
            for reason, paths in image_list.skipped.items():
                names = describe_paths(path.name for path in paths)
                warn_about_input(f"{candidate}: skipped {len(paths):,} {reason}: {names}.")
            return image_list
    raise InputError(
        f"{directory} holds no transforms.json, COLMAP model, {LLFF_FILE_NAME} or photographs. "
        "Give the directory that does."
    )


def _iterate_indexes(path: Path) -> Iterator[CaptureIndex]:
    if path.is_dir():
        yield from _iterate_directory_indexes(path)
    elif path.suffix.lower() == ".json":
        yield read_transforms_index(path)
    elif path.name == LLFF_FILE_NAME:
        yield read_llff_index(path)
    elif path.suffix.lower() in VIDEO_FILE_SUFFIXES:
        raise InputError(f"{path}: a video is not a capture. Save 50 to 200 of its frames in a directory.")
    else:
        raise InputError(f"{path} is not a capture. Give an unpacked directory, or a transforms.json.")


def _iterate_directory_indexes(directory: Path) -> Iterator[CaptureIndex]:
    """COLMAP precedes LLFF, which is derived from it and loses the distortion and the points."""
    for name in TRANSFORMS_FILE_NAMES:
        if (directory / name).is_file():
            yield read_transforms_index(directory / name)
    if model_directory := find_colmap_model(directory):
        root = _find_capture_root(directory) if model_directory == directory else directory
        image_directories = find_downscaled_directories(root / "images") or {1: root}
        index = read_colmap_index(model_directory, image_directories, root / "masks")
        warn_about_external_files(model_directory, root, index.list_files())
        yield index
    if (directory / LLFF_FILE_NAME).is_file():
        yield read_llff_index(directory / LLFF_FILE_NAME)


def _find_capture_root(model_directory: Path) -> Path:
    """The directory that holds `images`, for a COLMAP model whose own directory was given."""
    for directory in [model_directory, *model_directory.resolve().parents[:MAX_MODEL_DEPTH]]:
        if find_downscaled_directories(directory / "images"):
            return directory
    return model_directory
