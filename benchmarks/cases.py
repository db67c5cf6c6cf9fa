"""Scans of this project's own scenes, whose true surface is known, and the error of a mesh against it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial import KDTree

from mfn3d.io.ply import write_ply
from mfn3d.spatial.triangles import TriangleTree
from scenes.room import build_room, scan_room
from scenes.solids import SOLIDS

SURFACE_SAMPLE_COUNT = 100_000  # on each of the two surfaces that an error compares
NORMAL_NEIGHBOR_COUNT = 24


@dataclass(frozen=True)
class Case:
    points: np.ndarray
    normals: np.ndarray | None
    truth: trimesh.Trimesh
    visible_points: np.ndarray | None = None  # for an open scene: samples of `truth` that a scanner can see

    def write_scan(self, path: Path) -> None:
        columns = dict(zip(["x", "y", "z"], self.points.T, strict=True))
        if self.normals is not None:
            columns |= zip(["nx", "ny", "nz"], self.normals.T, strict=True)
        with path.open("wb") as file:
            write_ply(file, columns)

    def compute_error(self, mesh: trimesh.Trimesh) -> float:
        """Return the two-way mean distance between `mesh` and `truth`, in millionths of its diagonal."""
        truth_points = sample_surface(self.truth) if self.visible_points is None else self.visible_points
        accuracy = _compute_mean_distance(sample_surface(mesh), self.truth)
        completeness = _compute_mean_distance(truth_points, mesh)
        return (accuracy + completeness) / 2 / self.truth.scale * 1e6


def create_solid_case(name: str, point_count: int, noise: float = 0.0) -> Case:
    """Sample the solid `name`. With `noise`, a fraction of its diagonal, normals are estimated by PCA."""
    truth = SOLIDS[name]()
    points, faces = trimesh.sample.sample_surface(truth, point_count, seed=0)[:2]
    points = np.array(points)
    normals = truth.face_normals[faces]
    if noise:
        points += np.random.default_rng(0).normal(0, noise * truth.scale, points.shape)
        _, neighbor_indices = KDTree(points).query(points, NORMAL_NEIGHBOR_COUNT, workers=-1)
        neighborhoods = points[neighbor_indices]
        neighborhoods -= neighborhoods.mean(1, keepdims=True)
        estimates = np.linalg.eigh(neighborhoods.mT @ neighborhoods).eigenvectors[:, :, 0]
        normals = np.where((estimates * normals).sum(1, keepdims=True) < 0, -estimates, estimates)
    return Case(points, normals, truth)


def create_room_case() -> Case:
    """Return the scan in `scenes/room.ply`, without its colors."""
    room = build_room()
    scan = scan_room(room)
    visible_points = scan_room(room, spacing=0.04, noise=0, seed=1).points
    return Case(scan.points, scan.normals, room.mesh, visible_points)


def sample_surface(mesh: trimesh.Trimesh) -> np.ndarray:
    return np.array(trimesh.sample.sample_surface(mesh, SURFACE_SAMPLE_COUNT, seed=1)[0])


def _compute_mean_distance(points: np.ndarray, mesh: trimesh.Trimesh) -> float:
    closest_points, _ = TriangleTree(mesh.vertices, mesh.faces).find_closest(points)
    return float(np.linalg.norm(closest_points - points, axis=1).mean())


CASES: dict[str, Callable[[], Case]] = {
    **{f"clean/{name}": partial(create_solid_case, name, 200_000) for name in SOLIDS},
    **{f"noisy/{name}": partial(create_solid_case, name, 200_000, 1e-3) for name in ("coral", "flange")},
    "raw/knot": lambda: replace(create_solid_case("knot", 100_000, 3e-4), normals=None),
    "open/room": create_room_case,
    "large/coral": partial(create_solid_case, "coral", 1_000_000),
}
