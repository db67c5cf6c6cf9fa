import json
import sys

import numpy as np
import pytest

from mfn3d.cli import run
from mfn3d.io.ply import write_ply


@pytest.fixture(scope="session")
def sphere_scan(tmp_path_factory):
    """A scan of a red sphere of radius 2 around the origin."""
    normals = np.random.default_rng(0).normal(size=(3, 4000))
    normals /= np.linalg.norm(normals, axis=0)
    colors = np.tile(np.uint8([[200], [30], [30]]), 4000)
    names = ["x", "y", "z", "nx", "ny", "nz", "red", "green", "blue"]
    columns = dict(zip(names, [*(2 * normals), *normals, *colors], strict=True))
    path = tmp_path_factory.mktemp("scan") / "sphere.ply"
    with path.open("wb") as file:
        write_ply(file, columns)
    return path


@pytest.fixture(scope="session")
def model(sphere_scan):
    assert run(["fit-sdf", str(sphere_scan), "-o", str(sphere_scan.with_name("fitted.ply"))]) == 0
    return sphere_scan.with_name("fitted.mfn3d")


@pytest.fixture(autouse=True)
def _use_empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_json(capsys):
    """Run a command, and return its JSON summary."""

    def run_command(*arguments):
        capsys.readouterr()
        status = run([*map(str, arguments), "--json"])
        output = capsys.readouterr()
        assert status == 0, output.err
        return json.loads(output.out)

    return run_command


@pytest.fixture
def run_failing(capsys):
    """Run a command that must exit with `status`, and return its standard error."""

    def run_command(*arguments, status=1):
        capsys.readouterr()
        assert run(list(map(str, arguments))) == status
        output = capsys.readouterr()
        assert not output.out
        return output.err

    return run_command


@pytest.fixture
def on_progress(capsys, monkeypatch):
    """Call `action` once, at the `count`-th progress report whose stage starts with `stage`."""

    def register_action(stage, action, count=1):
        write = sys.stderr.write
        reports = []

        def write_and_act(text):
            if text.startswith(f'{{"stage": "{stage}'):
                reports.append(text)
                if len(reports) == count:
                    action()
            return write(text)

        monkeypatch.setenv("MFN3D_PROGRESS", "json")
        monkeypatch.setattr(sys.stderr, "write", write_and_act)

    return register_action


@pytest.fixture
def interrupt_at(on_progress):
    """Raise KeyboardInterrupt, as Ctrl-C does, at a progress report."""

    def interrupt():
        raise KeyboardInterrupt

    return lambda stage, count=1: on_progress(stage, interrupt, count)
