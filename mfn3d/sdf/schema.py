"""The schema of a distance field in a .mfn3d file. Every string literal here is a stored key."""

from typing import Any

import numpy as np
import torch
from torch import nn

from mfn3d.data.box import as_box
from mfn3d.io.model_file import decode_coordinate_system, encode_coordinate_system
from mfn3d.networks.baselines import new_network
from mfn3d.networks.multiplicative import FourierNet, MultiplicativeFilterNetwork
from mfn3d.sdf.model import SdfModel, SdfNetwork
from mfn3d.sdf.paper.network import Architecture, GlobalSdfNetwork
from mfn3d.sdf.report import FitReport
from mfn3d.sdf.samples import Frame, Samples
from mfn3d.sdf.tiled.network import TiledNetwork

type Arrays = dict[str, np.ndarray]
type Settings = dict[str, Any]

KIND = "distance field"
# The stored name of each column.
SAMPLE_KEYS = {
    "points": "samples.points",
    "normals": "samples.normals",
    "spacing": "samples.spacing",
    "noise": "samples.noise",
    "mesh_cell_sizes": "samples.cells",
    "colors": "samples.colors",
}
TILE_KEYS = {"levels": "levels", "nodes": "nodes", "coefficients": "heads"}
BASIS_PREFIX, GLOBAL_NETWORK_PREFIX = "trunk.", "network."  # before the networks' documented parameter names


def encode_model(model: SdfModel) -> tuple[Arrays, Settings]:
    arrays, network_settings = _encode_network(model.network)
    columns = model.samples.to_columns()
    arrays |= {key: columns[name] for name, key in SAMPLE_KEYS.items() if name in columns}
    return arrays, {
        "network": network_settings,
        "frame": {"origin": model.frame.origin, "side": model.frame.side},
        "outside": model.exterior_sign,
        "crop": model.crop,
        "placement": encode_coordinate_system(model.coordinate_system),
        "summary": model.report.to_summary(),
    }


def decode_model(arrays: Arrays, settings: Settings) -> SdfModel:
    """The inverse of `encode_model`, with the network on the CPU."""
    return SdfModel(
        network=_decode_network(arrays, settings["network"]).requires_grad_(False),
        samples=Samples(**{name: arrays[key] for name, key in SAMPLE_KEYS.items() if key in arrays}),
        frame=Frame(tuple(settings["frame"]["origin"]), settings["frame"]["side"]),
        exterior_sign=settings["outside"],
        crop=as_box(settings["crop"]),
        coordinate_system=decode_coordinate_system(settings["placement"]),
        report=FitReport.from_summary(settings["summary"]),
    )


def _encode_network(network: SdfNetwork) -> tuple[Arrays, Settings]:
    if isinstance(network, GlobalSdfNetwork):
        arrays = _encode_weights(network.network, GLOBAL_NETWORK_PREFIX)
        arrays |= {"centre": network.center.cpu().numpy(), "reach": network.half_size.cpu().numpy()}
        filter, width, depth = network.architecture
        return arrays, {"recipe": "paper", "filter": filter, "width": width, "depth": depth}

    # The basis is stored too, so a model does not depend on the one that a later release ships.
    basis = network.basis_network
    arrays = _encode_weights(basis, BASIS_PREFIX)
    arrays |= {TILE_KEYS[name]: array for name, array in network.to_columns().items()}
    return arrays, {
        "recipe": "tiled",
        "background": network.background,
        "filter": "fourier" if isinstance(basis, FourierNet) else "gabor",
        "width": basis.output.in_features,
        "depth": len(basis.filters),
    }


def _decode_network(arrays: Arrays, settings: Settings) -> SdfNetwork:
    architecture = Architecture(settings["filter"], settings["width"], settings["depth"])
    network = new_network(architecture.filter, 3, 1, architecture.width, architecture.depth).float()
    prefix = GLOBAL_NETWORK_PREFIX if settings["recipe"] == "paper" else BASIS_PREFIX
    network.load_state_dict({name: torch.tensor(arrays[prefix + name]) for name in network.state_dict()})
    if settings["recipe"] == "paper":
        return GlobalSdfNetwork(network, architecture, arrays["centre"], float(arrays["reach"]))
    assert isinstance(network, MultiplicativeFilterNetwork)
    columns = {name: arrays[key] for name, key in TILE_KEYS.items()}
    return TiledNetwork.from_columns(network, columns, settings["background"])


def _encode_weights(network: nn.Module, prefix: str) -> Arrays:
    return {prefix + name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
