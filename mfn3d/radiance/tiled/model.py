"""The `tiled` recipe's field: features on a sparse grid, followed by two multiplicative filter layers.

    z₁ = f(x) ∘ g(x)        z₂ = (W z₁ + b) ∘ g(d)        color = sigmoid(V z₂ + c)

The filters g and the second layer are the paper's. The features f(x) and the log density are interpolated
between nodes, and the second filter takes the view direction d; the paper's network has neither. Up to the
sigmoid the network is linear in z₁, and d is constant along a ray, so z₁ is composited first and the other
layers run once for each ray.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mfn3d.backend.devices import choose_batch_size, has_cuda_kernels
from mfn3d.backend.simd import SIMD_WIDTH
from mfn3d.networks.filters import FourierFilter, GaborFilter
from mfn3d.networks.names import NetworkName
from mfn3d.ops.compositing import OPACITY, Integrals, Integrand, composite
from mfn3d.ops.interpolation import interpolate_features
from mfn3d.ops.marching import Samples, march_rays
from mfn3d.ops.median_distance import find_median_distances
from mfn3d.radiance.scene_transform import RayPolylines
from mfn3d.spatial.sparse_grid import SparseGrid

VIEW_WIDTH = 32
MIN_PIXEL_SIZE = 1 / 1000  # in box units. The grid cannot follow smaller pixels, so the frequencies stop here
MIN_OPACITY = 1e-6  # keeps the features of a ray without samples finite
# Rays to render at once without the CUDA kernels. Their arrays stay under 32 MB, so malloc reuses them.
DEFAULT_BATCH_SIZE = 16_384
BYTES_PER_RENDERED_RAY = 8192  # enough for 64 samples
GAMMA_SHAPE = 16  # of the distribution of a Gabor filter's γ, which then varies by a quarter


class Spectrum(NamedTuple):
    """The initialization of a filter."""

    constant_count: int  # units of zero frequency
    min_frequency: float  # of the other units
    max_frequency: float
    mean_gamma: float  # of a Gabor filter


# In radians per pixel. The features represent the lower frequencies, and are local, so the windows are wide.
POSITION_SPECTRUM = Spectrum(constant_count=8, min_frequency=0.75, max_frequency=1.5, mean_gamma=0.25)
# On unit vectors. Higher frequencies overfit.
VIEW_SPECTRUM = Spectrum(constant_count=4, min_frequency=0.0, max_frequency=4.0, mean_gamma=0.5)


class Trace(NamedTuple):
    """The result of rendering the H rays at `ray_indices`. The other rays have no samples."""

    ray_indices: Tensor | slice
    colors: Tensor  # [H, 4], premultiplied RGBA
    samples: Samples
    features: Tensor  # [S, SIMD_WIDTH]
    integrals: Integrals


class Nodes(nn.Module):
    """A grid with the values of its M nodes. They are buffers, since autograd does not update them."""

    log_densities: Tensor  # [M], of the density per cell
    features: Tensor  # [M, SIMD_WIDTH]

    def __init__(self, grid: SparseGrid, log_densities: Tensor, features: Tensor) -> None:
        super().__init__()
        self.grid = grid
        self.register_buffer("log_densities", log_densities, persistent=False)
        self.register_buffer("features", features, persistent=False)


class TiledRadiance(nn.Module):
    """`pixel_size`, the footprint of a photograph's pixel in the box, sets the position frequencies."""

    recipe = "tiled"
    view_gain: Tensor  # scales the directions. Training raises it from 0, where color ignores the view, to 1

    def __init__(self, nodes: Nodes, filter: NetworkName, pixel_size: float) -> None:
        super().__init__()
        self.nodes = nodes
        self.filter = filter
        frequency_scale = 1 / (2 * max(pixel_size, MIN_PIXEL_SIZE))
        self.position = _create_filter(filter, SIMD_WIDTH, POSITION_SPECTRUM, frequency_scale)
        # The features can compensate for any fixed filter, and a change of frequency would invalidate them.
        self.position.requires_grad_(False)
        self.linear = nn.Linear(SIMD_WIDTH, VIEW_WIDTH)
        self.view = _create_filter(filter, VIEW_WIDTH, VIEW_SPECTRUM)
        self.output = nn.Linear(VIEW_WIDTH, 3)
        self.register_buffer("view_gain", torch.ones(1))

    @property
    def batch_size(self) -> int:
        """The number of rays to render at once."""
        device = self.view_gain.device
        return (
            choose_batch_size(device, BYTES_PER_RENDERED_RAY)
            if has_cuda_kernels(device)
            else DEFAULT_BATCH_SIZE
        )

    def forward(self, rays: RayPolylines) -> Tensor:
        """Premultiplied RGBA [N, 4]."""
        samples = self.march(rays, rays.vertices.new_full((len(rays),), 0.5))
        trace = self.trace(samples, rays.directions, depth_priors=rays.directions[:, :0])
        colors = trace.colors.new_zeros(len(rays), 4)
        colors[trace.ray_indices] = trace.colors
        return colors

    def march(self, rays: RayPolylines, jitter: Tensor, capacity: int | None = None) -> Samples:
        """The visible samples of `rays`. `jitter` and `capacity` are those of `march_rays`."""
        grid = self.nodes.grid
        return march_rays(grid, self.nodes.log_densities, rays.vertices * grid.resolution, jitter, capacity)

    def trace(
        self, samples: Samples, directions: Tensor, depth_priors: Tensor, near_range: float = 1
    ) -> Trace:
        """Composite and shade `samples`. Their log densities and features are the leaves of the graph.

        `depth_priors` and `near_range` are those of `Integrand`, in box units.
        """
        # Dropping the rays without samples saves shading them, but on CUDA it would synchronize.
        ray_indices = slice(None) if has_cuda_kernels(directions.device) else samples.counts.nonzero()[:, 0]
        samples = samples.select_rays(ray_indices)
        samples.log_densities.requires_grad_()
        features = interpolate_features(self.nodes.features, samples).requires_grad_()
        resolution = self.nodes.grid.resolution
        integrand = Integrand(
            self.position, 2 / resolution, resolution * depth_priors[ray_indices], resolution * near_range
        )
        integrals = composite(samples, features, integrand)
        alpha = integrals.scalars[:, OPACITY, None]
        hidden = self.linear(integrals.features / alpha.clamp(min=MIN_OPACITY))
        colors = self.output(hidden * self.view(self.view_gain * directions[ray_indices])).sigmoid()
        return Trace(ray_indices, torch.cat([colors * alpha, alpha], dim=1), samples, features, integrals)

    def compute_median_distances(self, rays: RayPolylines, jitter: float) -> Tensor:
        """The distance [N] along each ray at which it reaches half of its final opacity, or NaN."""
        samples = self.march(rays, rays.vertices.new_full((len(rays),), jitter))
        return find_median_distances(samples) / self.nodes.grid.resolution


def _create_filter(
    name: NetworkName, width: int, spectrum: Spectrum, frequency_scale: float = 1.0
) -> FourierFilter | GaborFilter:
    """A filter whose frequencies are evenly spaced, and have random directions."""
    filter: FourierFilter | GaborFilter
    if name == "gabor":
        filter = GaborFilter(3, width, alpha=GAMMA_SHAPE, beta=GAMMA_SHAPE / spectrum.mean_gamma)
    else:
        filter = FourierFilter(3, width)
    frequencies = torch.zeros(width)
    frequencies[spectrum.constant_count :] = frequency_scale * torch.linspace(
        spectrum.min_frequency, spectrum.max_frequency, width - spectrum.constant_count
    )
    with torch.no_grad():
        filter.omega.copy_(nn.functional.normalize(torch.randn(width, 3)) * frequencies[:, None])
        filter.phi[: spectrum.constant_count] = math.pi / 2
    return filter
