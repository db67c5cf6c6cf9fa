"""What a field records of its fit, besides the model."""

from dataclasses import dataclass


@dataclass
class TrainingState:
    """How far training has progressed. A resumed fit continues from it."""

    step_count: int = 0
    schedule_fraction: float = 0.0  # 1 when the schedule is complete
    psnr: float | None = None  # over the rays of recent steps, in decibels


@dataclass(frozen=True)
class FitReport:
    """The inputs of the latest fit."""

    photograph_count: int  # fitted, so without those held out
    holdout: int | None  # the stride of the photographs that were held out
    skipped_count: int  # photographs that were missing or could not be posed
    downscale: int
    device: str  # as `describe_device` gives it
