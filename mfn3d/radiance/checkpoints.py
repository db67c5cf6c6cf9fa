"""Saving during and after a fit, such that an unfinished or worse model never replaces a stored one."""

import math
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import monotonic

import numpy as np
import torch

from mfn3d.core.atomic import PathLike, atomic_write
from mfn3d.core.errors import InputError
from mfn3d.data.capture import Capture, Photograph
from mfn3d.io.model_file import get_checkpoint_path, read_model
from mfn3d.radiance.evaluation import evaluate_views
from mfn3d.radiance.field import RadianceField
from mfn3d.radiance.fingerprint import Fingerprint
from mfn3d.radiance.settings import KIND

MAX_VALIDATION_VIEW_COUNT = 16
# For each recipe, about the rays of four training steps. Both models see the same rays, so few are needed.
VALIDATION_RAY_COUNTS = {"tiled": 32_768, "paper": 4096}


class ModelSaver:
    """Saves one fit of `capture` to `path`.

    If `path` exists, checkpoints go beside it until the fit ends. A resumed fit then replaces it only if it
    is at least as accurate on the same validation rays.
    """

    def __init__(self, path: PathLike, field: RadianceField, capture: Capture, is_resumed: bool) -> None:
        self._path = Path(path)
        self._checkpoint_path = get_checkpoint_path(self._path)
        self._protects_stored_model = self._path.exists()
        self._stored_psnr: float | None = None
        start_time = monotonic()
        if is_resumed and self._protects_stored_model:
            self._validation_capture = _subsample_capture(capture, VALIDATION_RAY_COUNTS[field.model.recipe])
            with suppress(InputError):  # the file is corrupt or of another kind, so it is not comparable
                stored_field = _load_field(self._path, field.device)
                if was_fitted_to(stored_field, capture, field.fingerprint):
                    self._stored_psnr = evaluate_views(stored_field, self._validation_capture).psnr
        self.validation_seconds = monotonic() - start_time  # an estimate of what `finish` adds to saving

    def save_checkpoint(self, field: RadianceField) -> None:
        if self._protects_stored_model:
            field.save(self._checkpoint_path)
            with suppress(OSError):
                shutil.copymode(self._path, self._checkpoint_path)
        else:
            self._save_model(field)

    def finish(self, field: RadianceField) -> RadianceField:
        """Save `field` unless the stored model is better, and return the one that is now at the path."""
        if self._stored_psnr is None:
            self._save_model(field)
            return field
        # Saving quantizes a model, so the comparison is between the two files.
        self.save_checkpoint(field)
        saved_field = _load_field(self._checkpoint_path, field.device)
        if evaluate_views(saved_field, self._validation_capture).psnr >= self._stored_psnr:
            with atomic_write(self._path) as temporary:
                shutil.copyfile(self._checkpoint_path, temporary)
        else:
            field = _load_field(self._path, field.device)
        self._checkpoint_path.unlink()
        return field

    def _save_model(self, field: RadianceField) -> None:
        field.save(self._path)
        self._checkpoint_path.unlink(missing_ok=True)


def was_fitted_to(field: RadianceField, capture: Capture, fingerprint: Fingerprint | None) -> bool:
    """Whether `capture`, which has `fingerprint`, is the one that `field` was fitted to.

    Version 0.2 stored no fingerprint, so only the poses of its models are compared.
    """
    stored_poses = [camera.world_from_camera for camera in field.cameras]
    if not np.array_equal(stored_poses, [camera.world_from_camera for camera in capture.cameras]):
        return False
    return field.fingerprint is None or fingerprint is None or field.fingerprint.matches(fingerprint)


def _load_field(path: Path, device: torch.device) -> RadianceField:
    kind, arrays, settings = read_model(path)
    if kind != KIND:
        raise InputError(f"{path} is a {kind}, not a {KIND}.")
    return RadianceField.from_arrays(arrays, settings, device)


def _subsample_capture(capture: Capture, ray_count: int) -> Capture:
    """About `ray_count` pixels of `capture`, on regular grids in evenly spaced photographs."""
    photographs = capture.photographs[:: math.ceil(len(capture) / MAX_VALIDATION_VIEW_COUNT)]
    pixel_count = sum(math.prod(photograph.camera.size) for photograph in photographs)
    stride = math.ceil(math.sqrt(pixel_count / ray_count))
    return Capture(tuple(_subsample_photograph(photograph, stride) for photograph in photographs))


def _subsample_photograph(photograph: Photograph, stride: int) -> Photograph:
    """Every `stride`-th row and column, with a camera whose rays pass through exactly those pixels."""
    camera = photograph.camera.downscale(stride)
    shift = (stride - 1) / (2 * stride)  # from the center of a block's first pixel to the block's center
    center_x, center_y = camera.centre
    return Photograph(
        photograph.name,
        replace(camera, centre=(center_x + shift, center_y + shift)),
        photograph.pixels[::stride, ::stride],
        None if photograph.alpha is None else photograph.alpha[::stride, ::stride],
        None if photograph.mask is None else photograph.mask[::stride, ::stride],
    )
