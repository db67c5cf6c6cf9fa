"""The tiled recipe: solve a tiled network's coefficients level by level, from coarse to fine.

Each tile starts from its parents' prediction, and is fitted to the samples in the eight cells around its
node. A cell is subdivided while it is wider than its samples can resolve.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from mfn3d.backend.devices import choose_batch_size
from mfn3d.backend.kernels import parallel_map
from mfn3d.core.progress import Progress
from mfn3d.networks.multiplicative import MultiplicativeFilterNetwork
from mfn3d.ops.tile_equations import Observations, Tiles
from mfn3d.sdf.samples import Samples
from mfn3d.sdf.tiled.coarse_grid import CoarseSdfGrid
from mfn3d.sdf.tiled.network import TiledNetwork
from mfn3d.sdf.tiled.sorted_samples import MortonSortedSamples
from mfn3d.sdf.tiled.tile_solver import BayesianTileSolver, TileSolution
from mfn3d.spatial.lattice import FINEST_LEVEL, Lattice

type LevelCallback = Callable[[TiledNetwork], None] | None

CPU_BATCH_TILE_COUNT = 8192  # the equations of this many tiles stay in the cache
REFERENCE_BYTES_PER_TILE, REFERENCE_BYTES_PER_PAIR = 16_000, 3000  # a pair is a tile and one of its samples
FIRST_CELL_SIZE = 3.5  # in cells of the coarse grid: wider tiles continue a surface further into a hole
COMPACTION_FRACTION = 0.5  # once fewer samples than this refine, those outside every tile are discarded


class _Layer(NamedTuple):
    levels: np.ndarray  # uint8 [n]
    nodes: np.ndarray  # int32 [n, 3]
    coefficients: Tensor  # [n, K]


class _Initialization(NamedTuple):
    first_level: int  # the first level to solve
    base_level: int  # the first level to store, and the only one that is stored in full
    nodes: np.ndarray  # of the first level
    function: Callable[[Tensor], Tensor]  # the field that the first level starts from
    layers: list[_Layer]  # the tiles that are already fitted
    background: float


def fit_tiled(
    samples: Samples,
    start: CoarseSdfGrid | TiledNetwork,
    basis_network: MultiplicativeFilterNetwork,
    smoothing: float,
    progress: Progress,
    on_level: LevelCallback = None,
    max_level: int = FINEST_LEVEL,
) -> TiledNetwork:
    """A network, on the device of `basis_network`, with the samples' values and their normals as gradients.

    It starts from a coarse grid, or adds finer levels to a network. `on_level` receives each partial result.
    """
    solver = BayesianTileSolver(basis_network)
    device = solver.space.moments.device
    sorted_samples = MortonSortedSamples.from_samples(samples, smoothing)
    first_level, base_level, nodes, function, layers, background = _initialize(start, sorted_samples)
    if not len(nodes):
        return _assemble_network(solver, layers, background)
    last_level = max(min(int(sorted_samples.finest_levels.max()), max_level), first_level)

    device_nodes = torch.from_numpy(nodes).to(device)
    coefficients = solver.space.project(function, first_level, device_nodes)
    variances = coefficients.new_ones(len(nodes))
    sample_ranges, observations = sorted_samples.gather_observations(first_level, device_nodes)
    for level in range(first_level, last_level + 1):
        progress("Fitting", (level - first_level) / (last_level + 1 - first_level))
        tiles = Tiles(level, device_nodes, sample_ranges, coefficients)
        solution = _solve_in_batches(solver, tiles, observations, variances)
        _reinitialize_distant_tiles(solver, tiles, observations, samples, solution)
        is_stored = (solution.is_updated | (level == base_level)) & (level >= base_level)
        stored = is_stored.nonzero()[:, 0]
        levels = np.full(len(stored), level, np.uint8)
        layers.append(_Layer(levels, nodes[stored.cpu().numpy()], solution.coefficients[stored]))
        if on_level:
            on_level(_assemble_network(solver, layers, background))
        if level == last_level:
            break

        is_active = solution.needs_refinement | solution.needs_reinitialization | (level < base_level)
        sorted_samples = sorted_samples.limit_refinement(level, device_nodes[is_active])
        refined_fraction = (sorted_samples.finest_levels > level).mean()
        if not refined_fraction:
            break
        if refined_fraction < COMPACTION_FRACTION:
            sorted_samples = sorted_samples.select_ranges(
                sorted_samples.find_sample_ranges(level, device_nodes)
            )

        parent_nodes, nodes = nodes, sorted_samples.find_nodes(level + 1)
        device_nodes = torch.from_numpy(nodes).to(device)
        tasks = [
            partial(sorted_samples.gather_observations, level + 1, device_nodes),
            partial(predict_children, solver, level, parent_nodes, solution, device_nodes),
        ]
        (sample_ranges, observations), (coefficients, variances) = _map_tasks(device, operator.call, tasks)
    return _assemble_network(solver, layers, background)


def _initialize(start: CoarseSdfGrid | TiledNetwork, samples: MortonSortedSamples) -> _Initialization:
    if isinstance(start, CoarseSdfGrid):
        level = max(round(-np.log2(start.cell_size * FIRST_CELL_SIZE)), 0)
        background = start.exterior_sign * 2.0**-level
        return _Initialization(level, level, start.list_nodes(level), start.interpolate, [], background)
    # The network's finest level is solved again, only to give the next level its prior variances.
    level, layers = start.level_range[0], [_Layer(start.levels, start.nodes, start.coefficients)]
    function = _adapt_to_tensors(lambda points: start.evaluate(points)[0])
    return _Initialization(level, level + 1, samples.find_nodes(level), function, layers, start.background)


def _assemble_network(solver: BayesianTileSolver, layers: list[_Layer], background: float) -> TiledNetwork:
    levels, nodes, coefficients = zip(*layers, strict=True)
    return TiledNetwork(
        solver.basis_network,
        np.concatenate(levels),
        np.concatenate(nodes),
        torch.cat(coefficients),
        background,
    )


def _reinitialize_distant_tiles(
    solver: BayesianTileSolver,
    tiles: Tiles,
    observations: Observations,
    samples: Samples,
    solution: TileSolution,
) -> None:
    """Refit from the samples' tangent planes, in place, where coarser levels missed a small or thin part."""
    indices = solution.needs_reinitialization.nonzero()[:, 0]
    if not len(indices):
        return

    def compute_heights(points: np.ndarray) -> np.ndarray:
        return samples.compute_heights(points, samples.find_nearest(points)[1])

    tiles = tiles.take(indices)
    coefficients = solver.space.project(_adapt_to_tensors(compute_heights), tiles.level, tiles.nodes)
    variances = coefficients.new_ones(len(indices))
    refit = _solve_in_batches(solver, tiles._replace(coefficients=coefficients), observations, variances)
    solution.coefficients[indices] = refit.coefficients
    solution.child_variances[indices] = refit.child_variances
    solution.is_updated[indices] = solution.needs_reinitialization[indices]


