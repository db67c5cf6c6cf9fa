import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mfn3d.sdf.loss import sdf_loss, sdf_loss_terms


def test_each_term_matches_a_sum_worked_by_hand():
    values = torch.tensor([0.002, -0.004, -0.01])
    gradients = torch.tensor([[0, 0, 1.0], [0, 3, 4], [0.5, 0, 0]])
    normals = torch.tensor([[0, 0, -1.0], [0, 0, 1]])
    sums = {"surface": 18, "off_surface": 100 / math.e, "normal": 200 + 20, "eikonal": 200 + 25}
    terms = sdf_loss_terms(values, gradients, normals)
    assert {name: 3 * term.item() for name, term in terms.items()} == pytest.approx(sums, rel=1e-5)
    assert 3 * sdf_loss(values, gradients, normals).item() == pytest.approx(sum(sums.values()), rel=1e-5)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(radius=st.floats(0.3, 0.8), inputs=st.integers(2, 4), surface_count=st.integers(1, 20))
def test_only_the_true_distance_to_a_sphere_costs_nothing(radius, inputs, surface_count):
    directions = torch.randn(40, inputs, generator=torch.Generator().manual_seed(surface_count))
    directions /= directions.norm(dim=1, keepdim=True)
    distances = torch.where(torch.arange(40) < surface_count, 0, radius)
    normals = directions[:surface_count]
    assert sdf_loss(distances, directions, normals) < 1e-3
    for factor, offset in [(-1, 0), (2, 0), (0, 0), (1, 0.05)]:
        assert sdf_loss(factor * distances + offset, factor * directions, normals) > 1


def test_a_flat_field_still_gives_finite_derivatives():
    gradients = torch.zeros(4, 3, requires_grad=True)
    sdf_loss(torch.zeros(4), gradients, torch.eye(3)).backward()
    assert gradients.grad.isfinite().all()


@pytest.mark.parametrize(
    "shapes", [[(4, 1), (4, 3), (2, 3)], [(4,), (4, 1, 3), (2, 3)], [(4,), (4, 3), (5, 3)]]
)
def test_shapes_that_do_not_match_are_refused(shapes):
    with pytest.raises(ValueError, match="Expected values"):
        sdf_loss(*map(torch.ones, shapes))
