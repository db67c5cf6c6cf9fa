"""The training loop that the tasks share. A task is a sampler and a loss."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from mfn3d.core.errors import InputError
from mfn3d.core.progress import Progress, ignore_progress

type Schedule = Callable[[int, int], float]
"""Maps a step index and the step count to a fraction of the peak learning rate."""

WARMUP_FRACTION = 0.02  # of the steps: enough for Adam's second-moment estimates to converge
CHECK_INTERVAL_STEPS = 10  # between divergence checks, each of which synchronizes with the device
ADAM_BETAS = (0.9, 0.999)  # PyTorch's defaults
TRAINING_STAGE = "Training"


def constant_schedule(step: int, steps: int) -> float:
    """The paper's schedule."""
    return 1.0


def warmup_linear_decay_schedule(step: int, steps: int) -> float:
    """A short warmup, then a linear decay to zero, since the noise in the loss scales with the rate."""
    return min((step + 1) / (WARMUP_FRACTION * steps), 1 - step / steps)


@torch.inference_mode(False)  # this also enables gradients, which the caller may have disabled
def train_network[Chunk](
    network: nn.Module,
    sample: Callable[[float], Iterable[Chunk]],
    loss: Callable[[Chunk], Tensor],
    *,
    steps: int,
    lr: float,
    schedule: Schedule = constant_schedule,
    betas: tuple[float, float] = ADAM_BETAS,
    max_gradient_norm: float | None = None,
    progress: Progress = ignore_progress,
) -> list[float]:
    """Train a network in place with Adam, and return the loss before each step.

    `sample` maps the completed fraction of the run to the chunks of one step's batch, and the step's loss is
    the sum of `loss` over them. Gradients accumulate, so only one chunk's graph is in memory at a time.
    """
    optimizer = torch.optim.Adam(network.parameters(), lr, betas, fused=True)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: schedule(step, steps))
    losses = next(network.parameters()).new_zeros(steps)
    for step in range(steps):
        if step % CHECK_INTERVAL_STEPS == 0:
            _check_finite(losses[step - 1], lr)
            progress(TRAINING_STAGE, step / steps)
        for chunk in sample(step / steps):
            chunk_loss = loss(chunk)
            chunk_loss.backward()
            losses[step] += chunk_loss.detach()
        if max_gradient_norm:
            nn.utils.clip_grad_norm_(network.parameters(), max_gradient_norm)
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
    _check_finite(nn.utils.parameters_to_vector(network.parameters()), lr)
    progress(TRAINING_STAGE, 1.0)
    return losses.tolist()


def _check_finite(values: Tensor, lr: float) -> None:
    if not values.isfinite().all():
        raise InputError(f"Training diverged at --lr {lr:g}. Try a tenth of that.")
