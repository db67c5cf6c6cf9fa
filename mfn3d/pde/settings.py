"""The solvers' options. The command line imports this module, so it must not import torch."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from mfn3d.networks.names import MULTIPLICATIVE_NAMES
from mfn3d.training.settings import PaperSettings

Task = Literal["gradients", "laplacian", "helmholtz", "wave"]
Recipe = Literal["least-squares", "paper"]
ImageDerivative = Literal["gradients", "laplacian"]

DEFAULT_WAVENUMBER = 20.0  # the paper's
DEFAULT_DURATION = 0.4  # the paper's
MIN_IMAGE_SIDE = 3  # the size of the paper's stencils
MAX_IMAGE_SIDE = 1024  # pixels: the solve takes cubic time in it
MAX_BATCH = 1 << 22  # points: bounds the memory of one step's samples

# (lr, input_scale), which the paper does not give: about the lowest loss among six pairs per network and
# task, after 400 steps at width 32. All baselines use SIREN's pair.
MULTIPLICATIVE_DEFAULTS: dict[Task, tuple[float, float]] = {
    "gradients": (2e-2, 48.0),
    "laplacian": (5e-3, 128.0),
    "helmholtz": (3e-3, 128.0),
    "wave": (5e-3, 48.0),
}
BASELINE_DEFAULTS = 3e-4, 30.0


@dataclass(frozen=True)
class PaperEquationSettings(PaperSettings):
    """The network and the training of the `paper` recipe. The defaults suit a few CPU cores."""

    width: int = 64
    steps: int = 5000
    lr: float = 5e-3  # constant over the run
    input_scale: float = 48.0
    batch: int = 2048  # points per step, or all pixels of an image that has fewer

    def __post_init__(self) -> None:
        super().__post_init__()
        self._validate_field("batch", int, MAX_BATCH)

    @classmethod
    def tuned(cls, task: Task, filter: str, **overrides: Any) -> Self:
        """The default `lr` and `input_scale` for `task` and `filter`, with `overrides` applied."""
        lr, scale = MULTIPLICATIVE_DEFAULTS[task] if filter in MULTIPLICATIVE_NAMES else BASELINE_DEFAULTS
        return replace(cls(lr=lr, input_scale=scale), **overrides)
