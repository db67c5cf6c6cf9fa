"""Constructors for the Open3D widgets that the panel and the save prompt share."""

from collections.abc import Callable

from open3d.visualization import gui


def create_button(text: str, on_click: Callable[[], None]) -> gui.Button:
    button = gui.Button(text)
    button.horizontal_padding_em = 0.5
    button.vertical_padding_em = 0.1
    button.set_on_clicked(on_click)
    return button


def create_label(text: str, color: gui.Color) -> gui.Label:
    label = gui.Label(text)
    label.text_color = color
    return label


def create_margins(size: int) -> gui.Margins:
    return gui.Margins(size, size, size, size)


def create_row(widgets: list[gui.Widget], spacing: int) -> gui.Horiz:
    row = gui.Horiz(spacing)
    for widget in widgets:
        row.add_child(widget)
    return row
