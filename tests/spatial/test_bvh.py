import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mfn3d.spatial.bvh import MAX_DEPTH, build_bvh

POINT_ARRAYS = arrays(
    float, st.tuples(st.integers(1, 80), st.just(3)), elements=st.floats(-1e30, 1e30, width=64)
)


@settings(deadline=None, derandomize=True)
@given(POINT_ARRAYS, st.integers(1, 8))
def test_nodes_bound_their_items_and_leaves_partition_them(lower, leaf_size):
    upper = lower + np.random.default_rng(0).random(lower.shape)
    tree = build_bvh(lower, upper, leaf_size)
    members = [tree.order[start:stop] for start, stop in tree.spans]
    np.testing.assert_array_equal(
        tree.boxes, [(lower[indices].min(0), upper[indices].max(0)) for indices in members]
    )
    leaves = [indices for indices, child in zip(members, tree.children, strict=True) if not child]
    assert sorted(np.concatenate(leaves)) == list(range(len(lower)))
    assert max(map(len, leaves)) <= leaf_size


def test_points_at_every_scale_do_not_deepen_the_tree_past_its_limit():
    points = np.outer(0.5 ** np.arange(500), (1, 1, 1))
    children = build_bvh(points, points, 1).children
    depths = np.zeros(len(children))
    for node in np.flatnonzero(children):
        depths[children[node] : children[node] + 2] = depths[node] + 1
    assert depths.max() <= MAX_DEPTH
