import sys

import numpy as np
import pytest

from mfn3d.core.errors import InputError
from mfn3d.data.mesh import check_texture

COLORS = np.zeros((4, 3), np.uint8)


@pytest.mark.parametrize("size", [63, 8193, 256.0])
def test_invalid_texture_size_is_rejected(size):
    with pytest.raises(InputError, match="from 64 to 8192"):
        check_texture(size, COLORS)


def test_missing_xatlas_is_reported_only_if_a_texture_is_requested(monkeypatch):
    monkeypatch.setitem(sys.modules, "xatlas", None)
    check_texture(None, COLORS)
    with pytest.raises(InputError, match=r"needs xatlas.*pip install.*omit --texture"):
        check_texture(256, COLORS)
