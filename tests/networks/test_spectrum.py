import math

import pytest
import torch

from mfn3d.core.errors import InputError
from mfn3d.networks.baselines import new_network
from mfn3d.networks.expansion import expand
from mfn3d.networks.spectrum import bandwidth, plot_spectrum, spectrum


def test_a_gabor_net_has_no_bandwidth():
    with pytest.raises(InputError, match="GaborNet"):
        bandwidth(new_network("gabor", 2, 1, 4))


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_the_bandwidth_is_the_highest_frequency_in_the_expansion(depth):
    net = new_network("fourier", 3, 1, 4, depth).double()
    torch.testing.assert_close(bandwidth(net), expand(net).wavelets.omega.abs().amax(0))


def test_the_spectrum_of_one_sinusoid_peaks_at_its_frequency_and_amplitude():
    net = new_network("fourier", 3, 1, 1, 1).requires_grad_(False)
    net.filters[0].omega[0] = math.pi * torch.tensor([7, -12, 3])
    net.output.weight[:], net.output.bias[:] = 0.3, 0
    (omega_x, omega_y), amplitude = spectrum(net)
    i, j = torch.unravel_index(amplitude.argmax(), amplitude.shape)
    assert abs(omega_x[i]) == pytest.approx(7 * math.pi, rel=1e-4)
    assert omega_x[i] / omega_y[j] == pytest.approx(-7 / 12, rel=1e-4)
    assert amplitude.max() == pytest.approx(0.3, rel=1e-4)


@pytest.mark.parametrize("inputs", [1, 2])
def test_the_spectrum_ends_at_the_bandwidth_and_the_plot_marks_it(inputs):
    net = new_network("fourier", inputs, 2, 16, 3, input_scale=100)
    omega, amplitude = spectrum(net)
    limit = float(bandwidth(net)[0])
    assert amplitude[omega[0].abs() > limit + 6 * math.pi].max() < 1e-4 * amplitude.max()
    assert [limit, limit] in [list(line.get_xdata()) for line in plot_spectrum(net).axes[0].lines]


def test_a_spectrum_too_fine_to_sample_is_rejected():
    with pytest.raises(InputError, match="samples"):
        spectrum(new_network("fourier", 2, 1, 4, input_scale=1e5))
