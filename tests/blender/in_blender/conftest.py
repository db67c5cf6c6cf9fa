import importlib
import os

import bpy
import pytest

PACKAGE = "bl_ext.user_default.mfn3d"


@pytest.fixture(scope="session", autouse=True)
def _install_extension():
    bpy.ops.extensions.package_install_files(
        filepath=os.environ["EXTENSION_ZIP"], repo="user_default", enable_on_install=True
    )


@pytest.fixture(autouse=True)
def preferences(_install_extension, tmp_path):
    """Start each check in an empty scene, with its own model directory."""
    bpy.ops.wm.read_homefile(use_empty=True)
    preferences = bpy.context.preferences.addons[PACKAGE].preferences
    preferences.program = ""
    preferences.models = str(tmp_path / "models")
    return preferences


@pytest.fixture
def import_extension_module():
    return lambda name: importlib.import_module(f"{PACKAGE}.{name}")
