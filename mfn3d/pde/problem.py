"""The interface between an equation and the two recipes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from mfn3d.pde.conditions import Condition, System
from mfn3d.pde.settings import Task

type GridFunction = Callable[[Tensor], Tensor]
"""Maps the points [..., n] of a grid to a network's outputs [..., outputs], both in float64 on the CPU."""

# Blue and red, which stay distinct under the common color vision deficiencies.
NEGATIVE_COLOR = (33, 102, 172)
POSITIVE_COLOR = (178, 24, 43)
PANEL_MARGIN_PIXELS = 2
SATURATION_QUANTILE = 0.999  # of the magnitudes, so that the peak at a source does not set the color scale


@dataclass(frozen=True)
class Accuracy:
    """Poisson's equation has a `psnr`. The others have a `relative_error` against a named reference."""

    psnr: float | None = None
    relative_error: float | None = None
    reference_name: str | None = None


class Comparison(NamedTuple):
    """A solution and the reference solution, on one grid."""

    points: np.ndarray  # [..., n]
    values: np.ndarray
    reference: np.ndarray
    accuracy: Accuracy
    image: np.ndarray  # uint8 [height, width, channels]


class Problem(Protocol):
    task: Task
    input_count: int
    output_count: int
    loss_exponent: int  # applied to the residuals in the paper's loss

    def sample_conditions(
        self, point_count: int, fraction_done: float, generator: torch.Generator
    ) -> list[Condition]:
        """The paper's loss on about `point_count` random points, at `fraction_done` of the training."""

    def build_system(self) -> System:
        """The same conditions on grids."""

    def compare_solution(self, solution: GridFunction) -> Comparison:
        """Score and draw `solution`."""


def compute_relative_error(values: np.ndarray, reference: np.ndarray) -> float:
    return float(np.linalg.norm(values - reference) / np.linalg.norm(reference))


def draw_panels(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """A row of signed fields [K, x, y] above their references, with y up. Each column has one color scale."""
    scales = np.quantile(np.abs(reference), SATURATION_QUANTILE, axis=(1, 2), keepdims=True)
    scales += np.finfo(float).tiny
    rows = []
    for fields in values, reference:
        rows.append([np.pad(field.T[::-1], PANEL_MARGIN_PIXELS) for field in fields / scales])
    normalized: np.ndarray = np.block(rows)[..., None]
    colors = np.where(normalized < 0, NEGATIVE_COLOR, POSITIVE_COLOR)
    return np.round(255 + np.abs(normalized).clip(max=1) * (colors - 255)).astype(np.uint8)
