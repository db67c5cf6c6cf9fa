"""A local multiplicative network: one basis network, and an output layer for each node of a sparse lattice.

Node c of level l, whose cells are h = 2⁻ˡ wide, carries the tile T_c(x) = h · a_c · z((x − c) / h), where z
is the basis network's last hidden layer and a_c the tile's coefficients. Windows w_c blend the tiles, and
coarser levels contribute only where a level lacks nodes:

    f_l = Σ_c w_c T_c + (1 − Σ_c w_c) f_{l−1}

So the cost of an evaluation near the surface does not depend on the number of levels.
"""

import warnings
from copy import deepcopy
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from mfn3d.core.memory_map import Columns
from mfn3d.networks.multiplicative import MultiplicativeFilterNetwork
from mfn3d.ops.tile_evaluation import evaluate_tiles
from mfn3d.spatial.lattice import Lattice, to_fixed_point


class TiledNetwork(nn.Module):
    """A field on the unit cube, from `coefficients` [M, K] at `nodes` [M, 3] of `levels` [M].

    Where no level has a node, its value is `background`.
    """

    coefficients: Tensor

    def __init__(
        self,
        basis_network: MultiplicativeFilterNetwork,
        levels: np.ndarray,
        nodes: np.ndarray,
        coefficients: Tensor,
        background: float,
    ) -> None:
        super().__init__()
        self.basis_network, self.background = basis_network, background
        self.levels, self.nodes = levels, nodes
        self.register_buffer("coefficients", coefficients)
        self.to(coefficients.device)
        self._lattices: dict[torch.device, Lattice] = {}

    @classmethod
    def from_columns(
        cls, basis_network: MultiplicativeFilterNetwork, columns: Columns, background: float
    ) -> Self:
        """A network on the CPU that shares the arrays of `to_columns`, and copies the basis network."""
        with warnings.catch_warnings(action="ignore"):  # torch warns that memory maps are read-only
            coefficients = torch.from_numpy(columns["coefficients"])
        return cls(deepcopy(basis_network), columns["levels"], columns["nodes"], coefficients, background)

    def to_columns(self) -> Columns:
        return {"levels": self.levels, "nodes": self.nodes, "coefficients": self.coefficients.cpu().numpy()}

    @cached_property
    def level_range(self) -> range:
        """From the finest level to the coarsest."""
        return range(int(self.levels.max()), int(self.levels.min()) - 1, -1)

    @property
    def lattice(self) -> Lattice:
        """The index of the nodes. It is built on first use, which a memory-mapped network never makes."""
        device = self.coefficients.device
        if device not in self._lattices:
            self._lattices = {device: Lattice(self.levels, self.nodes).to(device)}
        return self._lattices[device]

    def get_node_positions(self, indices: slice | np.ndarray) -> np.ndarray:
        """The centers [R, 3] of the tiles at `indices`, in the unit cube."""
        return np.ldexp(self.nodes[indices], -self.levels[indices, None].astype(np.int32))

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """f [N] and ∇f [N, 3] at `points` [N, 3], as arrays."""
        values, gradients = self(torch.from_numpy(to_fixed_point(points)).to(self.coefficients.device))
        return values.cpu().numpy(), gradients.cpu().numpy()

    def forward(self, coordinates: Tensor) -> tuple[Tensor, Tensor]:
        """f [N] and ∇f [N, 3] at fixed-point `coordinates` int32 [N, 3]."""
        return evaluate_tiles(
            self.basis_network,
            self.lattice,
            self.level_range,
            self.coefficients,
            self.background,
            coordinates,
        )
