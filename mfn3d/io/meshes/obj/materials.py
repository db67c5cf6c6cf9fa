"""MTL files. Names are bytes, because the format has no encoding."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mfn3d.data.color import quantize_colors
from mfn3d.io.meshes.linked_files import LinkedFiles
from mfn3d.io.meshes.text import read_text_bytes

MAX_MTL_BYTES = 20_000_000  # a hundred thousand materials
MAX_STATEMENT_BYTES = 2048  # a path of the maximum length, and its options
NUMBER = rb"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?"
TEXTURE_OPTION = re.compile(
    rb"-(?P<name>[a-z]+)(?P<arguments>(?:\s+" + NUMBER + rb"){1,3}|\s+\S+)\s+(?=\S)", re.IGNORECASE
)
TEXTURE_KEYWORD = re.compile(rb"map_\w+|bump|disp|decal|refl|norm")


@dataclass(frozen=True)
class TextureMap:
    """An image, which is sampled at `scale` · uv + `offset`."""

    spellings: list[str]  # of its path, relative to `directory`
    directory: Path
    scale: tuple[float, float]
    offset: tuple[float, float]
    is_clamped: bool


@dataclass
class Material:
    color: np.ndarray | None = None  # uint8 [3], sRGB
    texture_map: TextureMap | None = None


def find_libraries(arguments: Iterable[bytes], linked_files: LinkedFiles) -> list[Path]:
    """The files that `mtllib` statements name. Each has one name, which may have spaces, or several."""
    paths = []
    for argument in dict.fromkeys(argument.strip()[:MAX_STATEMENT_BYTES] for argument in arguments):
        if path := linked_files.find_file(_list_spellings(argument)):
            paths.append(path)
            continue
        names = re.split(rb"(?<=\.mtl)\s+", argument.partition(b" #")[0].strip(), flags=re.IGNORECASE)
        own_name = linked_files.mesh_path.with_suffix(".mtl").name  # the two files were renamed together
        for name in filter(None, names):
            if path := linked_files.find_file([*_list_spellings(name), own_name]):
                paths.append(path)
            else:
                linked_files.record_failure(os.fsdecode(name), "not found")
    return list(dict.fromkeys(paths))


def read_materials(path: Path, linked_files: LinkedFiles) -> dict[bytes, Material]:
    """The diffuse color and texture of each material, by its name."""
    materials: dict[bytes, Material] = {}
    material = Material()
    for keyword, argument in _read_statements(path, linked_files):
        if keyword == b"newmtl":
            material = materials[argument] = Material()
        elif keyword == b"kd":
            material.color = _parse_color(argument)
        elif keyword == b"map_kd" and argument:
            material.texture_map = _parse_texture_map(argument, path.parent)
    return materials


def list_texture_maps(path: Path, linked_files: LinkedFiles) -> list[TextureMap]:
    """Every image that a library refers to, for any purpose."""
    statements = _read_statements(path, linked_files)
    return [
        _parse_texture_map(argument, path.parent)
        for keyword, argument in statements
        if TEXTURE_KEYWORD.fullmatch(keyword) and argument
    ]


def _read_statements(path: Path, linked_files: LinkedFiles) -> list[tuple[bytes, bytes]]:
    """Each line's keyword, in lower case, and its argument."""
    if path.stat().st_size > MAX_MTL_BYTES:
        linked_files.record_failure(path.name, f"larger than the limit of {MAX_MTL_BYTES:,} bytes")
        return []
    statements = re.findall(rb"^[ \t]*(\w+)([^\n]*)", read_text_bytes(path), re.MULTILINE)
    return [(keyword.lower(), argument.strip()[:MAX_STATEMENT_BYTES]) for keyword, argument in statements]


def _list_spellings(name: bytes) -> list[str]:
    """The file names that `name` may denote: in UTF-8 or in Windows's code page, and before a comment."""
    names = [name.strip(b'"'), name.partition(b" #")[0].strip().strip(b'"')]
    return [each.decode(encoding, "surrogateescape") for encoding in ("utf-8", "cp1252") for each in names]


def _parse_leading_numbers(text: bytes) -> list[float]:
    numbers = []
    for token in text.split(maxsplit=3)[:3]:
        if not re.fullmatch(NUMBER, token, re.IGNORECASE):
            break
        numbers.append(float(token.replace(b",", b".")))
    return numbers


def _parse_color(argument: bytes) -> np.ndarray | None:
    """One number is a gray. Spectral and CIE XYZ colors give None."""
    numbers = _parse_leading_numbers(argument)
    return quantize_colors(np.resize(numbers, 3)) if len(numbers) in (1, 3) else None


def _parse_texture_map(argument: bytes, directory: Path) -> TextureMap:
    options = {}
    while option := TEXTURE_OPTION.match(argument):
        options[option["name"].lower()] = option["arguments"].strip()
        argument = argument[option.end() :]
    scale = [*_parse_leading_numbers(options.get(b"s", b"")), 1.0, 1.0]
    offset = [*_parse_leading_numbers(options.get(b"o", b"")), 0.0, 0.0]
    is_clamped = options.get(b"clamp", b"").lower() == b"on"
    return TextureMap(
        _list_spellings(argument), directory, (scale[0], scale[1]), (offset[0], offset[1]), is_clamped
    )
