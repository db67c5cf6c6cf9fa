"""Train the basis networks and the tile priors through the tile solver, in about five minutes on one core.

    python -m scripts.train_basis

The first stage fits each basis's span to analytic fields. The second minimizes the log of the distance from
true surfaces to the tiles that four levels of the solver fit to simulated scans of them. The Gabor, Fourier
and polynomial bases take equal turns on the same batches, and share the priors. After each stage, the script
prints the errors on held-out patches.

It writes scripts/trained_weights.json, which `benchmarks.trunks` compares with the package's weights. Those
have the same format, and had only the first stage: the second does not improve whole scans.
"""

import copy
import json
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mfn3d.networks.multiplicative import NETWORKS, MultiplicativeFilterNetwork
from mfn3d.ops.tile_equations import NormalEquations, Observations, Tiles, build_normal_equations_reference
from mfn3d.sdf.tiled.basis import load_basis_network
from mfn3d.sdf.tiled.tile_solver import BayesianTileSolver, TilePriors, TileSolution, create_default_priors
from scripts.basis_spans import (
    MONOMIALS,
    TrainableBasis,
    TrainableFilters,
    TrainablePolynomials,
    compute_squared_error,
    initialize_span,
    project_onto_monomials,
    restore_exactness,
)
from scripts.patch_batches import PatchBatch, compute_surface_error, create_batch
from scripts.polynomial_basis import LINEAR_COUNT, POWERS, create_polynomial_network
from scripts.sensor_simulator import SENSORS

OUTPUT_FILE = Path(__file__).with_name("trained_weights.json")
TRAINING_BATCH_COUNT, HELD_OUT_BATCH_COUNT = 32, 16
STEPS_PER_BASIS = 96
PRIOR_LEARNING_RATE, BASIS_LEARNING_RATE = 0.1, 0.002  # the priors are trained as logarithms
MAX_GRADIENT_NORM = 0.3  # a tile that switches between priors can give a gradient many times the usual one
PLANE_ERROR_WEIGHT = 3.0  # keeps a basis close enough to the planes for `restore_exactness`
INITIAL_PRIORS = create_default_priors((4.0, 1.0, 1.0, 0.3))  # no weight is zero, so each has a logarithm

type MonomialEquations = dict[int, NormalEquations]  # by level


def build_monomial_equations(batch: PatchBatch) -> MonomialEquations:
    """The normal equations over all D monomials, from which a polynomial basis's follow by a linear map."""
    network, equations = create_polynomial_network(torch.eye(len(POWERS), dtype=torch.float64)), {}
    for tiles, observations in batch.levels:
        tiles = tiles._replace(coefficients=torch.zeros(len(tiles.nodes), len(POWERS), dtype=torch.float64))
        observations = Observations(
            observations.coordinates, *(column.double() for column in observations[1:])
        )
        chunks = torch.arange(len(tiles.nodes)).split(32)  # small enough for the cache
        parts = [
            build_normal_equations_reference(network, tiles.take(chunk), observations) for chunk in chunks
        ]
        equations[tiles.level] = NormalEquations(*map(torch.cat, zip(*parts, strict=True)))
    return equations


def compute_loss(
    basis: TrainableBasis, priors: TilePriors, batch: PatchBatch, equations: MonomialEquations
) -> Tensor:
    """The basis is replaced by its closest quartics, so that a step does not visit the samples."""
    polynomials = project_onto_monomials(basis)
    solver = BayesianTileSolver(create_polynomial_network(polynomials), priors)

    def solve_level(tiles: Tiles, _: Observations, variances: Tensor) -> TileSolution:
        monomial_gram, monomial_targets, loss, sample_count = equations[tiles.level]
        gram, targets = (monomial_gram @ polynomials).mT @ polynomials, monomial_targets @ polynomials
        right_hand_side = targets - (gram * tiles.coefficients[:, None]).sum(2)
        loss = loss - (tiles.coefficients * (targets + right_hand_side)).sum(1)
        return solver.solve(
            NormalEquations(gram, right_hand_side, loss, sample_count), tiles.coefficients, variances
        )

    plane_error = compute_squared_error(basis()[0], MONOMIALS[:, :LINEAR_COUNT])
    return compute_surface_error(solver, batch, solve_level).log() + PLANE_ERROR_WEIGHT * plane_error


