from hypothesis import given, settings
from hypothesis import strategies as st

from mfn3d.signals.settings import choose_settings


@settings(derandomize=True, deadline=None)
@given(st.tuples(st.integers(1, 999), st.integers(1, 99_999), st.integers(1, 1700), st.sampled_from([1, 4])))
def test_any_shape_has_settings_and_the_default_work_is_bounded(shape):
    fast = choose_settings(shape, "gabor", "fast", False)
    assert fast.steps * fast.batch * fast.width**2 <= 3000 * 4096 * 256**2
    assert choose_settings(shape, "gabor", "paper", False).steps == 10_000
