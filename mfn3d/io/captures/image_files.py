"""Finding a capture's photographs on disk, and telling them from the other images beside them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mfn3d.io.captures.index import PathsByDownscale
from mfn3d.io.file_references import FileFinder, is_absolute_reference, list_trailing_paths
from mfn3d.io.images.decoding import HEIF_SUFFIXES, READABLE_SUFFIXES, UNREADABLE_SUFFIXES, open_image

DOWNSCALED_DIRECTORY_NAMES = ("images", "masks")  # beside any other directory, `NAME_2` holds other images
MAX_DOWNSCALE_FACTOR = 32  # tools stop at 8 or 16
IMAGE_SUFFIXES = READABLE_SUFFIXES + UNREADABLE_SUFFIXES
LOSSLESS_SUFFIXES = (".png", ".tif", ".tiff", ".bmp")
DEPTH_MAP_NAME = re.compile(r"depth|disparity", re.IGNORECASE)
# These are ordinary words too, so they count only in a lossless file.
DATA_MAP_NAME = re.compile(r"(?<![a-z])(mask|normals?|disp|conf|confidence)(map)?(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class ImageList:
    """The image files in one directory, each list in the order of their names."""

    photographs: list[Path]
    skipped: dict[str, list[Path]]  # by the reason, such as "depth maps or masks"

    @property
    def skipped_count(self) -> int:
        return sum(map(len, self.skipped.values()))


def list_images(directory: Path) -> ImageList:
    """A directory's images, without hidden files. No rule skips every file, so a bad one is refused later."""
    paths = [path for path in directory.glob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES]
    paths = sorted((path for path in paths if not path.is_dir()), key=str)
    jpeg_stems = {path.stem for path in paths if path.suffix.lower() in (".jpg", ".jpeg")}
    rules: dict[str, Callable[[Path], bool]] = {
        "raw or HDR files": lambda path: path.suffix.lower() in UNREADABLE_SUFFIXES,
        "HEIC copies of JPEG files": lambda path: (
            path.suffix.lower() in HEIF_SUFFIXES and path.stem in jpeg_stems
        ),
        "files named as depth maps, normal maps or masks": _has_data_map_name,
        "single-channel images beside color photographs": _is_lossless_single_channel,
    }
    skipped = {}
    for reason, is_skipped in rules.items():
        kept_paths = [path for path in paths if not is_skipped(path)]
        if 0 < len(kept_paths) < len(paths):
            skipped[reason] = sorted(set(paths) - set(kept_paths), key=str)
            paths = kept_paths
    return ImageList(paths, skipped)


def find_downscaled_directories(directory: Path) -> PathsByDownscale:
    """Those of `images`, `images_2`, `images_4` and so on that exist."""
    candidates = {1: directory}
    if directory.name in DOWNSCALED_DIRECTORY_NAMES:
        for factor in range(2, MAX_DOWNSCALE_FACTOR + 1):
            candidates[factor] = directory.with_name(f"{directory.name}_{factor}")
    return {factor: path for factor, path in candidates.items() if path.is_dir()}


class ImageFinder:
    """Finds the images that an index names. Indexes omit extensions, and converters change them."""

    def __init__(self) -> None:
        self._file_finder = FileFinder()
        self._downscaled_directories: dict[Path, PathsByDownscale] = {}

    def find_copies(self, directories: PathsByDownscale, name: Path) -> PathsByDownscale:
        """The image `name` in each of the `directories` that has it."""
        paths = {factor: self.find_image(directory, name) for factor, directory in directories.items()}
        return {factor: path for factor, path in paths.items() if path}

    def find_referenced_copies(self, root: Path, reference: Path) -> PathsByDownscale:
        """The image at `reference`, relative to `root`, and its copies in directories such as `images_4`."""
        # An absolute path names the machine on which the capture was made, so the copy in `root` comes first.
        references = list_trailing_paths(reference) if is_absolute_reference(reference) else []
        for candidate in [*references[:-1], reference, *references[-1:]]:
            directories = self._get_downscaled_directories(root / candidate.parent)
            if paths := self.find_copies(directories, Path(candidate.name)):
                return paths
            if not directories and (
                path := self.find_image(root, candidate)
            ):  # its directory differs in case
                return {1: path}
        return {}

    def find_image(self, directory: Path, name: Path) -> Path | None:
        """The image `name`, with its own extension, another one, or one more (as COLMAP's masks have)."""
        if not name.name or name.name == "..":
            return None
        if path := self._file_finder.find_file(directory, name):
            return path
        has_suffix = name.suffix.lower() in IMAGE_SUFFIXES
        for stem in [name.name, name.stem] if has_suffix else [name.name]:
            names = [name.with_name(stem + suffix) for suffix in READABLE_SUFFIXES]
            paths = list(filter(None, (self._file_finder.find_file(directory, each) for each in names)))
            if paths:  # `0.png` beside `0.jpg` is often its depth map
                return paths[0] if len(paths) == 1 else min(paths, key=_is_lossless_single_channel)
        return None

    def _get_downscaled_directories(self, directory: Path) -> PathsByDownscale:
        if directory not in self._downscaled_directories:
            try:
                self._downscaled_directories[directory] = find_downscaled_directories(directory)
            except OSError:  # such as a name that is too long
                self._downscaled_directories[directory] = {}
        return self._downscaled_directories[directory]


def _has_data_map_name(path: Path) -> bool:
    is_lossless = path.suffix.lower() in LOSSLESS_SUFFIXES
    return bool(DEPTH_MAP_NAME.search(path.stem) or (is_lossless and DATA_MAP_NAME.search(path.stem)))


def _is_lossless_single_channel(path: Path) -> bool:
    if path.suffix.lower() not in LOSSLESS_SUFFIXES:
        return False
    with open_image(path) as image:
        return image.mode != "P" and len(image.getbands()) == 1
