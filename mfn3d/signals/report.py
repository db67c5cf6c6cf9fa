"""What a fit of an image or a video measured."""

from dataclasses import dataclass

from mfn3d.signals.settings import Recipe


@dataclass(frozen=True)
class SignalReport:
    """PSNR is in decibels, before quantization to 8 bits, and averaged over the scored frames."""

    recipe: Recipe
    device: str  # a description of the device that ran the fit
    psnr: float
    unseen_psnr: float | None  # of the pixels that a `quarter` fit held out
    scored_frame_count: int
