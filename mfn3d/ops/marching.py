"""Ray marching: the visible samples of each ray in a sparse grid. Lengths are in cells.

Empty space is skipped, and a ray terminates once it is opaque. A sample's optical depth is
exp(log density) · STEP_SIZE.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy import float32, int32, int64, uint32
from torch import Tensor

from mfn3d.backend.devices import choose_batch_size, has_kernels
from mfn3d.backend.portable import scalar_kernel
from mfn3d.backend.simd import ONE, ZERO, inlined
from mfn3d.ops.polylines import compute_arc_lengths, interpolate_polylines
from mfn3d.spatial.lattice import BRICK_BITS, BRICK_CELLS, CORNER_SLOT_OFFSETS, compute_brick_slot
from mfn3d.spatial.sparse_grid import SparseGrid, compute_trilinear_weights

STEP_SIZE = float32(0.6)
MIN_LOG_DENSITY = float32(math.log(2e-3 / 0.6))  # a fainter sample changes no 8-bit pixel, and is dropped
MAX_LOG_DENSITY = float32(5)  # one such sample is opaque many times over
MAX_OPTICAL_DEPTH = float32(-math.log(4e-3))  # the rest of the ray changes no 8-bit pixel
EPSILON = float32(1e-9)
DEFAULT_SAMPLES_PER_RAY = 28  # the CPU's first guess at the capacity that a batch needs
REFERENCE_BYTES_PER_CELL = 600  # of the reference's memory, for each ray and each cell of the grid's side


@dataclass(frozen=True)
class Samples:
    """The samples of N rays, front to back, in arrays of S rows. Rows outside every span are undefined."""

    spans: Tensor  # int32 [N, 2]: each ray's first row, and the row after its last
    positions: Tensor  # [S, 3]
    distances: Tensor  # [S], from the start of the ray
    log_densities: Tensor  # [S]
    nodes: Tensor  # int32 [S, 8]: the corners of each sample's cell

    @property
    def counts(self) -> Tensor:
        """The number of samples [N] of each ray."""
        return self.spans[:, 1] - self.spans[:, 0]

    def select_rays(self, indices: Tensor | slice) -> "Samples":
        return replace(self, spans=self.spans[indices])


def march_rays(
    grid: SparseGrid, log_densities: Tensor, vertices: Tensor, jitter: Tensor, capacity: int | None = None
) -> Samples:
    """Sample the polylines `vertices` [N, K, 3] where the nodes' `log_densities` [M] make them visible.

    `jitter` [N], in [0, 1), offsets each ray's samples. `capacity` is a generous estimate of the sample
    count. On CUDA it avoids a synchronization and is a limit: the samples beyond it are dropped.
    """
    if not has_kernels(vertices.device):
        return march_rays_reference(grid, log_densities, vertices, jitter)
    ray_count = len(vertices)
    first_steps = vertices.new_zeros(ray_count, dtype=torch.int32)
    counts = torch.full_like(first_steps, torch.iinfo(torch.int32).max)
    offsets = vertices.new_zeros(ray_count + 1, dtype=torch.int64)

    def run_pass(row_count: int) -> Samples:
        outputs = (
            counts.new_empty(ray_count, 2),
            vertices.new_empty(row_count, 3),
            vertices.new_empty(row_count),
            vertices.new_empty(row_count),
            counts.new_empty(row_count, 8),
        )
        index = grid.directory, grid.cell_masks, grid.bricks
        _march.launch(
            ray_count, vertices, jitter, *index, log_densities, offsets, first_steps, counts, *outputs
        )
        return Samples(*outputs)

    if vertices.is_cpu:
        # The rays of a thread's range share their rows, so equal allotments usually suffice.
        rows_per_ray = math.ceil(capacity / ray_count) if capacity else DEFAULT_SAMPLES_PER_RAY
        torch.arange(0, (ray_count + 1) * rows_per_ray, rows_per_ray, out=offsets)
        samples = run_pass(ray_count * rows_per_ray)
        if torch.equal(samples.counts, counts):
            return samples
        capacity = None
    else:
        run_pass(0)  # only counts
    torch.cumsum(counts, 0, out=offsets[1:])
    row_count = capacity or int(offsets[-1])
    offsets.clamp_(max=row_count)
    return run_pass(row_count)


def march_rays_reference(
    grid: SparseGrid, log_densities: Tensor, vertices: Tensor, jitter: Tensor
) -> Samples:
    """`march_rays` in PyTorch. It leaves no rows between the spans, as the other references require."""
    batch_size = choose_batch_size(vertices.device, REFERENCE_BYTES_PER_CELL * grid.resolution)
    batches = zip(vertices.split(batch_size), jitter.split(batch_size), strict=True)
    results = [_march_batch_reference(grid, log_densities, *batch) for batch in batches]
    counts, *arrays = map(torch.cat, zip(*results, strict=True))
    stops = counts.cumsum(0)
    return Samples(torch.stack([stops - counts, stops], dim=1).int(), *arrays)


def _march_batch_reference(
    grid: SparseGrid, log_densities: Tensor, vertices: Tensor, jitter: Tensor
) -> tuple[Tensor, ...]:
    step_size = float(STEP_SIZE)
    lengths = compute_arc_lengths(vertices)[:, -1:]
    steps = torch.arange(int(lengths.max() / step_size) + 1, device=jitter.device)
    distances = step_size * (steps + jitter[:, None])
    points = interpolate_polylines(vertices, distances.minimum(lengths))
    is_candidate = (distances < lengths) & (grid.directory[(points.long() >> BRICK_BITS).unbind(-1)] >= 0)
    nodes = grid.find_corners(points[is_candidate])
    values = (log_densities[nodes] * compute_trilinear_weights(points[is_candidate])).sum(1)
    is_dense = (nodes >= 0).all(1) & (values > float(MIN_LOG_DENSITY))
    padded_values = torch.full_like(distances, -math.inf)
    padded_values[is_candidate] = torch.where(is_dense, values.clamp(max=float(MAX_LOG_DENSITY)), -math.inf)
    optical_depths = padded_values.exp() * step_size
    is_kept = (optical_depths > 0) & (optical_depths.cumsum(1) - optical_depths < float(MAX_OPTICAL_DEPTH))
    arrays = points[is_kept], distances[is_kept], padded_values[is_kept], nodes[is_kept[is_candidate]]
    return is_kept.sum(1), *arrays


@inlined
def get_cell_fractions(x: float32, y: float32, z: float32) -> tuple[float32, float32, float32]:
    """The offset of a point within its cell."""
    return x - float32(int32(x)), y - float32(int32(y)), z - float32(int32(z))


@inlined
def get_corner_weight(corner: int, u: float32, v: float32, w: float32) -> float32:
    """The trilinear weight of a cell's `corner` at the offset (u, v, w)."""
    return (u if corner & 1 else ONE - u) * (v if corner & 2 else ONE - v) * (w if corner & 4 else ONE - w)


