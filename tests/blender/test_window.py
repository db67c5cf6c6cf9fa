import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

DEBIAN_BLENDER = Path("/usr/bin/blender")
TIMEOUT_SECONDS = 600  # so that a hang fails


@pytest.mark.skipif(
    not (DEBIAN_BLENDER.exists() and shutil.which("xvfb-run")),
    reason="needs Blender with a window: run `apt-get install blender python3-numpy xvfb xauth`",
)
def test_a_modal_job_shows_progress_and_can_be_canceled_and_undone(extension_zip, scan_path, tmp_path):
    with zipfile.ZipFile(extension_zip) as archive:
        archive.extractall(tmp_path / "addons" / "mfn3d")
    environment = os.environ | {
        "PATH": os.defpath,  # this Blender loads the standard library of the first Python on PATH
        "BLENDER_USER_RESOURCES": str(tmp_path),
        "ADDON_DIRECTORY": str(tmp_path / "addons"),
        "PROGRAM_PATH": str(Path(sys.executable).with_name("mfn3d")),
        "SCAN_PATH": str(scan_path),
    }
    command = ["xvfb-run", "--auto-servernum", "timeout", str(TIMEOUT_SECONDS), DEBIAN_BLENDER]
    command += ["--factory-startup", "--window-geometry", "0", "0", "640", "480", "--enable-event-simulate"]
    command += ["--python-exit-code", "1", "--python", Path(__file__).parent / "window" / "scenarios.py"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    assert "Traceback" not in process.stdout + process.stderr
