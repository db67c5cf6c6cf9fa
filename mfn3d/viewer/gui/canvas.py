"""The viewport: layers in Open3D's scene, and the mouse controls of the camera."""

import math
from collections.abc import Callable
from itertools import count
from time import monotonic
from typing import Any

import numpy as np
import open3d
from open3d.visualization import gui, rendering

from mfn3d.data.color import srgb_from_linear
from mfn3d.viewer.orbit import FIELD_OF_VIEW_DEGREES, IMAGE_PLANE_HEIGHT, UP, OrbitCamera
from mfn3d.viewer.protocol import BACKGROUND_COLOR, Layer

ZOOM_FACTOR = 0.87  # per notch of the wheel
DOUBLE_CLICK_SECONDS = 0.4
LOD_HOLD_SECONDS = 0.8  # after the last mouse input, before a large scene is drawn in full
NEAR_PLANE_FRACTION = 0.01  # of the distance to the target
FAR_PLANE_MARGIN = 100.0  # scene radii beyond the target
LINE_DEPTH_BIAS = 0.002  # lines move this fraction of the way to the eye, so their faces do not occlude them
MIN_POINT_SIZE, MAX_POINT_SIZE = 1.5, 12.0  # pixels
POINT_SIZE_SPACINGS = 1.7  # at this overlap, a point cloud has no visible gaps
# Without post-processing, Open3D decodes images from sRGB and does not encode its output. This compensates.
SRGB_ENCODING_TABLE = srgb_from_linear(np.arange(256) / 255)


