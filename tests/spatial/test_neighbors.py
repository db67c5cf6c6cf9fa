import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from mfn3d.spatial.neighbors import PointTree

RNG = np.random.default_rng(0)
GAUSSIAN = RNG.normal(size=(5000, 3))
CLOUDS = {
    "gaussian": GAUSSIAN,
    "plane": GAUSSIAN * (1, 1, 0),
    "survey coordinates": GAUSSIAN / 100 + (5e5, 5e6, 100),
    "uneven": GAUSSIAN * 10 ** RNG.uniform(-4, 0, (5000, 1)),
    "distant outliers": np.vstack([GAUSSIAN, [[1e12, 0, 0], [0, -1e30, 0]]]),
    "duplicates": np.vstack([GAUSSIAN, np.zeros((500, 3))]),
    "every scale": np.vstack([GAUSSIAN[:100], np.outer(0.5 ** np.arange(-100, 100), (1, 1, 1))]),
}


@pytest.mark.parametrize("k", [1, 4, 17, 100])
@pytest.mark.parametrize("name", CLOUDS)
def test_neighbors_match_scipy(name, k):
    points = CLOUDS[name]
    queries = np.vstack([points[::3], points[::7] + 0.1, GAUSSIAN[:50] * 100])
    distances, indices = PointTree(points).find_nearest(queries, k)
    expected = cKDTree(points).query(queries, range(1, k + 1))[0]
    np.testing.assert_allclose(distances, expected, rtol=1e-6)
    np.testing.assert_allclose(
        np.linalg.norm(points[indices] - queries[:, None], axis=2), expected, rtol=1e-6
    )


@settings(deadline=None, derandomize=True)
@given(arrays(float, st.tuples(st.integers(1, 150), st.just(3)), elements=st.integers(-3, 3)), st.data())
def test_ties_are_ordered_by_index(points, data):
    k = data.draw(st.integers(1, len(points)))
    expected = np.argsort(cdist(points, points), axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(PointTree(points).find_nearest(points, k)[1], expected)


def test_a_non_finite_query_has_infinite_distance():
    distances, _ = PointTree(GAUSSIAN).find_nearest([[np.nan, 0, 0], [0, np.inf, 0], GAUSSIAN[0]], 1)
    assert distances.ravel().tolist() == [np.inf, np.inf, 0]


def test_k_above_the_point_count_is_rejected():
    with pytest.raises(ValueError, match="4 neighbors among 3"):
        PointTree(GAUSSIAN[:3]).find_nearest(GAUSSIAN, 4)
