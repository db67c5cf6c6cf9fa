"""The sample scan: a living room in meters with Z up, with no ceiling so that the inside is visible.

python -m scenes.room scenes/room.ply [--truth room-truth.ply]
"""

import argparse
from pathlib import Path

import numpy as np
import trimesh

from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.data.scan import Scan
from scenes import furniture, textures
from scenes.building import Opening, create_wall
from scenes.scene import Part, Scene, transform_parts
from scenes.shapes import create_box, create_rounded_box, sample_fibonacci_sphere

LENGTH, WIDTH, HEIGHT = 4.6, 3.6, 2.4
WALL_THICKNESS = 0.14
DOORWAY = Opening(0.25, 1.05, 0.0, 2.0)
WINDOW = Opening(1.6, 2.9, 1.0, 2.1)

# High stations see the tops of things, low ones see under them, and those by a wall see behind them.
STATIONS = [
    (1.2, 2.5, 2.3), (4.0, 2.4, 2.3), (2.6, 3.3, 2.2), (0.75, 2.8, 1.88), (1.3, 1.0, 1.6),
    (3.4, 0.9, 1.6), (2.7, 2.3, 1.5), (1.0, 2.7, 1.5), (0.2, 2.7, 1.5), (4.45, 3.45, 1.3),
    (0.2, 1.2, 1.2), (4.45, 1.4, 1.2), (3.9, 3.45, 0.9), (0.9, 2.5, 0.8), (-0.07, 0.65, 0.6),
    (1.5, 3.45, 0.5), (4.45, 2.6, 0.5), (4.35, 0.6, 0.3), (0.2, 2.95, 0.3), (4.5, 3.4, 0.3),
    (2.3, 0.8, 0.25), (1.0, 1.5, 0.09), (3.2, 2.5, 0.09), (1.5, 2.5, 0.09),
]  # fmt: skip
SPACING = 0.0165  # about 290,000 points, which keeps the file under 8 MB
RANGE_NOISE = 0.001
NORMAL_NOISE = 0.01  # radians; a scanner's software fits normals to the full scan, before it is thinned
RAYS_PER_SPACING = 110  # times 1 / spacing²: neighboring rays are one spacing apart at 3 m
OCCLUSION_RADIUS = 0.3  # meters over which occlusion decays
OCCLUSION_RAY_COUNT = 160  # enough that shadows show no banding


def build_room() -> Scene:
    """The true surface and its colors."""
    return Scene(_create_floor_and_walls() + _create_furniture())


def scan_room(room: Scene, *, spacing: float = SPACING, noise: float = RANGE_NOISE, seed: int = 0) -> Scan:
    """Scan `room` from every station, and keep one point in each voxel of side `spacing`."""
    rng = np.random.default_rng(seed)
    directions = sample_fibonacci_sphere(round(RAYS_PER_SPACING / spacing**2))
    station_scans = []
    for station in STATIONS:
        ranges, faces = room.cast_rays(station, directions)
        is_hit = faces >= 0
        points = station + directions[is_hit] * ranges[is_hit, None]
        kept_indices = _voxel_downsample(points, spacing)
        station_scans.append(
            (points[kept_indices], faces[is_hit][kept_indices], np.tile(station, (len(kept_indices), 1)))
        )
    points, faces, stations = (np.concatenate(column) for column in zip(*station_scans, strict=True))
    kept_indices = _voxel_downsample(points, spacing)
    points, faces, stations = points[kept_indices], faces[kept_indices], stations[kept_indices]

    normals = room.mesh.face_normals[faces]
    colors = (
        _compute_filtered_colors(room, points, faces, spacing)
        * _compute_ambient_occlusion(room, points, normals)[:, None]
    )
    return Scan(
        points=points + trimesh.unitize(points - stations) * rng.normal(0, noise, (len(points), 1)),
        normals=trimesh.unitize(normals + rng.normal(0, NORMAL_NOISE, normals.shape)).astype(np.float32),
        colors=colors.round().clip(0, 255).astype(np.uint8),
        viewpoints=stations,
        placement=CoordinateSystem(up="z", metres_per_unit=1.0),
    )


