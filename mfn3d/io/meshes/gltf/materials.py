"""The base color of a glTF material: its factor and its texture."""

import io
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mfn3d.io.meshes.gltf.accessors import Accessors, decode_data_uri, is_data_uri, list_uri_spellings
from mfn3d.io.meshes.gltf.document import CLAMP_TO_EDGE, MIRRORED_REPEAT, JsonObject, is_number
from mfn3d.io.meshes.linked_files import LinkedFiles, check_texture_sizes
from mfn3d.io.meshes.sampling import WrapMode

WRAP_MODES: dict[int, WrapMode] = {CLAMP_TO_EDGE: "clamp", MIRRORED_REPEAT: "mirror"}
IMAGE_FORMAT_EXTENSIONS = ("EXT_texture_webp", "EXT_texture_avif")

type ImageKey = str | int  # an image's URI, or the index of its buffer view


@dataclass(frozen=True)
class BaseTexture:
    name: str
    image: np.ndarray  # uint8 [H, W, 3], sRGB
    attribute: str  # of its coordinates, such as TEXCOORD_0
    uv_transform: np.ndarray  # [2, 3], applied to (u, v, 1) with v downward
    wrap_modes: tuple[WrapMode, WrapMode]


@dataclass(frozen=True)
class Material:
    factor: np.ndarray | None = None  # [3], linear
    texture: BaseTexture | None = None


class Materials:
    """Reads the materials of one document. Each image is decoded once, when it is first needed."""

    def __init__(self, document: JsonObject, accessors: Accessors, linked_files: LinkedFiles) -> None:
        self._document, self._accessors, self._linked_files = document, accessors, linked_files
        self._images: dict[ImageKey, np.ndarray | None] = {}

    def check_size(self, primitives: Iterable[JsonObject]) -> None:
        """Check the total size of the images that `primitives` use, before any is decoded."""
        indices = {primitive.get_integer("material") for primitive in primitives if "material" in primitive}
        image_keys = set()
        for index in indices:
            _, texture_info = self._read_base_color(index)
            if not texture_info.entries:
                continue
            image = self._find_image(self._get_texture(texture_info))
            if image is not None:
                image_keys.add(_get_image_key(image))
        check_texture_sizes(map(self._find_image_data, image_keys))

    def read_material(self, primitive: JsonObject) -> Material:
        if "material" not in primitive:
            return Material()
        factor, texture_info = self._read_base_color(primitive.get_integer("material"))
        return Material(factor, self._read_texture(texture_info) if texture_info.entries else None)

    def _read_base_color(self, material_index: int) -> tuple[np.ndarray, JsonObject]:
        """The linear factor [3], and the texture info, which is empty if the material has no texture."""
        material = self._document.get_element("materials", material_index)
        model = material.get_object("extensions", "KHR_materials_pbrSpecularGlossiness")
        if model.entries:
            factor, texture_info = (
                model.get_numbers("diffuseFactor", (1,) * 4),
                model.get_object("diffuseTexture"),
            )
        else:
            model = material.get_object("pbrMetallicRoughness")
            factor = model.get_numbers("baseColorFactor", (1,) * 4)
            texture_info = model.get_object("baseColorTexture")
        emissive_factor = material.get_numbers("emissiveFactor", (0,) * 3)
        if not any(factor[:3]) and any(emissive_factor):  # a scan that is exported to look unlit
            factor, texture_info = emissive_factor, material.get_object("emissiveTexture")
        return np.array(factor[:3], np.float64), texture_info

    def _get_texture(self, texture_info: JsonObject) -> JsonObject:
        return self._document.get_element("textures", texture_info.get_integer("index"))

    def _find_image(self, texture: JsonObject) -> JsonObject | None:
        sources = [*(texture.get_object("extensions", name) for name in IMAGE_FORMAT_EXTENSIONS), texture]
        source = next((source for source in sources if "source" in source), None)
        return None if source is None else self._document.get_element("images", source.get_integer("source"))

    def _read_texture(self, texture_info: JsonObject) -> BaseTexture | None:
        texture = self._get_texture(texture_info)
        image = self._find_image(texture)
        if image is None:
            self._linked_files.record_failure(texture.location, "no image in a supported format")
            return None
        uri = image.get_string("uri")
        name = uri if uri and not is_data_uri(uri) else image.get_string("name") or image.location
        pixels = self._load_image(_get_image_key(image), name)
        if pixels is None:
            return None
        transform = texture_info.get_object("extensions", "KHR_texture_transform")
        uv_set = transform.get_integer("texCoord", texture_info.get_integer("texCoord", 0))
        return BaseTexture(
            name,
            pixels,
            f"TEXCOORD_{uv_set}",
            _compose_uv_transform(transform),
            self._read_wrap_modes(texture),
        )

    def _read_wrap_modes(self, texture: JsonObject) -> tuple[WrapMode, WrapMode]:
        if "sampler" not in texture:
            return "repeat", "repeat"
        sampler = self._document.get_element("samplers", texture.get_integer("sampler"))
        wrap_u, wrap_v = (WRAP_MODES.get(sampler.get_integer(key, 0), "repeat") for key in ("wrapS", "wrapT"))
        return wrap_u, wrap_v

    def _load_image(self, key: ImageKey, name: str) -> np.ndarray | None:
        if key in self._images:
            return self._images[key]
        if isinstance(key, str) and not is_data_uri(key):
            pixels = self._linked_files.load_texture(list_uri_spellings(key))
        else:
            pixels = self._linked_files.decode_texture(self._read_embedded_image(key), name)
        self._images[key] = pixels
        return pixels

    def _find_image_data(self, key: ImageKey) -> Path | io.BytesIO | None:
        if isinstance(key, str) and not is_data_uri(key):
            return self._linked_files.find_file(list_uri_spellings(key))
        return self._read_embedded_image(key)

    def _read_embedded_image(self, key: ImageKey) -> io.BytesIO:
        if isinstance(key, str):
            return io.BytesIO(decode_data_uri(key))
        return io.BytesIO(self._accessors.get_view_bytes(key).tobytes())


def _get_image_key(image: JsonObject) -> ImageKey:
    return image.get_string("uri") or image.get_integer("bufferView")


def _compose_uv_transform(transform: JsonObject) -> np.ndarray:
    """[2, 3]: scale, then rotate counterclockwise as seen with v downward, then offset."""
    angle = transform.get_value("rotation", 0)
    if not is_number(angle):
        raise transform.make_error("rotation", "a finite number")
    rotation = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    scale, offset = transform.get_numbers("scale", (1, 1)), transform.get_numbers("offset", (0, 0))
    return np.column_stack([rotation * scale, offset])
