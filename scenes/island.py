"""The sample capture: a lighthouse on a floating island, which can be photographed from below too.

python -m scenes.island --capture scenes/island --truth truth.ply
"""

import argparse
from pathlib import Path

import numpy as np
import trimesh
from scipy.ndimage import map_coordinates

from scenes import textures
from scenes.scene import Part, ProceduralTexture, Texture, parse_hex_color, transform_parts
from scenes.shapes import (
    create_box,
    create_superellipsoid,
    cylindrical_to_cartesian,
    divide_circle,
    loft_rings,
)
from scenes.studio import Studio, create_orbit_cameras, write_capture
from scenes.textures import CHALK, CHARCOAL, NAVY, OCHRE, TEAL, WALNUT, create_band_texture

RED = "#d0432f"
GRASS = "#86b04e"
MOSS = "#4d8745"
SAND = "#e6cd98"
STONE = "#a39d94"
STRATA_COLORS = ["#8a7466", "#b08462", "#927a6c", "#cf9f70", "#a66b4a", "#d9b283", "#7d5236"]
MAX_RING_SPACING = 0.012  # of a surface of revolution: under three pixels, so that it looks smooth
NOISE_LATTICE = np.random.default_rng(0).uniform(-1, 1, (32, 32, 32))


def compute_noise(
    points: np.ndarray, frequency: float | tuple[float, float, float], octave_count: int = 2
) -> np.ndarray:
    """Return fractal value noise [...], of about ±1, at `points` [..., 3]."""
    cells = np.moveaxis(points * frequency, -1, 0)
    layers = (
        map_coordinates(NOISE_LATTICE, cells * 2.1**k, order=1, mode="grid-wrap") for k in range(octave_count)
    )
    return sum(layer * 0.6**k for k, layer in enumerate(layers))


def create_weathered_texture(texture: Texture, strength: float = 0.08) -> ProceduralTexture:
    """Modulate `texture` with noise, which gives stereo matching features to find."""
    base_part = Part(trimesh.Trimesh(), texture)
    return lambda points: (
        base_part.compute_colors(points) * (1 + strength * compute_noise(points, 32))[:, None]
    )


def create_brick_texture(color: str, height: float, length: float) -> ProceduralTexture:
    """Staggered bricks or tiles for a vertical surface, each with its own brightness."""

    def compute_colors(points: np.ndarray) -> np.ndarray:
        x, y, z = points.T
        row, row_fraction = np.divmod(z / height, 1)
        brick_index = np.floor((x + y) / length + row / 2)
        brightness = 0.86 + 0.22 * ((0.618 * row + 0.414 * brick_index**2) % 1) - 0.22 * (row_fraction < 0.2)
        return parse_hex_color(color) * brightness[:, None]

    return compute_colors


def revolve_finely(profile: list[tuple[float, float]], side_count: int = 96) -> trimesh.Trimesh:
    """Revolve `profile`, (radius, height) pairs, about Z, with rings at most MAX_RING_SPACING apart."""
    corners = np.array(profile)
    counts = np.ceil(np.linalg.norm(np.diff(corners, axis=0), axis=1) / MAX_RING_SPACING).astype(int)
    segments = [np.linspace(*corners[i : i + 2], count, endpoint=False) for i, count in enumerate(counts)]
    radii, heights = np.vstack([*segments, corners[-1]]).T
    return loft_rings(cylindrical_to_cartesian(radii[:, None], divide_circle(side_count), heights[:, None]))


def create_terrain() -> Part:
    """A meadow at Z = 0, on a rock that tapers downward."""
    rock_profile = [(0.01, -0.82), (0.2, -0.7), (0.42, -0.47), (0.72, -0.33), (0.92, -0.14), (0.95, -0.07)]
    mesh = revolve_finely([*rock_profile, (0.99, -0.05), (0.98, -0.02), (0.92, 0), (0.01, 0)], side_count=420)
    points = np.array(mesh.vertices)
    roughness = np.clip(-points[:, 2] / 0.15, 0, 1)
    radial_offset = 0.1 * compute_noise(points * (1, 1, 0), 2.3)
    radial_offset += 0.16 * roughness * compute_noise(points, (5, 5, 3), 3)
    points[:, :2] *= 1 + radial_offset[:, None]
    points[:, 2] += 0.02 * compute_noise(points, 3)
    mesh.vertices = points
    return Part(mesh, create_weathered_texture(_compute_terrain_colors, 0.14))


