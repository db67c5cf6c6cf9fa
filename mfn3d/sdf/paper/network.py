"""The paper's global network, as a field on the unit cube."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mfn3d.meshing.clipping import cap_field
from mfn3d.networks.baselines import Network
from mfn3d.networks.names import NetworkName

BATCH_POINT_COUNT = 8192  # keeps a layer in the processor's cache


class Architecture(NamedTuple):
    filter: NetworkName
    width: int
    depth: int


class GlobalSdfNetwork(nn.Module):
    """A network whose domain [−1, 1]³ is the cube that extends `half_size` to each side of `center`."""

    center: Tensor
    half_size: Tensor

    def __init__(
        self, network: Network, architecture: Architecture, center: np.ndarray, half_size: float
    ) -> None:
        super().__init__()
        self.network, self.architecture = network.requires_grad_(False), architecture
        self.register_buffer("center", network.output.weight.new_tensor(center))
        self.register_buffer("half_size", network.output.weight.new_tensor(half_size))

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """f [N] and ∇f [N, 3] at `points` [N, 3]. It is positive outside the network's domain."""
        domain = torch.stack([self.center - self.half_size, self.center + self.half_size]).cpu().numpy()
        return cap_field(self._evaluate_clamped, domain)(points)

    def _evaluate_clamped(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = ((torch.from_numpy(points).to(self.center) - self.center) / self.half_size).clamp(-1, 1)
        results = [self.network.value_and_gradient(batch) for batch in x.split(BATCH_POINT_COUNT)]
        values, gradients = (torch.cat(batches)[:, 0] for batches in zip(*results, strict=True))
        return (values * self.half_size).cpu().numpy(), gradients.cpu().numpy()
