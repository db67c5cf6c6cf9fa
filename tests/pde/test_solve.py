import math

import numpy as np
import pytest
import torch
from fake_cuda import CUDA, FakeCudaMode
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, special
from skimage import data

import mfn3d
from mfn3d.core.errors import InputError
from mfn3d.core.progress import ignore_progress
from mfn3d.networks.derivatives import laplacian
from mfn3d.networks.expansion import expand
from mfn3d.pde.conditions import to_complex
from mfn3d.pde.helmholtz import Helmholtz
from mfn3d.pde.least_squares import solve_least_squares
from mfn3d.pde.poisson import Poisson
from mfn3d.pde.problem import compute_relative_error
from mfn3d.pde.profiles import make_gaussian
from mfn3d.pde.settings import PaperEquationSettings
from mfn3d.pde.wave import Wave

both_filters = pytest.mark.parametrize("filter", ["gabor", "fourier"])
SUMMARY_KEYS = {"task", "recipe", "filter", "parameters", "device", "loss"}
CAT = data.chelsea()[::12, ::12]


def make_bump(x0, y0, deviation):
    return lambda x, y: torch.exp(-((x - x0) ** 2 + (y - y0) ** 2) / (2 * deviation**2))


def evaluate_network(solution, stride=1):
    """The network's outputs on the solution's grid, as opposed to the reported `values`."""
    with torch.no_grad():
        return solution.network(torch.tensor(solution.points[..., ::stride, ::stride, :]))


def make_generator():
    return torch.Generator().manual_seed(0)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.integers(3, 30), st.integers(3, 30), st.sampled_from([1, 3, 4])),
    derivative=st.sampled_from(["gradients", "laplacian"]),
    filter=st.sampled_from(["gabor", "fourier"]),
    seed=st.integers(0, 99),
)
def test_white_noise_is_recovered_exactly_up_to_its_mean(shape, derivative, filter, seed):
    image = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
    solution = mfn3d.solve_poisson(image, derivative, filter=filter, seed=seed)
    np.testing.assert_array_equal(solution.picture, image)
    assert np.ptp(evaluate_network(solution).numpy() * 127.5 - image, axis=(0, 1)).max() < 0.5


def test_a_constant_image_is_recovered():
    assert (mfn3d.solve_poisson(np.full((8, 8), 77, np.uint8), "laplacian").picture == 77).all()


def test_the_solution_is_an_ordinary_gabor_net_that_can_be_expanded():
    solution = mfn3d.solve_poisson(CAT[:5, :6, 0])
    values = expand(solution.network)(torch.tensor(solution.points))
    torch.testing.assert_close(values, evaluate_network(solution), rtol=0, atol=1e-6)


@pytest.mark.parametrize("derivative", ["gradients", "laplacian"])
def test_the_published_targets_are_stencils_of_the_scaled_image(derivative):
    image = data.camera()[::2, ::2]
    u = image / 127.5 - 1
    expected = [ndimage.sobel(10 * u, 0), ndimage.sobel(10 * u, 1)]
    if derivative == "laplacian":
        expected = [ndimage.laplace(1e4 * u)]
    targets = Poisson(image, derivative, as_published=True).targets
    np.testing.assert_allclose([target[..., 0] for target in targets], expected, atol=1e-8)


def test_a_harmonic_function_is_in_the_null_space_of_the_published_laplacian_only():
    def measure_psnr(derivative):
        problem = Poisson(CAT, derivative, as_published=True)
        truth = torch.tensor(problem.reference)
        comparison = problem.compare_solution(
            lambda x: problem.gain * (truth + x[..., :1] ** 2 - x[..., 1:] ** 2)
        )
        return comparison.accuracy.psnr

    assert measure_psnr("laplacian") > 200
    assert measure_psnr("gradients") < 20


