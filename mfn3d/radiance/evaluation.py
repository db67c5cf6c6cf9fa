"""PSNR and SSIM of a field's renders against photographs, both composited over black."""

from dataclasses import dataclass

import numpy as np

from mfn3d.core.progress import Progress, ignore_progress
from mfn3d.data.capture import Capture, Photograph
from mfn3d.metrics.image import compute_psnr, compute_ssim_map
from mfn3d.radiance.field import RadianceField


@dataclass(frozen=True)
class ViewScores:
    """Means over the views. The field names are keys of `mfn3d eval --json`."""

    views: int
    withheld: bool  # whether none of the views was fitted
    psnr: float
    ssim: float


def evaluate_views(
    field: RadianceField, capture: Capture, progress: Progress = ignore_progress
) -> ViewScores:
    """Score the photographs of `capture` that were not fitted, or all of them if every one was."""
    fitted_poses = {camera.world_from_camera.tobytes() for camera in field.cameras}
    held_out = [
        photograph
        for photograph in capture.photographs
        if photograph.camera.world_from_camera.tobytes() not in fitted_poses
    ]
    photographs = held_out or capture.photographs
    scores = []
    for index, photograph in enumerate(photographs):
        progress("Scoring", index / len(photographs))
        scores.append(_score_image(field.render(photograph.camera), photograph))
    psnr, ssim = np.mean(scores, axis=0).tolist()
    return ViewScores(len(scores), bool(held_out), psnr, ssim)


def _score_image(image: np.ndarray, photograph: Photograph) -> tuple[float, float]:
    """The PSNR and SSIM of `image` uint8 [height, width, 4], over the unmasked pixels of `photograph`."""
    rendered = image[..., :3] / 255 * (image[..., 3:] / 255)
    target = photograph.pixels / 255
    if photograph.alpha is not None:
        target *= photograph.alpha[..., None] / 255
    mask = photograph.mask
    if mask is not None:
        target[~mask] = rendered[~mask]  # so that masked pixels do not affect SSIM's windows
    scored_pixels = mask if mask is not None and mask.any() else slice(None)
    psnr = compute_psnr(np.square(rendered - target)[scored_pixels].mean())
    return psnr, compute_ssim_map(rendered, target)[scored_pixels].mean()
