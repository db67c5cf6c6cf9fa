"""Orienting a surface toward the free space from which it can have been observed.

Each hypothesis is a set of viewpoints, and implies an orientation. The one with the highest log posterior

    visibility score + density score + log prior of the viewpoints + log prior of the side

is selected. Rays to its viewpoints, and the agreement of neighbors, then determine every surfel's sign.
"""

from typing import NamedTuple

import numpy as np

from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.pointcloud.hypotheses import generate_hypotheses
from mfn3d.pointcloud.scoring import VISIBILITY_WEIGHT, Candidate, HypothesisScorer
from mfn3d.pointcloud.side_prior import SidePrior, get_up_axis
from mfn3d.pointcloud.signs import SignedGraph, solve_signs
from mfn3d.pointcloud.surfels import Surfels
from mfn3d.pointcloud.visibility import cast_view_rays
from mfn3d.spatial.vectors import dot_rows

MIN_DECISIVE_LOG_ODDS = 2.0  # between the two sides: odds of 7 to 1
MIN_GIVEN_MAJORITY = 0.4  # the mean agreement of unreliable given signs, 70% to 30%, that decides the side
MAJORITY_LOG_ODDS = 50.0  # outweighs every other term
MIN_SIMILAR_CORRELATION = 0.3  # between two orientations that share their side: 65% equal signs
RAY_BUDGET = 200_000  # bounds the time; each part with a ten-thousandth of the surface still gets 20 rays
MAX_RAYS_PER_SURFEL = 16
STATION_WEIGHT = 1.0  # of a vote regardless of occlusion; a visible surfel gets twice this
INDIRECT_WEIGHT = 0.1  # of a vote through an occluder: it only orients parts that no viewpoint sees


class Orientation(NamedTuple):
    """The orientation of M surfels."""

    signs: np.ndarray  # float32 [M]
    back_exposures: np.ndarray  # [M], relative to the front; 0 unless the surfel may lie inside a thin solid
    description: str = ""  # of the selected hypothesis
    is_close: bool = False  # whether the opposite side is almost as probable


def orient_surfels(
    surfels: Surfels,
    graph: SignedGraph,
    biases: np.ndarray,
    given_signs: np.ndarray,
    system: CoordinateSystem,
    is_closed: bool,
) -> Orientation:
    """Orient `surfels`, whose neighbor agreements are `graph`.

    `biases` [M] is reliable evidence of the signs. `given_signs` [M], each ±1 or 0 if absent, is unreliable
    evidence, of which only a clear majority counts. `is_closed` is whether the user expects a closed surface.
    """
    scorer = HypothesisScorer(surfels, graph, biases)
    points, normals, _ = scorer.samples
    hypotheses = generate_hypotheses(scorer.samples, get_up_axis(points, system))
    candidates = [candidate for hypothesis in hypotheses for candidate in scorer.optimize(hypothesis)]
    log_visibility = max(
        candidate.log_visibility for candidate in candidates if candidate.hypothesis.is_exterior
    )
    prior = SidePrior(points, normals, min(-log_visibility, 1), system, is_closed)
    candidates = _select_distinct(candidates)
    scores = np.array([candidate.score + prior.evaluate(candidate.signs) for candidate in candidates])

    sample_signs = np.array([candidate.signs for candidate in candidates])
    given = given_signs[scorer.indices]
    agreements = sample_signs @ given / max(abs(given).sum(), 1)
    scores += MAJORITY_LOG_ODDS * (agreements > MIN_GIVEN_MAJORITY)

    best = scores.argmax()
    is_opposite = sample_signs @ sample_signs[best] < 0
    is_close = scores[best] - scores[is_opposite].max(initial=-np.inf) < MIN_DECISIVE_LOG_ODDS
    signs, back_exposures = _face_viewpoints(surfels, graph, biases, candidates[best])
    return Orientation(signs, back_exposures, candidates[best].description, bool(is_close))


def _select_distinct(candidates: list[Candidate]) -> list[Candidate]:
    """Keep the best of each group of similar orientations, so that the side's prior only decides the side."""
    selected: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.score):
        if all((candidate.signs * other.signs).mean() < MIN_SIMILAR_CORRELATION for other in selected):
            selected.append(candidate)
    return selected


def _face_viewpoints(
    surfels: Surfels, graph: SignedGraph, biases: np.ndarray, candidate: Candidate
) -> tuple[np.ndarray, np.ndarray]:
    """Return the signs [M] that face the viewpoints of `candidate`, and the back exposures [M]."""
    step = len(surfels) // RAY_BUDGET + 1
    indices = np.arange(0, len(surfels), step)
    weights = candidate.viewpoint_weights + 1e-9
    ray_count = min(RAY_BUDGET // len(indices), MAX_RAYS_PER_SURFEL, len(weights))
    quantiles = (np.random.default_rng(0).random((len(indices), 1)) + np.arange(ray_count)) / ray_count
    choices = np.searchsorted(weights.cumsum(), quantiles * weights.sum()).clip(max=len(weights) - 1)
    rays = cast_view_rays(surfels, indices, candidate.hypothesis.viewpoints[choices])

    votes, exposures = np.zeros((2, len(surfels)))
    votes[indices] = step * rays.visibility.mean(1)
    exposures[indices] = step * abs(rays.visibility).mean(1)
    # Both ends of an occluded ray border the same medium, so the occluder's vote carries over.
    exit_cosines = dot_rows(rays.directions, surfels.normals[rays.occluders]) * (rays.occluders >= 0)
    votes_through_occluders = -(rays.cosines * exit_cosines * votes[rays.occluders]).mean(1)
    total_votes = votes.copy()
    total_votes[indices] += INDIRECT_WEIGHT * step * votes_through_occluders
    if len(weights) == 1:  # a single station saw every point, even one that the surfels appear to occlude
        total_votes[indices] += STATION_WEIGHT * step * rays.cosines[:, 0]
    signs = solve_signs(graph, biases + VISIBILITY_WEIGHT * total_votes)
    if not candidate.is_solid:
        return signs, np.zeros(len(surfels))

    front, back = exposures + signs * votes, exposures - signs * votes
    for _ in range(2):
        front, back = front[surfels.neighbors.indices].mean(1), back[surfels.neighbors.indices].mean(1)
    return signs, surfels.may_have_two_faces * back / front.clip(1e-9)
