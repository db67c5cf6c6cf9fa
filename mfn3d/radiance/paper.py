"""The `paper` recipe: one global network maps position alone to color and density."""

import warnings
from typing import cast

import torch
from torch import Tensor, nn

from mfn3d.networks.baselines import new_network
from mfn3d.networks.names import NetworkName
from mfn3d.radiance.rays import RaySampler
from mfn3d.radiance.scene_transform import RayPolylines
from mfn3d.radiance.settings import PaperNerfSettings

SAMPLES_PER_RAY = 128  # as published
INITIAL_DENSITY = 0.5  # the ReLU passes no gradient to a field that starts empty
FINAL_LR_FRACTION = 0.1  # of the initial learning rate, as in NeRF
CPU_BATCH_SIZE = 32  # rays, few enough that their activations stay in cache
GPU_BATCH_SIZE = 1024


class PaperRadiance(nn.Module):
    recipe = "paper"

    def __init__(self, filter: NetworkName, settings: PaperNerfSettings) -> None:
        super().__init__()
        self.filter = filter
        self.settings = settings = settings.suited_to(filter)
        seed = torch.initial_seed()  # as the caller set it
        self.network = new_network(
            filter, 3, 4, settings.width, settings.depth, settings.input_scale, seed=seed
        )
        nn.init.constant_(self.network.output.bias[3:], INITIAL_DENSITY)

    @property
    def batch_size(self) -> int:
        """The number of rays to render at once."""
        return CPU_BATCH_SIZE if self.network.output.bias.is_cpu else GPU_BATCH_SIZE

    def forward(self, rays: RayPolylines, jitter: Tensor | float = 0.5) -> Tensor:
        """Premultiplied RGBA [N, 4]. `jitter` [N, SAMPLES_PER_RAY] offsets each sample within its stratum."""
        _, weights, colors = self._evaluate_samples(rays, jitter)
        return torch.cat([(weights[..., None] * colors).sum(1), weights.sum(1, keepdim=True)], dim=1)

    def compute_median_distances(self, rays: RayPolylines, jitter: float) -> Tensor:
        """The distance [N] along each ray at which it reaches half of its final opacity."""
        distances, weights, _ = self._evaluate_samples(rays, jitter)
        opacities = weights.cumsum(1)
        median_indices = (opacities < opacities[:, -1:] / 2).sum(1, keepdim=True)
        return distances.gather(1, median_indices)[:, 0]

    def _evaluate_samples(self, rays: RayPolylines, jitter: Tensor | float) -> tuple[Tensor, Tensor, Tensor]:
        """The distances [N, S], compositing weights [N, S] and colors [N, S, 3] of stratified samples."""
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):  # of nerfacc's docstrings
            from nerfacc import render_weight_from_density

        stratum_length = rays.compute_arc_lengths()[:, -1:] / SAMPLES_PER_RAY
        distances = stratum_length * (torch.arange(SAMPLES_PER_RAY, device=stratum_length.device) + jitter)
        ends = torch.cat([distances[:, 1:], SAMPLES_PER_RAY * stratum_length], dim=1)
        outputs = self.network(2 * rays.interpolate(distances) - 1)
        weights, _, _ = render_weight_from_density(2 * distances, 2 * ends, outputs[..., 3].relu())
        return distances, weights, outputs[..., :3].sigmoid()


class PaperTrainer:
    """Adam on the mean squared error of the colors over black."""

    convergence_fraction = 0.0  # this recipe always has a step count

    def __init__(self, model: PaperRadiance, sampler: RaySampler) -> None:
        self.model = model
        self.sampler = sampler
        self._initial_lr = cast(float, model.settings.lr)
        self._adam = torch.optim.Adam(model.parameters(), self._initial_lr, fused=True)

    def step(self, schedule_fraction: float) -> float:
        """Take one step at `schedule_fraction`, and return the mean squared error of its rays."""
        rays, target_colors = self.sampler.sample_valid_rays(self.model.settings.rays)
        error = target_colors.new_zeros(())
        for start in range(0, len(rays), self.model.batch_size):
            batch = slice(start, start + self.model.batch_size)
            jitter = self.sampler.draw_uniform(len(target_colors[batch]), SAMPLES_PER_RAY)
            residuals = self.model(rays[batch], jitter) - target_colors[batch]
            loss = residuals[:, :3].square().sum() / (3 * len(rays))
            loss.backward()
            error += loss.detach()
        self._adam.param_groups[0]["lr"] = self._initial_lr * FINAL_LR_FRACTION**schedule_fraction
        self._adam.step()
        self._adam.zero_grad()
        return float(error)