def train_jointly(bases: list[TrainableBasis], batches: list[PatchBatch]) -> TilePriors:
    """Train `bases` in place, and return the priors that were trained with them."""
    examples = [(batch, build_monomial_equations(batch)) for batch in batches]
    log_priors = [value.double().log().requires_grad_() for value in INITIAL_PRIORS]
    basis_parameters = [parameter for basis in bases for parameter in basis.parameters()]
    groups = [{"params": log_priors, "lr": PRIOR_LEARNING_RATE}, {"params": basis_parameters}]
    optimizer = torch.optim.Adam(groups, BASIS_LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS_PER_BASIS)
    for step in range(STEPS_PER_BASIS):
        for index, basis in enumerate(bases):
            batch, equations = examples[(step + index * (len(SENSORS) + 1)) % len(examples)]
            optimizer.zero_grad()
            compute_loss(
                basis, TilePriors(*(value.exp() for value in log_priors)), batch, equations
            ).backward()
            for parameters in log_priors, basis_parameters:
                torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM, error_if_nonfinite=True)
            optimizer.step()
        schedule.step()
    return TilePriors(*(value.detach().exp().float() for value in log_priors))


def create_batches(count: int, seed: int) -> list[PatchBatch]:
    """Batches that cycle through `SENSORS`."""
    rng = np.random.default_rng(seed)
    return [create_batch(sensor, rng) for sensor in islice(cycle(SENSORS), count)]


def report_errors(
    label: str, network: MultiplicativeFilterNetwork, priors: TilePriors, batches: list[PatchBatch]
) -> None:
    """Print the error for each sensor in thousandths of a cell, with the float32 solver of a real fit."""
    solver = BayesianTileSolver(network, priors)
    errors = torch.stack([compute_surface_error(solver, batch, solver.fit) for batch in batches])
    means = 1000 * errors.view(-1, len(SENSORS)).mean(0)
    print(
        f"{label:24}", " | ".join(f"{sensor} {mean:.2f}" for sensor, mean in zip(SENSORS, means, strict=True))
    )


def export_network(basis: TrainableBasis) -> MultiplicativeFilterNetwork:
    if isinstance(basis, TrainableFilters):
        return copy.deepcopy(basis).export_network()
    return create_polynomial_network(project_onto_monomials(basis).detach().float())


def save_weights(networks: dict[str, MultiplicativeFilterNetwork], priors: TilePriors) -> None:
    content = {filter: networks[filter].state_dict() for filter in NETWORKS}
    content |= {"polynomial": networks["polynomial"].filters[0].coefficients, "priors": priors._asdict()}
    OUTPUT_FILE.write_text(json.dumps(content, default=Tensor.tolist) + "\n", encoding="utf-8")


def load_trained_networks() -> dict[str, MultiplicativeFilterNetwork]:
    """The bases that `save_weights` wrote, by name."""
    coefficients = json.loads(OUTPUT_FILE.read_text(encoding="utf-8"))["polynomial"]
    networks = {filter: load_basis_network(filter, OUTPUT_FILE) for filter in NETWORKS}
    return networks | {"polynomial": create_polynomial_network(torch.tensor(coefficients))}


def main() -> None:
    torch.manual_seed(0)
    held_out_batches = create_batches(HELD_OUT_BATCH_COUNT, seed=1)
    bases = {filter: TrainableFilters(filter) for filter in NETWORKS} | {"polynomial": TrainablePolynomials()}
    for name, basis in bases.items():
        initialize_span(basis)
        report_errors(f"{name}, initial", export_network(basis), INITIAL_PRIORS, held_out_batches)

    training_batches = create_batches(TRAINING_BATCH_COUNT, seed=0)
    torch.set_default_dtype(torch.float64)  # the PyTorch references compute offsets in the default type
    priors = train_jointly(list(bases.values()), training_batches)
    torch.set_default_dtype(torch.float32)

    networks = {}
    for name, basis in bases.items():
        restore_exactness(basis)
        networks[name] = export_network(basis)
        report_errors(f"{name}, trained", networks[name], priors, held_out_batches)
    save_weights(networks, priors)


if __name__ == "__main__":
    main()