@inlined
def _get_exit_distance(position: float32, direction: float32, cell: int, empty_radius: int) -> float32:
    """How far a ray travels before one coordinate leaves the empty bricks around that of `cell`."""
    brick = cell >> BRICK_BITS
    boundary = brick + empty_radius if direction > ZERO else brick + 1 - empty_radius
    return abs(float32(boundary * BRICK_CELLS) - position) / (abs(direction) + EPSILON)


@inlined
def _get_cell_bit(i: int, j: int, k: int) -> int:
    """The position of a cell in its brick's mask."""
    mask = BRICK_CELLS - 1
    return ((i & mask) * BRICK_CELLS + (j & mask)) * BRICK_CELLS + (k & mask)


@scalar_kernel
def _march(
    start: int,
    stop: int,
    vertices: np.ndarray,
    jitter: np.ndarray,
    directory: np.ndarray,
    cell_masks: np.ndarray,
    bricks: np.ndarray,
    node_log_densities: np.ndarray,
    offsets: np.ndarray,
    first_steps: np.ndarray,
    counts: np.ndarray,
    spans: np.ndarray,
    positions: np.ndarray,
    distances: np.ndarray,
    log_densities: np.ndarray,
    nodes: np.ndarray,
) -> None:
    """Write the rays' samples to the rows from `offsets[start]` to `offsets[stop]`, as far as they fit.

    A ray starts at the step `first_steps[ray]` and ends after at most `counts[ray]` samples. Both are then
    overwritten with the exact values, so a second pass skips the empty space at both ends.
    """
    row, stop_row = offsets[start], offsets[stop]
    for ray in range(start, stop):
        spans[ray, 0] = row
        step, max_count = int64(first_steps[ray]), counts[ray]
        count, optical_depth, segment_start = 0, ZERO, ZERO
        for vertex in range(vertices.shape[1] - 1):
            x0, y0, z0 = vertices[ray, vertex, 0], vertices[ray, vertex, 1], vertices[ray, vertex, 2]
            dx = vertices[ray, vertex + 1, 0] - x0
            dy = vertices[ray, vertex + 1, 1] - y0
            dz = vertices[ray, vertex + 1, 2] - z0
            length = math.sqrt(dx * dx + dy * dy + dz * dz)
            inverse_length = ONE / (length + EPSILON)
            dx, dy, dz = dx * inverse_length, dy * inverse_length, dz * inverse_length
            while optical_depth < MAX_OPTICAL_DEPTH and count < max_count:
                distance = STEP_SIZE * (float32(step) + jitter[ray])
                t = distance - segment_start
                if not t < length:
                    break
                step += 1
                x, y, z = x0 + t * dx, y0 + t * dy, z0 + t * dz
                i, j, k = uint32(int32(x)), uint32(int32(y)), uint32(int32(z))
                brick = directory[i >> BRICK_BITS, j >> BRICK_BITS, k >> BRICK_BITS]
                if brick < 0:
                    skip = min(length - t, _get_exit_distance(x, dx, i, -brick))
                    skip = min(skip, _get_exit_distance(y, dy, j, -brick))
                    skip = min(skip, _get_exit_distance(z, dz, k, -brick))
                    step += int32(skip / STEP_SIZE)
                    continue
                if not cell_masks[brick] >> _get_cell_bit(i, j, k) & 1:
                    continue
                slot = compute_brick_slot(i, j, k)
                u, v, w = get_cell_fractions(x, y, z)
                log_density = ZERO
                for corner in range(8):
                    node = uint32(bricks[brick, uint32(slot + CORNER_SLOT_OFFSETS[corner])])
                    log_density += get_corner_weight(corner, u, v, w) * node_log_densities[node]
                if not log_density > MIN_LOG_DENSITY:
                    continue
                log_density = min(log_density, MAX_LOG_DENSITY)
                optical_depth += math.exp(log_density) * STEP_SIZE
                if count == 0:
                    first_steps[ray] = step - 1
                count += 1
                if row < stop_row:
                    positions[row, 0], positions[row, 1], positions[row, 2] = x, y, z
                    distances[row] = distance
                    log_densities[row] = log_density
                    for corner in range(8):
                        nodes[row, corner] = bricks[brick, uint32(slot + CORNER_SLOT_OFFSETS[corner])]
                    row += 1
            segment_start += length
        spans[ray, 1] = row
        counts[ray] = count
