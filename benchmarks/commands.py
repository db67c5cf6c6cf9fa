"""Time and peak memory of each command and its Python call, on a small and a large scan.

python -m benchmarks.commands
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np

import mfn3d
from benchmarks.measurement import measure_python
from benchmarks.scale import build_visible_surface, write_scan

POINT_COUNTS = (50_000, 2_000_000)
QUERY_COUNT = 1_000_000
OFFSETS_IN_SPACINGS = (0.05, 1.0, 5.0)  # the standard deviation of the queries' offsets from the surface
LOAD_MODEL_SOURCE = "import mfn3d; field = mfn3d.load('fit.mfn3d'); "
# A list holds the arguments of a command, and a string holds Python source.
JOBS = {
    "--help": ["--help"],
    "info": ["info", "scan.npy"],
    "fit-sdf": ["fit-sdf", "scan.npy", "-o", "fit.glb", "--overwrite"],
    "fit_sdf, mesh": "import mfn3d; mfn3d.fit_sdf('scan.npy').mesh()",
    "mesh --faces 20k": ["mesh", "fit.mfn3d", "-o", "simplified.glb", "--faces", "20k", "--overwrite"],
    "load, mesh": LOAD_MODEL_SOURCE + "field.mesh(faces=20_000)",
    "render": ["render", "fit.mfn3d", "--overwrite"],
    "query": ["query", "fit.mfn3d", "scan.npy", "-o", "distances.npy", "--overwrite"],
    "load, distance": LOAD_MODEL_SOURCE + "import numpy; field.distance(numpy.load('scan.npy')[:, :3])",
    "eval": ["eval", "fit.glb", "--against", "scan.npy"],
}


def benchmark_job(name: str, job: str | list[str]) -> None:
    measurement = measure_python("-c", job) if isinstance(job, str) else measure_python("-m", "mfn3d", *job)
    print(f"  {name:26} {measurement.seconds:6.2f} s {measurement.peak_gigabytes:5.2f} GB", flush=True)


def benchmark_queries() -> None:
    field = mfn3d.load("fit.mfn3d")
    rng = np.random.default_rng(0)
    points = rng.choice(field.mesh(faces=None).triangles_center, QUERY_COUNT)
    field.distance(field.bounds)  # builds the search trees
    for offset in OFFSETS_IN_SPACINGS:
        queries = points + rng.normal(0, offset * field.spacing, points.shape)
        start_time = time.perf_counter()
        field.distance(queries)
        millions_per_second = QUERY_COUNT / 1e6 / (time.perf_counter() - start_time)
        print(f"  distance, {offset:g} spacings off: {millions_per_second:.2f} million a second")


def main() -> None:
    _, surface = build_visible_surface()
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.environ["NUMBA_CACHE_DIR"] = str(Path(directory, "kernels"))
        for point_count in POINT_COUNTS:
            print(f"{point_count:,} points")
            write_scan(Path("scan.npy"), surface, point_count, has_normals=True)
            if point_count == POINT_COUNTS[0]:
                for name in "fit-sdf", "mesh --faces 20k", "render", "eval":
                    benchmark_job(f"first {name}", JOBS[name])
            for name, job in JOBS.items():
                benchmark_job(name, job)
            benchmark_queries()


if __name__ == "__main__":
    main()
