"""CPU nanoseconds for each item of the hot loops, in real fits.

NUMBA_NUM_THREADS=1 python -m benchmarks.kernels
"""

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mfn3d
from benchmarks.cases import create_solid_case
from mfn3d.radiance.tiled import model, optimizer
from mfn3d.sdf.tiled import network, tile_solver

CAPTURE_DIRECTORY = Path(__file__).parents[1] / "scenes" / "island"

total_seconds = Counter[str]()
total_items = Counter[str]()


def instrument(label: str, owner: object, function_name: str, count_items: Callable[..., int]) -> None:
    """Time each call of `owner`'s `function_name`. `count_items(result, *arguments)` is that call's size."""
    original = getattr(owner, function_name)

    def wrapper(*arguments: Any) -> Any:
        start_time = time.process_time()
        result = original(*arguments)
        total_seconds[label] += time.process_time() - start_time
        total_items[label] += count_items(result, *arguments)
        return result

    setattr(owner, function_name, wrapper)


def instrument_hot_loops() -> None:
    instrument(
        "normal equations, a sample in a tile",
        tile_solver,
        "build_normal_equations",
        lambda result, basis_network, tiles, observations: int(tiles.sample_ranges.diff().sum()),
    )
    instrument("tiled network, a point", network, "evaluate_tiles", lambda result, *_: len(result[0]))
    instrument("marching, a sample kept", model, "march_rays", lambda result, *_: int(result.counts.sum()))
    instrument(
        "gathering features, a sample",
        model,
        "interpolate_features",
        lambda result, node_features, samples: int(samples.counts.sum()),
    )
    instrument(
        "scatter and step, a sample",
        optimizer.SparseRMSProp,
        "step",
        lambda result, self, trace, learning_rates: int(trace.samples.counts.sum()),
    )


def main() -> None:
    case = create_solid_case("coral", 200_000)
    mfn3d.fit_sdf(case.points[:5000], case.normals[:5000]).mesh()  # these two fits load the kernels
    mfn3d.fit_nerf(CAPTURE_DIRECTORY, steps=2, downscale=8)
    instrument_hot_loops()
    mfn3d.fit_sdf(case.points, case.normals).mesh()
    mfn3d.fit_nerf(CAPTURE_DIRECTORY, steps=600)
    for label, seconds in total_seconds.items():
        print(f"{label:38} {1e9 * seconds / total_items[label]:5.0f} ns")


if __name__ == "__main__":
    main()
