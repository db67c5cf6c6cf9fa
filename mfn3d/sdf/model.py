"""The state of a fitted distance field: exactly what a .mfn3d file stores."""

from dataclasses import dataclass

import numpy as np

from mfn3d.data.coordinate_system import CoordinateSystem
from mfn3d.sdf.paper.network import GlobalSdfNetwork
from mfn3d.sdf.report import FitReport
from mfn3d.sdf.samples import Frame, Samples
from mfn3d.sdf.tiled.network import TiledNetwork

type SdfNetwork = TiledNetwork | GlobalSdfNetwork


@dataclass(frozen=True, eq=False)
class SdfModel:
    """`network` and `samples` are in the unit cube of `frame`."""

    network: SdfNetwork
    samples: Samples
    frame: Frame
    exterior_sign: int  # of the field around a closed surface (−1 for a room), and 0 for an open one
    crop: np.ndarray | None  # the box [2, 3] that the fit was restricted to, in the input's frame
    coordinate_system: CoordinateSystem
    report: FitReport
