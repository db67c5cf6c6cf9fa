import os

import pytest
import torch
from fake_cuda import FakeCudaMode

from mfn3d.backend.devices import CUDA_KERNELS_VARIABLE


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def enable_cuda_kernels(request, monkeypatch):
    if request.node.get_closest_marker("gpu"):
        monkeypatch.setenv(CUDA_KERNELS_VARIABLE, "1")


def pytest_sessionfinish(session):
    """With MFN3D_REQUIRE_PROGRAMS=1, fail the run if a test skipped that is not marked `gpu`."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or os.environ.get("MFN3D_REQUIRE_PROGRAMS") != "1":
        return
    for report in reporter.stats.get("skipped", []):
        if "gpu" not in report.keywords:
            reporter.write_line(f"\n{report.nodeid} skipped, but MFN3D_REQUIRE_PROGRAMS=1", red=True)
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(params=["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def kernel_device(request):
    """Each device on which portable kernels run. Emulated threads are slow, so they need small inputs."""
    if request.param == "emulated":
        with FakeCudaMode(kernels="threads"):
            yield torch.device("cuda")
    else:
        yield torch.device(request.param)
