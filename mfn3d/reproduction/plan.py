"""The tables to reproduce, the paper's figures, and the description of a training run.

The command line imports this module, so it must not import torch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from mfn3d.core.progress import Progress
from mfn3d.networks.names import NetworkName

Table = Literal["image", "video", "unseen", "equations", "views", "room", "sweep"]
type Hyperparameters = dict[NetworkName, tuple[float, float | None]]  # each network's lr and input scale

TABLES: tuple[Table, ...] = get_args(Table)
COLUMNS: tuple[NetworkName, ...] = (
    "relu",
    "ff-basic",
    "ff-positional",
    "ff-gaussian",
    "siren",
    "fourier",
    "gabor",
)

# By row title, in the order of COLUMNS. Rows in dB are PSNR, where higher is better; the others are losses.
PUBLISHED_SCORES = {
    "Image, dB": (None, 20.13, 40.09, None, 56.54, 43.32, 73.98),
    "Video, dB": (None, 24.09, 27.90, None, 30.58, 27.93, 29.83),
    "Natural images, dB": (None, 21.61, 25.13, 25.57, None, 26.03, 26.18),
    "Text, dB": (None, 20.50, 26.49, 30.46, None, 31.02, 31.19),
    "Poisson from gradients, loss": (None, None, None, None, 0.55, 1.16, 0.46),
    "Poisson from Laplacians, loss": (None, None, None, None, 3432.56, 76663.52, 107.129),
    "Helmholtz, loss": (None, None, None, None, 84949.92, 46486.0, 18845.75),
    "Wave, loss": (None, None, None, None, 2090.15, 691.34, 441.13),
    "Views, dB": (None, 23.37, 25.76, 25.76, None, 25.20, 25.81),
}


def get_published_scores(row: str) -> dict[NetworkName, float]:
    """The paper's score for each network that it compares in `row`. Empty if it has no such row."""
    scores = PUBLISHED_SCORES.get(row, ())
    return {name: score for name, score in zip(COLUMNS, scores, strict=False) if score is not None}


@dataclass(frozen=True)
class Setup:
    """The options of `mfn3d reproduce`. Images and a clip that are omitted come from `sample_data`."""

    full: bool = False
    seed: int = 0
    device: str = "auto"
    picture: Path | None = None
    natural: Sequence[Path] = ()
    text: Sequence[Path] = ()
    clip: Path | None = None
    capture: Path = Path("scenes/island")
    scan: Path = Path("scenes/room.ply")

    def list_inputs(self, table: Table) -> list[Path]:
        """The files that `table` reads."""
        paths_by_table: dict[Table, Sequence[Path | None]] = {
            "video": [self.clip],
            "unseen": [*self.natural, *self.text],
            "views": [self.capture],
            "room": [self.scan],
        }
        return [path for path in paths_by_table.get(table, [self.picture]) if path]


class NetworkSize(NamedTuple):
    width: int
    depth: int
    parameter_count: int


@dataclass(frozen=True)
class Measurement:
    """What one trained network scored."""

    scores: dict[str, float]  # by row title. A row shows the mean over its cases
    size: NetworkSize
    summary: dict[str, Any]  # every setting, recorded for the reader. No code reads it
    psnr_curve: list[tuple[int, float]] = field(default_factory=list)  # (step, training PSNR)


@dataclass(frozen=True)
class Run:
    """One network on one case of a table. `train` returns its measurement and an image of its output."""

    case: str
    network: NetworkName
    train: Callable[[Progress], tuple[Measurement, np.ndarray]]
    reference_image: np.ndarray | None = None

    @property
    def name(self) -> str:
        return f"{self.case}-{self.network}"
