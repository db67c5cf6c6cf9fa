"""The `paper` recipe on samples in the unit cube."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import cast

import numpy as np
import torch

from mfn3d.core.progress import Progress
from mfn3d.networks.baselines import Network
from mfn3d.networks.names import NetworkName
from mfn3d.sdf.paper.network import Architecture, GlobalSdfNetwork
from mfn3d.sdf.paper.training import train_sdf_network
from mfn3d.sdf.samples import Samples
from mfn3d.training.settings import PaperSettings

DOMAIN_FILL = 0.9  # of the network's domain, so that the loss samples free space all around the scan
# The network resolves about this length divided by its input scale, in its own domain.
RESOLUTION_FACTOR, MIN_EFFECTIVE_INPUT_SCALE = 0.35, 20


def fit_global_network(
    samples: Samples,
    filter: NetworkName,
    settings: PaperSettings,
    seed: int,
    device: torch.device,
    progress: Progress,
    on_update: Callable[[GlobalSdfNetwork], None] | None = None,
) -> tuple[GlobalSdfNetwork, Samples]:
    """The trained network, and the samples with their spacing raised to what it resolves."""
    center = samples.bounds.mean(0)
    half_size = float(np.ptp(samples.bounds, axis=0).max()) / 2 / DOMAIN_FILL
    architecture = Architecture(filter, settings.width, settings.depth)

    def publish_snapshot(network: Network) -> None:
        if on_update:
            on_update(GlobalSdfNetwork(deepcopy(network), architecture, center, half_size))

    network = train_sdf_network(
        ((samples.points - center) / half_size).astype(np.float32),
        samples.normals,
        filter=filter,
        settings=settings,
        seed=seed,
        device=device,
        progress=progress,
        on_update=publish_snapshot,
    )
    input_scale = max(cast(float, settings.suited_to(filter).input_scale), MIN_EFFECTIVE_INPUT_SCALE)
    spacing = samples.spacing.clip(min=half_size * RESOLUTION_FACTOR / input_scale)
    return GlobalSdfNetwork(network, architecture, center, half_size), replace(samples, spacing=spacing)
