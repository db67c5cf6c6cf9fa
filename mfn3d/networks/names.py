"""The names of the networks. The command line imports this module, so it must not import torch."""

import math
from typing import Literal, get_args

from mfn3d.core.errors import InputError, check_choice

NetworkName = Literal["gabor", "fourier", "siren", "relu", "ff-basic", "ff-positional", "ff-gaussian"]

NETWORK_NAMES: tuple[NetworkName, ...] = get_args(NetworkName)
MULTIPLICATIVE_NAMES = NETWORK_NAMES[:2]  # the rest are the paper's baselines
NETWORK_TITLES = {
    "gabor": "GaborNet",
    "fourier": "FourierNet",
    "siren": "SIREN",
    "relu": "ReLU",
    "ff-basic": "FF basic",
    "ff-positional": "FF positional",
    "ff-gaussian": "FF Gaussian",
}
# The published input scales. For Fourier features it is Tancik et al.'s 10 cycles across 2 units.
BASELINE_SCALES = dict.fromkeys(NETWORK_NAMES[2:], 10 * math.pi) | {"siren": 30.0}


def check_filter(filter: str, recipe: str = "paper") -> None:
    """Reject an unknown `filter`, and a baseline with a `recipe` that requires multiplicative filters."""
    check_choice("filter", filter, NETWORK_NAMES)
    if recipe != "paper" and filter not in MULTIPLICATIVE_NAMES:
        raise InputError(
            f"--filter {filter} is a baseline of --recipe paper. Add that, or choose gabor or fourier."
        )
