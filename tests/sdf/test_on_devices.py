import numpy as np
import pytest
import torch
from clouds import sample_sphere
from fake_cuda import CUDA, FakeCudaMode

import mfn3d

SPHERE = sample_sphere(400).add_noise(0.01)


def fit_save_and_measure(device, directory):
    field = mfn3d.fit_sdf(*SPHERE, device=device)
    assert field.model.network.coefficients.device.type == device
    field.save(directory / f"{device}.mfn3d")
    loaded = mfn3d.load(directory / f"{device}.mfn3d", device)
    assert loaded.model.network.coefficients.device.type == device
    return loaded.model.network.evaluate(field.model.frame.to_unit(SPHERE.points))[0] * field.model.frame.side


def test_the_fake_device_refuses_what_a_real_one_does():
    with FakeCudaMode():
        tensor = torch.ones(3).to(CUDA)
        with pytest.raises(RuntimeError, match="both"):
            tensor * 2 + torch.ones(3)
        with pytest.raises(TypeError, match="array"):
            tensor[:2].numpy()
        assert (tensor + torch.ones(3, device=tensor.device)).cpu().numpy().sum() == 6


def test_no_tensor_is_on_the_wrong_device_and_the_reference_agrees_with_the_kernels(tmp_path):
    expected = fit_save_and_measure("cpu", tmp_path)
    with FakeCudaMode():
        np.testing.assert_allclose(fit_save_and_measure("cuda", tmp_path), expected, atol=1e-3)


def test_no_tensor_of_a_region_is_on_the_wrong_device():
    resources = mfn3d.Resources()
    resources.capacity = 380
    with FakeCudaMode():
        mesh = mfn3d.fit_sdf(*SPHERE, resources=resources).mesh(voxel=0.2)
    assert mesh.volume == pytest.approx(4 / 3 * np.pi, rel=0.05)


@pytest.mark.gpu
def test_cuda_agrees_with_the_cpu_and_is_deterministic(tmp_path):
    actual = fit_save_and_measure("cuda", tmp_path)
    np.testing.assert_allclose(actual, fit_save_and_measure("cpu", tmp_path), atol=1e-3)
    np.testing.assert_array_equal(actual, fit_save_and_measure("cuda", tmp_path))