def _compute_terrain_colors(points: np.ndarray) -> np.ndarray:
    x, y, z = points.T
    perturbation = compute_noise(points, 7)
    moss_fraction = np.clip(0.4 + 0.7 * perturbation, 0, 1)[:, None]
    colors = parse_hex_color(GRASS) * (1 - moss_fraction) + parse_hex_color(MOSS) * moss_fraction
    colors[compute_noise(points, 45, 1) > 0.72] = parse_hex_color("#f7e9a0")
    is_path = (np.abs(np.hypot(x + 0.25, y - 0.3) - 0.68 + 0.015 * perturbation) < 0.055) & (y < 0.1)
    is_path |= (np.abs(x + 0.25 + 0.015 * perturbation) < 0.055) & (np.abs(y + 0.1) < 0.3)
    colors[is_path] = parse_hex_color(SAND)
    strata = create_band_texture(2, list(np.linspace(-0.62, -0.13, len(STRATA_COLORS) - 1)), STRATA_COLORS)
    rock_colors = strata(points + 0.03 * perturbation[:, None])
    return np.where((z < -0.065 + 0.02 * perturbation)[:, None], rock_colors, colors)


def create_lighthouse() -> list[Part]:
    stripes = create_band_texture(2, [0.26, 0.42, 0.58, 0.74], [CHALK, RED, CHALK, RED, CHALK])
    gallery = [(0.13, 0.82), (0.2, 0.89), (0.2, 0.96), (0.17, 0.96), (0.17, 0.92), (0.1, 0.92)]
    parts = [
        Part(
            revolve_finely([(0.27, -0.04), (0.26, 0.1), (0.19, 0.11)]),
            create_brick_texture(STONE, 0.035, 0.07),
        ),
        Part(revolve_finely([(0.21, 0.09), (0.13, 0.86)]), create_weathered_texture(stripes)),
        Part(revolve_finely(gallery), create_weathered_texture(NAVY)),
        Part(revolve_finely([(0.1, 0.9), (0.1, 1.09)]), create_weathered_texture("#ffd970")),
        Part(
            revolve_finely([(0.09, 1.08), (0.15, 1.08), (0.15, 1.1), (0.02, 1.21)]),
            create_brick_texture(RED, 0.025, 0.05),
        ),
        Part(create_box((-0.05, -0.225, 0.1), (0.05, -0.15, 0.25)), create_weathered_texture(TEAL)),
        *transform_parts([Part(create_superellipsoid((0.07, 0.07, 0.07)), OCHRE)], (0, 0, 1.23)),
    ]
    for post_position in cylindrical_to_cartesian(0.1, divide_circle(6), 0.9):
        parts.append(
            Part(revolve_finely([(0.014, 0), (0.014, 0.19)], 12).apply_translation(post_position), CHARCOAL)
        )
    for index, height in enumerate(np.linspace(0.34, 0.66, 5)):
        pane = create_box((-0.025, -0.228 + 0.104 * height, -0.04), (0.025, -0.1, 0.04))
        parts += transform_parts([Part(pane, NAVY)], (0, 0, height), yaw=144 * index)
    return parts


