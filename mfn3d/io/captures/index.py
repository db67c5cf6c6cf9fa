"""A capture's index: its cameras and the paths of its files, before any photograph is decoded."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mfn3d.data.camera import Camera

type PathsByDownscale = dict[int, Path]
"""The copies of one image or directory, each under the factor by which it is downscaled."""


@dataclass(frozen=True)
class FrameRecord:
    """A photograph on disk, and its camera at full size."""

    name: str
    camera: Camera
    image_paths: PathsByDownscale
    mask_path: Path | None = None  # zero where the photograph is to be ignored
    is_mask_inverted: bool = False

    def choose_image_path(self, downscale: int) -> Path:
        """The smallest copy whose factor divides `downscale`, or else the largest copy."""
        divisors = [factor for factor in self.image_paths if downscale % factor == 0]
        return self.image_paths[max(divisors, default=min(self.image_paths))]


@dataclass(frozen=True)
class CaptureIndex:
    """The frames of a capture whose photographs exist. `points` and `depths` are as in `Capture`."""

    format: str
    frames: list[FrameRecord]
    skipped_count: int = 0
    points: np.ndarray | None = None
    depths: tuple[float, float] | None = None

    def list_files(self) -> list[Path]:
        """Every photograph and mask."""
        image_paths = [path for frame in self.frames for path in frame.image_paths.values()]
        return image_paths + [frame.mask_path for frame in self.frames if frame.mask_path]
