from itertools import islice

import pytest
import torch

from mfn3d.training.linear_solvers import iterate_conjugate_gradients

SIZE = 12
real_and_complex = pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])


def make_system(dtype):
    """A Hermitian positive definite matrix with badly scaled rows, and two right-hand sides."""
    generator = torch.Generator().manual_seed(0)
    factor = torch.randn(3 * SIZE, SIZE, dtype=dtype, generator=generator) * torch.logspace(0, 2, SIZE)
    return factor.mH @ factor, torch.randn(SIZE, 2, dtype=dtype, generator=generator)


def run_steps(matrix, right_hand_side, preconditioner, solution, step_count):
    iterations = iterate_conjugate_gradients(matrix.matmul, right_hand_side, preconditioner, solution)
    return list(islice(iterations, step_count + 1))


@real_and_complex
@pytest.mark.parametrize("initial_value", [0, 1])
def test_n_steps_match_a_dense_solve(dtype, initial_value):
    matrix, right_hand_side = make_system(dtype)
    diagonal = matrix.diagonal()[:, None]
    solution = torch.full_like(right_hand_side, initial_value)
    run_steps(matrix, right_hand_side, lambda residual: residual / diagonal, solution, SIZE)
    torch.testing.assert_close(solution, torch.linalg.solve(matrix, right_hand_side), rtol=1e-7, atol=1e-10)


@real_and_complex
def test_a_preconditioner_may_return_its_argument(dtype):
    matrix, right_hand_side = make_system(dtype)
    solution = torch.zeros_like(right_hand_side)
    run_steps(matrix, right_hand_side, lambda residual: residual, solution, 3)
    expected = torch.zeros_like(right_hand_side)
    run_steps(matrix, right_hand_side, torch.clone, expected, 3)
    torch.testing.assert_close(solution, expected)


@real_and_complex
def test_the_yielded_norm_is_that_of_the_current_residual(dtype):
    matrix, right_hand_side = make_system(dtype)
    solution = torch.zeros_like(right_hand_side)
    norms = run_steps(matrix, right_hand_side, lambda residual: 2 * residual, solution, 3)
    residual = right_hand_side - matrix @ solution
    torch.testing.assert_close(norms[0], 2 * right_hand_side.norm() ** 2)
    torch.testing.assert_close(norms[-1], 2 * residual.norm() ** 2)


@real_and_complex
def test_steps_from_an_exact_solution_do_not_change_it(dtype):
    matrix, right_hand_side = make_system(dtype)
    solution = torch.zeros_like(right_hand_side)
    run_steps(matrix, 0 * right_hand_side, torch.clone, solution, 3)
    assert not solution.any()
