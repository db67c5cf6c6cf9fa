"""Loading a .mfn3d file of any model kind."""

from mfn3d.backend.devices import choose_device
from mfn3d.core.atomic import PathLike
from mfn3d.core.errors import InputError
from mfn3d.execution.resources import Resources
from mfn3d.io.model_file import read_model
from mfn3d.radiance.field import RadianceField
from mfn3d.radiance.settings import KIND as RADIANCE_KIND
from mfn3d.sdf import schema
from mfn3d.sdf.field import DistanceField
from mfn3d.signals.settings import SIGNAL_KINDS
from mfn3d.signals.signal import Signal


def load(
    path: PathLike, device: str = "auto", resources: Resources | None = None
) -> DistanceField | RadianceField | Signal:
    """Load the model that `save` or a command wrote. `resources` apply to meshing a large distance field."""
    kind, arrays, settings = read_model(path)
    if kind in SIGNAL_KINDS:
        return Signal.from_arrays(arrays, settings, choose_device(device))
    if kind == RADIANCE_KIND:
        return RadianceField.from_arrays(arrays, settings, choose_device(device))
    if kind != schema.KIND:
        raise InputError(f"{path}: this version does not support the model kind {kind!r}. Upgrade mfn3d.")
    return DistanceField.from_arrays(arrays, settings, choose_device(device), resources or Resources())


def load_field(
    path: PathLike, device: str = "auto", resources: Resources | None = None
) -> DistanceField | RadianceField:
    """Load a 3D model, and raise an InputError for an image or a video."""
    model = load(path, device, resources)
    if isinstance(model, Signal):
        raise InputError(f"{path} is a {model.kind}, which has no surface. `mfn3d render` renders it.")
    return model
