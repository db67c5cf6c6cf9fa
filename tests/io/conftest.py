import numpy as np
import pytest

from mfn3d.data.scan import Scan


@pytest.fixture(scope="session")
def cloud():
    """Forty points with unit normals and colors. The coordinates are exact in float32 and in short text."""
    generator = np.random.default_rng(0)
    normals = generator.normal(size=(40, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    colors = generator.integers(30, 200, (40, 1)) + generator.integers(0, 50, (40, 3))
    points = generator.integers(-999, 999, (40, 3)) / 8
    return Scan(points, normals.astype(np.float32), colors.astype(np.uint8))
