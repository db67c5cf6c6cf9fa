import pytest
import torch

from mfn3d.backend import devices
from mfn3d.backend.devices import choose_device, describe_device
from mfn3d.core.errors import InputError


@pytest.fixture
def configure_host(monkeypatch, tmp_path):
    """Fake a host with or without an NVIDIA card, and a build of torch that can or cannot use it."""

    def configure(*, card, built_for=None, usable=False):
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setattr(devices, "NVIDIA_DEVICE_FILE", tmp_path if card else tmp_path / "absent")
        monkeypatch.setattr(torch.version, "cuda", built_for)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: usable)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)

    return configure


@pytest.mark.parametrize(("usable", "expected"), [(True, "cuda"), (False, "cpu")])
def test_auto_selects_cuda_whenever_it_is_available(configure_host, usable, expected):
    configure_host(card=True, built_for="13.0", usable=usable)
    assert choose_device("auto").type == expected
    assert choose_device("cpu").type == "cpu"


@pytest.mark.parametrize(
    ("name", "cause"), [("cuda", "no NVIDIA card"), ("mps", "Apple"), ("tpu", "auto, cpu")]
)
def test_a_missing_device_is_refused_with_the_cause(configure_host, name, cause):
    configure_host(card=False)
    with pytest.raises(InputError, match=cause):
        choose_device(name)


@pytest.mark.parametrize(("built_for", "cause"), [(None, "built without CUDA"), ("13.0", "runs CUDA 13.0")])
def test_a_card_that_torch_cannot_use_is_reported(configure_host, built_for, cause):
    configure_host(card=True, built_for=built_for)
    assert cause in describe_device(choose_device("auto"))
    with pytest.raises(InputError, match=cause):
        choose_device("cuda")


@pytest.mark.parametrize("card", [False, True])
def test_the_summary_omits_a_card_that_is_absent_or_not_selected(configure_host, card):
    configure_host(card=card, built_for="13.0", usable=card)
    assert "NVIDIA" not in describe_device(choose_device("cpu"))
