"""A fitted image or video: rendering, saving and loading."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from mfn3d.core.atomic import PathLike
from mfn3d.core.errors import InputError
from mfn3d.io.images.reading import resize_image
from mfn3d.io.model_file import write_model
from mfn3d.signals import schema
from mfn3d.signals.field import PixelField
from mfn3d.signals.report import SignalReport
from mfn3d.signals.settings import IMAGE_KIND, VIDEO_KIND


@dataclass
class Signal(PixelField):
    """A fitted image or video."""

    report: SignalReport
    losses: list[float]  # before each training step. They are not saved

    @classmethod
    def from_field(cls, field: PixelField, report: SignalReport, losses: list[float]) -> Self:
        return cls(**vars(field), report=report, losses=losses)

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], record: dict[str, Any], device: torch.device) -> Self:
        """The signal that `save` stored as these `arrays` and this JSON `record`."""
        field, report = schema.decode_signal(arrays, record, device)
        return cls.from_field(field, report, losses=[])

    @property
    def kind(self) -> str:
        return VIDEO_KIND if self.frame_rate else IMAGE_KIND

    @property
    def duration(self) -> float:
        """The seconds from the first frame to the last."""
        return (self.shape[0] - 1) / self.frame_rate if self.frame_rate else 0.0

    @property
    def summary(self) -> dict[str, Any]:
        """The settings and the scores, as the commands print them."""
        return schema.encode_summary(self, self.report)

    def render(self, size: tuple[int, int] | None = None, time: float = 0.0) -> np.ndarray:
        """The image uint8 [height, width, channels] of `size` (width, height), at `time` in seconds."""
        if not 0 <= time <= self.duration:
            raise InputError(f"--time runs from 0 to {self.duration:g} seconds in this model, not {time:g}.")
        width, height = size or self.size
        if min(width, height) < 1:
            raise InputError(f"The width and the height must be at least 1 pixel, not {width} x {height}.")
        # Sampling below the fitted resolution would alias, so a smaller image is downsampled instead.
        sampled_size = max(width, self.size[0]), max(height, self.size[1])
        values = self.evaluate_frame(sampled_size, time * (self.frame_rate or 0))
        return resize_image((255 * values).round().astype(np.uint8), (width, height))

    def save(self, path: PathLike) -> None:
        """Write a .mfn3d file, which `mfn3d.load` reads."""
        arrays, record = schema.encode_signal(self, self.report)
        write_model(path, self.kind, arrays, record)
