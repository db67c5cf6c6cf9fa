"""The stored keys of `picture` and `video` models in format version 1, and the fields that they map to.

The arrays are the network's parameters and buffers under their documented attribute names. The architecture
is stored under `summary`, whose keys are also those of `Signal.summary` and of the commands' JSON output.
"""

from typing import Any

import numpy as np
import torch

from mfn3d.networks.baselines import count_parameters, new_network
from mfn3d.signals.field import PixelField
from mfn3d.signals.report import SignalReport
from mfn3d.signals.settings import SignalSettings

SETTINGS_FIELD_BY_KEY = {
    "width": "width",
    "depth": "depth",
    "steps": "steps",
    "lr": "lr",
    "input_scale": "input_scale",
    "batch": "batch",
    "emphasis": "emphasis",
    "anneal": "anneal",
}


def encode_summary(field: PixelField, report: SignalReport) -> dict[str, Any]:
    """The `summary` record. Keys that do not apply, such as an image's `frames`, are omitted."""
    frame_count, height, width, channel_count = field.shape
    is_video = bool(field.frame_rate)
    summary = {
        "size": f"{width} x {height}",
        "channels": channel_count,
        "frames": frame_count if is_video else None,
        "frame_rate": field.frame_rate,
        "recipe": report.recipe,
        "filter": field.network_name,
        **{key: getattr(field.settings, name) for key, name in SETTINGS_FIELD_BY_KEY.items()},
        "parameters": count_parameters(field.network),
        "psnr": report.psnr,
        "unseen_psnr": report.unseen_psnr,
        "scored_frames": report.scored_frame_count if is_video else None,
        "device": report.device,
    }
    return {key: value for key, value in summary.items() if value is not None}


def encode_signal(field: PixelField, report: SignalReport) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays and the JSON record of a model file."""
    arrays = {key: tensor.cpu().numpy() for key, tensor in field.network.state_dict().items()}
    record = {
        "shape": field.shape,
        "frame_rate": field.frame_rate,
        "has_sigmoid": field.has_sigmoid,
        "summary": encode_summary(field, report),
    }
    return arrays, record


def decode_signal(
    arrays: dict[str, np.ndarray], record: dict[str, Any], device: torch.device
) -> tuple[PixelField, SignalReport]:
    """The inverse of `encode_signal`, with the network on `device`."""
    summary = record["summary"]
    settings = SignalSettings(**{name: summary[key] for key, name in SETTINGS_FIELD_BY_KEY.items()})
    shape = tuple(record["shape"])
    input_count = 3 if record["frame_rate"] else 2
    network = new_network(summary["filter"], input_count, shape[3], settings.width, settings.depth).float()
    network.load_state_dict({key: torch.from_numpy(array) for key, array in arrays.items()})
    field = PixelField(
        network=network.to(device),
        network_name=summary["filter"],
        settings=settings,
        shape=shape,
        frame_rate=record["frame_rate"],
        has_sigmoid=record["has_sigmoid"],
    )
    report = SignalReport(
        recipe=summary["recipe"],
        device=summary["device"],
        psnr=summary["psnr"],
        unseen_psnr=summary.get("unseen_psnr"),
        scored_frame_count=summary.get("scored_frames", 1),
    )
    return field, report
