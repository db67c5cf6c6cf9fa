"""The posed photographs that capture readers return and radiance fits accept."""

from dataclasses import dataclass, field, replace

import numpy as np

from mfn3d.data.camera import Camera
from mfn3d.data.coordinate_system import CoordinateSystem


@dataclass(frozen=True)
class Photograph:
    """An upright image and its camera, of the same size. Lens distortion is not removed from the pixels."""

    name: str  # as the capture lists it, such as "images/0001.jpg"
    camera: Camera
    pixels: np.ndarray  # uint8 [height, width, 3], sRGB, not premultiplied by alpha
    alpha: np.ndarray | None = None  # uint8 [height, width]; 0 where the pixel's ray hits nothing
    mask: np.ndarray | None = None  # bool [height, width]; False for pixels to ignore


@dataclass(frozen=True)
class Capture:
    """Photographs of one scene, in the input's axes and units, with optional sparse geometry."""

    photographs: tuple[Photograph, ...]
    points: np.ndarray | None = None  # float64 [N, 3], from structure from motion; may contain outliers
    depths: tuple[float, float] | None = None  # near and far, along the optical axes
    placement: CoordinateSystem = field(default_factory=CoordinateSystem)  # `up` follows from the cameras
    skipped: int = 0  # the count of photographs that are listed but missing, or that could not be posed
    downscale: int = 1  # the width of the original images over the width of `pixels`

    def __len__(self) -> int:
        return len(self.photographs)

    @property
    def cameras(self) -> list[Camera]:
        return [photograph.camera for photograph in self.photographs]

    def split(self, every: int) -> tuple["Capture", "Capture"]:
        """The training set, and the holdout set of the photographs at indices 0, `every`, 2 · `every`, ..."""
        training = tuple(photograph for index, photograph in enumerate(self.photographs) if index % every)
        return replace(self, photographs=training), replace(self, photographs=self.photographs[::every])
