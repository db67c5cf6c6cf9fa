"""Finding and decoding the files that a mesh file refers to."""

import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from mfn3d.core.errors import InputError, warn_about_input
from mfn3d.io.file_references import (
    FileFinder,
    describe_paths,
    is_absolute_reference,
    list_trailing_paths,
    parse_reference,
    warn_about_external_files,
)

TEXTURE_DIRECTORIES = ("textures", "../textures")  # where archives of models keep their images
MAX_REFERENCE_COUNT = 5000  # a missing file costs a few hundred microseconds of searching
MAX_TEXTURE_PIXELS = 2 * 10**9  # over all textures of a mesh, which are in memory together: 6 GB


def check_texture_sizes(sources: Iterable[Path | io.BytesIO | None]) -> None:
    """Raise an InputError if the images exceed MAX_TEXTURE_PIXELS together. Only their headers are read."""
    pixel_count = 0
    counted_paths = set()
    for source in sources:
        if source is None or source in counted_paths:
            continue
        if isinstance(source, Path):
            counted_paths.add(source)
        pixel_count += _read_pixel_count(source)
        if pixel_count > MAX_TEXTURE_PIXELS:
            raise InputError(
                f"its textures have more than the limit of {MAX_TEXTURE_PIXELS // 10**6:,} megapixels in "
                "total. Export it with smaller textures, or with vertex colors."
            )


def _read_pixel_count(source: Path | io.BytesIO) -> int:
    """0 for an unreadable image, which `decode_texture` reports."""
    from mfn3d.io.images.decoding import open_image_data

    with suppress(InputError, OSError), open_image_data(source) as image:
        return image.width * image.height
    return 0


class LinkedFiles:
    """The materials, textures and buffers of one mesh file. Each image is decoded once."""

    def __init__(self, mesh_path: Path) -> None:
        self.mesh_path = mesh_path
        self._finder = FileFinder()
        self._search_results: dict[tuple[Path, str], Path | None] = {}
        self._textures: dict[Path, np.ndarray | None] = {}
        self._failures: list[str] = []

    def find_file(self, spellings: Sequence[str], directory: Path | None = None) -> Path | None:
        """The real path of the file that one of the `spellings` names, relative to `directory` or the mesh.

        Exporters write paths that were valid on their machine, so the file is also sought near the mesh.
        """
        for spelling in spellings:
            key = (directory or self.mesh_path.parent, spelling)
            if key not in self._search_results:
                self._search_results[key] = self._search(*key)
            if path := self._search_results[key]:
                return path
        return None

    def list_found_files(self) -> list[Path]:
        return list(dict.fromkeys(filter(None, self._search_results.values())))

    def load_texture(self, spellings: Sequence[str], directory: Path | None = None) -> np.ndarray | None:
        """uint8 sRGB [H, W, 3], or None if the file is missing or cannot be decoded."""
        path = self.find_file(spellings, directory)
        if path is None:
            self.record_failure(spellings[0], "not found")
            return None
        if path not in self._textures:
            self._textures[path] = self.decode_texture(path, spellings[0])
        return self._textures[path]

    def decode_texture(self, source: Path | io.BytesIO, name: str) -> np.ndarray | None:
        """As `load_texture`. Renderers apply neither a color profile nor an orientation to a texture."""
        from mfn3d.io.images.decoding import convert_to_srgb, load_stored_image, open_image_data

        try:
            with open_image_data(source) as image:
                image.info.pop("icc_profile", None)
                return np.ascontiguousarray(convert_to_srgb(load_stored_image(image))[..., :3])
        except (InputError, OSError):
            self.record_failure(name, "cannot be decoded")
            return None

    def record_failure(self, name: str, cause: str) -> None:
        """Record a material or texture that is not loaded. The geometry is still valid without it."""
        self._failures.append(f"{name[:200]} ({cause})")

    def issue_warnings(self) -> None:
        """Name the files that were not loaded, and those that were read from another directory."""
        if self._failures:
            warn_about_input(
                f"{self.mesh_path}: these materials and textures were not loaded, so their colors are "
                f"missing: {describe_paths(self._failures)}."
            )
        warn_about_external_files(self.mesh_path, self.mesh_path.parent, self.list_found_files())

    def _search(self, directory: Path, spelling: str) -> Path | None:
        if len(self._search_results) >= MAX_REFERENCE_COUNT:
            raise InputError(
                f"it refers to more than the limit of {MAX_REFERENCE_COUNT:,} files. Export it as GLB."
            )
        try:
            reference = parse_reference(spelling)
        except InputError:
            return None
        nearby = list_trailing_paths(reference) + [Path(name, reference.name) for name in TEXTURE_DIRECTORIES]
        candidates = [*nearby, reference] if is_absolute_reference(reference) else [reference, *nearby]
        paths = (self._finder.find_file(directory, candidate) for candidate in dict.fromkeys(candidates))
        return next((path.resolve() for path in paths if path), None)
