"""The stored form of a radiance field: the arrays and JSON settings of its .mfn3d file.

Every stored key is spelled out here, so that renaming an attribute cannot change the format.
"""

import zlib
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mfn3d.backend.simd import SIMD_WIDTH
from mfn3d.core.errors import InputError
from mfn3d.data.camera import Camera, Lens
from mfn3d.networks.filters import GaborFilter
from mfn3d.radiance.fingerprint import Fingerprint
from mfn3d.radiance.paper import PaperRadiance
from mfn3d.radiance.scene_transform import SceneTransform
from mfn3d.radiance.settings import PaperNerfSettings
from mfn3d.radiance.state import FitReport, TrainingState
from mfn3d.radiance.tiled.model import Nodes, TiledRadiance
from mfn3d.spatial.sparse_grid import SparseGrid

type Model = TiledRadiance | PaperRadiance
type Arrays = dict[str, np.ndarray]
type Settings = dict[str, Any]

# Node values are quantized to these steps, which costs about 0.1 dB, and then entropy coded.
LOG_DENSITY_STEP = 1 / 4
FEATURE_STEP = 1 / 5
DEFAULT_FEATURE_COUNT = 16  # of the files that do not record it


def encode_model(model: Model) -> tuple[Arrays, Settings]:
    """The arrays of `model`, and the value of the settings key `model`."""
    arrays = {key: tensor.detach().cpu().numpy() for key, tensor in _get_dense_tensors(model).items()}
    if isinstance(model, PaperRadiance):
        return arrays, {"filter": model.filter, "paper": _encode_paper_settings(model.settings)}
    nodes = model.nodes
    # In Morton order, the differences between consecutive coordinates are small and repetitive.
    differences = np.diff(nodes.grid.coordinates.cpu().numpy(), axis=0, prepend=np.int32(0)).astype("<i2")
    arrays["nodes"] = np.frombuffer(zlib.compress(differences.tobytes(), level=3), np.uint8)
    arrays["log_density"] = _compress(nodes.log_densities, LOG_DENSITY_STEP)
    arrays["heads"] = _compress(nodes.features.T, FEATURE_STEP)
    return arrays, {
        "filter": model.filter,
        "resolution": nodes.grid.resolution,
        "feature_count": nodes.features.shape[1],
        "density_step": LOG_DENSITY_STEP,
        "head_step": FEATURE_STEP,
    }


def decode_model(arrays: Arrays, settings: Settings, transform: SceneTransform) -> Model:
    """The inverse of `encode_model`, on the CPU."""
    model: Model
    with torch.random.fork_rng(devices=[]):  # the constructors draw initial values, which are overwritten
        if "paper" in settings:
            model = PaperRadiance(settings["filter"], _decode_paper_settings(settings["paper"]))
        else:
            nodes = _decode_nodes(arrays, settings, transform)
            model = TiledRadiance(nodes, settings["filter"], transform.pixel_size)
    for key, tensor in _get_dense_tensors(model).items():
        tensor.detach().copy_(torch.from_numpy(arrays[key]))
    return model


def encode_transform(transform: SceneTransform) -> Settings:
    return {
        "centre": transform.center,
        "projection": transform.projection,
        "size": transform.size,
        "is_contracted": transform.is_contracted,
        "near": transform.near_distance,
        "pixel": transform.pixel_size,
    }


def decode_transform(settings: Settings) -> SceneTransform:
    return SceneTransform(
        center=np.array(settings["centre"]),
        projection=np.array(settings["projection"]),
        size=np.array(settings["size"]),
        is_contracted=settings["is_contracted"],
        near_distance=settings["near"],
        pixel_size=settings["pixel"],
    )


def encode_summary(
    model: Model, transform: SceneTransform, state: TrainingState, report: FitReport
) -> Settings:
    """The summary, as it is stored and as commands print it."""
    return {
        "recipe": model.recipe,
        "filter": model.filter,
        "space": transform.kind,
        "steps": state.step_count,
        "done": state.schedule_fraction,
        "photographs": report.photograph_count,
        "holdout": report.holdout,
        "skipped": report.skipped_count,
        "downscale": report.downscale,
        "device": report.device,
        "training_psnr": None if state.psnr is None else round(state.psnr, 2),
    }


def decode_summary(summary: Settings) -> tuple[TrainingState, FitReport]:
    state = TrainingState(summary["steps"], summary["done"], summary.get("training_psnr"))
    report = FitReport(
        photograph_count=summary["photographs"],
        holdout=summary["holdout"],
        skipped_count=summary["skipped"],
        downscale=summary["downscale"],
        device=summary["device"],
    )
    return state, report


