"""Fourth-order finite differences: the reference solution where there is no closed form."""

import math

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from mfn3d.pde.conditions import Condition

STENCILS = ([0, 0, 12, 0, 0], [1, -8, 0, 8, -1], [-1, 16, -30, 16, -1])  # in twelfths, by derivative order
COURANT_NUMBER = 0.2  # keeps the second-order error in time below the error in space


def build_derivative_matrix(points: np.ndarray, order: int, axis: int) -> sparse.sparray:
    """The matrix of a derivative on a uniform grid [X, Y, 2], outside which the function is zero."""
    spacing = (points[1, 1] - points[0, 0])[axis]
    factors = [sparse.eye_array(count) for count in points.shape[:2]]
    weights = np.divide(STENCILS[order], 12 * spacing**order)
    factors[axis] = sparse.diags_array(list(weights), offsets=range(-2, 3), shape=factors[axis].shape)
    return sparse.kron(factors[0], factors[1], format="csr")


def solve_steady_state(condition: Condition) -> np.ndarray:
    """The u [X, Y] that satisfies a `condition` on a uniform grid."""
    points = condition.points.numpy()
    matrices = []
    for term in condition.terms:
        row_scales = np.reshape(np.asarray(term.coefficient), (-1, 1))
        for axis in term.axes or (0,):  # at order 0 the matrix is the identity, along any axis
            matrices.append(build_derivative_matrix(points, term.order, axis) * row_scales)
    solution = spsolve(sparse.csc_array(sum(matrices)), condition.target.numpy().ravel())
    return solution.reshape(points.shape[:2])


def simulate_wave(
    points: np.ndarray, initial_values: np.ndarray, speeds: np.ndarray, interval: float, snapshot_count: int
) -> np.ndarray:
    """Snapshots [snapshot_count, X, Y], `interval` apart, of a wave from rest on a uniform grid [X, Y, 2]."""
    spacing = (points[1, 1] - points[0, 0]).min()
    steps_per_snapshot = math.ceil(interval * speeds.max() / (COURANT_NUMBER * spacing))
    laplacian = build_derivative_matrix(points, 2, 0) + build_derivative_matrix(points, 2, 1)
    # Leapfrog integration, with the time step as the unit of time.
    acceleration = sparse.csr_array(laplacian * (speeds.reshape(-1, 1) * interval / steps_per_snapshot) ** 2)
    snapshots = [initial_values.ravel()]
    u_t = acceleration @ snapshots[0] / 2
    while len(snapshots) < snapshot_count:
        u = snapshots[-1].copy()
        for _ in range(steps_per_snapshot):
            u += u_t
            u_t += acceleration @ u
        snapshots.append(u)
    return np.reshape(snapshots, (snapshot_count, *points.shape[:2]))