class Canvas:
    """Calls `on_camera_change` after the camera moves, and `on_ctrl_drag` with each drag with Ctrl held."""

    def __init__(
        self,
        window: gui.Window,
        on_camera_change: Callable[[], None],
        on_ctrl_drag: Callable[[np.ndarray], None],
    ) -> None:
        self.camera = OrbitCamera()
        self.widget = gui.SceneWidget()
        self._scene = self.widget.scene = rendering.Open3DScene(window.renderer)
        self._on_camera_change = on_camera_change
        self._on_ctrl_drag = on_ctrl_drag
        self._layer_groups: dict[str, dict[str, Layer]] = {}  # by message name, then by Open3D's name
        self._unique_names = map(str, count())
        self._cursor = np.zeros(2)
        self._last_click_time = 0.0
        self._lod_end_time: float | None = None  # None while the full geometry is displayed
        self._scene.view.set_post_processing(False)  # tone mapping would make colors differ from the legend
        self._scene.view.set_shadowing(False)
        self._scene.view.set_ambient_occlusion(False)
        self.set_background(None)
        self.widget.enable_scene_caching(True)
        self.widget.set_on_mouse(self._handle_mouse_event)

    @property
    def size(self) -> tuple[int, int]:
        return max(self.widget.frame.width, 1), max(self.widget.frame.height, 1)

    def set_layers(self, group: str, layers: list[Layer]) -> None:
        """Replace the layers of `group`."""
        for name in self._layer_groups.get(group, ()):
            self._scene.remove_geometry(name)
        self._layer_groups[group] = {next(self._unique_names): layer for layer in layers}
        for name, layer in self._layer_groups[group].items():
            self._scene.add_geometry(name, _to_open3d_geometry(layer), self._create_material(layer), False)
        if group == "lod" and layers:
            self._lod_end_time = math.inf  # until the full geometry arrives
        elif group in ("lod", "geometry"):
            self._lod_end_time = None
        self._update_view_dependent_state()

    def expire_lod(self) -> bool:
        """Switch from the LOD to the full geometry if the mouse is idle. Returns whether it switched."""
        if self._lod_end_time is None or monotonic() < self._lod_end_time:
            return False
        self._lod_end_time = None
        self._update_view_dependent_state()
        return True

    def set_background(self, image: np.ndarray | None) -> None:
        if image is None:
            self._scene.set_background(np.append(SRGB_ENCODING_TABLE[list(BACKGROUND_COLOR)] / 255, 1))
        else:
            self._scene.set_background([1, 1, 1, 1], to_open3d_image(SRGB_ENCODING_TABLE[image]))
        self.widget.force_redraw()

    def set_camera(self, camera: OrbitCamera) -> None:
        self.camera = camera
        width, height = self.size
        near = NEAR_PLANE_FRACTION * camera.distance
        far = camera.distance + FAR_PLANE_MARGIN
        self._scene.camera.set_projection(
            FIELD_OF_VIEW_DEGREES, width / height, near, far, rendering.Camera.FovType.Vertical
        )
        self._scene.camera.look_at(camera.target, camera.eye, UP)
        self._update_view_dependent_state()
        self._on_camera_change()

    def request_screenshot(self, callback: Callable[[np.ndarray], None]) -> None:
        """Call `callback` with the image uint8 [height, width, 3] when the next frame is drawn."""
        self._scene.scene.render_to_image(lambda image: callback(np.array(image)))

    def _update_view_dependent_state(self) -> None:
        """Update each layer's visibility, point size and depth bias for the current eye position."""
        eye = self.camera.eye
        depth_bias = np.eye(4)
        depth_bias[:3, :3] *= 1 - LINE_DEPTH_BIAS
        depth_bias[:3, 3] = LINE_DEPTH_BIAS * eye
        hidden_group = "lod" if self._lod_end_time is None else "geometry"
        for group, layers in self._layer_groups.items():
            for name, layer in layers.items():
                self._scene.show_geometry(name, group != hidden_group and layer.is_visible_from(eye))
                if layer.indices is None:
                    self._scene.modify_geometry_material(name, self._create_material(layer))
                elif layer.indices.shape[1] == 2:
                    self._scene.set_geometry_transform(name, depth_bias)
        self.widget.force_redraw()

    def _create_material(self, layer: Layer) -> rendering.MaterialRecord:
        material = rendering.MaterialRecord()
        material.shader = "defaultUnlit"
        material.base_color = [1, 1, 1, 1]
        pixels_per_unit = self.size[1] / (IMAGE_PLANE_HEIGHT * self.camera.distance)
        point_size = POINT_SIZE_SPACINGS * layer.point_spacing * pixels_per_unit
        material.point_size = np.clip(point_size, MIN_POINT_SIZE, MAX_POINT_SIZE)
        if layer.texture is not None:
            material.albedo_img = to_open3d_image(SRGB_ENCODING_TABLE[layer.texture])
        return material

    def _handle_mouse_event(self, event: gui.MouseEvent) -> gui.Widget.EventCallbackResult:
        frame = self.widget.frame
        width, height = self.size
        cursor = np.array([event.x - frame.x - width / 2, event.y - frame.y - height / 2]) / height
        drag = cursor - self._cursor
        self._cursor = cursor
        event_types = gui.MouseEvent.Type
        if event.type in (event_types.WHEEL, event_types.DRAG) and self._layer_groups.get("lod"):
            self._lod_end_time = max(self._lod_end_time or 0, monotonic() + LOD_HOLD_SECONDS)
        if event.type == event_types.WHEEL:
            self.set_camera(self.camera.zoom(ZOOM_FACTOR**event.wheel_dy, cursor))
        elif event.type == event_types.BUTTON_DOWN:
            if monotonic() - self._last_click_time < DOUBLE_CLICK_SECONDS:
                self._scene.scene.render_to_depth_image(
                    lambda image: self._pick_target(np.array(image), cursor)
                )
            self._last_click_time = monotonic()
        elif event.type == event_types.DRAG:
            self._last_click_time = 0
            self._handle_drag(event, drag)
        return gui.Widget.EventCallbackResult.CONSUMED

    def _handle_drag(self, event: gui.MouseEvent, drag: np.ndarray) -> None:
        if event.is_modifier_down(gui.KeyModifier.CTRL):
            self._on_ctrl_drag(drag)
        elif event.is_modifier_down(gui.KeyModifier.SHIFT) or not event.is_button_down(gui.MouseButton.LEFT):
            self.set_camera(self.camera.pan(drag))
        else:
            self.set_camera(self.camera.rotate(drag))

    def _pick_target(self, depths: np.ndarray, cursor: np.ndarray) -> None:
        """Move the camera's target to the surface point under `cursor`, if there is one."""
        height, width = depths.shape
        pixel = cursor * height + [width / 2, height / 2]
        x, y = pixel.clip(0, [width - 1, height - 1]).astype(int)
        if np.isfinite(depths[y, x]):
            self.set_camera(self.camera.retarget(cursor, float(depths[y, x])))


def to_open3d_image(image: np.ndarray) -> open3d.geometry.Image:
    return open3d.geometry.Image(np.array(image, order="C").data)


def _to_open3d_geometry(layer: Layer) -> open3d.t.geometry.Geometry:
    to_tensor = open3d.core.Tensor.from_numpy
    geometry: Any
    if layer.indices is None:
        geometry = open3d.t.geometry.PointCloud(to_tensor(layer.points))
        attributes = geometry.point
    elif layer.indices.shape[1] == 2:
        geometry = open3d.t.geometry.LineSet(to_tensor(layer.points), to_tensor(layer.indices))
        attributes = geometry.line
    else:
        geometry = open3d.t.geometry.TriangleMesh(to_tensor(layer.points), to_tensor(layer.indices))
        attributes = geometry.vertex
    attributes["colors"] = to_tensor(layer.colors)
    if layer.uv is not None:
        attributes["texture_uvs"] = to_tensor(layer.uv)
    return geometry
