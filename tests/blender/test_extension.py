"""Runs the checks in `in_blender/` in each Blender version that `make blender` installs."""

import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from mfn3d.io.formats import READERS

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session", params=["4.2", "5.3"])
def blender_python(request):
    path = ROOT / ".blender" / request.param / "bin" / "python"
    if not path.exists():
        pytest.skip(f"needs Blender {request.param}: run `make blender`")
    return path


def test_the_extension_works_in_blender(blender_python, extension_zip, sample_directory, tmp_path):
    environment = os.environ | {
        "BLENDER_USER_RESOURCES": str(tmp_path),
        "EXTENSION_ZIP": str(extension_zip),
        "SAMPLE_DIRECTORY": str(sample_directory),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
    }
    command = [blender_python, "-m", "pytest", "-q", f"--basetemp={tmp_path / 'pytest'}"]
    assert subprocess.run(command, cwd=Path(__file__).parent / "in_blender", env=environment).returncode == 0


def test_the_extension_has_the_version_of_the_package(extension_zip):
    with zipfile.ZipFile(extension_zip) as archive:
        manifest = tomllib.loads(archive.read("blender_manifest.toml").decode())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert manifest["version"] == project["version"]


def test_the_extension_offers_every_scan_format_of_the_package(extension_zip):
    with zipfile.ZipFile(extension_zip) as archive:
        source = archive.read("operators.py").decode()
    (extensions,) = re.findall(r'^SCAN_EXTENSIONS = \(?\s*"(.*)"', source, re.MULTILINE)
    assert {f".{extension}" for extension in extensions.split()} == set(READERS)
