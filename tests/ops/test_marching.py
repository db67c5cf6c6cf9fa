import pytest
import torch
from fake_cuda import CUDA, FakeCudaMode
from ops.random_volumes import assert_close_on_cpu, copy_to, create_rays, create_volume

from mfn3d.ops.marching import march_rays, march_rays_reference


def gather_rays(samples, is_selected):
    """The arrays of the samples of the rays where `is_selected`, packed on the CPU."""
    rows = torch.cat([torch.arange(start, stop) for start, stop in samples.spans.cpu()[is_selected].tolist()])
    arrays = samples.positions, samples.distances, samples.log_densities, samples.nodes
    return [array.cpu()[rows] for array in arrays]


@pytest.mark.parametrize("vertex_count", [2, 6])
def test_skipping_and_early_termination_find_the_samples_of_a_full_march(
    kernel_device, ray_count, vertex_count
):
    grid, log_densities = create_volume()
    inputs = log_densities, *create_rays(ray_count, vertex_count)
    expected = march_rays_reference(grid, *inputs)
    samples = march_rays(grid.to(kernel_device), *copy_to(kernel_device, *inputs))
    # Rounding can put a rare sample on the other side of a cell's face.
    has_same_count = samples.counts.cpu() == expected.counts
    assert has_same_count.float().mean() > 0.998
    assert expected.counts.sum() > ray_count
    *values, nodes = gather_rays(samples, has_same_count)
    *expected_values, expected_nodes = gather_rays(expected, has_same_count)
    assert_close_on_cpu(values, expected_values, tolerance=2e-3)
    assert (nodes == expected_nodes).float().mean() > 0.999


def test_too_small_a_capacity_loses_no_sample_on_the_cpu():
    grid, log_densities = create_volume()
    inputs = grid, log_densities, *create_rays(3000, vertex_count=6)
    samples, expected = march_rays(*inputs, capacity=100), march_rays(*inputs, capacity=1_000_000)
    all_rays = slice(None)
    assert_close_on_cpu(gather_rays(samples, all_rays), gather_rays(expected, all_rays), tolerance=0)


def test_the_capacity_drops_only_the_last_samples_on_cuda():
    grid, log_densities = create_volume()
    inputs = log_densities, *create_rays(300)
    all_rays = slice(None)
    expected = [array[:100] for array in gather_rays(march_rays(grid, *inputs), all_rays)]
    with FakeCudaMode():
        samples = march_rays(grid.to(CUDA), *copy_to(CUDA, *inputs), capacity=100)
        assert_close_on_cpu(gather_rays(samples, all_rays), expected, tolerance=0)
