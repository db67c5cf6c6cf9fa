"""Training the `tiled` recipe.

On CUDA, a step has fixed shapes and never synchronizes, and is replayed as a graph. Every few steps, the host
reads the accumulated statistics, and resizes the batch if they call for it.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from mfn3d.backend.devices import has_cuda_kernels
from mfn3d.backend.graphs import GraphRunner
from mfn3d.ops.compositing import DISTORTION, PRIOR_ERROR, PROXIMITY
from mfn3d.radiance.rays import RaySampler
from mfn3d.radiance.tiled import schedule
from mfn3d.radiance.tiled.grid_refinement import prune_and_upsample_grid
from mfn3d.radiance.tiled.model import TiledRadiance
from mfn3d.radiance.tiled.optimizer import SparseRMSProp

ADAM_BETAS = (0.9, 0.99)
MAX_RAYS_PER_HIT = 4  # bounds the batch of a small object
INITIAL_SAMPLES_PER_RAY = 64  # in the initial fog
CAPACITY_FACTOR = 2  # the rows allocated for samples, relative to the expected count
GRAPH_SYNC_INTERVAL = (
    16  # steps. It also keeps the host, whose clock drives the schedule, close to the device
)
GRAPH_RESIZE_RATIO = 1.25  # a graph is captured again when its sizes are wrong by this factor

# With a time budget, the schedule ends once both are reached. The grid is limited by the pixel count, so
# further epochs would repeat the same data at the same capacity.
CONVERGED_EPOCH_COUNT, MIN_CONVERGED_STEP_COUNT = 40, 3000


class Stage(NamedTuple):
    """A refinement of the grid."""

    schedule_fraction: float
    resolution_fraction: float  # of the final resolution; 0 only prunes
    margin: float  # in cells, kept around the visible ones so that the surface can still move


STAGES = (
    Stage(0.04, 0.25, 0.7),
    Stage(0.1, 0.4, 0.7),
    Stage(0.2, 0.6, 0.7),
    Stage(0.34, 0.8, 0.7),
    Stage(0.5, 1.0, 0.0),
    Stage(0.7, 0.0, 0.0),
)
MIN_SAMPLES_PER_NODE = 10  # before a refinement, so that no cell is pruned merely for lack of rays
MIN_VISIBLE_WEIGHT = 0.04  # a cell is kept if one of its samples had this weight

# The final resolution is the highest that these and the device's limits allow.
MIN_CELL_SIZE_PIXELS = 1.15  # the position filter represents the detail within a cell
MIN_HITS_PER_CELL = 30  # over the whole budget; a grid with fewer stays noisy
MIN_PIXELS_PER_CELL = 6  # of the whole capture; a grid with fewer overfits


class TiledTrainer:
    """Trains `model` from `start_fraction` of the schedule."""

    _capacity: int  # rows for the samples of a step
    _random_numbers: Tensor  # [3, cameras, rays per camera]: two image coordinates and the jitter

    def __init__(self, model: TiledRadiance, sampler: RaySampler, start_fraction: float) -> None:
        self.model = model
        self.sampler = sampler
        device = model.view_gain.device
        self._start_fraction = start_fraction
        self._limits = schedule.choose_limits(device)
        self._stages = [stage for stage in STAGES if stage.schedule_fraction > start_fraction]
        self._graph_runner = GraphRunner(device) if has_cuda_kernels(device) else None
        self._hyperparameters = torch.zeros(len(schedule.Schedule._fields), device=device)
        self._statistics = torch.zeros(4, device=device)  # the sums of errors, valid rays, hits and samples
        self._adam = torch.optim.Adam(
            [parameter for parameter in model.parameters() if parameter.requires_grad],
            lr=self._hyperparameters[schedule.Schedule._fields.index("network_lr")],
            betas=ADAM_BETAS,
            fused=True,
            capturable=self._graph_runner is not None,
        )
        self._step_count = self._unread_step_count = self._total_ray_count = self._total_hit_count = 0
        self._mean_squared_error = math.nan
        self._rays_per_hit, self._samples_per_ray = 1.0, float(INITIAL_SAMPLES_PER_RAY)
        self._start_stage()

    @property
    def convergence_fraction(self) -> float:
        """The training so far, relative to the amount at which a fit counts as converged."""
        epoch_count = self._total_ray_count / self.sampler.pixel_count
        return min(epoch_count / CONVERGED_EPOCH_COUNT, self._step_count / MIN_CONVERGED_STEP_COUNT)

    def step(self, schedule_fraction: float) -> float:
        """Take one step at `schedule_fraction`. Returns the mean squared error that was last read."""
        is_stage_due = self._stages and schedule_fraction >= self._stages[0].schedule_fraction
        if is_stage_due and self._stage_sample_count > MIN_SAMPLES_PER_NODE * len(self.model.nodes.features):
            self._refine_grid(self._stages.pop(0), schedule_fraction)
        is_resized = self._unread_step_count == 0 and self._resize_batch(schedule_fraction)
        hyperparameters = schedule.compute_schedule(
            schedule_fraction, self.sampler.transform.kind == "object"
        )
        self._hyperparameters.copy_(torch.tensor(hyperparameters), non_blocking=True)
        self.sampler.fill_uniform(self._random_numbers)
        if self._graph_runner:
            self._graph_runner.run(self._run_step)
        else:
            self._run_step()
        self._step_count += 1
        self._unread_step_count += 1
        self._total_ray_count += self._random_numbers[0].numel()
        if not self._graph_runner or is_resized or self._unread_step_count == GRAPH_SYNC_INTERVAL:
            self._read_statistics()
        return self._mean_squared_error

    def _run_step(self) -> None:
        """The device's part of a step. Its only varying inputs are the random numbers and hyperparameters."""
        hyperparameters = schedule.Schedule(*self._hyperparameters.unbind())  # type: ignore[arg-type]
        transform = self.sampler.transform
        scene_depth = float(transform.size[2]) if transform.kind == "forward-facing" else 1.0
        self.model.view_gain.copy_(torch.as_tensor(hyperparameters.view_gain))
        batch = self.sampler.create_batch(self._random_numbers[:2])
        samples = self.model.march(batch.rays, self._random_numbers[2].flatten(), self._capacity)
        trace = self.model.trace(
            samples, batch.rays.directions, batch.depth_priors, schedule.NEAR_RANGE * scene_depth
        )

        # A ray without samples has no gradient, so its error counts only in the statistics.
        sample_counts = trace.samples.counts
        is_hit = sample_counts > 0
        target_colors = batch.colors[trace.ray_indices] * is_hit[:, None]
        errors = (trace.colors - target_colors).square().sum(0)
        color_error, hit_count = errors[:3].sum(), is_hit.sum()
        sums = trace.integrals.scalars.sum(0)
        length_losses = (
            hyperparameters.distortion_weight * sums[DISTORTION]
            + hyperparameters.prior_weight * sums[PRIOR_ERROR]
        )
        mean_error = color_error.detach() / hit_count.clamp(min=1)
        loss = (
            color_error
            + hyperparameters.alpha_weight * errors[3]
            + length_losses / (scene_depth * self.model.nodes.grid.resolution)
            + hyperparameters.proximity_weight * mean_error * sums[PROXIMITY]
        )
        loss.backward()
        self._node_optimizer.step(trace, self._hyperparameters[:2])
        self._adam.step()
        self._adam.zero_grad()

        miss_error = (batch.colors[:, :3].square().sum(1) * (samples.counts == 0)).sum()
        statistics = color_error.detach() + miss_error, batch.is_valid.sum(), hit_count, sample_counts.sum()
        self._statistics += torch.stack(statistics)

    def _read_statistics(self) -> None:
        """Wait for the device, and update the estimates from the steps since the last call."""
        squared_error, valid_count, hit_count, sample_count = self._statistics.tolist()
        ray_count = self._unread_step_count * self._random_numbers[0].numel()
        self._statistics.zero_()
        self._unread_step_count = 0
        self._mean_squared_error = squared_error / (3 * max(valid_count, 1))
        self._rays_per_hit = (ray_count + 1) / (hit_count + 1)
        self._samples_per_ray = (sample_count + 1) / ray_count
        self._total_hit_count += round(hit_count)
        self._stage_sample_count += round(sample_count)

    def _resize_batch(self, schedule_fraction: float) -> bool:
        """Set the ray count and the sample capacity from the estimates. Returns whether they were set."""
        hit_count = schedule.compute_hit_count(schedule_fraction, self._limits)
        ray_count = min(hit_count * self._rays_per_hit, MAX_RAYS_PER_HIT * self._limits.hit_count)
        rays_per_camera = self.sampler.count_rays_per_camera(ray_count)
        capacity = math.ceil(
            CAPACITY_FACTOR * self._samples_per_ray * rays_per_camera * self.sampler.camera_count
        )
        if self._graph_runner:
            if self._capacity:
                ratios = rays_per_camera / self._random_numbers.shape[2], capacity / self._capacity
                if all(1 / GRAPH_RESIZE_RATIO < ratio < GRAPH_RESIZE_RATIO for ratio in ratios):
                    return False
            self._graph_runner.reset()
        self._capacity = capacity
        self._random_numbers = self._statistics.new_empty(3, self.sampler.camera_count, rays_per_camera)
        return True

    def _start_stage(self) -> None:
        self._node_optimizer = SparseRMSProp(self.model.nodes, schedule.SMOOTHING)
        self._stage_sample_count = 0
        self._capacity = 0  # makes the next step resize the batch, and discard the previous grid's graph

    def _refine_grid(self, stage: Stage, schedule_fraction: float) -> None:
        if self._unread_step_count:
            self._read_statistics()
        grid = self.model.nodes.grid
        is_visible = self._node_optimizer.gradients.max_weights > MIN_VISIBLE_WEIGHT
        cells = grid.coordinates[is_visible].cpu().numpy()
        if not len(cells):
            return
        predicted_hit_count = self._total_hit_count / (schedule_fraction - self._start_fraction)
        max_cell_count = min(
            predicted_hit_count / MIN_HITS_PER_CELL,
            self.sampler.pixel_count / MIN_PIXELS_PER_CELL,
            self._limits.cell_count,
        )
        final_resolution = min(
            grid.resolution * math.sqrt(max_cell_count / len(cells)),  # a surface's cells grow quadratically
            1 / (MIN_CELL_SIZE_PIXELS * self.sampler.transform.pixel_size),
            self._limits.resolution,
        )
        resolution = min(
            max(stage.resolution_fraction * final_resolution, grid.resolution), 2 * grid.resolution
        )
        del self._node_optimizer  # frees its memory for the new grid
        self.model.nodes = prune_and_upsample_grid(self.model.nodes, cells, round(resolution), stage.margin)
        self._start_stage()
