"""The settings of a radiance fit. The command line imports this module, so it must not import torch."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from mfn3d.training.settings import PaperSettings

Show = Literal["color", "depth", "normals"]

KIND = "radiance field"
DEFAULT_MINUTES = 5.0  # the `tiled` recipe's time budget when none is given
MAX_RAYS = 1_000_000  # per step; it keeps a mistyped value from exhausting memory


@dataclass(frozen=True)
class PaperNerfSettings(PaperSettings):
    """The paper's network size and training length."""

    width: int = 256
    depth: int = 4
    steps: int = 50_000
    rays: int = 1024  # per step

    # Each network's learning rate and input scale. Only the ReLU networks' learning rate is published.
    NETWORK_DEFAULTS: ClassVar[dict[str, tuple[float, float]]] = {
        "gabor": (1e-2, 64.0),
        "fourier": (1e-2, 64.0),
        "siren": (1e-4, 30.0),
        "relu": (5e-4, 1.0),
        "ff-basic": (5e-4, 1.0),
        "ff-positional": (5e-4, 100.0),
        "ff-gaussian": (5e-4, 20.0),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self._validate_field("rays", int, MAX_RAYS)
