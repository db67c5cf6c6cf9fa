import math

import torch
from ops.random_volumes import assert_close_on_cpu, copy_samples_to, create_samples

from mfn3d.ops.marching import Samples
from mfn3d.ops.median_distance import find_median_distances, find_median_distances_reference


def test_the_kernel_matches_its_reference(kernel_device, ray_count):
    samples, _ = create_samples(ray_count)
    medians = find_median_distances(copy_samples_to(kernel_device, samples))
    assert_close_on_cpu([medians], [find_median_distances_reference(samples)])


def test_the_median_in_a_uniform_medium_is_that_of_the_exponential_distribution():
    distances, density = 0.6 * torch.arange(1, 201), 0.1
    spans = torch.tensor([[0, 200], [200, 200]], dtype=torch.int32)
    log_densities = torch.full((200,), math.log(density))
    medians = find_median_distances(Samples(spans, None, distances, log_densities, None))
    assert 0 <= medians[0] - math.log(2) / density < 0.6
    assert medians[1].isnan()
