"""The meaning of the column names that PLY, PCD, LAS, E57, NPY and text tables share."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.data.color import quantize_colors
from mfn3d.data.scan import Scan
from mfn3d.io.parsed_geometry import ParsedGeometry

type NameGroups = Sequence[tuple[str, ...]]
"""Alternative spellings of a group of columns, normalized, in order of preference."""

POSITION_NAMES = [
    ("x", "y", "z"),
    ("px", "py", "pz"),
    ("posx", "posy", "posz"),
    ("positionx", "positiony", "positionz"),
    ("pointx", "pointy", "pointz"),
    ("points0", "points1", "points2"),
    ("coordx", "coordy", "coordz"),
    ("xcoord", "ycoord", "zcoord"),
    *(
        (east, north, up)
        for east, north in [("easting", "northing"), ("east", "north"), ("e", "n"), ("x", "y")]
        for up in ("z", "elevation", "elev", "height", "h", "altitude", "alt")
    ),
]
NORMAL_NAMES = [
    ("nx", "ny", "nz"),
    ("normalx", "normaly", "normalz"),
    ("normalex", "normaley", "normalez"),
    ("normx", "normy", "normz"),
    ("xnormal", "ynormal", "znormal"),
    ("normals0", "normals1", "normals2"),
]
COLOR_NAMES = [
    ("red", "green", "blue"),
    ("r", "g", "b"),
    ("rf", "gf", "bf"),
    ("diffusered", "diffusegreen", "diffuseblue"),
    ("colorred", "colorgreen", "colorblue"),
    ("colorr", "colorg", "colorb"),
    ("colourr", "colourg", "colourb"),
    ("rgb0", "rgb1", "rgb2"),
    ("rot", "grun", "blau"),
    ("rot", "gruen", "blau"),
    ("rouge", "vert", "bleu"),
    ("r", "v", "b"),
    ("rojo", "verde", "azul"),
    ("vermelho", "verde", "azul"),
    ("rosso", "verde", "blu"),
    ("rood", "groen", "blauw"),
]
INTENSITY_NAMES = [
    (name,)
    for name in ("intensity", "reflectance", "reflectivity", "intensitat", "intensite", "intensidad", "i")
]
SPLAT_COLOR_NAMES = [("fdc0", "fdc1", "fdc2")]

SH_DEGREE_0 = 0.5 / np.sqrt(np.pi)  # the spherical harmonic Y₀₀, which a splat's f_dc multiplies
MIN_SPLAT_OPACITY_LOGIT = np.log(0.1 / 0.9)  # splats under 10% opacity model haze, not surface


def remove_accents(text: str) -> str:
    """Remove diacritics, and replace full-width and other compatibility characters."""
    decomposed = unicodedata.normalize("NFKD", text)
    return "".join(character for character in decomposed if not unicodedata.combining(character))


def normalize_column_name(name: str) -> str:
    """Remove case, accents, punctuation, units and CloudCompare's prefix: `//X [m]` becomes `x`."""
    return re.sub(r"[(\[].*|^scalar_|_(m|mm|cm|ft)$|[\W_]", "", remove_accents(name).lower())


def find_column_names(names: Iterable[str], groups: NameGroups) -> tuple[str, ...] | None:
    """Find the first of `groups` that is complete in `names`, and return it as `names` spell it."""
    spellings = {normalize_column_name(name): name for name in reversed(list(names))}
    for group in groups:
        if all(name in spellings for name in group):
            return tuple(spellings[name] for name in group)
    return None


def gather_columns(
    columns: Mapping[str, np.ndarray], groups: NameGroups, dtype: type | None = None
) -> np.ndarray | None:
    """Stack the first complete group of K columns to [N, K]. Return None if no group is complete."""
    names = find_column_names(columns, groups)
    return None if names is None else np.stack([columns[name] for name in names], axis=1, dtype=dtype)


def parse_columns(columns: Mapping[str, np.ndarray]) -> ParsedGeometry:
    """Interpret named columns, each [N], as points with their attributes."""
    points = gather_columns(columns, POSITION_NAMES, np.float64)
    if points is None:
        found_names = ", ".join(repr(name[:30]) for name in list(columns)[:12]) or "none"
        raise InputError(f"no columns are named x, y and z (found: {found_names}). Export the coordinates.")
    splat_coefficients = gather_columns(columns, SPLAT_COLOR_NAMES)
    if splat_coefficients is not None:  # splat files declare normals, but leave them zero
        scan = Scan(points, colors=quantize_colors(0.5 + SH_DEGREE_0 * splat_coefficients, white=1))
        logits = gather_columns(columns, [("opacity",)])
        return ParsedGeometry(scan, usable=None if logits is None else logits[:, 0] > MIN_SPLAT_OPACITY_LOGIT)
    normals = gather_columns(columns, NORMAL_NAMES, np.float32)
    colors = gather_columns(columns, COLOR_NAMES)
    if colors is not None:
        colors = quantize_colors(colors) if colors.any() else None  # all black is a placeholder
    intensity = gather_columns(columns, INTENSITY_NAMES, np.float32)
    return ParsedGeometry(Scan(points, normals, colors), None if intensity is None else intensity[:, 0])
