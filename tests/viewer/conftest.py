import os
import shutil
import subprocess
from importlib.util import find_spec

import pytest
from clouds import sample_sphere
from radiance.ball_captures import create_orbit_cameras, render_capture
from viewer.headless import RADIUS, RED, SURVEY_OFFSET, write_cloud
from viewer.virtual_display import WindowDriver

import mfn3d


def require_dependency(name, is_available):
    """Skip the test if the dependency is missing, or fail it where MFN3D_REQUIRE_PROGRAMS is set."""
    if not is_available:
        abort_test = pytest.fail if os.environ.get("MFN3D_REQUIRE_PROGRAMS") == "1" else pytest.skip
        abort_test(f"needs {name}: see .ci/viewer")


@pytest.fixture(scope="session")
def open3d():
    require_dependency("Open3D", find_spec("open3d"))
    import open3d

    return open3d


@pytest.fixture(scope="session")
def display():
    require_dependency("Open3D", find_spec("open3d"))
    require_dependency("software Vulkan, named in VK_ICD_FILENAMES", os.environ.get("VK_ICD_FILENAMES"))
    for program in "Xvfb", "xdotool":
        require_dependency(program, shutil.which(program))
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x800x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


@pytest.fixture
def driver(display, tmp_path):
    driver = WindowDriver(display, tmp_path)
    yield driver
    driver.terminate_command()


@pytest.fixture(scope="session")
def sphere_scan(tmp_path_factory):
    """A red sphere in survey coordinates."""
    return write_cloud(
        tmp_path_factory.mktemp("sphere") / "sphere.ply",
        sample_sphere().transform(RADIUS, SURVEY_OFFSET),
        RED,
    )


@pytest.fixture(scope="session")
def sphere_model(sphere_scan):
    path = sphere_scan.with_suffix(".mfn3d")
    mfn3d.fit_sdf(sphere_scan, units="m", device="cpu").save(path)
    return path


@pytest.fixture(scope="session")
def radiance_model(tmp_path_factory):
    """A radiance field of a multicolored unit sphere, in survey coordinates."""
    field = mfn3d.fit_nerf(
        render_capture(create_orbit_cameras(center=SURVEY_OFFSET), center=SURVEY_OFFSET),
        steps=120,
        device="cpu",
    )
    path = tmp_path_factory.mktemp("radiance") / "radiance.mfn3d"
    field.save(path)
    return path
