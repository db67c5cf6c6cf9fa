import threading

import numpy as np
import pytest

from mfn3d.backend import kernels
from mfn3d.backend.kernels import parallel_for


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize("count", [0, 5, 1001])
def test_nested_loops_visit_every_index_once(monkeypatch, thread_count, count):
    monkeypatch.setattr(kernels, "THREAD_COUNT", thread_count)
    visit_counts = np.zeros((count, 4), int)

    def visit_columns(start, stop, rows):
        rows[:, start:stop] += 1

    def visit_rows(start, stop):
        parallel_for(visit_columns, 4, visit_counts[start:stop], grain=1)

    parallel_for(visit_rows, count, grain=10)
    assert (visit_counts == 1).all()


@pytest.mark.parametrize("fails_in_caller", [False, True])
def test_an_error_in_any_thread_reaches_the_caller(monkeypatch, fails_in_caller):
    monkeypatch.setattr(kernels, "THREAD_COUNT", 2)
    caller, barrier = threading.current_thread(), threading.Barrier(2)

    def loop(start, stop):
        barrier.wait(timeout=60)  # so that each thread takes one range
        if (threading.current_thread() is caller) == fails_in_caller:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        parallel_for(loop, 2, grain=1)
