"""A cooperative scheduler that keeps the window up to date.

Each part of the display has a job, which restarts when its inputs change. A job sends a cheap result first,
and refines it after a delay without input.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.core.transaction import OutputTransaction
from mfn3d.io.images.writing import save_image
from mfn3d.io.input_files import iterate_scan_files
from mfn3d.io.meshes.files import check_mesh_format, save_mesh
from mfn3d.viewer.protocol import NO_CROP, Crop, Layer, SaveRequest, format_progress
from mfn3d.viewer.scene.geometry import Geometry
from mfn3d.viewer.scene.items import SceneItem
from mfn3d.viewer.scene.layers import build_layers
from mfn3d.viewer.scene.legend import overlay_legend, render_legend
from mfn3d.viewer.scene.lines import build_crop_box_layer, build_wireframe_layer
from mfn3d.viewer.scene.lod import build_lod
from mfn3d.viewer.scene.scene import Scene
from mfn3d.viewer.scene.slicing import (
    FINAL_RESOLUTION,
    PREVIEW_RESOLUTION,
    build_slice_layer,
    create_distance_scale,
)
from mfn3d.viewer.scene.volume import STRIP_SECONDS, VolumeRenderer, build_camera_layers, composite_background
from mfn3d.viewer.session.session_file import SessionState, write_session

type Job = Iterator[float]
"""A generator that updates one part of the display. It yields the seconds to wait before its next step."""

REFINE_DELAY_SECONDS = 0.15  # longer than the interval between the events of a drag
REMESH_DELAY_SECONDS = 0.6  # longer still, because meshing cannot be interrupted
INTERMEDIATE_BUDGET_SECONDS = 0.6  # for the volume's second image, which is the last during a fit
VOLUME_STATUS = "The volume is refined when the mouse stops. Colors and the crop apply to its mesh."


class ScheduledJob(NamedTuple):
    due_time: float
    job: Job


class Session:
    """Handles the window's messages and replies through `send`. It needs no display."""

    def __init__(
        self, scene: Scene, send: Callable[[str, Any], None], state: SessionState | None = None
    ) -> None:
        self.scene = scene
        self._send = send
        if state:
            self.settings = scene.restrict_settings(replace(state.settings, up_axis=scene.transform.up_axis))
            self.camera = state.camera
        else:
            self.settings = scene.create_default_settings()
            self.camera = scene.transform.home_camera
        self.viewport_size: tuple[int, int] | None = None  # unknown until the window reports it
        self._volume_renderer = VolumeRenderer()
        self._job_inputs: dict[str, tuple] = {}  # by job name, as of that job's last start
        self._pending_jobs: dict[str, ScheduledJob] = {}
        self._displayed_clip_planes: list[list[float]] | None = None
        self._meshed_crop: Crop = NO_CROP
        self._legend: np.ndarray | None = None
        self._idle_status = ""
        self._initialize_window()

    @property
    def next_step_time(self) -> float:
        """The `monotonic` time at which `run_next_step` has work, or infinity if the display is current."""
        return min((scheduled.due_time for scheduled in self._pending_jobs.values()), default=math.inf)

    def handle_message(self, name: str, value: Any) -> None:
        match name:
            case "settings":
                self.settings = self.scene.restrict_settings(value)
                if self.settings.up_axis != self.scene.transform.up_axis:
                    self.scene.set_up_axis(self.settings.up_axis)
                    self.camera = self.scene.transform.home_camera
                    self._initialize_window()
            case "camera":
                self.camera, self.viewport_size = value
            case "save":
                with self._report_errors():
                    self._save_file(value)
        self.restart_outdated_jobs()

    def run_next_step(self) -> None:
        """Run one step of the earliest job, if it is due."""
        if monotonic() < self.next_step_time:
            return
        name = min(self._pending_jobs, key=lambda name: self._pending_jobs[name].due_time)
        job = self._pending_jobs.pop(name).job
        with self._report_errors():
            delay_seconds = next(job, None)
            if delay_seconds is not None:
                self._pending_jobs[name] = ScheduledJob(monotonic() + delay_seconds, job)

    def restart_outdated_jobs(self) -> None:
        """Restart each job whose inputs have changed since it last started."""
        settings, transform = self.settings, self.scene.transform
        self._restart_if_changed("crop_box", self._update_crop_box(), settings.crop)

        items = self.scene.get_visible_items(settings)
        sliced_item = next((item for item in items if item.distance_field and settings.show_slice), None)
        slice_inputs = (settings.slice_axis, settings.slice_fraction) if sliced_item else None
        self._restart_if_changed("slice", self._update_slice(sliced_item), slice_inputs)

        radiance_item = self._find_radiance_item()
        view_inputs = self.camera, self.viewport_size, settings.display_mode, settings.show_cameras
        volume_inputs = (radiance_item, view_inputs) if radiance_item else None
        self._restart_if_changed("volume", self._update_volume(STRIP_SECONDS), volume_inputs)

        clip_planes = transform.compute_crop_planes(settings.crop)
        if sliced_item:  # geometry between the eye and the slice would occlude it
            plane = transform.compute_axis_plane(settings.slice_axis, settings.slice_fraction)
            eye_side = np.copysign(1, plane @ np.append(self.camera.eye, 1))
            clip_planes.append(-eye_side * plane)
        geometry_inputs = (
            [(item, item.meshes) for item in items],
            np.array(clip_planes).tolist(),
            (settings.display_mode, settings.color_mode, settings.cull_walls, settings.voxel_size),
        )
        self._restart_if_changed(
            "geometry", self._update_geometry(clip_planes, bool(sliced_item)), geometry_inputs
        )

    def refresh_volume(self) -> None:
        """Render the radiance field again after training has changed it, unless a render is pending."""
        job = self._update_volume(INTERMEDIATE_BUDGET_SECONDS)
        self._pending_jobs.setdefault("volume", ScheduledJob(monotonic(), job))

    def _initialize_window(self) -> None:
        self._send("panel", (self.scene.get_capabilities(), self.settings))
        self._send("orbit", self.camera)
        self.restart_outdated_jobs()

    def _restart_if_changed(self, name: str, job: Job, inputs: object) -> None:
        all_inputs = self.scene.transform, inputs
        if self._job_inputs.get(name) != all_inputs:
            self._job_inputs[name] = all_inputs
            self._pending_jobs[name] = ScheduledJob(monotonic(), job)

    @contextmanager
    def _report_errors(self) -> Iterator[None]:
        """Show recoverable errors in the window, instead of ending the session."""
        try:
            yield
        except InputError as error:
            self._send_notice(str(error))
        except MemoryError:
            self._send_notice("Out of memory. Crop the scene, or choose a larger mesh cell.")

    def _send_notice(self, text: str) -> None:
        self._send("status", self._idle_status)
        self._send("notice", text)

    def _send_progress(self, stage: str, fraction: float) -> None:
        self._send("status", format_progress(stage, fraction))

    def _find_radiance_item(self) -> SceneItem | None:
        return next(
            (item for item in self.scene.get_visible_items(self.settings) if item.radiance_field), None
        )

    def _update_crop_box(self) -> Job:
        crop = self.settings.crop
        self._send("crop_box", [] if crop == NO_CROP else [build_crop_box_layer(self.scene.transform, crop)])
        yield from ()

    def _update_slice(self, item: SceneItem | None) -> Job:
        if not item:
            self._send("slice", [])
            return
        axis, fraction = self.settings.slice_axis, self.settings.slice_fraction
        build_layer = partial(build_slice_layer, item, self.scene.transform, axis, fraction)
        self._send("slice", [build_layer(PREVIEW_RESOLUTION)])
        yield REFINE_DELAY_SECONDS
        self._send("slice", [build_layer(FINAL_RESOLUTION)])

    def _update_volume(self, first_budget_seconds: float) -> Job:
        """Render with increasing time budgets, until the image has the viewport's resolution."""
        item, transform, viewport_size = self._find_radiance_item(), self.scene.transform, self.viewport_size
        camera = self.camera.to_pinhole_camera(viewport_size or (1, 1))

        def send_image(rgba: np.ndarray | None) -> None:
            self._send("background", None if rgba is None else composite_background(rgba, camera.size))
            has_cameras = item and self.settings.show_cameras
            self._send(
                "cameras", build_camera_layers(item, transform, camera, rgba) if item and has_cameras else []
            )

        if not (item and viewport_size and self.settings.display_mode == "volume"):
            send_image(None)
            return
        last_budget_seconds = INTERMEDIATE_BUDGET_SECONDS if item.is_preview else math.inf
        for budget_seconds in sorted(
            {first_budget_seconds, INTERMEDIATE_BUDGET_SECONDS, last_budget_seconds}
        ):
            size = self._volume_renderer.choose_size(viewport_size, budget_seconds)
            strips = []
            for strip in self._volume_renderer.render_strips(item, transform, camera.resize(size)):
                strips.append(strip)
                # During a fit, yielding would let the field change between strips.
                if budget_seconds > STRIP_SECONDS and not item.is_preview:
                    yield 0
            send_image(np.concatenate(strips))
            if size == viewport_size:
                return
            yield REFINE_DELAY_SECONDS

    def _update_geometry(self, clip_planes: list[np.ndarray], has_slice: bool) -> Job:
        if self._displayed_clip_planes not in (None, np.array(clip_planes).tolist()):
            yield REFINE_DELAY_SECONDS
        voxel_size, crop = self.settings.voxel_size, self.settings.crop
        if crop != self._meshed_crop and any(item.can_remesh for item in self.scene.items):
            # While the crop is changing, each model's cached default mesh is clipped instead of remeshed.
            yield from self._send_geometry(None, NO_CROP, clip_planes, has_slice)
            yield REMESH_DELAY_SECONDS
        yield from self._send_geometry(voxel_size, crop, clip_planes, has_slice)

    def _send_geometry(
        self, voxel_size: float | None, crop: Crop, clip_planes: list[np.ndarray], has_slice: bool
    ) -> Job:
        """Mesh the models with `voxel_size` and `crop`, and send the LOD, the full layers and the legend."""
        settings, transform = self.settings, self.scene.transform
        meshes = []
        if settings.display_mode != "scan" or settings.color_mode == "deviation":
            meshing_settings = replace(settings, voxel_size=voxel_size, crop=crop)
            meshes = self.scene.collect_meshes(meshing_settings, self._send_progress)
        if settings.color_mode == "deviation":
            self._send_progress("Measuring", 0)
        materials, color_scale = self.scene.assign_materials(settings, meshes)
        wall_planes = transform.wall_planes if settings.cull_walls else []
        layers: list[Layer] = []
        for geometry, material in materials.items():
            layers += build_layers(geometry, material, transform, clip_planes, wall_planes)

        lod_layers = build_lod(layers)
        self._send("lod", lod_layers)
        if lod_layers:
            yield REFINE_DELAY_SECONDS
        if settings.display_mode == "wireframe":
            layers += [build_wireframe_layer(layer) for layer in layers]
        scales = [color_scale] if color_scale else []
        if has_slice:
            scales.append(create_distance_scale(transform))
        self._legend = render_legend(scales)
        self._meshed_crop = crop
        self._displayed_clip_planes = np.array(clip_planes).tolist()
        self._idle_status = _format_primitive_counts(list(materials))
        if not self._idle_status and settings.display_mode == "volume":
            self._idle_status = VOLUME_STATUS
        self._send("geometry", layers)
        self._send("legend", self._legend)
        self._send("status", self._idle_status)

    def _save_file(self, request: SaveRequest) -> None:
        path = request.path
        input_paths = [item.path for item in self.scene.items]
        with OutputTransaction([path], iterate_scan_files(input_paths), request.overwrite):
            if request.image is not None:
                save_image(overlay_legend(request.image, self._legend), path, "black")
            elif request.kind == "session":
                columns = next((item.columns for item in self.scene.items if item.columns), None)
                write_session(path, SessionState(input_paths, self.camera, self.settings, columns))
            else:
                check_mesh_format(path)
                save_mesh(self.scene.export_mesh(self.settings, self._send_progress), path)
        self._send_notice(f"Saved {path}")


def _format_primitive_counts(geometries: list[Geometry]) -> str:
    counts = {
        "faces": sum(len(geometry.faces) for geometry in geometries if geometry.faces is not None),
        "points": sum(len(geometry.points) for geometry in geometries if geometry.faces is None),
    }
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
