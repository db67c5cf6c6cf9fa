import numpy as np
from scipy.spatial.transform import Rotation

from mfn3d.pointcloud.planes import fit_planes

TILT = Rotation.from_rotvec([0.3, 0.5, 0.7]).as_matrix()


def test_planes_match_an_eigendecomposition():
    rng = np.random.default_rng(0)
    patches = rng.normal(size=(300, 17, 3)) * rng.uniform(0.01, 1, (300, 1, 3)) @ TILT + 1e6
    indices = np.arange(300 * 17, dtype=np.int32).reshape(300, 17)
    planes = fit_planes(patches[:, 0].copy(), patches.reshape(-1, 3), indices[:, 1:].copy())
    offsets = patches - patches.mean(1, keepdims=True)
    variances, axes = np.linalg.eigh(offsets.mT @ offsets / 17)
    np.testing.assert_allclose(planes.spreads, np.sqrt(variances), rtol=1e-4)
    np.testing.assert_allclose(abs((planes.normals * axes[:, :, 0]).sum(1)), 1, atol=1e-5)
    np.testing.assert_allclose(planes.heights, (planes.normals * offsets[:, 0]).sum(1), atol=1e-5)
