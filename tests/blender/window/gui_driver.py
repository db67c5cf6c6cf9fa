"""Drives the extension in the window of Debian's Blender 3.4, which is older than any supported version.

The `bpy` module has no window, so panels, timers and key events can only be tested here.
"""

import os
import sys
import traceback

import bpy

TICK_SECONDS = 0.05


def install_extension():
    """Enable the extension as a legacy add-on, and patch in the few APIs that Blender 3.4 lacks."""
    sys.path.insert(0, os.environ["ADDON_DIRECTORY"])
    import mfn3d

    def set_geometry(mesh, vertices, faces):
        mesh.from_pydata(vertices.tolist(), [], faces.tolist())

    mfn3d.bl_info = {"name": "mfn3d", "blender": (3, 4, 0), "category": "Import-Export"}
    bpy.types.ID.session_uid = property(lambda block: hash(block.name))
    bpy.types.Window.modal_operators = ()
    mfn3d.meshes._set_geometry = set_geometry
    bpy.context.preferences.addons.new().module = "mfn3d"
    bpy.context.preferences.view.show_splash = False
    mfn3d.register()
    mfn3d.preferences.get_preferences().program = os.environ["PROGRAM_PATH"]
    return mfn3d


def get_window():
    return bpy.context.window_manager.windows[0]


def get_viewport():
    return next(area for area in get_window().screen.areas if area.type == "VIEW_3D")


def invoke_operator(operator, **properties):
    viewport = get_viewport()
    with bpy.context.temp_override(window=get_window(), area=viewport, region=viewport.regions[-1]):
        return operator("INVOKE_DEFAULT", True, **properties)


def press_key(key, **modifiers):
    pointer = {"x": get_viewport().x + 200, "y": get_viewport().y + 200}
    get_window().event_simulate("MOUSEMOVE", "NOTHING", **pointer)
    yield
    for value in ("PRESS", "RELEASE"):
        get_window().event_simulate(key, value, **pointer, **modifiers)
        yield
    yield


def wait_until(condition):
    while not condition():
        yield


def run_coroutine(coroutine):
    """Run a generator, letting Blender handle its events at each `yield`, and then exit."""

    def advance():
        try:
            next(coroutine)
            return TICK_SECONDS
        except StopIteration:
            exit_status = 0
        except Exception:
            traceback.print_exc()
            exit_status = 1
        sys.stdout.flush()
        os._exit(exit_status)

    bpy.app.timers.register(advance, first_interval=0.5, persistent=True)
