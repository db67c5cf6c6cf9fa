import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from mfn3d.core import optional
from mfn3d.core.errors import InputError

PYPROJECT_PATH = Path(__file__).parents[2] / "pyproject.toml"


@pytest.mark.parametrize("module_name", optional.OPTIONAL_MODULES)
def test_the_error_for_a_missing_module_names_an_existing_extra(module_name, monkeypatch):
    monkeypatch.setitem(sys.modules, module_name, None)
    with pytest.raises(InputError) as error:
        optional.require_module(module_name, "The feature")
    extras = tomllib.loads(PYPROJECT_PATH.read_text())["project"]["optional-dependencies"]
    assert any(f'pip install ".[{extra}]"' in str(error.value) for extra in extras)


@pytest.mark.parametrize(("module_name", "remedy"), [("xatlas", "compiler"), ("open3d", "Python 3.14")])
def test_the_error_for_a_module_with_no_wheel_names_what_the_install_needs(module_name, remedy, monkeypatch):
    monkeypatch.setitem(sys.modules, module_name, None)
    monkeypatch.setattr(sys, "version_info", (3, 15, 0))
    with pytest.raises(InputError, match=remedy):
        optional.require_module(module_name, "The feature")


def test_the_public_api_and_the_command_line_import_without_any_optional_module():
    source = f"""
import sys
sys.modules.update(dict.fromkeys({list(optional.OPTIONAL_MODULES)}))
import mfn3d.cli.app
from mfn3d import *
"""
    subprocess.run([sys.executable, "-c", source], check=True)
