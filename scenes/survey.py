"""A terrestrial survey of one storey, 16 × 8 m, as a laser scanner's software would export it.

    python -m scenes.survey DIRECTORY [--rays 500000]

Twelve stations cover a hall, two offices and a corridor. Each sweeps a regular grid of angles, so the density
varies more than a thousandfold, and records intensity but no color. Rays through the windows, and a few
others, are invalid. Each recorded pose is slightly wrong, as after a real registration.
"""

import argparse
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pye57
from pye57 import libe57
from scipy.spatial.transform import Rotation

from scenes import furniture, textures
from scenes.building import Opening, create_wall
from scenes.scene import Part, Scene, transform_parts
from scenes.shapes import create_box, create_rod, cylindrical_to_cartesian

LENGTH, WIDTH, HEIGHT = 16.0, 8.0, 2.8
WALL_THICKNESS = 0.25
PARTITION_X = (12.5, 12.6)  # the two faces of the 10 cm wall between the offices, from Y = 2.2 to WIDTH
TRIPODS = [
    (0.7, 0.8), (2.0, 6.6), (4.6, 3.4), (7.8, 7.0), (7.6, 1.1),  # the hall
    (10.6, 1.0), (15.2, 0.6),  # the corridor
    (10.2, 3.0), (11.8, 5.4), (9.8, 7.3), (13.3, 3.1), (15.2, 6.0),  # the offices
]  # fmt: skip
MIN_ELEVATION_DEGREES = -60.0  # the tripod occludes lower directions
RANGE_NOISE = 0.001
REGISTRATION_ERROR = 0.003
DROPOUT_FRACTION = 0.005  # the fraction of rays lost at random


@dataclass(frozen=True)
class Station:
    """One sweep of N rays in the scanner's own frame, and the pose that registration gave it."""

    ranges: np.ndarray  # [N] meters; zero for an invalid return
    azimuths: np.ndarray  # [N] radians from X toward Y
    elevations: np.ndarray  # [N] radians above the XY plane
    intensities: np.ndarray  # [N] from 0 to 1
    rotation: Rotation
    position: np.ndarray  # [3]

    def points(self) -> np.ndarray:
        """Return the valid points [M, 3] in the building's frame."""
        local_points = self.ranges[:, None] * _compute_directions(self.azimuths, self.elevations)
        return self.rotation.apply(local_points[self.ranges > 0]) + self.position


def build_storey() -> Scene:
    """The true surface."""

    def create_doorway(left: float, width: float = 0.9) -> Opening:
        return Opening(left, left + width, 0.0, 2.1)

    def create_plaster_wall(length: float, thickness: float, *openings: Opening) -> list[Part]:
        return create_wall(length, HEIGHT, thickness, textures.PLASTER, openings)

    windows = [Opening(left, left + 1.5, 0.9, 2.3) for left in (1.2, 5.2, 10.2, 13.6)]
    partition_left, partition_right = PARTITION_X
    return Scene(
        [
            Part(
                create_box((0, 0, -WALL_THICKNESS), (LENGTH, WIDTH, 0)),
                textures.create_plank_texture(textures.OAK),
            ),
            Part(create_box((0, 0, HEIGHT), (LENGTH, WIDTH, HEIGHT + WALL_THICKNESS)), textures.CHALK),
            *transform_parts(create_plaster_wall(LENGTH, WALL_THICKNESS, *windows), (0, WIDTH, 0)),
            *transform_parts(create_plaster_wall(LENGTH, WALL_THICKNESS), (LENGTH, 0, 0), yaw=180),
            *transform_parts(create_plaster_wall(WIDTH, WALL_THICKNESS), (0, 0, 0), yaw=90),
            *transform_parts(create_plaster_wall(WIDTH, WALL_THICKNESS), (LENGTH, WIDTH, 0), yaw=-90),
            *transform_parts(
                create_plaster_wall(WIDTH, 0.2, create_doorway(0.3, 1.4), create_doorway(4.6)),
                (9.2, 0, 0),
                yaw=90,
            ),
            *transform_parts(
                create_plaster_wall(LENGTH - 9.2, 0.2, create_doorway(0.7), create_doorway(4.0)),
                (9.2, 2.0, 0),
            ),
            *transform_parts(
                create_plaster_wall(WIDTH - 2.2, partition_right - partition_left),
                (partition_right, 2.2, 0),
                yaw=90,
            ),
            *(Part(create_rod((x, 4.5, 0), (x, 4.5, HEIGHT), 0.2, 0.2), textures.CHALK) for x in (3.0, 6.0)),
            *transform_parts(furniture.create_sofa(3, textures.TEAL), (0, 3.6, 0), yaw=90),
            *transform_parts(furniture.create_round_table(0.45, 0.42), (1.7, 3.6, 0)),
            *transform_parts(furniture.create_round_table(0.6, 0.74), (10.7, 6.2, 0)),
            *transform_parts(furniture.create_sideboard(1.6), (LENGTH, 4.0, 0), yaw=-90),
            *transform_parts(furniture.create_bookcase(np.random.default_rng(0)), (15.2, 2.2, 0), yaw=180),
        ]
    )


