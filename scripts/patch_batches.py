"""Batches of scanned patches in one unit cube, and the differentiable error of the tiles fitted to them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from mfn3d.io.scans import as_scan
from mfn3d.ops.tile_equations import Observations, Tiles
from mfn3d.ops.tile_evaluation import evaluate_tiles_reference
from mfn3d.pointcloud.cleaning import clean_scan
from mfn3d.sdf.options import FitOptions
from mfn3d.sdf.preparation import PreparedScan, create_samples
from mfn3d.sdf.samples import Frame, Samples, compute_finest_cell_sizes
from mfn3d.sdf.tiled.fit import predict_children
from mfn3d.sdf.tiled.sorted_samples import MortonSortedSamples
from mfn3d.sdf.tiled.tile_solver import BayesianTileSolver, TileSolution
from mfn3d.spatial.lattice import CORNERS, Lattice, find_corner_nodes, to_fixed_point
from scripts.sensor_simulator import SHAPES, create_surface, scan_surface

type LevelSolver = Callable[[Tiles, Observations, Tensor], TileSolution]

FIT_OPTIONS = FitOptions("gabor", None, "auto", 1.0, "auto", None, None, 0, "cpu")  # the defaults
LEVELS = range(5, 9)  # each patch has an octant of the cube, and is four of the coarsest cells wide
SCORED_RADIUS, SCORED_SPACING = 3.5, 0.6  # of the true points, which stay clear of the patch's boundary
MAX_ERROR_CELLS = 0.5  # errors saturate here, so that one missed feature does not dominate a batch


class PatchBatch(NamedTuple):
    levels: list[tuple[Tiles, Observations]]  # only the tiles that the true points need, without coefficients
    evaluate_true_field: Callable[[Tensor], Tensor]
    true_coordinates: Tensor  # int32 [N, 3], fixed point


def create_batch(sensor: str, rng: np.random.Generator) -> PatchBatch:
    """One patch of each of `SHAPES`, scanned by `sensor` and prepared as `fit_sdf` prepares a scan."""
    patches, columns, true_points = [], [], []
    for shape, corner in zip(SHAPES, CORNERS, strict=True):
        surface, rotation = create_surface(shape, rng), Rotation.random(rng=rng).as_matrix()
        points, normals = scan_surface(surface, sensor, rng)
        scan, neighbors, _ = clean_scan(as_scan(points @ rotation, normals @ rotation), None)
        samples, _ = create_samples(PreparedScan(scan, neighbors, {}, "", ""), FIT_OPTIONS)
        side = float(np.median(compute_finest_cell_sizes(samples.spacing, samples.noise))) * 2 ** LEVELS[-1]
        frame = Frame(tuple(-side * (corner / 2 + rng.uniform(0.2, 0.3, 3))), side)
        patches.append((surface, rotation, frame))
        columns.append(samples.to_unit_cube(frame).to_columns())
        true_points.append(frame.to_unit(surface.sample(SCORED_RADIUS, SCORED_SPACING, rng)[0] @ rotation))

    def evaluate_true_field(points: Tensor) -> Tensor:
        flat_points = points.reshape(-1, 3).double().numpy()
        values = np.empty(len(flat_points))
        for corner, (surface, rotation, frame) in zip(CORNERS, patches, strict=True):
            is_inside = ((flat_points > 0.5) == corner).all(1)
            values[is_inside] = (
                surface.evaluate(frame.to_input(flat_points[is_inside]) @ rotation.T) / frame.side
            )
        return points.new_tensor(values).view(points.shape[:-1])

    samples = Samples(**{name: np.concatenate([patch[name] for patch in columns]) for name in columns[0]})
    sorted_samples, scored_points = MortonSortedSamples.from_samples(samples, 1.0), np.vstack(true_points)
    levels = []
    for level in LEVELS:
        nodes = torch.from_numpy(find_corner_nodes((scored_points * 2**level).astype(np.int32)))
        sample_ranges, observations = sorted_samples.gather_observations(level, nodes)
        levels.append((Tiles(level, nodes, sample_ranges, torch.empty(0)), observations))
    return PatchBatch(levels, evaluate_true_field, torch.from_numpy(to_fixed_point(scored_points)))


def compute_surface_error(solver: BayesianTileSolver, batch: PatchBatch, solve_level: LevelSolver) -> Tensor:
    """The mean distance, in finest cells, from the true points to the zero set of the fitted tiles.

    The true field stands in for the coarse grid. `solve_level` is `solver.fit` or an equivalent.
    """
    tiles, observations = batch.levels[0]
    coefficients = solver.space.project(batch.evaluate_true_field, tiles.level, tiles.nodes)
    variances = coefficients.new_ones(len(coefficients))
    solution = solve_level(tiles._replace(coefficients=coefficients), observations, variances)
    for child_tiles, observations in batch.levels[1:]:
        coefficients, variances = predict_children(
            solver, tiles.level, tiles.nodes.numpy(), solution, child_tiles.nodes
        )
        tiles = child_tiles._replace(coefficients=coefficients)
        solution = solve_level(tiles, observations, variances)

    lattice = Lattice(tiles.level, tiles.nodes.numpy())
    values, gradients = evaluate_tiles_reference(
        solver.basis_network, lattice, LEVELS[-1:], solution.coefficients, 0.0, batch.true_coordinates
    )
    errors = values.abs() / gradients.norm(dim=1) * 2**tiles.level
    return MAX_ERROR_CELLS * (errors / MAX_ERROR_CELLS).tanh().mean()
