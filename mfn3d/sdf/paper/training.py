"""Trains one global network with Adam under the DeepSDF/SIREN loss."""

from collections.abc import Callable, Iterator
from typing import cast

import numpy as np
import torch
from torch import Tensor

from mfn3d.core.progress import Progress, ignore_progress
from mfn3d.networks.baselines import Network, new_network
from mfn3d.networks.names import NetworkName
from mfn3d.sdf.loss import sdf_loss
from mfn3d.training.loop import train_network, warmup_linear_decay_schedule
from mfn3d.training.settings import PaperSettings

SURFACE_BATCH_SIZE = 1024  # each step also takes as many uniform points
MAX_GRADIENT_NORM = 1.0  # as in SIREN
STEPS_PER_TRANSFER = 50  # the batches of this many steps are copied to the device together
# Away from the points the loss does not depend on the sign, so the field keeps its initial one. From the
# published initialization, which is near zero, most of the space around a solid can end up negative.
INITIAL_DISTANCE = 0.3


# Leaving inference mode also enables gradients, which the caller may have disabled.
@torch.inference_mode(False)
def train_sdf_network(
    points: np.ndarray,
    normals: np.ndarray,
    *,
    filter: NetworkName = "gabor",
    settings: PaperSettings | None = None,
    seed: int = 0,
    device: torch.device | str = "cpu",
    progress: Progress = ignore_progress,
    on_update: Callable[[Network], None] | None = None,
) -> Network:
    """Fit a network, left on `device`, to `points` [N, 3] in [−1, 1]³ and their outward `normals` [N, 3].

    Random numbers come from the CPU, so a seed gives the same initialization and batches on any device.
    The result is a distance only near the points: the loss allows spurious surfaces further away.
    """
    settings = (settings or PaperSettings()).suited_to(filter)
    rng = np.random.default_rng(seed)
    network_seed = int(rng.integers(2**63))
    network = new_network(filter, 3, 1, settings.width, settings.depth, settings.input_scale, network_seed)
    network.to(device, torch.float32)
    torch.nn.init.constant_(network.output.bias, INITIAL_DISTANCE)

    def iterate_batches() -> Iterator[tuple[Tensor, Tensor]]:
        for first_step in range(0, settings.steps, STEPS_PER_TRANSFER):
            step_count = min(STEPS_PER_TRANSFER, settings.steps - first_step)
            yield from zip(*_sample_batches(points, normals, step_count, rng, device), strict=True)
            if on_update:
                on_update(network)

    def compute_loss(batch: tuple[Tensor, Tensor]) -> Tensor:
        batch_points, batch_normals = batch
        values, gradients = network.value_and_gradient(batch_points)
        return sdf_loss(values[:, 0], gradients[:, 0], batch_normals)

    batches = iterate_batches()
    train_network(
        network,
        lambda _: [next(batches)],
        compute_loss,
        steps=settings.steps,
        lr=cast(float, settings.lr),
        schedule=warmup_linear_decay_schedule,
        max_gradient_norm=MAX_GRADIENT_NORM,
        progress=progress,
    )
    return network


def _sample_batches(
    points: np.ndarray,
    normals: np.ndarray,
    step_count: int,
    rng: np.random.Generator,
    device: torch.device | str,
) -> tuple[Tensor, Tensor]:
    """B surface points and then B uniform ones [step_count, 2B, 3], and the normals [step_count, B, 3]."""
    indices = rng.integers(len(points), size=(step_count, SURFACE_BATCH_SIZE))
    uniform_points = rng.uniform(-1, 1, (step_count, SURFACE_BATCH_SIZE, 3))
    x = np.concatenate([points[indices], uniform_points], axis=1)
    return torch.from_numpy(x).float().to(device), torch.from_numpy(normals[indices]).float().to(device)
