"""The validated options of a distance field's fit."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from mfn3d.core.errors import InputError, check_choice
from mfn3d.data.coordinate_system import METERS_PER_UNIT, Axis
from mfn3d.networks.names import NetworkName, check_filter
from mfn3d.pointcloud.report import NormalMode
from mfn3d.sdf.report import FitReport
from mfn3d.training.settings import PaperSettings

if TYPE_CHECKING:
    from torch import nn

Recipe = Literal["tiled", "paper"]
Surface = Literal["auto", "open", "closed"]

MIN_SMOOTHING, MAX_SMOOTHING = 0.1, 10.0


@dataclass(frozen=True)
class FitOptions:
    """As in `fit_sdf`. The recipe is the paper's if it has settings."""

    filter: NetworkName
    paper: PaperSettings | None
    surface: Surface
    smoothing: float
    up: Axis | Literal["auto"]
    units: str | None
    crop: list[list[float]] | None
    seed: int
    device: str
    normal_mode: NormalMode = "auto"

    def __post_init__(self) -> None:
        check_filter(self.filter, self.recipe)
        check_choice("surface", self.surface, get_args(Surface))
        check_choice("normals", self.normal_mode, get_args(NormalMode))
        check_choice("up", self.up, ("auto", *get_args(Axis)))
        check_choice("units", self.units, (None, *METERS_PER_UNIT))
        if not MIN_SMOOTHING <= self.smoothing <= MAX_SMOOTHING:
            raise InputError(
                f"--smoothing must be from {MIN_SMOOTHING:g} to {MAX_SMOOTHING:g}, not {self.smoothing:g}."
            )

    @property
    def recipe(self) -> Recipe:
        return "paper" if self.paper else "tiled"

    @property
    def box(self) -> np.ndarray | None:
        return None if self.crop is None else np.array(self.crop)

    def complete_report(
        self, report: FitReport, network: "nn.Module", is_closed: bool, device_description: str
    ) -> FitReport:
        """Add the results of the fit to the `report` on its scan."""
        return replace(
            report,
            surface="closed" if is_closed else "open",
            recipe=self.recipe,
            filter=self.filter,
            parameter_count=sum(tensor.numel() for tensor in network.state_dict().values()),
            device_description=device_description,
        )
