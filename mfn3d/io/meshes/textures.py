"""A mesh's texture in files, and in trimesh."""

import re
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from mfn3d.core.atomic import atomic_write
from mfn3d.core.errors import InputError
from mfn3d.data.mesh import Mesh, Texture
from mfn3d.io.text_numbers import write_rows

PNG_COMPRESSION_LEVEL = 3  # of 9: a higher level is slow on a large image, and saves little


def list_texture_files(path: Path) -> list[Path]:
    """The material and the image beside a textured .obj. A .glb needs none, and the rest are refused."""
    if path.suffix.lower() == ".glb":
        return []
    if path.suffix.lower() != ".obj":
        raise InputError(f"{path}: {path.suffix} cannot hold a texture. Write .glb or .obj instead.")
    # Many readers end a name at a space, # starts a comment, and a surrogate is a byte that is not UTF-8.
    stem = re.sub(r"[\s#\ud800-\udfff]", "_", path.stem)
    return [path.with_name(f"{stem}.mtl"), path.with_name(f"{stem}-texture.png")]


def write_png(file: BinaryIO | Path, image: np.ndarray) -> None:
    from PIL import Image

    Image.fromarray(image).save(file, "png", compress_level=PNG_COMPRESSION_LEVEL)


def write_textured_obj(file: BinaryIO, mesh: Mesh, path: Path) -> None:
    """Write the OBJ that will be at `path` to `file`, and its material and image beside it."""
    assert mesh.texture is not None
    material_path, image_path = list_texture_files(path)
    file.write(f"mtllib {material_path.name}\nusemtl scan\n".encode())
    write_rows(file, "v %.15g %.15g %.15g\n", mesh.vertices)
    write_rows(file, "vt %.7f %.7f\n", mesh.texture.uv)
    interleaved_indices = np.dstack([mesh.faces, mesh.texture.faces]).reshape(-1, 6)
    write_rows(file, "f %d/%d %d/%d %d/%d\n", interleaved_indices + 1)
    with atomic_write(material_path) as new_material, atomic_write(image_path) as new_image:
        new_material.write_bytes(f"newmtl scan\nKd 1 1 1\nKs 0 0 0\nmap_Kd {image_path.name}\n".encode())
        write_png(new_image, mesh.texture.image)


def to_trimesh_visual(texture: Texture) -> Any:
    """trimesh's form of the texture of a mesh that is split along its seams."""
    from PIL import Image
    from trimesh.visual import TextureVisuals, material

    white_material = material.SimpleMaterial(Image.fromarray(texture.image), diffuse=[255, 255, 255, 255])
    return TextureVisuals(texture.uv, white_material)


def from_trimesh_visual(visual: Any, faces: np.ndarray) -> Texture | None:
    """The texture that `to_trimesh_visual` or an OBJ gave a trimesh, if it has one."""
    image = getattr(getattr(visual, "material", None), "image", None)
    if image is None or visual.uv is None:
        return None
    return Texture(np.asarray(visual.uv, np.float32), faces, np.asarray(image.convert("RGB")))