def write_ply(scan: Scan, path: Path) -> None:
    """Write positions and normals as float32 and colors as bytes, as a scanner's software would."""
    records = np.empty(len(scan), dtype=[("point", "<f4", 3), ("normal", "<f4", 3), ("color", "u1", 3)])
    records["point"], records["normal"], records["color"] = scan.points, scan.normals, scan.colors
    header = ["ply", "format binary_little_endian 1.0", "comment A simulated scan, in metres with Z up"]
    header += [f"element vertex {len(scan)}"]
    header += [f"property float {name}" for name in ("x", "y", "z", "nx", "ny", "nz")]
    header += [f"property uchar {name}" for name in ("red", "green", "blue")]
    path.write_bytes("\n".join([*header, "end_header\n"]).encode() + records.tobytes())


def _voxel_downsample(points: np.ndarray, voxel_size: float) -> np.ndarray:
    """Return the index of the point nearest the center of each occupied voxel."""
    # Voxels are centered on the origin, so that the floor and the walls through it do not straddle two.
    voxels = np.round(points / voxel_size)
    nearest_first = np.argsort(np.linalg.norm(points / voxel_size - voxels, axis=1), kind="stable")
    indices = (voxels - voxels.min(axis=0)).astype(int)
    keys = np.ravel_multi_index(indices.T, indices.max(axis=0) + 1)
    return nearest_first[np.unique(keys[nearest_first], return_index=True)[1]]


def _compute_filtered_colors(
    room: Scene, points: np.ndarray, faces: np.ndarray, spacing: float
) -> np.ndarray:
    """Return colors [N, 3] averaged over each point's footprint, which prevents aliasing."""
    return np.mean(
        [
            room.compute_colors(points + offset, faces)
            for offset in sample_fibonacci_sphere(12) * 0.6 * spacing
        ],
        axis=0,
    )


