"""Correct the estimated normals of limbs that are only one or two spacings thick.

At a junction, a tip or a fin, tangent planes take such a limb for a sheet with one side, or for an endless
tube. The surface would then swell behind it or run past it. There, each normal is replaced by that of the
ellipsoid which the neighborhood's covariance defines, so it points out of the limb.
"""

import numpy as np

from mfn3d.pointcloud.noise import estimate_spacing
from mfn3d.sdf.enclosure import MAX_SAMPLE_COUNT, MIN_SHEET_EXPOSURE, measure_exposure
from mfn3d.sdf.samples import Samples
from mfn3d.spatial.neighbors import Neighbors
from mfn3d.spatial.union_find import label_point_components

MIN_BACK_EXPOSURE = 0.1  # more than the samples opposite a hole of a solid have
MIN_FRONT_EXPOSURE = 0.3  # of the closed surface around a defect, unlike a surface that is hidden
MAX_DEFECT_SIZE = 150  # samples: a larger patch with an exposed back is a real sheet
MAX_LIMB_MEAN_NORMAL = 0.5  # the length of the mean normal of a neighborhood that wraps around a limb
MIN_TIP_DEVIATIONS = 1.0  # of a sample from its neighbors' centroid, along the limb
ELLIPSOID_NEIGHBOR_COUNT = 24
COVARIANCE_REGULARIZATION = 0.01  # relative to its trace


def correct_limb_normals(points: np.ndarray, normals: np.ndarray, neighbors: Neighbors) -> np.ndarray:
    """New normals [N, 3]. A scan with more than `MAX_SAMPLE_COUNT` points keeps its `normals`."""
    if not ELLIPSOID_NEIGHBOR_COUNT < len(points) <= MAX_SAMPLE_COUNT:
        return normals
    spacing = estimate_spacing(points, neighbors)
    samples = Samples(points, normals, spacing, np.zeros_like(spacing), spacing)
    is_one_sided = _find_one_sided_defects(samples, neighbors)
    is_on_limb = np.linalg.norm(normals[neighbors.indices].mean(1), axis=1) < MAX_LIMB_MEAN_NORMAL
    indices = np.flatnonzero(is_one_sided | is_on_limb)

    neighborhoods = points[samples.tree.find_nearest(points[indices], ELLIPSOID_NEIGHBOR_COUNT)[1]]
    offsets = neighborhoods - neighborhoods.mean(1, keepdims=True)
    variances, axes = np.linalg.eigh(offsets.mT @ offsets / ELLIPSOID_NEIGHBOR_COUNT)
    coordinates = np.einsum("ij,ijk->ik", offsets[:, 0], axes)  # the nearest point is the sample itself
    is_tip = coordinates[:, 2] ** 2 > MIN_TIP_DEVIATIONS**2 * variances[:, 2]
    variances += COVARIANCE_REGULARIZATION * variances.sum(1, keepdims=True)
    gradients = np.einsum("ijk,ik->ij", axes, coordinates / variances)
    lengths = np.linalg.norm(gradients, axis=1)
    is_tip &= np.einsum("ij,ij->i", gradients, normals[indices]) > 0  # a tip never reverses an orientation
    is_replaced = (is_one_sided[indices] | is_tip) & (lengths > 0)
    result = normals.copy()
    result[indices[is_replaced]] = gradients[is_replaced] / lengths[is_replaced, None]
    return result


def _find_one_sided_defects(samples: Samples, neighbors: Neighbors) -> np.ndarray:
    """A mask [N] of the small patches that show their back, in a surface that shows only its front."""
    exposure = measure_exposure(samples)
    is_exposed = exposure.back > MIN_BACK_EXPOSURE
    is_closed = ~is_exposed & (exposure.front > MIN_FRONT_EXPOSURE)
    labels = label_point_components(neighbors, np.where(is_exposed, np.inf, 0))
    closed_neighbor_counts = np.bincount(labels, is_closed[neighbors.indices].sum(1))
    sizes = np.bincount(labels)
    # Inside an open shell, small patches also arise wherever the exposure is close to its threshold.
    is_free_sheet = np.bincount(labels, exposure.back > MIN_SHEET_EXPOSURE) > 0
    is_defect = (is_free_sheet & (sizes <= MAX_DEFECT_SIZE) & (closed_neighbor_counts >= sizes))[labels]
    # The fronts around a defect occlude its edge, so the mask is dilated.
    is_defect[neighbors.indices[is_defect]] = True
    return is_defect
