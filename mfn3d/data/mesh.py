"""A triangle mesh as plain arrays."""

from dataclasses import dataclass, field, replace

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.core.optional import require_module
from mfn3d.data.coordinate_system import CoordinateSystem

DEFAULT_MAX_FACES = 5_000_000  # about the most that Blender edits interactively
MIN_TEXTURE_SIZE = 64  # texels per side; below this, chart padding fills the atlas
MAX_TEXTURE_SIZE = 8192  # texels per side; every current GPU supports this size


@dataclass(frozen=True)
class Texture:
    """An image mapped onto the F faces of a mesh. A vertex on a UV seam has several of the U coordinates."""

    uv: np.ndarray  # float32 [U, 2], right and up from the image's lower left corner
    faces: np.ndarray  # int32 [F, 3], the index into `uv` of each face corner
    image: np.ndarray  # uint8 [H, W, 3], sRGB, top row first


@dataclass(frozen=True)
class Mesh:
    """V vertices in the input's axes and units, and F triangles, counterclockwise from outside."""

    vertices: np.ndarray  # float64 [V, 3]
    faces: np.ndarray  # int32 [F, 3]
    colors: np.ndarray | None = None  # uint8 [V, 3], sRGB
    confidence: np.ndarray | None = None  # float32 [V], from 0 (extrapolated) to 1 (densely sampled)
    placement: CoordinateSystem = field(default_factory=CoordinateSystem)
    texture: Texture | None = None  # replaces `colors` in the formats that support textures

    def split_texture_seams(self) -> "Mesh":
        """The same surface with one vertex for each texture coordinate, as glTF and trimesh need."""
        if self.texture is None:
            return self
        source_indices = np.zeros(len(self.texture.uv), np.int32)
        source_indices[self.texture.faces] = self.faces
        return replace(
            self,
            vertices=self.vertices[source_indices],
            faces=self.texture.faces,
            colors=None if self.colors is None else self.colors[source_indices],
            confidence=None if self.confidence is None else self.confidence[source_indices],
        )


def check_texture(size: int | None, colors: np.ndarray | None) -> None:
    """Raise an InputError if a texture of `size` is requested and cannot be baked. Call it before fitting."""
    if size is None:
        return
    if not (isinstance(size, int | np.integer) and MIN_TEXTURE_SIZE <= size <= MAX_TEXTURE_SIZE):
        raise InputError(
            f"The texture size must be from {MIN_TEXTURE_SIZE} to {MAX_TEXTURE_SIZE} texels, not {size}."
        )
    if colors is None:
        raise InputError("The scan has no colors to bake into a texture. Omit --texture.")
    require_module("xatlas", "Texture baking", "omit --texture")