def _compute_ambient_occlusion(room: Scene, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Return the brightness [N] under uniform light: 1 where nothing occludes, and less in corners."""
    origins = points + 1e-4 * normals  # so that a ray does not hit the face that it leaves
    occlusion = np.zeros(len(points))
    for direction in sample_fibonacci_sphere(OCCLUSION_RAY_COUNT):
        cosines = normals @ direction
        is_facing = cosines > 0
        ranges, _ = room.cast_rays(origins[is_facing], direction)
        occlusion[is_facing] += cosines[is_facing] * np.exp(-ranges / OCCLUSION_RADIUS)
    mean_cosine = 1 / 4  # over the whole sphere, counting the far half as zero
    return 1 - 0.55 * occlusion / (OCCLUSION_RAY_COUNT * mean_cosine)


def _create_floor_and_walls() -> list[Part]:
    """The floor and the walls, each with its baseboard."""

    def create_baseboard(start: float, end: float) -> Part:
        return Part(create_box((start, -0.03, 0), (end, 0, 0.11)), textures.CHALK)

    def create_plain_wall(length: float, color: str) -> list[Part]:
        return [*create_wall(length, HEIGHT, WALL_THICKNESS, color), create_baseboard(0, length)]

    west_wall = (
        create_wall(WIDTH, HEIGHT, WALL_THICKNESS, textures.PLASTER, [DOORWAY, WINDOW])
        + _create_door_and_window_frames()
    )
    west_wall += [create_baseboard(0, DOORWAY.left), create_baseboard(DOORWAY.right, WIDTH)]
    return [
        Part(
            create_box((-WALL_THICKNESS, 0, -0.1), (LENGTH, WIDTH, 0)),
            textures.create_plank_texture(textures.OAK),
        ),
        *transform_parts(west_wall, (0, 0, 0), yaw=90),
        *transform_parts(create_plain_wall(LENGTH, textures.SAGE), (0, WIDTH, 0)),
        *transform_parts(create_plain_wall(WIDTH, textures.PLASTER), (LENGTH, WIDTH, 0), yaw=-90),
        *transform_parts(create_plain_wall(LENGTH, textures.PLASTER), (LENGTH, 0, 0), yaw=180),
    ]


def _create_door_and_window_frames() -> list[Part]:
    """The frames of the doorway and the window, and the window's bars and sill. Glass returns nothing."""
    meshes = []
    for left, right, bottom, top in (DOORWAY, WINDOW):
        meshes += [
            create_box((x - 0.045, -0.035, bottom), (x + 0.045, WALL_THICKNESS, top)) for x in (left, right)
        ]
        meshes += [
            create_box((left - 0.045, -0.035, top - 0.045), (right + 0.045, WALL_THICKNESS, top + 0.045))
        ]
    left, right, bottom, top = WINDOW
    mullion_x, transom_z = (left + right) / 2, top - 0.38
    meshes += [create_box((mullion_x - 0.03, 0.06, bottom), (mullion_x + 0.03, WALL_THICKNESS, top))]
    meshes += [create_box((left, 0.06, transom_z - 0.03), (right, WALL_THICKNESS, transom_z + 0.03))]
    meshes += [
        create_box((left - 0.09, -0.08, bottom - 0.03), (right + 0.09, WALL_THICKNESS, bottom + 0.025))
    ]
    return [Part(mesh, textures.CHALK) for mesh in meshes]


def _create_furniture() -> list[Part]:
    rng = np.random.default_rng(4)
    rug = Part(
        create_rounded_box((-1.25, -0.9, -0.03), (1.25, 0.9, 0.028), 0.025),
        textures.create_rug_texture(1.25, 0.9),
    )
    dusk_texture = textures.create_landscape_texture(
        textures.CHALK, textures.TERRACOTTA, [textures.BLUSH, textures.OCHRE, textures.NAVY], 0.5
    )
    dawn_texture = textures.create_landscape_texture(
        textures.CHALK, textures.OCHRE, [textures.SAGE, textures.TEAL, textures.NAVY], 3.0
    )
    vase_texture = textures.create_band_texture(2, [0.13], [textures.NAVY, textures.CHALK])
    return [
        *transform_parts([rug], (2.7, 1.85, 0)),
        *transform_parts(furniture.create_sofa(3, textures.TEAL), (2.75, WIDTH + 0.02, 0)),
        *transform_parts(furniture.create_cushion(textures.OCHRE), (2.03, 3.17, 0.63), yaw=25, pitch=-22),
        *transform_parts(
            furniture.create_cushion(furniture.create_striped_texture(textures.CHALK, textures.TERRACOTTA)),
            (3.47, 3.17, 0.63),
            yaw=-25,
            pitch=-22,
        ),
        *transform_parts(furniture.create_picture(0.6, 0.72, dusk_texture), (2.33, WIDTH, 1.6)),
        *transform_parts(furniture.create_picture(0.6, 0.72, dawn_texture), (3.17, WIDTH, 1.6)),
        *transform_parts(furniture.create_round_table(0.43, 0.42), (2.7, 1.85, 0), yaw=20),
        *transform_parts(furniture.create_fruit_bowl(), (2.86, 1.95, 0.42)),
        *transform_parts(furniture.create_book_pile(rng), (2.52, 1.73, 0.42), yaw=25),
        *transform_parts(furniture.create_sofa(1, textures.OCHRE), (1.2, 1.02, 0), yaw=118),
        *transform_parts(furniture.create_ottoman(textures.TERRACOTTA), (3.65, 1.35, 0)),
        *transform_parts(furniture.create_bookcase(rng), (0.82, WIDTH, 0)),
        *transform_parts(furniture.create_floor_lamp(), (1.48, 3.2, 0)),
        *transform_parts(furniture.create_sideboard(1.3), (-0.01, 2.25, 0), yaw=90),
        *transform_parts(furniture.create_vase(0.36, vase_texture), (0.24, 1.8, 0.7)),
        *transform_parts(furniture.create_jar(textures.TERRACOTTA), (0.25, 2.06, 0.7)),
        *transform_parts(furniture.create_plant(0.42, 5, textures.CHALK), (0.25, 2.66, 0.7)),
        *transform_parts(furniture.create_plant(1.25, 10, textures.TERRACOTTA), (4.2, 3.05, 0)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description="Simulate a scan of a furnished room.")
    parser.add_argument("output", type=Path, help="the PLY point cloud to write")
    parser.add_argument("--truth", type=Path, help="also write the true surface to this mesh file")
    parser.add_argument("--spacing", type=float, default=SPACING, help="meters between points")
    parser.add_argument("--noise", type=float, default=RANGE_NOISE, help="range noise in meters")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    room = build_room()
    scan = scan_room(room, spacing=arguments.spacing, noise=arguments.noise, seed=arguments.seed)
    write_ply(scan, arguments.output)
    if arguments.truth:
        room.mesh.export(arguments.truth)


if __name__ == "__main__":
    main()
