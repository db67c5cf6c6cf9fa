"""The basis network: the small multiplicative network whose last hidden layer all tiles share."""

import json
from pathlib import Path

import torch
from torch import Tensor

from mfn3d.networks.multiplicative import NETWORKS, MultiplicativeFilterNetwork

WEIGHTS_FILE = Path(__file__).with_name("basis_weights.json")  # see scripts/train_basis.py
FEATURE_COUNT = 16  # one SIMD vector; 20 or 32 features are no more accurate


def create_basis_network(filter: str) -> MultiplicativeFilterNetwork:
    """An untrained basis network. Its own output layer is unused, since each tile has one."""
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        return NETWORKS[filter](3, 1, width=FEATURE_COUNT, depth=2, input_scale=1.0).float()


def load_basis_network(filter: str, path: Path = WEIGHTS_FILE) -> MultiplicativeFilterNetwork:
    """A basis network trained to span the distance fields of small surface patches, on [−1, 1]³."""
    weights = json.loads(path.read_text(encoding="utf-8"))[filter]
    network = create_basis_network(filter)
    network.load_state_dict({name: torch.tensor(values, device="cpu") for name, values in weights.items()})
    return network.requires_grad_(False)


def create_quadrature(side_count: int) -> tuple[Tensor, Tensor]:
    """Grid points float64 [Q, 3] in a tile, and the square roots [Q, 1] of their window weights."""
    centers = (torch.arange(side_count, dtype=torch.float64, device="cpu") + 0.5) * 2 / side_count - 1
    points = torch.cartesian_prod(centers, centers, centers)
    weights = (1 - points.abs()).prod(1, keepdim=True)
    return points, (weights / weights.sum()).sqrt()