def create_cottage() -> list[Part]:
    def extrude_along_x(section: list[tuple[float, float]], start: float, end: float) -> trimesh.Trimesh:
        return loft_rings(np.array([[(x, y, z) for y, z in section] for x in (start, end)]))

    gable = [(-0.15, -0.04), (0.15, -0.04), (0.15, 0.2), (0, 0.35), (-0.15, 0.2)]
    slope = [(0, 0.34), (0.18, 0.16), (0.2, 0.185), (0, 0.385)]
    parts = [
        Part(extrude_along_x(gable, -0.22, 0.22), create_brick_texture(CHALK, 0.04, 0.09)),
        Part(
            create_box((0.08, 0.02, 0.25), (0.15, 0.09, 0.44)),
            create_brick_texture(textures.TERRACOTTA, 0.025, 0.04),
        ),
        Part(create_box((-0.04, -0.162, -0.03), (0.04, -0.1, 0.14)), create_weathered_texture(RED)),
    ]
    for yaw in (0, 180):
        side = [Part(extrude_along_x(slope, -0.25, 0.25), create_brick_texture("#3f8794", 0.03, 0.055))]
        side += [Part(create_box((x, -0.16, 0.06), (x + 0.07, -0.1, 0.13)), NAVY) for x in (-0.16, 0.09)]
        side.append(Part(create_box((0.2, -0.04, 0.12), (0.23, 0.04, 0.21)), NAVY))
        parts += transform_parts(side, (0, 0, 0), yaw)
    return parts


def create_pine(height: float) -> list[Part]:
    tiers = [(0.05, 0.2), (0.3, 0.17), (0.13, 0.45), (0.23, 0.43), (0.08, 0.69), (0.16, 0.67), (0.01, 1)]
    crown = revolve_finely([(radius * height, z * height) for radius, z in tiers], side_count=64)
    trunk = revolve_finely([(0.06 * height, -0.04), (0.05 * height, 0.25 * height)], side_count=16)
    return [
        Part(crown, create_weathered_texture("#3f7f55", 0.3)),
        Part(trunk, create_weathered_texture(WALNUT, 0.2)),
    ]


def create_boulder(size: float, texture: Texture) -> list[Part]:
    """A boulder or a bush."""
    mesh = create_superellipsoid((size, size, 0.8 * size), 2.4)
    mesh.vertices *= 1 + 0.2 * compute_noise(mesh.vertices + 9 * size, 2.5 / size)[:, None]
    return [Part(mesh, create_weathered_texture(texture, 0.22))]


def build_island() -> list[Part]:
    """About two units across, with Z up."""
    parts = [
        create_terrain(),
        *transform_parts(create_lighthouse(), (-0.25, 0.3, 0)),
        *transform_parts(create_cottage(), (0.42, 0.1, 0), yaw=-25),
    ]
    for x, y, height in [(0.25, 0.66, 0.56), (0.55, 0.56, 0.4), (-0.7, 0.08, 0.46), (-0.56, -0.56, 0.34)]:
        parts += transform_parts(create_pine(height), (x, y, 0))
    for x, y, size in [(0.12, -0.7, 0.2), (0.28, -0.7, 0.12), (-0.62, 0.56, 0.17), (0.78, -0.25, 0.11)]:
        parts += transform_parts(create_boulder(size, STONE), (x, y, 0.02))
    for x, y, size in [(0.55, -0.45, 0.19), (-0.05, -0.12, 0.13), (-0.1, 0.76, 0.15), (-0.25, -0.68, 0.12)]:
        parts += transform_parts(
            create_boulder(size, OCHRE if size > 0.14 else textures.TERRACOTTA), (x, y, 0.04)
        )
    return parts


def main() -> None:
    parser = argparse.ArgumentParser(description="Photograph the island, or write its true surface.")
    parser.add_argument("--capture", type=Path, metavar="DIRECTORY", help="where to write the capture")
    parser.add_argument("--truth", type=Path, metavar="MESH", help="where to write the true surface")
    parser.add_argument("--views", type=int, default=64)
    parser.add_argument("--size", type=int, default=480, help="the width and height of each image, in pixels")
    arguments = parser.parse_args()
    if not (arguments.capture or arguments.truth):
        parser.error("give --capture, --truth or both")
    studio = Studio(build_island())
    if arguments.truth:
        studio.extract_exposed_surface().export(arguments.truth)
    if arguments.capture:
        cameras = create_orbit_cameras(studio.scene.mesh, arguments.views, arguments.size)
        write_capture(studio, cameras, arguments.capture)


if __name__ == "__main__":
    main()
