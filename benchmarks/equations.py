"""Times a training step on Laplacians (closed form against nested autograd), and the default solvers."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import product

import torch
from skimage import data
from torch import Tensor, nn

from mfn3d import solve_helmholtz, solve_poisson, solve_wave
from mfn3d.io.images.reading import resize_image
from mfn3d.networks.baselines import count_parameters, new_network
from mfn3d.networks.derivatives import compute_autograd_jet, laplacian
from mfn3d.pde.conditions import CHUNK_POINT_COUNT
from mfn3d.training.loop import train_network

POINT_COUNT = 128**2
IMAGE_NAMES = "camera", "astronaut", "coins", "gravel"
REPEAT_COUNT = 2  # the faster one is reported, which excludes compilation


def compute_autograd_laplacian(network: nn.Module, x: Tensor) -> Tensor:
    return compute_autograd_jet(network, x, [[(a, a) for a in range(x.shape[-1])]]).second[0]


def measure_step_seconds(
    network: nn.Module, operator: Callable[..., Tensor], chunks: tuple[Tensor, ...]
) -> float:
    """CPU seconds for one step of Adam on a batch of `chunks`."""

    def compute_loss(x: Tensor) -> Tensor:
        return operator(network, x).square().mean()

    seconds = []
    for _ in range(REPEAT_COUNT):
        start = time.process_time()
        train_network(network, lambda fraction_done: chunks, compute_loss, steps=1, lr=1e-6)
        seconds.append(time.process_time() - start)
    return min(seconds)


def time_steps(filter: str, compiled: bool) -> None:
    network, x = new_network(filter, 2, 1), torch.rand(POINT_COUNT, 2) * 2 - 1
    variants = {
        "nested, unchunked": (compute_autograd_laplacian, POINT_COUNT),
        "nested, chunked": (compute_autograd_laplacian, CHUNK_POINT_COUNT),
        "closed, unchunked": (laplacian, POINT_COUNT),
        "closed, chunked": (laplacian, CHUNK_POINT_COUNT),
    }
    if compiled:
        variants["closed, compiled"] = torch.compile(laplacian, dynamic=False), CHUNK_POINT_COUNT
    for variant, (operator, size) in variants.items():
        print(
            f"{variant:16} {measure_step_seconds(network, operator, x.split(size)):.2f} s of CPU", flush=True
        )


def make_gaussian(x0: float, y0: float, deviation: float) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda x, y: torch.exp(-((x - x0) ** 2 + (y - y0) ** 2) / (2 * deviation**2))


def compute_lens_velocity(x: Tensor, y: Tensor) -> Tensor:
    return 1 - 0.3 * make_gaussian(-0.1, 0.15, 0.1)(x, y)


def compute_layered_velocity(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(y < -0.15 - 0.3 * x, 1.4, 1.0)


def time_solvers(filter: str) -> None:
    cases = {
        "helmholtz": solve_helmholtz,
        "helmholtz, lens": partial(
            solve_helmholtz, make_gaussian(0.2, -0.1, 0.025), compute_lens_velocity, 40
        ),
        "helmholtz, layers": partial(
            solve_helmholtz, make_gaussian(0.1, 0.2, 0.025), compute_layered_velocity, 40
        ),
        "wave": solve_wave,
        "wave, lens": partial(solve_wave, make_gaussian(0.1, 0, 0.045), compute_lens_velocity),
        "wave, layers": partial(solve_wave, make_gaussian(0.1, 0.1, 0.045), compute_layered_velocity),
    }
    for name, derivative in product(IMAGE_NAMES, ("gradients", "laplacian")):
        image = resize_image(getattr(data, name)(), (128, 128))
        cases[f"{name} from {derivative}"] = partial(solve_poisson, image, derivative)
    for name, solve in cases.items():
        start, cpu_start = time.perf_counter(), time.process_time()
        solution = solve(filter=filter)
        report, accuracy = solution.report, solution.report.accuracy
        score = f"{accuracy.relative_error:.2%}" if accuracy.psnr is None else f"{accuracy.psnr:.1f} dB"
        parameter_count = count_parameters(solution.network)
        print(
            f"{name:26} {score:>9} | loss {report.loss:.3g} | {parameter_count:,} parameters | "
            f"{time.perf_counter() - start:.1f} s, {time.process_time() - cpu_start:.1f} of CPU",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["steps", "solvers"])
    parser.add_argument("--filter", choices=["gabor", "fourier"], default="gabor")
    parser.add_argument("--compile", action="store_true", help="also torch.compile, which needs a compiler")
    options = parser.parse_args()
    if options.benchmark == "steps":
        time_steps(options.filter, options.compile)
    else:
        time_solvers(options.filter)
