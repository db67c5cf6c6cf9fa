"""The extension's preferences, and the arguments and paths that they determine."""

from pathlib import Path

import bpy
from bpy.props import EnumProperty, StringProperty

from .paths import create_path_property, resolve_path


class Preferences(bpy.types.AddonPreferences):
    """Blender stores `program`, `models` and `device` under these names."""

    bl_idname = __package__

    program: create_path_property(
        "FILE_PATH",
        name="Program",
        description="The mfn3d executable. If empty, PATH and common install directories are searched",
        update=lambda self, _: setattr(self, "check_result", ""),
    )
    check_result: StringProperty(options={"HIDDEN", "SKIP_SAVE"})
    models: create_path_property(
        "DIR_PATH",
        name="Model Folder",
        description="Where models are saved. If empty, beside the .blend file, or with Blender's user data",
    )
    device: EnumProperty(
        name="Device",
        items=[
            ("AUTO", "Automatic", "CUDA, if PyTorch detects it"),
            *((name, name, "") for name in ("CPU", "CUDA", "MPS")),
        ],
    )

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        layout.use_property_split = True
        row = layout.row()
        row.prop(self, "program")
        row.operator("mfn3d.check", icon="FILE_REFRESH")
        if self.check_result:
            layout.label(text=self.check_result, icon="CHECKMARK")
        layout.prop(self, "models")
        layout.prop(self, "device")


def get_preferences() -> Preferences:
    return bpy.context.preferences.addons[__package__].preferences


def get_device_arguments() -> list[object]:
    return ["--device", get_preferences().device.lower()]


def create_model_path(name: str) -> Path:
    """Return a path for a new model, with a stem that no file in the model directory has."""
    if get_preferences().models or bpy.data.filepath:
        directory = resolve_path(get_preferences().models or "//mfn3d")
    else:
        directory = Path(bpy.utils.user_resource("DATAFILES", path="mfn3d"))
    directory.mkdir(parents=True, exist_ok=True)
    existing_stems = {path.stem.casefold() for path in directory.iterdir()}
    stem = base_stem = bpy.path.clean_name(name)
    copy_number = 1
    while stem.casefold() in existing_stems:
        copy_number += 1
        stem = f"{base_stem}-{copy_number}"
    return directory / f"{stem}.mfn3d"
