"""User interactions with the window. `../test_window.py` runs this in Blender."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import bpy

sys.path.insert(0, str(Path(__file__).parent))
from gui_driver import get_viewport, install_extension, invoke_operator, press_key, run_coroutine, wait_until

mfn3d = install_extension()
Job = mfn3d.jobs.Job
SCAN_PATH = os.environ["SCAN_PATH"]


def is_process_running(process_id):
    return Path(f"/proc/{process_id}").exists()


def start_job():
    """Start a reconstruction, wait for its first progress event, and return its process ID."""
    assert invoke_operator(bpy.ops.mfn3d.reconstruct, filepath=SCAN_PATH) == {"RUNNING_MODAL"}
    yield from wait_until(lambda: Job.running.command.stage != "Starting")
    assert not bpy.ops.mfn3d.import_model.poll()
    return Job.running.command._process.pid


def check_escape_stops_the_command_and_adds_nothing():
    process_id = yield from start_job()
    assert is_process_running(process_id)
    yield from press_key("ESC")
    assert not Job.running
    assert not is_process_running(process_id)
    assert "ellipsoid" not in bpy.data.objects


def check_editing_during_a_job_and_undoing_its_result():
    yield from start_job()
    yield from press_key("TAB")
    assert Job.running
    assert bpy.data.objects["Cube"].mode == "EDIT"
    bpy.types.Window.modal_operators = [SimpleNamespace(bl_options={"BLOCKING"})]  # as during a grab
    yield from wait_until(Job.running.command.poll)
    yield from range(10)
    assert bpy.data.objects["Cube"].mode == "EDIT"
    bpy.types.Window.modal_operators = ()
    yield from wait_until(lambda: not Job.running)
    assert bpy.context.view_layer.objects.active.name == "ellipsoid"
    yield from press_key("Z", ctrl=True)
    assert "ellipsoid" not in bpy.data.objects
    yield from press_key("Z", ctrl=True, shift=True)
    assert "ellipsoid" in bpy.data.objects


def check_opening_another_file_stops_the_command():
    process_id = yield from start_job()
    bpy.ops.wm.read_homefile(use_empty=True)
    assert not Job.running
    assert not is_process_running(process_id)


def run_scenarios():
    # Move the panels to the default tab, so that they are drawn and any exception in them is printed.
    for panel in (cls for cls in mfn3d.CLASSES if issubclass(cls, bpy.types.Panel)):
        bpy.utils.unregister_class(panel)
        panel.bl_category = "Item"
        bpy.utils.register_class(panel)
    get_viewport().spaces.active.show_region_ui = True
    yield from check_escape_stops_the_command_and_adds_nothing()
    yield from check_editing_during_a_job_and_undoing_its_result()
    yield from check_opening_another_file_stops_the_command()


run_coroutine(run_scenarios())
