"""Scoring a sensor hypothesis by the visibility and the sampling density that it explains.

Two steps alternate. The signs maximize neighbor agreement plus visibility from the accepted viewpoints, and a
viewpoint is accepted if it sees mostly front faces, which shows that it lies in free space.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mfn3d.pointcloud.density import SurfaceSamples, score_density
from mfn3d.pointcloud.hypotheses import Hypothesis
from mfn3d.pointcloud.signs import SignedGraph, coarsen_graph, compute_violated_weight, solve_signs
from mfn3d.pointcloud.surfels import Surfels
from mfn3d.pointcloud.visibility import ViewRays, cast_view_rays

SAMPLE_COUNT = 800  # surfels that score a hypothesis, which measures a fraction to about 2%
ITERATION_COUNT = 3  # of the alternation; few viewpoints change after the second
FRONT_FRACTION_RAMP = (0.6, 0.9)  # a viewpoint's weight rises from 0 to 1 over this fraction of front faces
MIN_SURROUNDING_FRACTION = 0.55  # of the exterior viewpoints; half of them face a flat sheet
VISIBILITY_WEIGHT = 4.0  # of a surfel's exposure in the sign objective; its neighbor weights sum to about 25

# A surfel's exposure is its mean cosine of incidence over the viewpoints, counting 0 where it is occluded.
EXPOSURE_SCALE = 0.05  # the exposure at which a point is observed with a probability of 63%
MIN_OBSERVATION_PROBABILITY = 0.05  # surfels overlap, and a few viewpoints miss most gaps
OCCLUDED_STATION_PROBABILITY = 0.3  # a single ray is often occluded by the width of a surfel alone

# Samples are correlated, so their mean log likelihoods count as this many independent observations.
VISIBILITY_SCORE_WEIGHT = 4.0
DENSITY_SCORE_WEIGHT = 6.0
SEAM_SCORE_WEIGHT = 3.0  # for a seam of opposed neighbors as long as the square root of the area
SEAM_WEIGHT_PER_SURFEL = 20.0  # the edge weight that a seam cuts, per spacing of its length
MIN_TWO_FACE_FRACTION = 0.05  # of the samples; fewer look layered by chance
MAX_SYMMETRIC_IMBALANCE = 0.4  # between the exposures of two faces, relative to their sum
SOLID_LOG_PRIOR = 1.5  # favors a thin solid over a single sheet, which is visible equally well


class Candidate(NamedTuple):
    """A local optimum of a hypothesis on P samples."""

    hypothesis: Hypothesis
    viewpoint_weights: np.ndarray  # [V], from 0 (rejected) to 1
    signs: np.ndarray  # [P], 0 for a sample with two equally exposed faces
    log_visibility: float  # the mean log probability that a sample's front is observed
    score: float  # the log posterior, without the prior of the side
    is_solid: bool = False  # whether it assumes that sheets visible from both sides have two faces

    @property
    def description(self) -> str:
        if self.hypothesis.is_exterior and self.viewpoint_weights.mean() < MIN_SURROUNDING_FRACTION:
            return "facing sensors on one side"
        return self.hypothesis.description


class _Solution(NamedTuple):
    signs: np.ndarray  # [P]
    agreement_score: float  # the penalty for neighbors whose signs disagree


class HypothesisScorer:
    """Optimizes hypotheses on a sample of the surfels and on a coarsened neighbor graph."""

    def __init__(self, surfels: Surfels, graph: SignedGraph, biases: np.ndarray) -> None:
        self._surfels = surfels
        # Sample by radius: by count a dense patch would dominate, and by area sparse clutter would.
        cumulative = np.cumsum(surfels.radii * surfels.opacities, dtype=np.float64)
        count = min(SAMPLE_COUNT, len(surfels))
        self.indices = np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])
        spacings = surfels.spacings[surfels.neighbors.indices[self.indices]]
        # Spacings are overestimated along a boundary, which a low quantile ignores.
        log_densities = -2 * np.log(np.quantile(spacings, 0.2, axis=1).clip(1e-30))
        self.samples = SurfaceSamples(
            surfels.centers[self.indices], surfels.normals[self.indices], log_densities
        )

        self._graph, labels, signs = coarsen_graph(graph, 2 * count)
        self._labels, self._relative_signs = labels[self.indices], signs[self.indices]
        self._cluster_biases = np.bincount(labels, biases * signs, self._graph.node_count)
        # The weights between clusters grow with their perimeter, which is the square root of their size.
        self._cluster_width = np.sqrt(len(surfels) / count)

    def optimize(self, hypothesis: Hypothesis) -> Iterator[Candidate]:
        """Yield the local optimum from each initial subset of the viewpoints of `hypothesis`."""
        rays = cast_view_rays(self._surfels, self.indices, hypothesis.viewpoints)
        visibility = rays.visibility
        density_score = DENSITY_SCORE_WEIGHT * score_density(self.samples, hypothesis.viewpoints)

        def create_candidate(weights: np.ndarray, solution: _Solution, log_visibility: float) -> Candidate:
            score = hypothesis.log_prior + density_score + solution.agreement_score
            score += VISIBILITY_SCORE_WEIGHT * log_visibility
            return Candidate(hypothesis, weights, solution.signs, log_visibility, score)

        if len(hypothesis.viewpoints) == 1:
            solution = self._solve_signs(visibility[:, 0])
            yield create_candidate(
                np.ones(1), solution, _compute_station_log_visibility(rays, solution.signs)
            )
            return

        initial_weights = [np.ones(len(hypothesis.viewpoints))]
        if hypothesis.is_exterior:  # an open surface divides these viewpoints between its two sides
            correlations = visibility[:, abs(visibility).sum(0).argmax()] @ visibility
            initial_weights += [correlations.clip(0), (-correlations).clip(0)]
        for weights in initial_weights:
            for _ in range(ITERATION_COUNT):
                solution = self._solve_signs(visibility @ weights / max(weights.sum(), 1e-9))
                cosines = visibility * solution.signs[:, None]
                weights = _weight_viewpoints(cosines)
            yield create_candidate(weights, solution, _compute_log_visibility(cosines, weights))

        has_two_faces = self._surfels.may_have_two_faces[self.indices]
        if hypothesis.is_exterior and has_two_faces.mean() > MIN_TWO_FACE_FRACTION:
            solution = self._solve_signs(visibility.mean(1))
            cosines = np.where(has_two_faces[:, None], abs(visibility), visibility * solution.signs[:, None])
            weights = _weight_viewpoints(cosines)
            is_symmetric = abs(visibility.mean(1)) < MAX_SYMMETRIC_IMBALANCE * abs(visibility).mean(1)
            solution = solution._replace(signs=solution.signs * ~(has_two_faces & is_symmetric))
            candidate = create_candidate(weights, solution, _compute_log_visibility(cosines, weights))
            yield candidate._replace(
                score=candidate.score + SOLID_LOG_PRIOR * has_two_faces.mean(), is_solid=True
            )

    def _solve_signs(self, exposures: np.ndarray) -> _Solution:
        """Orient the samples, given the differences [P] between the exposures of their two sides."""
        votes = VISIBILITY_WEIGHT * self._cluster_width * exposures * self._relative_signs
        biases = self._cluster_biases + np.bincount(self._labels, votes, self._graph.node_count)
        signs = solve_signs(self._graph, biases)
        seam_length = compute_violated_weight(self._graph, signs) / SEAM_WEIGHT_PER_SURFEL
        agreement_score = -SEAM_SCORE_WEIGHT * seam_length / np.sqrt(len(self._surfels))
        return _Solution(signs[self._labels] * self._relative_signs, agreement_score)


def _weight_viewpoints(cosines: np.ndarray) -> np.ndarray:
    """Return weights [V] from oriented `cosines` [P, V], which are negative for a visible back face."""
    front_fractions = cosines.clip(0).sum(0) / abs(cosines).sum(0).clip(1e-9)
    return np.interp(front_fractions, FRONT_FRACTION_RAMP, (0, 1))


def _compute_log_visibility(cosines: np.ndarray, weights: np.ndarray) -> float:
    exposures = cosines.clip(0) @ weights / max(weights.sum(), 1)
    return _average_log_probabilities(1 - np.exp(-exposures / EXPOSURE_SCALE))


def _compute_station_log_visibility(rays: ViewRays, signs: np.ndarray) -> float:
    is_front = rays.cosines[:, 0] * signs > 0
    return _average_log_probabilities(
        is_front * np.where(rays.occluders[:, 0] < 0, 1, OCCLUDED_STATION_PROBABILITY)
    )


def _average_log_probabilities(probabilities: np.ndarray) -> float:
    return float(
        np.log(MIN_OBSERVATION_PROBABILITY + (1 - MIN_OBSERVATION_PROBABILITY) * probabilities).mean()
    )
