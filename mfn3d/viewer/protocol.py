"""The messages between the session and the window. Each is a pair of a name and a value.

To the window, where a newer message replaces a pending one of the same name:

    "geometry", "slice", "crop_box", "cameras"   a list of Layers, which replaces the previous list
    "lod"                                        the same, as a low-detail copy sent before "geometry"
    "background", "legend"                       an image uint8 [height, width, 3], or None
    "panel"                                      the Capabilities and the Settings
    "orbit"                                      an OrbitCamera
    "status"                                     a summary of the scene, or the current progress
    "notice"                                     a confirmation or an error message

From the window:

    "ready"      None, once the window is open
    "settings"   the Settings
    "camera"     the OrbitCamera, and the viewport's width and height
    "save"       a SaveRequest

Positions are in view space unless stated: the scene is centered and scaled to radius 1, with Y up.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mfn3d.data.coordinate_system import Axis
from mfn3d.viewer.orbit import OrbitCamera

DisplayMode = Literal["volume", "mesh", "wireframe", "scan", "both"]
ColorMode = Literal["scan", "normals", "confidence", "deviation"]
type SaveKind = Literal["mesh", "screenshot", "session"]
type Message = tuple[str, Any]
type Crop = tuple[float, ...]
"""The lower and then the upper corner of a box, as six fractions of the scene's bounding box."""

NO_CROP = (0.0, 0.0, 0.0, 1.0, 1.0, 1.0)
BACKGROUND_COLOR = (46, 50, 58)  # contrasts with both white and black surfaces


@dataclass(frozen=True)
class Settings:
    """The state of the controls. Axes are those of the input."""

    display_mode: DisplayMode = "mesh"
    color_mode: ColorMode = "scan"
    up_axis: Axis = "z"
    hidden_indices: tuple[int, ...] = ()  # into the list of files
    cull_walls: bool = False
    show_cameras: bool = True
    show_slice: bool = False
    slice_axis: int = 2
    slice_fraction: float = 0.5  # of the scene's bounding box, along `slice_axis`
    crop: Crop = NO_CROP
    voxel_size: float | None = None  # None lets each model choose


@dataclass(frozen=True)
class Capabilities:
    """The controls and choices that apply to the open files."""

    files: tuple[Path, ...]
    display_modes: tuple[DisplayMode, ...]
    color_modes: tuple[ColorMode, ...]
    voxel_sizes: tuple[float, ...]  # empty unless a model can be meshed
    has_walls: bool
    has_distance_field: bool
    unit_name: str
    bounds: np.ndarray  # [2, 3], in the input's coordinates
    box_edges: np.ndarray  # [3, 3], the edge vectors of `bounds` in view space
    home_camera: OrbitCamera


@dataclass(frozen=True)
class Layer:
    """Points, lines or triangles. They are drawn unlit, so shading is baked into `colors`."""

    points: np.ndarray  # float32 [V, 3]
    colors: np.ndarray  # float32 in [0, 1]: [L, 3] for lines, and [V, 3] otherwise
    indices: np.ndarray | None = None  # int32: [L, 2] for lines, [F, 3] for triangles, and None for points
    uv: np.ndarray | None = None  # float32 [V, 2], with v upward
    texture: np.ndarray | None = None  # uint8 [height, width, 3], multiplied by `colors`
    point_spacing: float = 0.0  # determines the size of drawn points
    wall_planes: tuple[np.ndarray, ...] = ()  # [4] each, of the walls that this layer is part of

    def is_visible_from(self, eye: np.ndarray) -> bool:
        """Whether `eye` [3] is on the inner side of all the `wall_planes`."""
        return all(plane @ np.append(eye, 1) > 0 for plane in self.wall_planes)


@dataclass(frozen=True)
class SaveRequest:
    kind: SaveKind
    path: Path
    overwrite: bool = False
    image: np.ndarray | None = None  # uint8 [height, width, 3], for a screenshot


def sanitize_text(text: object) -> str:
    """Replace the surrogates that a file name may contain, because Open3D accepts only valid UTF-8."""
    return str(text).encode(errors="replace").decode()


def format_progress(stage: str, fraction: float) -> str:
    return f"{stage} ({fraction:.0%})" if fraction else f"{stage}..."
