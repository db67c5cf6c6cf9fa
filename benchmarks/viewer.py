"""Time `mfn3d view` on a mesh of two million faces, from the command until the mesh is on the screen.

    python -m benchmarks.viewer

With no screen, after `. .ci/viewer`:

    xvfb-run -a -s "-screen 0 1280x800x24 -noreset" .venv/bin/python -m benchmarks.viewer

It detects the mesh by its color in screen captures, so nothing else on the screen may be magenta.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import ImageGrab

from mfn3d.data.mesh import Mesh
from mfn3d.io.meshes.files import save_mesh

GRID_SIZE = 1000  # vertices around each circle of the torus, which has 2 · GRID_SIZE² faces
RUN_COUNT = 3  # after one warm-up run
POLL_INTERVAL_SECONDS = 0.05  # more frequent captures would slow the viewer
TIMEOUT_SECONDS = 60
MIN_COVERAGE = 0.02  # the fraction of the screen at which the mesh counts as displayed


def create_torus() -> Mesh:
    """A magenta torus with a sinusoidal displacement."""
    angles = np.linspace(0, 2 * np.pi, GRID_SIZE, endpoint=False)
    major_angles, minor_angles = np.meshgrid(angles, angles, indexing="ij")
    tube_radii = 0.4 + 0.02 * np.sin(24 * major_angles) * np.sin(10 * minor_angles)
    axis_distances = 1 + tube_radii * np.cos(minor_angles)
    x = axis_distances * np.cos(major_angles)
    y = axis_distances * np.sin(major_angles)
    z = tube_radii * np.sin(minor_angles)
    a = np.arange(GRID_SIZE**2, dtype=np.int32).reshape(GRID_SIZE, GRID_SIZE)
    b, c, d = np.roll(a, -1, 0), np.roll(a, -1, (0, 1)), np.roll(a, -1, 1)
    faces = np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)
    colors = np.tile(np.uint8([255, 0, 255]), (GRID_SIZE**2, 1))
    return Mesh(np.stack([x, y, z], -1).reshape(-1, 3), faces, colors)


def capture_mesh_pixels() -> np.ndarray:
    """After one poll interval, the red channel of a subsampled screen capture, or 0 where not magenta."""
    time.sleep(POLL_INTERVAL_SECONDS)
    red, green, blue = np.asarray(ImageGrab.grab())[::8, ::8, :3].T
    return red * ((red > 100) & (green < 30) & (blue > 100))


def is_mesh_displayed(pixels: np.ndarray) -> bool:
    return (pixels > 0).mean() > MIN_COVERAGE


def measure_startup(path: Path) -> tuple[float, float]:
    """The seconds until the LOD is displayed, and until the full mesh has replaced it."""
    start_time = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "mfn3d", "view", path], stderr=subprocess.PIPE) as viewer:

        def wait_until(predicate: Callable[[np.ndarray], bool]) -> float:
            while not predicate(capture_mesh_pixels()):
                if viewer.poll() is not None:
                    sys.exit(viewer.communicate()[1].decode())
                if time.perf_counter() - start_time > TIMEOUT_SECONDS:
                    viewer.terminate()
            return time.perf_counter() - start_time

        lod_seconds = wait_until(is_mesh_displayed)
        lod_pixels = capture_mesh_pixels()
        full_seconds = wait_until(lambda pixels: (pixels != lod_pixels).any())
        viewer.terminate()
    while is_mesh_displayed(capture_mesh_pixels()):
        pass
    return lod_seconds, full_seconds


def main() -> None:
    mesh = create_torus()
    with tempfile.TemporaryDirectory() as directory:
        for suffix in ".ply", ".glb":
            path = Path(directory, f"torus{suffix}")
            save_mesh(mesh, path)
            measure_startup(path)
            lod_seconds, full_seconds = np.median([measure_startup(path) for _ in range(RUN_COUNT)], axis=0)
            print(f"{len(mesh.faces):,} faces, {suffix}: LOD {lod_seconds:.2f} s, full {full_seconds:.2f} s")


if __name__ == "__main__":
    main()
