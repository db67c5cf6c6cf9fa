"""The result of solving an equation."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mfn3d.networks.baselines import Network, count_parameters
from mfn3d.pde.problem import Accuracy
from mfn3d.pde.settings import PaperEquationSettings, Recipe, Task


@dataclass(frozen=True)
class SolutionReport:
    """How an equation was solved, and how accurately."""

    task: Task
    recipe: Recipe
    network_name: str
    settings: PaperEquationSettings | None  # None for least squares
    device: str  # a description of the device that ran the solver
    loss: float  # the paper's loss, whichever the recipe
    accuracy: Accuracy


@dataclass(frozen=True, repr=False)
class Solution:
    """A network that solves an equation, with its values and the reference solution on a grid."""

    network: Network  # valid within the bounds of `points`
    points: np.ndarray  # [..., n]
    values: np.ndarray
    truth: np.ndarray
    picture: np.ndarray  # uint8 [height, width, channels]
    report: SolutionReport

    @property
    def summary(self) -> dict[str, Any]:
        """The report as `mfn3d solve` prints it. Keys that do not apply are omitted."""
        report = self.report
        summary = {
            "task": report.task,
            "recipe": report.recipe,
            "filter": report.network_name,
            **(asdict(report.settings) if report.settings else {}),
            "parameters": count_parameters(self.network),
            "device": report.device,
            "loss": report.loss,
            "psnr": report.accuracy.psnr,
            "error": report.accuracy.relative_error,
            "against": report.accuracy.reference_name,
        }
        return {key: value for key, value in summary.items() if value is not None}