def survey(
    storey: Scene,
    *,
    rays: int = 500_000,
    noise: float = RANGE_NOISE,
    registration_error: float = REGISTRATION_ERROR,
    seed: int = 0,
) -> list[Station]:
    """Simulate twelve stations of about `rays` each. `registration_error` is the RMS error of a pose."""
    rng = np.random.default_rng(seed)
    angle_step = np.sqrt(360 * (90 - MIN_ELEVATION_DEGREES) / rays)
    grid = np.meshgrid(
        np.arange(-180, 180, angle_step), np.arange(MIN_ELEVATION_DEGREES, 90, angle_step), indexing="ij"
    )
    azimuths, elevations = np.radians(grid).reshape(2, -1)
    stations = []
    for x, y in TRIPODS:
        position = np.array([x, y, rng.uniform(1.2, 1.7)])
        rotation = Rotation.from_euler("xyz", [*rng.normal(0, 1, 2), rng.uniform(0, 360)], degrees=True)
        directions = rotation.apply(_compute_directions(azimuths, elevations))
        ranges, faces = storey.cast_rays(position, directions)
        is_valid = (faces >= 0) & (rng.random(len(faces)) > DROPOUT_FRACTION)
        offsets = directions[is_valid] * ranges[is_valid, None]

        albedo = storey.compute_colors(position + offsets, faces[is_valid]).mean(axis=1) / 255
        incidence = np.abs((storey.mesh.face_normals[faces[is_valid]] * directions[is_valid]).sum(axis=1))
        intensities = np.zeros(len(ranges))
        intensities[is_valid] = (albedo * (0.5 + 0.5 * incidence)).clip(0, 1)

        rotation_error, translation_error = _sample_pose_error(offsets, registration_error, rng)
        ranges = np.where(is_valid, ranges + rng.normal(0, noise, len(ranges)), 0)
        stations.append(
            Station(
                ranges,
                azimuths,
                elevations,
                intensities,
                rotation_error * rotation,
                position + translation_error,
            )
        )
    return stations


def write_survey(stations: list[Station], output_directory: Path) -> tuple[Path, list[Path]]:
    """Write `survey.e57` with every station, and `station-01.e57` onward with one each."""
    output_directory.mkdir(parents=True, exist_ok=True)
    survey_path = output_directory / "survey.e57"
    station_paths = [output_directory / f"station-{number:02}.e57" for number in range(1, len(stations) + 1)]
    write_e57(stations, survey_path)
    for station, path in zip(stations, station_paths, strict=True):
        write_e57([station], path)
    return survey_path, station_paths


def write_e57(stations: list[Station], path: Path) -> None:
    """Write spherical coordinates node by node, because pye57's writer supports only Cartesian ones."""
    with pye57.E57(str(path), mode="w") as e57:
        file = e57.image_file

        def create_structure(**children: Any) -> Any:
            node = libe57.StructureNode(file)
            for name, child in children.items():
                node.set(name, libe57.FloatNode(file, child) if isinstance(child, float) else child)
            return node

        for station in stations:
            float_columns = {
                "sphericalRange": station.ranges,
                "sphericalAzimuth": station.azimuths,
                "sphericalElevation": station.elevations,
                "intensity": station.intensities,
            }
            prototype = create_structure(
                **{name: libe57.FloatNode(file, 0.0, libe57.E57_SINGLE, -1e3, 1e3) for name in float_columns},
                sphericalInvalidState=libe57.IntegerNode(file, 0, 0, 2),
            )
            points = libe57.CompressedVectorNode(file, prototype, libe57.VectorNode(file, True))
            qx, qy, qz, qw = station.rotation.as_quat()
            x, y, z = station.position
            pose = create_structure(
                rotation=create_structure(w=qw, x=qx, y=qy, z=qz), translation=create_structure(x=x, y=y, z=z)
            )
            guid = libe57.StringNode(file, f"{{{uuid.uuid4()}}}")
            limits = create_structure(intensityMinimum=0.0, intensityMaximum=1.0)
            e57.data3d.append(create_structure(guid=guid, pose=pose, intensityLimits=limits, points=points))

            # State 1 means that the direction is valid and the range is not.
            columns = float_columns | {"sphericalInvalidState": station.ranges == 0}
            arrays, buffers = e57.make_buffers(list(columns), len(station.ranges))
            for name, column in columns.items():
                arrays[name][:] = column
            writer = points.writer(buffers)
            writer.write(len(station.ranges))
            writer.close()


def _compute_directions(azimuths: np.ndarray, elevations: np.ndarray) -> np.ndarray:
    return cylindrical_to_cartesian(np.cos(elevations), np.degrees(azimuths), np.sin(elevations))


def _sample_pose_error(
    offsets: np.ndarray, rms: float, rng: np.random.Generator
) -> tuple[Rotation, np.ndarray]:
    """Return a random rotation and translation that together move `offsets` [N, 3] by `rms`."""
    rotation_error, translation_error = rng.normal(size=(2, 3))
    rotation_error /= 10  # meters: the range at which both contribute equally
    scale = rms / np.sqrt(np.square(np.cross(rotation_error, offsets) + translation_error).sum(axis=1).mean())
    return Rotation.from_rotvec(scale * rotation_error), scale * translation_error


def main() -> None:
    parser = argparse.ArgumentParser(description="Simulate a survey, and write it with its true surface.")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--rays", type=int, default=500_000, help="rays from each of the twelve stations")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    storey = build_storey()
    write_survey(survey(storey, rays=arguments.rays, seed=arguments.seed), arguments.output_directory)
    storey.mesh.export(arguments.output_directory / "truth.ply")


if __name__ == "__main__":
    main()
