"""The material of a geometry in each color mode: its own colors, normals, confidence or deviation."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mfn3d.data.box import is_within
from mfn3d.io.queries import PALETTE, SATURATING_PERCENTILE, UNOBSERVED_GRAY
from mfn3d.viewer.protocol import ColorMode
from mfn3d.viewer.scene.geometry import Geometry, concatenate_meshes
from mfn3d.viewer.scene.legend import ColorScale, round_up_to_nice_number

DEFAULT_MESH_COLOR = np.array([226, 212, 194])
DEFAULT_CLOUD_COLOR = np.array([140, 195, 245])
WHITE = np.full(3, 255)

# Shading exponents. Scanned colors already contain some shading, and a uniform color has none.
UNSHADED, SCANNED_COLOR_SHADING, COLOR_SCALE_SHADING, UNIFORM_COLOR_SHADING = 0.0, 0.6, 1.0, 1.5

CONFIDENCE_SCALE = ColorScale(
    title="Confidence",
    palette=np.array([[190, 30, 40], [245, 200, 70], [70, 160, 150]]),
    low=0,
    high=1,
    note="0: extrapolated. 1: densely scanned",
)
NORMAL_SCALE = ColorScale(
    title="Normals",
    palette=np.array([[255, 128, 128], [128, 255, 128], [128, 128, 255]]).repeat(20, axis=0),
    low=0,
    high=1,
    note="Along the input's axes",
    labels=("+x", "+y", "+z"),
)

DEVIATION_NEIGHBOR_COUNT = 4  # the scan points whose deviations are averaged at a vertex
MAX_NEIGHBOR_DISTANCE = 2.5  # in local point spacings: a vertex with no closer scan point has no deviation


class Material(NamedTuple):
    colors: np.ndarray  # [V, 3] or [3], in [0, 255]
    shading_exponent: float  # applied to the irradiance, so 0 is unshaded
    is_textured: bool = False


def create_material(geometry: Geometry, color_mode: ColorMode) -> Material:
    """The material for any mode but "deviation", which depends on several geometries."""
    if color_mode == "normals":
        return Material(127.5 * (geometry.normals + 1), UNSHADED)
    if color_mode == "confidence" and geometry.faces is not None:
        confidence = np.full(1, np.nan) if geometry.confidence is None else geometry.confidence
        return _create_scale_material(CONFIDENCE_SCALE, confidence, COLOR_SCALE_SHADING)
    return _create_input_material(geometry)


def create_deviation_materials(
    clouds: Sequence[Geometry], meshes: Sequence[Geometry], box: np.ndarray | None, title: str
) -> tuple[dict[Geometry, Material], ColorScale]:
    """Materials that show the signed distance from `clouds` to `meshes` on both, and their color scale.

    The scale's range is fitted to the points inside `box` [2, 3].
    """
    deviations = _compute_deviations(tuple(clouds), tuple(meshes))
    selected_deviations = []
    for cloud in clouds:
        selection = slice(None) if box is None else is_within(cloud.points, box)
        selected_deviations.append(deviations[cloud][selection])
    magnitudes = abs(np.concatenate(selected_deviations))
    magnitudes = magnitudes[np.isfinite(magnitudes)]
    if not len(magnitudes):
        magnitudes = np.zeros(1)
    rms = np.sqrt(np.mean(magnitudes**2))
    limit = round_up_to_nice_number(float(np.percentile(magnitudes, SATURATING_PERCENTILE) or rms or 1))
    scale = ColorScale(title, PALETTE, -limit, limit, f"RMS {rms:.2g}. Red: outside. Gray: no points")

    materials = {}
    for geometry, values in deviations.items():
        shading_exponent = min(_create_input_material(geometry).shading_exponent, COLOR_SCALE_SHADING)
        materials[geometry] = _create_scale_material(scale, values, shading_exponent)
    return materials, scale


def _create_input_material(geometry: Geometry) -> Material:
    is_cloud = geometry.faces is None
    if geometry.colors is None:
        return Material(DEFAULT_CLOUD_COLOR if is_cloud else DEFAULT_MESH_COLOR, UNIFORM_COLOR_SHADING)
    if geometry.texture is not None:
        return Material(WHITE, SCANNED_COLOR_SHADING, is_textured=True)
    if is_cloud and geometry.input_normals is None:  # the colors show its shape without estimating normals
        return Material(geometry.colors, UNSHADED)
    return Material(geometry.colors, SCANNED_COLOR_SHADING)


def _create_scale_material(scale: ColorScale, values: np.ndarray, shading_exponent: float) -> Material:
    return Material(np.nan_to_num(scale.map_values(values), nan=UNOBSERVED_GRAY), shading_exponent)


@lru_cache(maxsize=1)
def _compute_deviations(
    clouds: tuple[Geometry, ...], meshes: tuple[Geometry, ...]
) -> dict[Geometry, np.ndarray]:
    """The signed deviations [V] of each geometry, which are NaN where clouds and meshes do not overlap."""
    from mfn3d.spatial.neighbors import PointTree
    from mfn3d.spatial.triangles import TriangleTree

    mesh = concatenate_meshes(meshes)
    origin = mesh.vertices[0]
    vertices = mesh.vertices - origin
    points = np.concatenate([cloud.points for cloud in clouds]) - origin
    distances, projections, is_on_boundary = TriangleTree(vertices, mesh.faces).compute_signed_distances(
        points
    )
    distances[is_on_boundary] = np.nan

    tree = PointTree(projections)
    neighbor_distances, neighbors = tree.find_nearest(vertices, min(DEVIATION_NEIGHBOR_COUNT, len(points)))
    spacings = tree.find_nearest(projections, min(DEVIATION_NEIGHBOR_COUNT + 1, len(points)))[0][:, -1]
    is_near = neighbor_distances <= MAX_NEIGHBOR_DISTANCE * spacings[neighbors]
    is_valid = is_near & np.isfinite(distances[neighbors])
    with np.errstate(invalid="ignore"):
        vertex_deviations = distances[neighbors].sum(1, where=is_valid) / is_valid.sum(1)

    geometries = clouds + meshes
    ends = np.cumsum([len(geometry.points) for geometry in geometries])
    deviations = np.split(np.concatenate([distances, vertex_deviations]), ends[:-1])
    return dict(zip(geometries, deviations, strict=True))
