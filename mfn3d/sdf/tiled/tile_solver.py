"""Fits each tile as closely as its samples justify, given their noise.

A tile's coefficients are solved under four Gaussian priors, and the solutions are averaged by their evidence.
Three priors of increasing width are centered on the parents' prediction. The fourth is centered on the
closest plane, which makes noisy walls flat. All widths are multiples of the tile's scale, a fraction of its
parents' updates, so detail is expected where the coarser level found some.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from mfn3d.networks.multiplicative import MultiplicativeFilterNetwork
from mfn3d.ops.tile_equations import NormalEquations, Observations, Tiles, build_normal_equations
from mfn3d.ops.tile_solve import solve_tiles
from mfn3d.sdf.tiled.coefficient_space import CoefficientSpace

MIN_SCALE, MAX_SCALE = 0.003, 0.25  # in cells
ENERGY_WEIGHTS = (4.0, 1.0, 1.0, 0.0)  # of `CoefficientSpace.moments`, in the squared size of an update
SCALE_DECAY = 0.4  # a child's scale over its parents' update; more fits noise, and less loses detail
PRIOR_WIDTHS = (1.0, 8.0, 64.0, 0.7)  # in scales; the last is of the plane's motion
PRIOR_LOG_ODDS = (0.0, -4.5, -9.0, 0.0)  # noise alone selects a wider prior about once in a hundred
PLANE_STIFFNESS = 490.0  # the precision of the plane's curvature, over that of its motion
# A tile that cannot fit its samples (a crease, or both sides of a thin part) would oscillate away from them
# and add spurious surface. It is damped in proportion to its excess loss, as in Levenberg–Marquardt.
EXPECTED_LOSS_PER_SAMPLE = 1.3  # 1 from noise, and a margin for the error of its estimate
DAMPING_WEIGHTS = (3.12, 0.03, 0.03, 0.0)  # of `CoefficientSpace.moments`
# A tile is reinitialized if its mean residual exceeds both of these, which damped updates cannot correct.
MAX_OFFSET_CELLS, MAX_OFFSET_DEVIATIONS = 0.5, 5.0
# The size of an update is the sum over the tile's samples of its squared effect, in variances.
MIN_STORED_UPDATE = 0.2
MIN_REFINED_UPDATE, MIN_REFINED_LOSS_PER_SAMPLE = 3.0, 3.0  # a tile below both needs no children


class TilePriors(NamedTuple):
    """The trainable parameters of `BayesianTileSolver`. M counts `CoefficientSpace.moments`."""

    precision_weights: Tensor  # [4, M]: three priors about the parents' prediction, then one about a plane
    odds: Tensor  # [4], of those priors
    plane_stiffness: Tensor  # the plane prior's extra precision on everything but a linear function
    evidence_exponent: Tensor  # the reciprocal temperature of the choice between those priors
    child_variance_weights: Tensor  # [M]: from a tile's update to its children's squared scale
    scale_floor: Tensor  # in cells, added in quadrature to that scale
    scale_exponent: Tensor  # applied to the result, relative to the largest scale


def create_default_priors(energy_weights: Sequence[float] = ENERGY_WEIGHTS) -> TilePriors:
    """Priors that are all multiples of one quadratic form, on the CPU."""
    create_tensor = partial(torch.tensor, device="cpu")
    return TilePriors(
        precision_weights=create_tensor(energy_weights) / create_tensor(PRIOR_WIDTHS)[:, None] ** 2,
        odds=create_tensor(PRIOR_LOG_ODDS).exp(),
        plane_stiffness=create_tensor(PLANE_STIFFNESS),
        evidence_exponent=create_tensor(1.0),
        child_variance_weights=create_tensor(energy_weights) * SCALE_DECAY**2,
        scale_floor=create_tensor(MIN_SCALE),
        scale_exponent=create_tensor(1.0),
    )


class TileSolution(NamedTuple):
    coefficients: Tensor  # [n, K]
    is_updated: Tensor  # bool [n]; the other tiles equal their parents' prediction, and are not stored
    child_variances: Tensor  # [n], the squared scale for each tile's children
    needs_refinement: Tensor  # bool [n]
    needs_reinitialization: Tensor  # bool [n]


class BayesianTileSolver:
    """Fits batches of tiles that share a basis network."""

    def __init__(self, basis_network: MultiplicativeFilterNetwork, priors: TilePriors | None = None) -> None:
        self.basis_network, self.space = basis_network, CoefficientSpace(basis_network)
        space = self.space
        priors = priors or create_default_priors()
        self._priors = priors = TilePriors(*(value.to(space.moments) for value in priors))
        precisions = space.combine_moments(priors.precision_weights)
        curvature_energy = space.to_plane @ precisions[-1] @ space.to_plane.T
        self._precisions = precisions[:-1]
        self._plane_precision = precisions[-1] + priors.plane_stiffness * curvature_energy
        self._damping = space.combine_moments(space.moments.new_tensor(DAMPING_WEIGHTS))
        self._child_variance_form = space.combine_moments(priors.child_variance_weights)

    def fit(self, tiles: Tiles, observations: Observations, variances: Tensor) -> TileSolution:
        """Fit n tiles. `variances` [n] is the mean of each tile's parents' `child_variances`."""
        equations = build_normal_equations(self.basis_network, tiles, observations)
        return self.solve(equations, tiles.coefficients, variances)

    def solve(self, equations: NormalEquations, coefficients: Tensor, variances: Tensor) -> TileSolution:
        """`fit`, given the `equations` for an update to `coefficients` [n, K]. It is differentiable."""
        gram, right_hand_side, loss, sample_count = equations
        excess_loss = (loss - EXPECTED_LOSS_PER_SAMPLE * sample_count).clamp(min=0)

        # Measuring updates in scales gives every tile the same priors.
        scales = self._compute_scales(variances)[:, None]
        gram = gram.addcmul(excess_loss[:, None, None], self._damping).mul_(scales[..., None] ** 2)
        plane_update = coefficients @ self.space.to_plane / scales
        update, plane_probability = self._average_posteriors(gram, right_hand_side * scales, plane_update)
        update_size = (update * _multiply(gram, update)).sum(1)
        update = update * scales

        is_updated = update_size > MIN_STORED_UPDATE
        update_energy = (update @ self._child_variance_form * update).sum(1)
        return TileSolution(
            coefficients=coefficients + update * is_updated[:, None],
            is_updated=is_updated,
            child_variances=update_energy * (1 - plane_probability) ** 2,
            needs_refinement=(update_size > MIN_REFINED_UPDATE)
            | (loss > MIN_REFINED_LOSS_PER_SAMPLE * sample_count),
            needs_reinitialization=self._has_large_offset(equations),
        )

    def _compute_scales(self, variances: Tensor) -> Tensor:
        """The unit [n] of each tile's prior widths, in cells."""
        relative_scales = (variances + self._priors.scale_floor**2).sqrt() / MAX_SCALE
        return MAX_SCALE * relative_scales.clamp(max=1) ** self._priors.scale_exponent

    def _average_posteriors(
        self, gram: Tensor, right_hand_side: Tensor, plane_update: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The evidence-weighted update [n, K], and the posterior probability [n] of the plane prior."""
        updates, log_evidence = solve_tiles(gram, right_hand_side, self._precisions)
        plane_residual = right_hand_side - _multiply(gram, plane_update)
        plane_motion, plane_log_evidence = solve_tiles(gram, plane_residual, self._plane_precision[None])
        plane_loss_reduction = (plane_update * (right_hand_side + plane_residual)).sum(1, keepdim=True)
        updates = torch.cat([updates, plane_motion + plane_update[:, None]], 1)
        log_evidence = torch.cat([log_evidence, plane_log_evidence + plane_loss_reduction / 2], 1)
        # A factorization that fails from rounding gives NaN, and gets zero probability.
        log_evidence = log_evidence.nan_to_num(-1e30) * self._priors.evidence_exponent
        probabilities = (log_evidence + self._priors.odds.log()).softmax(1)
        return (probabilities[..., None] * updates.nan_to_num(0)).sum(1), probabilities[:, -1]

    def _has_large_offset(self, equations: NormalEquations) -> Tensor:
        """A mask [n] of the tiles whose best constant update is too large for a damped solve."""
        constant = self.space.constant
        precision = equations.gram.flatten(1) @ torch.outer(constant, constant).flatten()
        weighted_offset = (equations.right_hand_side @ constant).abs()
        limit = torch.maximum(MAX_OFFSET_CELLS * precision, MAX_OFFSET_DEVIATIONS * precision.sqrt())
        return weighted_offset > limit


def _multiply(matrices: Tensor, vectors: Tensor) -> Tensor:
    """Matrices [n, K, K] times vectors [n, K]."""
    return (matrices @ vectors[..., None])[..., 0]
