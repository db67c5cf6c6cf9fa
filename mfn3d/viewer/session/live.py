"""`--view`: previews of a running fit.

The session runs between the fit's steps, so it never reads a partly updated model, and it takes a bounded
fraction of the time. No failure of the window affects the fit.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.core.progress import Progress
from mfn3d.viewer.protocol import format_progress
from mfn3d.viewer.scene.geometry import Geometry
from mfn3d.viewer.scene.loading import create_model_item, read_item
from mfn3d.viewer.scene.scene import Scene
from mfn3d.viewer.session.event_loop import POLL_TIMEOUT_SECONDS, serve_session
from mfn3d.viewer.session.session import Session
from mfn3d.viewer.session.session_file import SessionState
from mfn3d.viewer.session.window_process import WindowProcess

if TYPE_CHECKING:
    from mfn3d.radiance.field import RadianceField
    from mfn3d.sdf.field import DistanceField

PREVIEW_TIME_FRACTION = 0.15  # of the elapsed time, which previews may use
INITIAL_BUDGET_SECONDS = 1.5  # in addition, so that a short fit has previews too
MIN_PREVIEW_RESOLUTION, MAX_PREVIEW_RESOLUTION = 48, 200  # voxels along the scene's longest side
RESOLUTION_GROWTH = 1.5  # from each preview mesh to the next


class LiveView:
    """Opens the window at once, so that a missing display or driver is reported before the fit starts."""

    def __init__(self, model_path: Path, scan_paths: Sequence[Path] = (), columns: str | None = None) -> None:
        self._model_path = model_path
        self._scan_paths = scan_paths
        self._columns = columns
        self._window = WindowProcess()
        while self._window.is_open and not self._window.receive(POLL_TIMEOUT_SECONDS):
            pass
        if not self._window.is_open:
            self._window.shut_down()
        self._session: Session | None = None
        self._start_time = monotonic()
        self._preview_seconds = 0.0
        self._preview_resolution = float(MIN_PREVIEW_RESOLUTION)
        self._previewed_parameter_count = 0
        self._has_failed = False

    def wrap_progress(self, progress: Progress) -> Progress:
        """A callback that calls `progress`, and also writes the window's status line."""

        def report_progress(stage: str, fraction: float) -> None:
            progress(stage, fraction)
            self._window.send("status", format_progress(stage, fraction))

        return report_progress

    def watch(self, field: "DistanceField | RadianceField") -> None:
        """The fit's `watch` callback: preview `field` if the budget allows, and handle messages."""
        if self._has_failed or not self._window.is_open:
            return
        call_time = monotonic()
        budget_seconds = INITIAL_BUDGET_SECONDS + PREVIEW_TIME_FRACTION * (call_time - self._start_time)
        try:
            if self._preview_seconds < budget_seconds:
                self._update_preview(field)
            self._process_messages()
        except Exception as error:  # no error in a preview may stop the fit
            self._has_failed = True
            self._window.send("notice", f"The preview failed, and the fit continues: {error}")
        self._preview_seconds += monotonic() - call_time

    def finish(self, field: "DistanceField | RadianceField") -> None:
        """Show the final `field`, and return when the window is closed."""
        self._process_messages()
        try:
            with self._window:
                if self._window.is_open:
                    print("The fit is saved. Close the window to end.", file=sys.stderr, flush=True)
                    serve_session(self._create_final_session(field), self._window)
        except InputError as error:  # the outputs are already written, so the command still succeeds
            print(error, file=sys.stderr)

    def _process_messages(self) -> None:
        if not self._session or self._has_failed:
            return
        for name, value in self._window.receive():
            self._session.handle_message(name, value)
        while self._window.is_open and self._session.next_step_time <= monotonic():
            self._session.run_next_step()

    def _update_preview(self, field: "DistanceField | RadianceField") -> None:
        from mfn3d.radiance.field import RadianceField

        if not self._session:
            scene = Scene([create_model_item(self._model_path, field, is_preview=True)])
            self._session = Session(scene, self._send_except_status)
        if isinstance(field, RadianceField):
            self._session.refresh_volume()
            return
        parameter_count = sum(tensor.numel() for tensor in field.model.network.state_dict().values())
        if parameter_count < self._previewed_parameter_count:
            return  # a noisy scan is fitted twice, and the second fit restarts at the coarsest level
        self._previewed_parameter_count = parameter_count

        scene = self._session.scene
        voxel_size = np.ptp(scene.transform.bounds, axis=0).max() / self._preview_resolution
        self._preview_resolution = min(RESOLUTION_GROWTH * self._preview_resolution, MAX_PREVIEW_RESOLUTION)
        try:
            mesh, _ = field.extract_mesh(voxel=voxel_size)
        except InputError:  # early in a fit, the field may have no zero set
            return
        scene.items[0].meshes = (Geometry.from_mesh(mesh),)
        self._session.restart_outdated_jobs()

    def _send_except_status(self, name: str, value: object) -> None:
        if name != "status":  # the status line shows the fit's progress
            self._window.send(name, value)

    def _create_final_session(self, field: "DistanceField | RadianceField") -> Session:
        """A session on `field` and its scans, with the camera and settings of the preview."""
        input_items = [read_item(path, columns=self._columns) for path in self._scan_paths]
        scan_items = [item for item in input_items if item.cloud]
        items = [create_model_item(self._model_path, field), *scan_items]
        preview = self._session
        if not preview:
            return Session(Scene(items), self._window.send)
        state = SessionState([], preview.camera, preview.settings)
        session = Session(Scene(items, preview.settings.up_axis), self._window.send, state)
        session.handle_message("camera", (preview.camera, preview.viewport_size))
        return session
