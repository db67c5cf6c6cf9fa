import pytest


@pytest.fixture
def ray_count(request, kernel_device):
    """Enough rays for several CPU threads or CUDA blocks, or as few as emulated threads can afford."""
    return 41 if request.node.callspec.params["kernel_device"] == "emulated" else 3001