def predict_children(
    solver: BayesianTileSolver, level: int, parent_nodes: np.ndarray, parents: TileSolution, nodes: Tensor
) -> tuple[Tensor, Tensor]:
    """The coefficients and prior variances at `nodes`, from the tiles of their parent `level`."""
    parent_indices = Lattice(level, parent_nodes).to(nodes.device).find_corners(level, nodes >> 1)
    padded_variances = pad(parents.child_variances, (1, 0), value=torch.nan)  # for absent parents, index −1
    variances = padded_variances.index_select(0, parent_indices.flatten() + 1).view(-1, 8).nanmean(1)
    return solver.space.prolong(parents.coefficients, parent_indices, nodes), variances


def _solve_in_batches(
    solver: BayesianTileSolver, tiles: Tiles, observations: Observations, variances: Tensor
) -> TileSolution:
    def solve_batch(batch: slice) -> TileSolution:
        return solver.fit(tiles.take(batch), observations, variances[batch])

    solutions = _map_tasks(variances.device, solve_batch, list(_iterate_batches(tiles.sample_ranges)))
    return TileSolution(*map(torch.cat, zip(*solutions, strict=True)))


def _iterate_batches(sample_ranges: Tensor) -> Iterator[slice]:
    """Consecutive tiles with a bounded number of tiles and of samples, given `sample_ranges` [n, 8, 2]."""
    device = sample_ranges.device
    cumulative_pairs = (sample_ranges[..., 1] - sample_ranges[..., 0]).sum(1).cumsum(0).cpu().numpy()
    max_tiles = (
        CPU_BATCH_TILE_COUNT if device.type == "cpu" else choose_batch_size(device, REFERENCE_BYTES_PER_TILE)
    )
    max_pairs = choose_batch_size(device, REFERENCE_BYTES_PER_PAIR)
    start = 0
    while start < len(cumulative_pairs):
        stop = int(np.searchsorted(cumulative_pairs, cumulative_pairs[start] + max_pairs))
        stop = min(stop, start + max_tiles)
        yield slice(start, stop)
        start = stop


def _map_tasks(device: torch.device, function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
    """In parallel on the CPU, and in sequence on a GPU, which one task fills."""
    return parallel_map(function, tasks) if device.type == "cpu" else list(map(function, tasks))


def _adapt_to_tensors(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[Tensor], Tensor]:
    """Wrap a function from arrays [N, 3] to [N] as one from tensors [..., 3] to [...]."""

    def evaluate(points: Tensor) -> Tensor:
        values = function(points.cpu().double().numpy().reshape(-1, 3))
        return points.new_tensor(values).view(points.shape[:-1])

    return evaluate
