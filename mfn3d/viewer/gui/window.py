"""The entry point of the window process. It draws the session's messages and reports user input."""

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
from open3d.visualization import gui

from mfn3d.viewer.channel import Channel
from mfn3d.viewer.gui.canvas import Canvas, to_open3d_image
from mfn3d.viewer.gui.panel import Panel
from mfn3d.viewer.gui.save_prompt import SavePrompt, find_unused_path
from mfn3d.viewer.protocol import Capabilities, SaveKind, SaveRequest, Settings, sanitize_text
from mfn3d.viewer.scene.legend import LEGEND_MARGIN

WINDOW_TITLE = "mfn3d"
WINDOW_WIDTH, WINDOW_HEIGHT = 1280, 800
PANEL_WIDTH_EMS = 17
CHROME_COLOR = gui.Color(0.06, 0.065, 0.08)  # behind the panel and the status line
REDRAW_COUNT = 9  # with doubling intervals, the last is after the slowest frame of a software renderer
REDRAW_INTERVAL_SECONDS = 0.08  # between the first two redraws
STATUS_REDRAW_INTERVAL_SECONDS = 0.4  # longer, so that frequent progress does not take CPU time from a fit


class Window:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._settings = Settings()
        self._capabilities: Capabilities | None = None
        self._panel: Panel | None = None
        self._output_directory = Path.cwd()
        self._status_texts = {"status": "", "notice": ""}
        self._pending_screenshot_count = 0  # the window stays open until these are captured
        self._is_closing = False
        self._redraw_times: list[float] = []

        window = self._window = gui.Application.instance.create_window(
            WINDOW_TITLE, WINDOW_WIDTH, WINDOW_HEIGHT
        )
        self._canvas = Canvas(window, self._send_camera, self._drag_slice)
        self._save_prompt = SavePrompt(window.theme.font_size, self._send_save_request)
        self._panel_proxy = gui.WidgetProxy()
        self._panel_background = gui.Vert()  # the panel itself is translucent
        self._panel_background.background_color = CHROME_COLOR
        self._status_label = gui.Label(" ")
        self._status_bar = gui.Vert(0, gui.Margins(8, 3, 8, 3))
        self._status_bar.background_color = CHROME_COLOR
        self._status_bar.add_child(self._status_label)
        self._legend = gui.ImageWidget()
        self._legend.visible = False
        self._legend_size = 0, 0
        for widget in (
            self._canvas.widget,
            self._panel_background,
            self._panel_proxy,
            self._status_bar,
            self._legend,
            self._save_prompt.widget,
        ):
            window.add_child(widget)
        window.set_on_layout(self._lay_out_widgets)
        window.set_on_tick_event(self._handle_tick)
        window.set_on_key(self._handle_key_event)
        window.set_on_close(self._request_close)
        channel.send("ready", None)

    def _handle_tick(self) -> bool:
        """Apply the session's messages, and return whether Open3D should draw a frame."""
        messages: dict[str, Any] = {}
        for name, value in self._channel.receive():  # keeps the last of each name, in order of arrival
            messages.pop(name, None)
            messages[name] = value
        if not self._channel.is_open or (self._is_closing and not self._pending_screenshot_count):
            self._channel.close()
            os._exit(0)  # the renderer's destructors are slow, and can crash
        for name, value in messages.items():
            self._handle_message(name, value)

        if self._canvas.expire_lod() or messages.keys() - {"status"}:
            self._schedule_redraws()
        elif messages:
            start_time = min([monotonic() + STATUS_REDRAW_INTERVAL_SECONDS, *self._redraw_times])
            self._schedule_redraws(start_time, STATUS_REDRAW_INTERVAL_SECONDS)
        now = monotonic()
        is_redraw_due = any(time <= now for time in self._redraw_times)
        self._redraw_times = [time for time in self._redraw_times if time > now]
        return is_redraw_due

    def _handle_message(self, name: str, value: Any) -> None:
        match name:
            case "panel":
                capabilities, settings = value
                self._build_panel(capabilities, settings)
            case "orbit":
                self._canvas.set_camera(value)
            case "status" | "notice":
                self._set_status_text(name, value)
            case "background":
                self._canvas.set_background(value)
            case "legend":
                self._set_legend(value)
            case _:
                self._canvas.set_layers(name, value)

    def _schedule_redraws(
        self, start_time: float | None = None, interval_seconds: float = REDRAW_INTERVAL_SECONDS
    ) -> None:
        """Redraw with exponential backoff, because Open3D drops a frame while its renderer is busy.

        The repeats are cheap, since the rendered scene is cached.
        """
        start_time = start_time or monotonic()
        self._redraw_times = [start_time + interval_seconds * (2**index - 1) for index in range(REDRAW_COUNT)]

    def _set_status_text(self, name: str, text: str) -> None:
        self._status_texts[name] = sanitize_text(text)
        self._status_label.text = "     ".join(self._status_texts.values())

    def _build_panel(self, capabilities: Capabilities, settings: Settings) -> None:
        self._capabilities = capabilities
        self._settings = settings
        self._panel = Panel(
            capabilities,
            settings,
            self._window.theme.font_size,
            on_change=self._change_settings,
            on_frame=self._frame_scene,
            on_save=self._open_save_prompt,
        )
        self._panel_proxy.set_widget(self._panel.widget)
        self._window.title = sanitize_text(f"{capabilities.files[0].name} - {WINDOW_TITLE}")
        self._window.set_needs_layout()

    def _set_legend(self, image: np.ndarray | None) -> None:
        self._legend.visible = image is not None
        if image is not None:
            self._legend.update_image(to_open3d_image(image))
            self._legend_size = image.shape[1], image.shape[0]
            self._window.set_needs_layout()

    def _lay_out_widgets(self, context: gui.LayoutContext) -> None:
        content = self._window.content_rect
        font_size = context.theme.font_size
        previous_size = self._canvas.size
        left = PANEL_WIDTH_EMS * font_size
        bottom = content.get_bottom() - 2 * font_size
        width = content.width - left
        self._panel_proxy.frame = self._panel_background.frame = gui.Rect(0, content.y, left, content.height)
        self._status_bar.frame = gui.Rect(left, bottom, width, 2 * font_size)
        self._canvas.widget.frame = gui.Rect(left, content.y, max(width, 1), max(bottom - content.y, 1))
        self._save_prompt.widget.frame = gui.Rect(left, content.y, width, 9 * font_size // 2)

        legend_width, legend_height = (round(side * self._window.scaling) for side in self._legend_size)
        legend_left = content.width - legend_width - LEGEND_MARGIN
        legend_top = bottom - legend_height - LEGEND_MARGIN
        self._legend.frame = gui.Rect(legend_left, legend_top, legend_width, legend_height)
        if self._canvas.size != previous_size:
            self._canvas.set_camera(self._canvas.camera)

    def _send_camera(self) -> None:
        self._schedule_redraws()
        if self._capabilities:
            self._channel.send("camera", (self._canvas.camera, self._canvas.size))

    def _drag_slice(self, drag: np.ndarray) -> None:
        if self._capabilities and self._settings.show_slice:
            edge = self._capabilities.box_edges[self._settings.slice_axis]
            fraction = self._settings.slice_fraction + self._canvas.camera.project_drag(drag, edge)
            self._change_settings(slice_fraction=min(max(fraction, 0.0), 1.0))

    def _change_settings(self, **changes: Any) -> None:
        assert self._panel
        self._settings = replace(self._settings, **changes)
        self._panel.set_settings(self._settings)
        self._channel.send("settings", self._settings)
        self._set_status_text("notice", "")
        self._schedule_redraws()

    def _handle_key_event(self, event: gui.KeyEvent) -> bool:
        """Returns whether the event was consumed."""
        if event.type != gui.KeyEvent.Type.DOWN:
            return False
        if self._save_prompt.widget.visible:
            if event.key == gui.KeyName.ENTER:
                self._save_prompt.confirm()
            elif event.key == gui.KeyName.ESCAPE:
                self._save_prompt.close()
            return False
        if event.key == gui.KeyName.Q:
            self._request_close()
            return True
        if not self._capabilities:
            return False

        settings, capabilities = self._settings, self._capabilities
        match event.key:
            case gui.KeyName.F:
                self._frame_scene()
            case gui.KeyName.V:
                self._change_settings(
                    display_mode=_get_next(capabilities.display_modes, settings.display_mode)
                )
            case gui.KeyName.C:
                self._change_settings(color_mode=_get_next(capabilities.color_modes, settings.color_mode))
            case gui.KeyName.S:
                self._change_settings(show_slice=not settings.show_slice)
            case gui.KeyName.W:
                self._change_settings(cull_walls=not settings.cull_walls)
            case gui.KeyName.P:
                self._send_save_request(SaveRequest("screenshot", self._suggest_path("screenshot")))
            case _:
                return False
        return True

    def _frame_scene(self) -> None:
        assert self._capabilities
        self._canvas.set_camera(self._capabilities.home_camera)

    def _suggest_path(self, kind: SaveKind) -> Path:
        assert self._capabilities
        return find_unused_path(self._output_directory, self._capabilities.files[0].stem, kind)

    def _open_save_prompt(self, kind: SaveKind) -> None:
        self._save_prompt.open(kind, self._suggest_path(kind))
        self._schedule_redraws()

    def _send_save_request(self, request: SaveRequest) -> None:
        self._output_directory = request.path.parent
        self._set_status_text("notice", "")
        if request.kind != "screenshot":
            self._channel.send("save", request)
            return

        def send_screenshot(image: np.ndarray) -> None:
            self._channel.send("save", replace(request, image=image))
            self._pending_screenshot_count -= 1

        self._pending_screenshot_count += 1
        self._canvas.request_screenshot(send_screenshot)
        self._schedule_redraws()

    def _request_close(self) -> bool:
        self._is_closing = True
        self._schedule_redraws()  # a pending screenshot needs a frame
        return False  # Open3D must keep the window: `_handle_tick` exits the process


def _get_next[Choice](choices: Sequence[Choice], current: Choice) -> Choice:
    """The choice after `current`, wrapping around at the end."""
    return choices[(choices.index(current) + 1) % len(choices)]


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent also gets Ctrl-C, and then closes the channel
    output_pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Open3D logs to standard output, which would corrupt the channel
    channel = Channel(sys.stdin.buffer, output_pipe)
    with redirect_stdout(StringIO()) as log:
        gui.Application.instance.initialize()
    if "headless" in log.getvalue():  # Open3D found no display, and would run indefinitely without one
        sys.exit(log.getvalue())
    window = Window(channel)  # noqa: F841 (Open3D holds no reference to it)
    gui.Application.instance.run()


if __name__ == "__main__":
    main()
