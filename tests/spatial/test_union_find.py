import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from mfn3d.spatial.neighbors import PointTree
from mfn3d.spatial.union_find import label_connected_components, label_point_components


def label_with_scipy(adjacency):
    labels = connected_components(adjacency, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


@settings(deadline=None, derandomize=True, max_examples=30)
@given(seed=st.integers(0, 2**32), element_count=st.integers(0, 80), corner_count=st.sampled_from([2, 3]))
def test_components_of_edges_and_faces_match_scipy(seed, element_count, corner_count):
    elements = np.random.default_rng(seed).integers(100, size=(element_count, corner_count), dtype=np.int32)
    first, second = elements[:, :-1].ravel(), elements[:, 1:].ravel()
    adjacency = coo_array((np.ones(len(first)), (first, second)), (100, 100))
    np.testing.assert_array_equal(label_connected_components(elements, 100), label_with_scipy(adjacency))


def test_points_are_connected_within_the_smaller_of_their_radii():
    rng = np.random.default_rng(0)
    points, radii = rng.random((300, 3)), rng.uniform(0.05, 0.15, 300)
    labels = label_point_components(PointTree(points).find_neighbors(points), radii)
    expected = label_with_scipy(cdist(points, points) <= np.minimum.outer(radii, radii))
    np.testing.assert_array_equal(labels, expected)
