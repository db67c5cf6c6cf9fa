"""The time that the Blender extension adds to the command that it runs, on a scan of a million points.

    make extension blender
    .blender/5.3/bin/python benchmarks/blender.py

It runs in Blender's environment, and starts the `mfn3d` in `.venv`. The added time is the operator's, minus
its wait for the command, so both come from the same run.
"""

import argparse
import os
import subprocess
import tempfile
import time
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = "bl_ext.user_default.mfn3d"
SCAN_COMMAND = [ROOT / ".venv/bin/python", "-m", "scenes.room"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--scan", type=Path, help="a PLY; by default the sample room, scanned more densely")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        scan_path = arguments.scan or Path(directory, "room.ply")
        if not arguments.scan:
            subprocess.run([*SCAN_COMMAND, scan_path, "--spacing", "0.0087"], cwd=ROOT, check=True)
        os.environ["BLENDER_USER_RESOURCES"] = directory  # before Blender starts
        measure_overhead(scan_path)


def measure_overhead(scan_path: Path) -> None:
    import bpy

    archive = ROOT / "dist/mfn3d-blender.zip"
    bpy.ops.extensions.package_install_files(
        filepath=str(archive), repo="user_default", enable_on_install=True
    )
    bpy.context.preferences.addons[PACKAGE].preferences.program = str(ROOT / ".venv/bin/mfn3d")
    command_class = import_module(f"{PACKAGE}.command").Command
    wait_seconds = []
    original_wait = command_class.wait

    def timed_wait(self: object) -> None:
        start_time = time.perf_counter()
        original_wait(self)
        wait_seconds.append(time.perf_counter() - start_time)

    command_class.wait = timed_wait
    bpy.ops.wm.ply_import(filepath=str(scan_path))
    print(f"Blender {bpy.app.version_string}, {len(bpy.context.object.data.vertices):,} points")
    for source, properties in [("selected cloud", {}), ("file", {"filepath": str(scan_path)})]:
        bpy.ops.ed.undo_push()
        start_time = time.perf_counter()
        start_cpu_time = time.process_time()
        bpy.ops.mfn3d.reconstruct(
            "EXEC_DEFAULT", True, **properties
        )  # with its undo step, as from the sidebar
        overhead = time.perf_counter() - start_time - wait_seconds[-1]
        cpu_overhead = time.process_time() - start_cpu_time
        print(
            f"{source}: {len(bpy.context.object.data.polygons):,} faces | "
            f"the command {wait_seconds[-1]:.1f} s | "
            f"the extension adds {overhead:.2f} s ({cpu_overhead:.2f} s of CPU)"
        )


if __name__ == "__main__":
    main()
