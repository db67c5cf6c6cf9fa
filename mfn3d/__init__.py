"""Meshes and renders from scans, with multiplicative filter networks.

Exports are imported lazily, so the command line starts quickly and the networks import only torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mfn3d.core.errors import InputError as InputError
    from mfn3d.execution.resources import Resources as Resources
    from mfn3d.io.meshes.files import save_mesh as save_mesh
    from mfn3d.models import load as load
    from mfn3d.networks.baselines import FourierFeatures as FourierFeatures
    from mfn3d.networks.baselines import ReluNet as ReluNet
    from mfn3d.networks.baselines import Siren as Siren
    from mfn3d.networks.baselines import new_network as new_network
    from mfn3d.networks.derivatives import hessian as hessian
    from mfn3d.networks.derivatives import laplacian as laplacian
    from mfn3d.networks.expansion import expand as expand
    from mfn3d.networks.filters import Filter as Filter
    from mfn3d.networks.multiplicative import FourierNet as FourierNet
    from mfn3d.networks.multiplicative import GaborNet as GaborNet
    from mfn3d.networks.multiplicative import MultiplicativeFilterNetwork as MultiplicativeFilterNetwork
    from mfn3d.networks.spectrum import bandwidth as bandwidth
    from mfn3d.networks.spectrum import plot_spectrum as plot_spectrum
    from mfn3d.pde.settings import PaperEquationSettings as PaperEquationSettings
    from mfn3d.pde.solution import Solution as Solution
    from mfn3d.pde.solve import solve_helmholtz as solve_helmholtz
    from mfn3d.pde.solve import solve_poisson as solve_poisson
    from mfn3d.pde.solve import solve_wave as solve_wave
    from mfn3d.radiance.field import RadianceField as RadianceField
    from mfn3d.radiance.fit import fit_nerf as fit_nerf
    from mfn3d.radiance.settings import PaperNerfSettings as PaperNerfSettings
    from mfn3d.sdf.field import DistanceField as DistanceField
    from mfn3d.sdf.fit import fit_sdf as fit_sdf
    from mfn3d.sdf.loss import sdf_loss as sdf_loss
    from mfn3d.signals.fit import fit_image as fit_image
    from mfn3d.signals.fit import fit_video as fit_video
    from mfn3d.signals.signal import Signal as Signal
    from mfn3d.training.settings import PaperSettings as PaperSettings
    from mfn3d.viewer.conversion import to_open3d as to_open3d

_EXPORT_MODULES = {
    "DistanceField": "sdf.field",
    "Filter": "networks.filters",
    "FourierFeatures": "networks.baselines",
    "FourierNet": "networks.multiplicative",
    "GaborNet": "networks.multiplicative",
    "InputError": "core.errors",
    "MultiplicativeFilterNetwork": "networks.multiplicative",
    "PaperEquationSettings": "pde.settings",
    "PaperNerfSettings": "radiance.settings",
    "PaperSettings": "training.settings",
    "RadianceField": "radiance.field",
    "ReluNet": "networks.baselines",
    "Resources": "execution.resources",
    "Signal": "signals.signal",
    "Siren": "networks.baselines",
    "Solution": "pde.solution",
    "bandwidth": "networks.spectrum",
    "expand": "networks.expansion",
    "fit_image": "signals.fit",
    "fit_nerf": "radiance.fit",
    "fit_sdf": "sdf.fit",
    "fit_video": "signals.fit",
    "hessian": "networks.derivatives",
    "laplacian": "networks.derivatives",
    "load": "models",
    "new_network": "networks.baselines",
    "plot_spectrum": "networks.spectrum",
    "save_mesh": "io.meshes.files",
    "sdf_loss": "sdf.loss",
    "solve_helmholtz": "pde.solve",
    "solve_poisson": "pde.solve",
    "solve_wave": "pde.solve",
    "to_open3d": "viewer.conversion",
}
__all__ = list(_EXPORT_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'mfn3d' has no attribute {name!r}")
    return getattr(import_module(f"mfn3d.{_EXPORT_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
