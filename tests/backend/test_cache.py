import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.caching import _CacheLocator

from mfn3d.backend.kernels import kernel

MAIN_SOURCE = """
from mfn3d.backend.kernels import kernel
from sample.constants import OFFSET
from sample.helpers import scale

@kernel
def transform(value):
    return scale(value) + OFFSET

print(transform(10), sum(transform.stats.cache_hits.values()))
"""
HELPER_SOURCE = """
from numba import njit

@njit
def scale(value):
    return {} * value
"""


def test_a_cached_kernel_is_compiled_again_after_a_helper_or_constant_in_another_file_changes(tmp_path):
    package = tmp_path / "sample"
    package.mkdir()
    (package / "main.py").write_text(MAIN_SOURCE)

    def run(factor, offset):
        (package / "helpers.py").write_text(HELPER_SOURCE.format(factor))
        (package / "constants.py").write_text(f"OFFSET = {offset}")
        script = f"import sys; sys.path.append({str(tmp_path)!r}); import sample.main"
        output = subprocess.check_output([sys.executable, "-B", "-c", script], cwd=Path(__file__).parents[2])
        value, hit_count = map(int, output.split())
        return value, hit_count

    assert run(factor=2, offset=1) == (21, 0)
    assert run(factor=2, offset=1) == (21, 1)
    assert run(factor=3, offset=1) == (31, 0)
    assert run(factor=3, offset=2) == (32, 0)


@pytest.mark.parametrize("is_writable_at_import", [False, True])
def test_a_kernel_runs_without_a_writable_cache(monkeypatch, is_writable_at_import):
    def double(value):
        return 2 * value

    def refuse(locator):
        raise PermissionError

    compiled = kernel(double) if is_writable_at_import else None
    monkeypatch.setattr(_CacheLocator, "ensure_cache_path", refuse)
    compiled = compiled or kernel(double)
    assert compiled(21) == 42
