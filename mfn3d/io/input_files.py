"""The files that a command's inputs consist of, none of which an output may replace."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from mfn3d.io.captures.cameras import get_path_entry, read_frame_entries
from mfn3d.io.captures.image_files import ImageFinder
from mfn3d.io.meshes.side_files import list_side_files


def iterate_scan_files(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield each scan or mesh, and the materials, textures and buffers that it refers to."""
    for path in paths:
        yield path
        yield from list_side_files(path)


def iterate_camera_files(path: Path) -> Iterator[Path]:
    """Yield a valid `transforms.json`, and the existing photographs, masks and depth maps of its frames."""
    yield path
    image_finder = ImageFinder()
    for entries in read_frame_entries(path):
        for key in "file_path", "mask_path", "depth_file_path":
            try:
                reference = get_path_entry(entries, key)
            except (TypeError, ValueError):  # rendering ignores a malformed reference, which names no file
                continue
            if reference:
                yield from image_finder.find_referenced_copies(path.parent, reference).values()
