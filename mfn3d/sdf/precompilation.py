"""Compiles the meshing kernels in a second process, while the first fit compiles its earlier stages.

Numba compiles under one lock, so threads cannot share this work. The disk cache passes the results on.
"""

import atexit
import subprocess
import sys

import numpy as np

from mfn3d.backend.cache import needs_compilation
from mfn3d.backend.kernels import THREAD_COUNT
from mfn3d.meshing import marching_cubes
from mfn3d.meshing.octree import build_octree
from mfn3d.meshing.projection import compute_vertex_normals, project_vertices


def start_precompilation() -> None:
    """Start the second process, if there is a core for it and the kernels are not cached yet."""
    if THREAD_COUNT > 1 and needs_compilation(marching_cubes._traverse_dual_grid):
        # -P keeps the working directory, which may hold the user's own modules, out of the import path.
        command = [sys.executable, "-P", "-m", __name__]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        atexit.register(process.kill)


def compile_meshing_kernels() -> None:
    """Mesh a small sphere."""

    def evaluate_sphere(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        radii = np.linalg.norm(points - 0.51, axis=1, keepdims=True)
        return (radii[:, 0] - 0.3).astype(np.float32), ((points - 0.51) / radii).astype(np.float32)

    def compute_sizes(points: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ones = np.ones(len(points))
        return ones, ones, ones

    vertices, faces = marching_cubes.run_marching_cubes(build_octree(evaluate_sphere, compute_sizes, 1.0))
    compute_vertex_normals(project_vertices(evaluate_sphere, vertices, faces), faces)


if __name__ == "__main__":
    compile_meshing_kernels()
