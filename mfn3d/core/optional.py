"""Checks for the libraries that only some features need."""

import sys
from importlib.util import find_spec

from mfn3d.core.errors import InputError

# For each optional module: its name in messages, and the extra of mfn3d that installs it.
OPTIONAL_MODULES = {
    "cv2": ("OpenCV", "video"),
    "distributed": ("Dask", "cluster"),
    "matplotlib": ("Matplotlib", "paper"),
    "open3d": ("Open3D", "view"),
    "pi_heif": ("pi-heif", "heic"),
    "platformdirs": ("platformdirs", "poses"),
    "pycolmap": ("pycolmap", "poses"),
    "pye57": ("pye57", "e57"),
    "skimage": ("scikit-image", "paper"),
    "xatlas": ("xatlas", "texture"),
}
MODULES_WITHOUT_PYTHON_315_WHEELS = {"open3d", "pi_heif", "pycolmap", "pye57", "skimage"}
MODULES_BUILT_FROM_SOURCE = {"xatlas"}  # no wheel for any supported Python version


def require_module(module_name: str, feature: str, alternative: str = "") -> None:
    """Raise an InputError that names the remedy, unless `module_name` is installed. It is not imported.

    `feature` is the subject of the message, and `alternative` is an optional second remedy.
    """
    if find_spec(module_name):
        return
    library, extra = OPTIONAL_MODULES[module_name]
    remedy = f'Run `pip install ".[{extra}]"` in a clone of mfn3d'
    if module_name in MODULES_BUILT_FROM_SOURCE:
        remedy += " on a machine with a C++ compiler"
    elif module_name in MODULES_WITHOUT_PYTHON_315_WHEELS and sys.version_info >= (3, 15):
        remedy += f" under Python 3.14, the latest that {library} has a build for"
    raise InputError(f"{feature} needs {library}. {remedy}{f', or {alternative}' if alternative else ''}.")
