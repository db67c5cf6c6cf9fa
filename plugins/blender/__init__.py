"""The mfn3d extension. It runs the installed `mfn3d` program, so it needs only what Blender ships."""

import bpy

from . import jobs, operators, options, panels, paths, preferences

CLASSES = (
    preferences.Preferences,
    options.SidebarSettings,
    jobs.CancelJob,
    operators.CheckProgram,
    operators.Reconstruct,
    operators.FitCapture,
    operators.ImportModel,
    operators.Remesh,
    operators.RenderField,
    panels.ImportMenu,
    panels.MainPanel,
    panels.ScanPanel,
    panels.CapturePanel,
    panels.ModelPanel,
)


def register() -> None:
    for blender_class in CLASSES:
        bpy.utils.register_class(blender_class)
    bpy.types.Scene.mfn3d = bpy.props.PointerProperty(type=options.SidebarSettings)
    bpy.types.Mesh.mfn3d_model = paths.create_path_property(
        "FILE_PATH", name="Model", description="The .mfn3d file of this mesh"
    )
    bpy.types.WindowManager.mfn3d_progress = jobs.PROGRESS_PROPERTY
    bpy.types.TOPBAR_MT_file_import.append(panels.draw_import_menu_entry)


def unregister() -> None:
    jobs.stop_running_job()
    bpy.types.TOPBAR_MT_file_import.remove(panels.draw_import_menu_entry)
    del bpy.types.Scene.mfn3d, bpy.types.Mesh.mfn3d_model, bpy.types.WindowManager.mfn3d_progress
    for blender_class in reversed(CLASSES):
        bpy.utils.unregister_class(blender_class)
