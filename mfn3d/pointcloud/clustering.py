"""Weighted, oriented points, and merging those that share a voxel and a direction."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mfn3d.backend.kernels import kernel
from mfn3d.spatial.morton import compute_morton_order, encode_morton
from mfn3d.spatial.vectors import dot, load_vector

MIN_CLUSTER_COSINE = 0.5  # between a point's normal and its cluster's, so that two faces never merge
SIZES_PER_OCTAVE = 2  # voxel sizes are rounded to this many values
CELL_INDEX_MASK = 2**21 - 1  # a Morton code has 21 bits for each axis


@dataclass(frozen=True)
class WeightedCloud:
    """N points, each of which stands for `weights` measurements."""

    points: np.ndarray  # float64 [N, 3]
    normals: np.ndarray  # float32 [N, 3]
    weights: np.ndarray  # float32 [N]
    noise: np.ndarray  # float32 [N], the standard deviation of one measurement along the normal
    spacing: np.ndarray  # float32 [N], of the measurements
    distances: np.ndarray  # float32 [N], the signed distance of each point from its measurements
    colors: np.ndarray  # float32 [N, 3], or [N, 0] if there are none

    def __len__(self) -> int:
        return len(self.points)

    def take(self, indices: np.ndarray) -> Self:
        return replace(self, **{name: column.take(indices, axis=0) for name, column in vars(self).items()})


def label_clusters(cloud: WeightedCloud, voxel_sizes: np.ndarray) -> np.ndarray:
    """Consecutive cluster indices int32 [N]. A point whose voxel size [N] is zero is a cluster of its own."""
    labels, is_single = np.empty(len(cloud), np.int32), voxel_sizes == 0
    cluster_count = int(is_single.sum())
    labels[is_single] = np.arange(cluster_count)
    if is_single.all():
        return labels
    indices = np.flatnonzero(~is_single)
    median_size = np.median(voxel_sizes[indices])
    size_classes = np.round(SIZES_PER_OCTAVE * np.log2(voxel_sizes[indices] / median_size)).astype(np.int16)
    for size_class in np.unique(size_classes):
        members = indices[size_classes == size_class]
        voxel_size = median_size * 2 ** (size_class / SIZES_PER_OCTAVE)
        cells = np.floor((cloud.points.take(members, axis=0) - cloud.points[0]) / voxel_size + 0.5)
        codes = encode_morton(cells.astype(np.int64) & CELL_INDEX_MASK)
        order = np.argsort(codes, kind="stable")
        cluster_count = _label_by_normal(members[order], codes[order], cloud.normals, cluster_count, labels)
    return labels


def average_clusters(cloud: WeightedCloud, labels: np.ndarray) -> WeightedCloud:
    """One point for each label: the weighted mean of its members, with the sum of their weights."""
    weights = np.bincount(labels, cloud.weights).astype(np.float32)
    fractions = cloud.weights / np.bincount(labels, cloud.weights)[labels]

    def average(column: np.ndarray) -> np.ndarray:
        rows = column.reshape(len(column), -1).astype(np.float64, copy=False)
        means = np.zeros((len(weights), rows.shape[1]))
        _add_rows(labels, fractions, rows, means)
        return means.reshape(len(weights), *column.shape[1:]).astype(column.dtype, copy=False)

    means = {name: average(column) for name, column in vars(cloud).items() if name != "weights"}
    means["normals"] /= np.sqrt(np.einsum("ij,ij->i", means["normals"], means["normals"]))[:, None]
    return WeightedCloud(weights=weights, **means)


def merge_points(cloud: WeightedCloud, voxel_sizes: np.ndarray) -> WeightedCloud:
    """The clusters in voxels of the given sizes [N], in Morton order."""
    merged = average_clusters(cloud, label_clusters(cloud, voxel_sizes))
    return merged.take(compute_morton_order(merged.points))


@kernel
def _label_by_normal(
    indices: np.ndarray, codes: np.ndarray, normals: np.ndarray, first_label: int, labels: np.ndarray
) -> int:
    """In each run of equal `codes`, join each point to its best aligned cluster; return the next label."""
    normal_sums = np.zeros((len(indices), 3), np.float32)
    cluster_count = first_in_voxel = 0
    for slot, index in enumerate(indices):
        if slot and codes[slot] != codes[slot - 1]:
            first_in_voxel = cluster_count
        best_cluster, best_cosine = cluster_count, MIN_CLUSTER_COSINE
        for cluster in range(first_in_voxel, cluster_count):
            normal_sum = load_vector(normal_sums, cluster)
            cosine = dot(load_vector(normals, index), normal_sum) / np.sqrt(dot(normal_sum, normal_sum))
            if cosine > best_cosine:
                best_cluster, best_cosine = cluster, cosine
        cluster_count = max(cluster_count, best_cluster + 1)
        labels[index] = first_label + best_cluster
        for axis in range(3):
            normal_sums[best_cluster, axis] += normals[index, axis]
    return first_label + cluster_count


@kernel
def _add_rows(labels: np.ndarray, weights: np.ndarray, rows: np.ndarray, sums: np.ndarray) -> None:
    for index, label in enumerate(labels):
        for column in range(rows.shape[1]):
            sums[label, column] += weights[index] * rows[index, column]