@both_filters
def test_helmholtz_matches_the_hankel_function(filter):
    k, deviation = 15, 0.025
    solution = mfn3d.solve_helmholtz(make_bump(0.1, -0.2, deviation), 2.0, 2 * k, filter=filter)
    radii = np.linalg.norm(solution.points - [0.1, -0.2], axis=-1)
    mass = 2 * math.pi * deviation**2 * math.exp(-((k * deviation) ** 2) / 2)
    exact, is_far_from_source = mass * 1j / 4 * special.hankel2(0, k * radii), radii > 5 * deviation
    assert (
        compute_relative_error(
            to_complex(evaluate_network(solution))[..., 0].numpy()[is_far_from_source],
            exact[is_far_from_source],
        )
        < 2e-3
    )
    assert compute_relative_error(solution.truth[is_far_from_source], exact[is_far_from_source]) < 2e-3


def test_helmholtz_admits_no_incoming_waves_at_the_longest_wavelength():
    assert mfn3d.solve_helmholtz(make_bump(0, 0, 0.04), wavenumber=4).summary["error"] < 0.01


def test_helmholtz_takes_a_complex_source_and_a_discontinuous_velocity():
    def source(x, y):
        return make_bump(0, 0.2, 0.04)(x, y) + 1j * make_bump(0.2, 0.1, 0.04)(x, y)

    solution = mfn3d.solve_helmholtz(source, lambda x, y: torch.where(y < 0.2 * x, 1.5, 1.0))
    assert solution.summary["error"] < 0.015


def test_helmholtz_residual_is_the_papers_divergence_form():
    net, problem = mfn3d.GaborNet(2, 2, 8, 2, input_scale=8).double(), Helmholtz(None, 1.0, 20)
    x = problem.sample_conditions(200, 1.0, make_generator())[0].points.clone().requires_grad_()

    def differentiate(u, axis):
        parts = [
            torch.autograd.grad(part.sum(), x, create_graph=True)[0][:, axis] for part in (u.real, u.imag)
        ]
        return torch.complex(*parts)

    u = to_complex(net(x))[:, 0]
    ex, ey = (1 - 5j * ((x.abs() - 0.5).clamp(min=0) / 0.5) ** 2).T
    f = (1 + 1j) * torch.exp(-(x**2).sum(-1) / 2e-4) / (2e-4 * math.pi)
    expected = (
        differentiate(ey / ex * differentiate(u, 0), 0)
        + differentiate(ex / ey * differentiate(u, 1), 1)
        + ex * ey * 400 * u
        - f
    )
    torch.testing.assert_close(problem.build_equation(x.detach()).compute_residual(net)[:, 0], expected)


@both_filters
@pytest.mark.parametrize(
    ("speed", "duration", "deviation"), [(1, 0.2, 0.05), (0.05, 20, 0.15), (300, 1e-3, 0.1)]
)
def test_a_wave_matches_the_hankel_transform_of_its_source(filter, speed, duration, deviation):
    solution = mfn3d.solve_wave(make_bump(0.2, -0.1, deviation), speed, duration, filter=filter)
    points = solution.points[:, ::8, ::8, None]
    k, step = np.linspace(0, 7 / deviation, 500, retstep=True)
    spectrum = deviation**2 * np.exp(-((k * deviation) ** 2) / 2) * np.cos(speed * k * points[..., 0])
    radii = np.linalg.norm(points[..., 1:] - [0.2, -0.1], axis=-1)
    exact = (spectrum * special.j0(k * radii) * k).sum(-1) * step
    assert compute_relative_error(evaluate_network(solution, 8)[..., 0].numpy(), exact) < 0.01
    assert compute_relative_error(solution.truth[:, ::8, ::8], exact) < 0.003


def test_a_wave_crosses_a_lens():
    solution = mfn3d.solve_wave(
        make_bump(-0.1, 0, 0.07), lambda x, y: 1 - 0.3 * make_bump(0.1, 0, 0.15)(x, y), 0.3
    )
    assert solution.summary["error"] < 0.01
    assert solution.summary.keys() == SUMMARY_KEYS | {"error", "against"}


@pytest.mark.parametrize(
    ("make_problem", "field"),
    [
        (lambda: Helmholtz(None, 1.0, 20), lambda x: torch.ones_like(x)),
        (lambda: Wave(None, 1.0, 0.4, as_published=True), lambda x: x[..., :1] ** 2 + 0.01),
    ],
)
def test_the_loss_estimates_the_same_sum_from_any_batch(make_problem, field):
    problem = make_problem()

    def network(x):
        return field(x) + x[..., :1] ** 3

    def estimate_loss(point_count):
        conditions = problem.sample_conditions(point_count, 1.0, make_generator())
        return sum(condition.compute_loss(network, 1).item() for condition in conditions)

    assert estimate_loss(5000) == pytest.approx(estimate_loss(50_000), rel=0.1)