def encode_fingerprint(fingerprint: Fingerprint | None) -> Arrays:
    if fingerprint is None:
        return {}
    return {
        "photographs.crc32": np.array([fingerprint.checksum], np.int64),
        "photographs.thumbnails": fingerprint.thumbnails,
    }


def decode_fingerprint(arrays: Arrays, report: FitReport) -> Fingerprint | None:
    if "photographs.crc32" not in arrays:
        return None
    return Fingerprint(
        report.downscale, int(arrays["photographs.crc32"][0]), arrays["photographs.thumbnails"]
    )


def encode_cameras(cameras: list[Camera]) -> Arrays:
    intrinsics = []
    for camera in cameras:
        lens = camera.lens
        distortion = lens.k1, lens.k2, lens.k3, lens.p1, lens.p2
        intrinsics.append([*camera.size, *camera.focal, *camera.centre, *distortion])
    poses = np.array([camera.world_from_camera for camera in cameras])
    return {"cameras.poses": poses, "cameras.intrinsics": np.array(intrinsics, np.float64)}


def decode_cameras(arrays: Arrays) -> list[Camera]:
    cameras = []
    for pose, intrinsics in zip(arrays["cameras.poses"], arrays["cameras.intrinsics"].tolist(), strict=True):
        width, height, fx, fy, cx, cy, k1, k2, k3, p1, p2 = intrinsics
        lens = Lens(k1=k1, k2=k2, k3=k3, p1=p1, p2=p2)
        cameras.append(Camera(pose, (int(width), int(height)), (fx, fy), (cx, cy), lens))
    return cameras


def _get_dense_tensors(model: Model) -> dict[str, Tensor]:
    """The tensors of `model` that are stored uncompressed, by key."""
    if isinstance(model, PaperRadiance):
        return model.network.state_dict(prefix="network.")  # the networks' keys are public API
    tensors = {
        "linear.weight": model.linear.weight,
        "linear.bias": model.linear.bias,
        "output.weight": model.output.weight,
        "output.bias": model.output.bias,
        "view_gain": model.view_gain,
    }
    for prefix, filter in ("position", model.position), ("view", model.view):
        tensors |= {f"{prefix}.omega": filter.omega, f"{prefix}.phi": filter.phi}
        if isinstance(filter, GaborFilter):
            tensors |= {f"{prefix}.gamma": filter.gamma, f"{prefix}.mu": filter.mu}
    return tensors


def _encode_paper_settings(paper: PaperNerfSettings) -> Settings:
    return {
        "width": paper.width,
        "depth": paper.depth,
        "steps": paper.steps,
        "lr": paper.lr,
        "input_scale": paper.input_scale,
        "rays": paper.rays,
    }


def _decode_paper_settings(settings: Settings) -> PaperNerfSettings:
    return PaperNerfSettings(
        width=settings["width"],
        depth=settings["depth"],
        steps=settings["steps"],
        lr=settings["lr"],
        input_scale=settings["input_scale"],
        rays=settings.get("rays", PaperNerfSettings.rays),
    )


def _decode_nodes(arrays: Arrays, settings: Settings, transform: SceneTransform) -> Nodes:
    feature_count = settings.get("feature_count", DEFAULT_FEATURE_COUNT)
    if feature_count != SIMD_WIDTH:
        raise InputError(
            f"The model has {feature_count} features, and this mfn3d supports {SIMD_WIDTH}. Upgrade mfn3d."
        )
    differences = np.frombuffer(zlib.decompress(arrays["nodes"].data), "<i2").reshape(-1, 3)
    coordinates = torch.from_numpy(differences.cumsum(0, dtype=np.int32))
    grid = SparseGrid(coordinates, settings["resolution"], transform.size)
    log_densities = _decompress(arrays["log_density"], settings["density_step"])
    features = _decompress(arrays["heads"], settings["head_step"]).reshape(feature_count, -1)
    return Nodes(grid, log_densities, features.T.contiguous())


def _compress(values: Tensor, step: float) -> np.ndarray:
    """`values` in multiples of `step`, flattened, delta coded modulo 256 and Huffman coded."""
    quantized = (values / step).round_().clamp_(-128, 127).to(torch.int8).flatten().cpu().numpy()
    differences = np.diff(quantized, prepend=np.int8(0))
    compressor = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)  # the data has no repeated strings to match
    return np.frombuffer(compressor.compress(differences.data) + compressor.flush(), np.uint8)


def _decompress(compressed: np.ndarray, step: float) -> Tensor:
    differences = np.frombuffer(zlib.decompress(compressed.data), np.int8)
    return torch.from_numpy(differences.cumsum(dtype=np.int8) * np.float32(step))
