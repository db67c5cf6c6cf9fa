"""Linear maps between a tile's coefficients and the function that they represent."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from mfn3d.networks.multiplicative import MultiplicativeFilterNetwork
from mfn3d.ops.tile_evaluation import compute_windows
from mfn3d.sdf.tiled.basis import create_quadrature
from mfn3d.spatial.lattice import CORNERS

QUADRATURE_SIDE_COUNT = 5  # enough to separate the features, which are roughly cubic
DIFFERENCE_STEP = 0.01  # in cells, for second derivatives


class CoefficientSpace:
    """The coefficients a [..., K] of one basis network. The maps are computed once, in float64 on the CPU."""

    # aᵀ moments[i] a is the mean square of a tile's value, of its gradient, of its Hessian, and of its
    # Hessian's deviation from its mean. They depend only on the function, so a prior on them suits any basis.
    moments: Tensor  # [4, K, K]
    constant: Tensor  # [K], the coefficients of the function 1
    to_plane: Tensor  # [K, K]: a + a @ to_plane is the linear function closest to a

    def __init__(self, basis_network: MultiplicativeFilterNetwork) -> None:
        like = basis_network.output.weight
        is_cpu_double = (
            like.is_cpu and like.dtype == torch.float64
        )  # in training, where a copy would detach it
        network = basis_network if is_cpu_double else copy.deepcopy(basis_network).cpu().double()
        points, root_weights = create_quadrature(QUADRATURE_SIDE_COUNT)
        features, gradients = network.hidden_and_gradient(points)
        weighted_features = features * root_weights
        projection = torch.linalg.pinv(weighted_features) * root_weights.T  # [K, Q], values to coefficients

        # A child of parity p lies at p / 2 − c from its parent at corner c, and is half its size.
        corners = torch.from_numpy(CORNERS)
        parent_offsets = points / 2 + (corners[:, None] / 2 - corners)[:, :, None]
        parent_windows = compute_windows(parent_offsets * corners[:, None, None], 1)[..., :1]
        prolongation = 2 * projection @ (parent_windows * network.hidden(parent_offsets))

        steps = DIFFERENCE_STEP * torch.eye(3, device=points.device)[:, None]
        ahead, behind = (network.hidden_and_gradient(points + step)[1] for step in (steps, -steps))
        hessians = (ahead - behind) / (2 * DIFFERENCE_STEP)
        hessians = torch.cat(list(hessians), 1)
        mean_hessian = (hessians * root_weights[..., None] ** 2).sum(0)
        derivatives = features[:, None], gradients, hessians, hessians - mean_hessian
        moment_rows = [(derivative * root_weights[..., None]).flatten(0, 1) for derivative in derivatives]
        moments = torch.stack([rows.T @ rows for rows in moment_rows])

        linear_basis = pad(points, (1, 0), value=1.0)
        linear_parts = linear_basis @ torch.linalg.pinv(linear_basis * root_weights) @ weighted_features

        self._points = points.to(like)
        self._projection = projection.T.to(like)
        self._prolongation = prolongation.mT.to(like)
        self.moments = moments.to(like)
        self.to_plane = (projection @ (linear_parts - features)).T.to(like)
        self.constant = self._projection.sum(0)

    def combine_moments(self, weights: Tensor) -> Tensor:
        """The quadratic forms [..., K, K] that sum the `moments` with `weights` [..., 4]."""
        return torch.tensordot(weights, self.moments, 1)

    def project(self, function: Callable[[Tensor], Tensor], level: int, nodes: Tensor) -> Tensor:
        """The coefficients [n, K] at `nodes` [n, 3] that best approximate a function on the unit cube."""
        return function((nodes[:, None] + self._points) / 2**level) @ self._projection * 2**level

    def prolong(self, parent_coefficients: Tensor, parent_indices: Tensor, nodes: Tensor) -> Tensor:
        """The coefficients [n, K] at `nodes` [n, 3] that reproduce the next coarser level.

        `parent_indices` [n, 8] are the corners of the coarser cell of each node. Depending on the parity of
        its coordinates, a node lies on the first corner, or between two, four or all eight.
        """
        parities = (nodes[:, 0] & 1) | (nodes[:, 1] & 1) << 1 | (nodes[:, 2] & 1) << 2
        coefficients = parent_coefficients.new_empty(len(nodes), parent_coefficients.shape[1])
        for parity in range(8):
            child_indices = (parities == parity).nonzero()[:, 0]
            corners = [corner for corner in range(8) if corner & parity == corner]
            prolongation = self._prolongation[parity, corners].flatten(0, 1)
            indices = parent_indices.index_select(0, child_indices)[:, corners].flatten()
            parents = parent_coefficients.index_select(0, indices).view(-1, len(prolongation))
            coefficients.index_copy_(0, child_indices, parents @ prolongation)
        return coefficients
