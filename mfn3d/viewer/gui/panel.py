"""The side panel. It has only the controls that apply to the open files."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, get_args

import numpy as np
from open3d.visualization import gui

from mfn3d.data.coordinate_system import Axis
from mfn3d.viewer.gui.widgets import create_button, create_label, create_margins, create_row
from mfn3d.viewer.protocol import Capabilities, SaveKind, Settings, sanitize_text

DISPLAY_MODE_LABELS = {
    "volume": "Volume",
    "mesh": "Mesh",
    "wireframe": "Wireframe",
    "scan": "Scan",
    "both": "Scan and mesh  ",  # the spaces separate the two columns of radio buttons
}
COLOR_MODE_LABELS = {
    "scan": "Scan colour",
    "normals": "Normals",
    "confidence": "Confidence",
    "deviation": "Deviation",
}
MIN_CROP_FRACTION = 0.01  # one step of a slider, so that a crop is never empty
MAX_FILE_NAME_LENGTH = 30  # characters that fit in the panel
PANEL_COLOR = gui.Color(1, 1, 1, 0.05)  # sliders reuse this color, so their tracks show only if translucent
HEADING_COLOR = gui.Color(0.55, 0.78, 1.0)
HINT_COLOR = gui.Color(0.62, 0.64, 0.68)
HELP_TEXT = "Drag to turn, right-drag to pan, scroll to zoom, double-click to centre."


class Panel:
    """Calls `on_change` with the changed fields of Settings as keyword arguments."""

    def __init__(
        self,
        capabilities: Capabilities,
        settings: Settings,
        font_size: int,
        *,
        on_change: Callable[..., None],
        on_frame: Callable[[], None],
        on_save: Callable[[SaveKind], None],
    ) -> None:
        self._capabilities = capabilities
        self._settings = settings
        self._font_size = font_size
        self._on_change = on_change
        self._bindings: list[tuple[gui.Widget, str, Callable[[], Any]]] = []
        self.widget = gui.ScrollableVert(font_size // 4, create_margins(3 * font_size // 4))
        self.widget.background_color = PANEL_COLOR
        for index in range(len(capabilities.files)):
            self._add_file_checkbox(index)
        self._add_mode_controls()
        self._add_view_controls()
        self._add_row([create_button("Frame all", on_frame)])
        if capabilities.has_distance_field:
            self._add_slice_controls()
        if capabilities.display_modes != ("volume",):
            self._add_crop_controls()
        self._add_save_buttons(on_save)
        self.widget.add_fixed(font_size // 2)
        self.widget.add_child(create_label(HELP_TEXT, HINT_COLOR))
        self.set_settings(settings)

    def set_settings(self, settings: Settings) -> None:
        """Update every widget to show `settings`."""
        self._settings = settings
        for widget, attribute, get_value in self._bindings:
            setattr(widget, attribute, get_value())

    def _add_file_checkbox(self, index: int) -> None:
        def toggle_file(is_checked: bool) -> None:
            hidden_indices = set(self._settings.hidden_indices) ^ {index}
            self._on_change(hidden_indices=tuple(sorted(hidden_indices)))

        name = self._capabilities.files[index].name
        if len(name) > MAX_FILE_NAME_LENGTH:
            name = "..." + name[-(MAX_FILE_NAME_LENGTH - 3) :]
        checkbox = gui.Checkbox(sanitize_text(name))
        checkbox.set_on_checked(toggle_file)
        self._bind(checkbox, "checked", lambda: index not in self._settings.hidden_indices)
        self.widget.add_child(checkbox)

    def _add_mode_controls(self) -> None:
        display_labels = {mode: DISPLAY_MODE_LABELS[mode] for mode in self._capabilities.display_modes}
        color_labels = {mode: COLOR_MODE_LABELS[mode] for mode in self._capabilities.color_modes}
        grid = gui.VGrid(2, self._font_size // 4)
        grid.add_child(create_label("Show", HEADING_COLOR))
        grid.add_child(create_label("Colour", HEADING_COLOR))
        grid.add_child(self._create_radio_buttons("display_mode", display_labels))
        grid.add_child(self._create_radio_buttons("color_mode", color_labels))
        self.widget.add_fixed(self._font_size // 2)
        self.widget.add_child(grid)

    def _add_view_controls(self) -> None:
        capabilities = self._capabilities
        grid = gui.VGrid(2, self._font_size // 4)
        grid.add_child(gui.Label("Up "))
        grid.add_child(self._create_combobox("up_axis", {axis: axis for axis in get_args(Axis)}))
        if capabilities.voxel_sizes:
            sizes = set(capabilities.voxel_sizes)
            if self._settings.voxel_size:  # a session file may hold any size
                sizes.add(self._settings.voxel_size)
            labels = {size: f"{size:g} {capabilities.unit_name}" for size in sorted(sizes)}
            grid.add_child(gui.Label("Mesh cell "))
            grid.add_child(self._create_combobox("voxel_size", {None: "Automatic"} | labels))
        self.widget.add_fixed(self._font_size // 4)
        self.widget.add_child(grid)
        if capabilities.has_walls:
            self.widget.add_child(self._create_checkbox("cull_walls", "Cut away near walls"))
        if "volume" in capabilities.display_modes:
            self.widget.add_child(self._create_checkbox("show_cameras", "Cameras"))

    def _add_slice_controls(self) -> None:
        def format_position() -> str:
            position = self._format_coordinates(self._settings.slice_axis, [self._settings.slice_fraction])
            return f"{position}. Ctrl-drag moves it."

        axis_buttons = gui.RadioButton(gui.RadioButton.HORIZ)
        axis_buttons.set_items(list("xyz"))
        axis_buttons.set_on_selection_changed(lambda axis: self._on_change(show_slice=True, slice_axis=axis))
        self._bind(axis_buttons, "selected_index", lambda: self._settings.slice_axis)
        slider = self._create_slider(
            lambda: self._settings.slice_fraction,
            lambda fraction: self._on_change(show_slice=True, slice_fraction=fraction),
        )
        self._add_heading("Slice")
        self._add_row([self._create_checkbox("show_slice", "Show, across"), axis_buttons])
        self.widget.add_child(slider)
        self._add_readout(format_position)

    def _add_crop_controls(self) -> None:
        def get_side(side: int) -> float:
            return self._settings.crop[side]

        def set_side(side: int, fraction: float) -> None:
            crop = list(self._settings.crop)
            if side < 3:
                crop[side] = min(fraction, crop[side + 3] - MIN_CROP_FRACTION)
            else:
                crop[side] = max(fraction, crop[side - 3] + MIN_CROP_FRACTION)
            self._on_change(crop=tuple(np.clip(crop, 0, 1).tolist()))

        def create_side_slider(side: int) -> gui.Slider:
            return self._create_slider(partial(get_side, side), partial(set_side, side))

        def format_range(axis: int) -> str:
            return self._format_coordinates(axis, [get_side(axis), get_side(axis + 3)])

        self._add_heading("Crop")
        for axis in range(3):
            self._add_readout(partial(format_range, axis))
            self._add_row([create_side_slider(axis), create_side_slider(axis + 3)])

    def _add_save_buttons(self, on_save: Callable[[SaveKind], None]) -> None:
        kinds: list[SaveKind] = ["screenshot", "session"]
        if "mesh" in self._capabilities.display_modes:
            kinds.insert(0, "mesh")
        self._add_heading("Save")
        self._add_row([create_button(kind.capitalize(), partial(on_save, kind)) for kind in kinds])

    def _format_coordinates(self, axis: int, fractions: list[float]) -> str:
        """`fractions` of the bounds along `axis` as input coordinates, to 1/1000 of the scene's size."""
        bounds = self._capabilities.bounds
        decimal_count = max(3 - int(np.ceil(np.log10(np.ptp(bounds, axis=0).max()))), 0)
        numbers = [f"{value:z.{decimal_count}f}" for value in np.interp(fractions, [0, 1], bounds[:, axis])]
        return f"{'xyz'[axis]}: {' to '.join(numbers)} {self._capabilities.unit_name}"

    def _bind(self, widget: gui.Widget, attribute: str, get_value: Callable[[], Any]) -> None:
        """Assign `get_value()` to the `attribute` of `widget` whenever the settings change."""
        self._bindings.append((widget, attribute, get_value))

    def _create_combobox(self, field_name: str, labels: Mapping[Any, str]) -> gui.Combobox:
        values = list(labels)
        combobox = gui.Combobox()
        for label in labels.values():
            combobox.add_item(label)
        combobox.set_on_selection_changed(
            lambda _, index: self._on_change(**{field_name: values[int(index)]})
        )
        self._bind(combobox, "selected_text", lambda: labels[getattr(self._settings, field_name)])
        return combobox

    def _create_radio_buttons(self, field_name: str, labels: Mapping[Any, str]) -> gui.RadioButton:
        values = list(labels)
        buttons = gui.RadioButton(gui.RadioButton.VERT)
        buttons.set_items(list(labels.values()))
        buttons.set_on_selection_changed(lambda index: self._on_change(**{field_name: values[int(index)]}))
        self._bind(buttons, "selected_index", lambda: values.index(getattr(self._settings, field_name)))
        return buttons

    def _create_checkbox(self, field_name: str, text: str) -> gui.Checkbox:
        checkbox = gui.Checkbox(text)
        checkbox.set_on_checked(lambda is_checked: self._on_change(**{field_name: is_checked}))
        self._bind(checkbox, "checked", lambda: getattr(self._settings, field_name))
        return checkbox

    def _create_slider(
        self, get_fraction: Callable[[], float], set_fraction: Callable[[float], None]
    ) -> gui.Slider:
        """A slider in percent, because Open3D's sliders show too few digits for georeferenced coordinates."""
        slider = gui.Slider(gui.Slider.INT)
        slider.set_limits(0, 100)
        slider.set_on_value_changed(lambda percent: set_fraction(float(percent) / 100))
        self._bind(slider, "int_value", lambda: round(100 * get_fraction()))
        return slider

    def _add_readout(self, get_text: Callable[[], str]) -> None:
        label = create_label(" ", HINT_COLOR)
        self._bind(label, "text", get_text)
        self.widget.add_child(label)

    def _add_heading(self, text: str) -> None:
        self.widget.add_fixed(self._font_size // 2)
        self.widget.add_child(create_label(text, HEADING_COLOR))

    def _add_row(self, widgets: list[gui.Widget]) -> None:
        self.widget.add_child(create_row(widgets, self._font_size // 3))
