"""Watertight solids about two units across, each with a different difficulty for reconstruction.

python -m scenes.solids DIRECTORY
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import trimesh
from trimesh import Trimesh

from scenes.shapes import cylindrical_to_cartesian, divide_circle, loft_rings, sample_fibonacci_sphere


def create_coral(seed: int = 0) -> Trimesh:
    """Organic: a ball with lobes, knobs on the lobes and a fine grain on the knobs."""
    rng = np.random.default_rng(seed)
    sphere = trimesh.creation.icosphere(6)
    directions = np.asarray(sphere.vertices, dtype=np.float32)
    radii = np.full(len(directions), 0.6)
    for count, height, width in [(14, 0.26, 0.24), (130, 0.07, 0.07), (600, 0.014, 0.028)]:
        centers = trimesh.unitize(
            sample_fibonacci_sphere(count) + rng.normal(0, width / 2, (count, 3))
        ).astype(np.float32)
        for center in centers:
            radii += height * rng.uniform(0.5, 1.2) * np.exp((directions @ center - 1) / width**2)
    return Trimesh(sphere.vertices * radii[:, None], sphere.faces, process=False)


def create_flange() -> Trimesh:
    """Machined: a notched disc, a hexagonal boss, a chamfered spigot and a stepped bore."""
    angles = divide_circle(360)
    circle = np.ones_like(angles)
    hexagon = 1 / np.cos(np.radians(angles % 60 - 30))
    notched = np.interp(angles % 45, [16, 19, 26, 29], [1, 0.82, 0.82, 1])
    outside = [(notched, -0.45), (notched, -0.25), (0.55 * hexagon, -0.25), (0.55 * hexagon, 0.15)]
    spigot = [(0.42, 0.15), (0.42, 0.45), (0.36, 0.51)]
    bore = [(0.28, 0.51), (0.28, 0.3), (0.18, 0.3), (0.18, -0.35), (0.28, -0.45)]
    rings = [
        cylindrical_to_cartesian(radii * circle, angles, height) for radii, height in outside + spigot + bore
    ]
    return loft_rings(np.stack(rings), loop=True)


def create_impeller(thickness: float = 0.03) -> Trimesh:
    """Thin: seven twisted blades on a hub, each `thickness` thick."""
    blade_count = 7
    hub_radius = 0.25
    tip_radius = 1.0
    radii = np.linspace(hub_radius, tip_radius, 24)
    half_angles = np.degrees(np.arcsin(thickness / 2 / radii))
    hub_angles = np.linspace(half_angles[0], 360 / blade_count - half_angles[0], 12)[1:-1]
    blade_radii = np.concatenate([radii, radii[::-1], np.full_like(hub_angles, hub_radius)])
    blade_angles = np.concatenate([-half_angles, half_angles[::-1], hub_angles])
    angles = (divide_circle(blade_count)[:, None] + blade_angles).ravel()
    heights = np.linspace(-0.4, 0.4, 48)[:, None]
    return loft_rings(
        cylindrical_to_cartesian(np.tile(blade_radii, blade_count), angles + 45 * heights, heights)
    )


def create_knot() -> Trimesh:
    """Close but separate: a trefoil tube that passes near itself three times."""
    t = np.radians(divide_circle(480))
    curve = cylindrical_to_cartesian(0.56 + 0.26 * np.cos(3 * t), np.degrees(2 * t), 0.22 * np.sin(3 * t))
    tangent = np.roll(curve, -1, axis=0) - np.roll(curve, 1, axis=0)
    normal = trimesh.unitize(np.cross(tangent, (0, 0, 1)))
    frame = np.stack([normal, trimesh.unitize(np.cross(tangent, normal))], axis=1)
    section = cylindrical_to_cartesian(0.17, divide_circle(64), 0)[:, :2]
    return loft_rings(curve[:, None] + section @ frame, loop=True)


SOLIDS: dict[str, Callable[[], Trimesh]] = {
    "coral": create_coral,
    "flange": create_flange,
    "impeller": create_impeller,
    "knot": create_knot,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Write each solid as a PLY mesh.")
    parser.add_argument("output_directory", type=Path)
    output_directory = parser.parse_args().output_directory
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, create_solid in SOLIDS.items():
        create_solid().export(output_directory / f"{name}.ply")


if __name__ == "__main__":
    main()
