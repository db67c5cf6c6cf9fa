import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mfn3d.spatial.morton import compute_morton_order, encode_morton

POINT_ARRAYS = arrays(
    float, st.tuples(st.integers(1, 80), st.just(3)), elements=st.floats(-1e30, 1e30, width=64)
)


def test_codes_interleave_bits_with_x_lowest():
    cells = np.random.default_rng(0).integers(2**21, size=(200, 3))
    expected = sum((cells[:, axis] >> bit & 1) << (3 * bit + axis) for axis in range(3) for bit in range(21))
    np.testing.assert_array_equal(encode_morton(cells), expected)


@settings(deadline=None, derandomize=True)
@given(POINT_ARRAYS)
def test_morton_order_is_independent_of_the_input_order(points):
    points = points.astype(np.float32)
    shuffled = np.random.default_rng(0).permutation(points)
    assert sorted(compute_morton_order(points)) == list(range(len(points)))
    np.testing.assert_array_equal(
        points[compute_morton_order(points)], shuffled[compute_morton_order(shuffled)]
    )


def test_a_distant_outlier_does_not_change_the_order_of_other_points():
    points = np.random.default_rng(0).random((1000, 3))
    np.testing.assert_array_equal(
        compute_morton_order(np.vstack([points, [1e20] * 3]))[:-1], compute_morton_order(points)
    )