def test_the_sampled_time_range_grows_with_training():
    points = Wave(None, 1.0, 0.4, as_published=True).sample_conditions(4000, 0.25, make_generator())[0].points
    assert (points[:, 0].max(), points[:, 1:].abs().max()) == pytest.approx((0.1, 1), rel=0.01)


@pytest.mark.parametrize("filter", ["gabor", "siren"])
def test_the_paper_recipe_learns_an_image_from_its_gradients(filter):
    paper = PaperEquationSettings.tuned("gradients", filter, width=32, depth=3, steps=250, input_scale=16)
    solution = mfn3d.solve_poisson(CAT, filter=filter, recipe="paper", paper=paper)
    constant_image_psnr = -10 * math.log10((CAT / 255).var((0, 1)).mean())
    assert solution.summary["psnr"] > constant_image_psnr + 5
    settings_keys = {"width", "depth", "steps", "lr", "input_scale", "batch"}
    assert solution.summary.keys() == SUMMARY_KEYS | settings_keys | {"psnr"}


def test_the_same_seed_gives_the_same_network_and_no_global_state_changes():
    state = torch.random.get_rng_state()
    with torch.inference_mode():
        first, repeated, other = (mfn3d.solve_poisson(CAT[:6, :6], seed=seed).network for seed in (1, 1, 2))
    x = torch.zeros(2, dtype=torch.float64)
    assert torch.equal(laplacian(first, x), laplacian(repeated, x))
    assert not torch.equal(first.filters[0].mu, other.filters[0].mu)
    assert torch.equal(state, torch.random.get_rng_state())


@pytest.mark.parametrize(
    "make_problem",
    [lambda: Poisson(CAT, "laplacian", False), lambda: Wave(make_gaussian(0.01, 1), 1.0, 0.1, False)],
)
def test_least_squares_keeps_every_tensor_on_its_device(make_problem):
    problem = make_problem()
    system = problem.build_system()
    points = system.conditions[0].points
    expected = solve_least_squares(system, "gabor", 0, torch.device("cpu"), ignore_progress).evaluate_grid(
        points
    )
    with FakeCudaMode() as fake_cuda:
        separable = solve_least_squares(system, "gabor", 0, CUDA, ignore_progress)
        assert all(map(fake_cuda.holds, separable.to_network().parameters()))
        torch.testing.assert_close(separable.evaluate_grid(points), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mfn3d.solve_poisson(CAT / 255), "uint8"),
        (lambda: mfn3d.solve_poisson(CAT[:2]), "from 3 to 1,024"),
        (lambda: mfn3d.solve_poisson(CAT, "hessian"), "gradients"),
        (lambda: mfn3d.solve_poisson(CAT, filter="siren"), "--recipe paper"),
        (lambda: mfn3d.solve_poisson(CAT, paper=PaperEquationSettings()), 'recipe="paper"'),
        (lambda: mfn3d.solve_helmholtz(wavenumber=500), "from 4 to 100"),
        (lambda: mfn3d.solve_helmholtz(lambda x, y: 0 * x), "zero everywhere"),
        (lambda: mfn3d.solve_helmholtz(lambda x, y: x.log()), "not finite"),
        (lambda: mfn3d.solve_helmholtz(velocity=np.ones((3, 3))), "function of x and y"),
        (lambda: mfn3d.solve_helmholtz(velocity=lambda x, y: x), "above zero"),
        (lambda: mfn3d.solve_wave(lambda x, y: 1j * x), "real"),
        (lambda: mfn3d.solve_wave(lambda x, y: x), "decay to zero"),
        (lambda: mfn3d.solve_wave(duration=-1), "above zero"),
        (lambda: mfn3d.solve_wave(duration=5), "Shorten"),
    ],
)
def test_an_invalid_problem_is_rejected_with_the_reason(call, message):
    with pytest.raises(InputError, match=message):
        call()
