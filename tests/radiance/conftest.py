import pytest
from radiance.ball_captures import SURVEY_ORIGIN, create_orbit_cameras, render_capture

import mfn3d


@pytest.fixture(scope="session")
def ball_capture():
    return render_capture(create_orbit_cameras(center=SURVEY_ORIGIN), center=SURVEY_ORIGIN)


@pytest.fixture(scope="session")
def ball_field(ball_capture):
    return mfn3d.fit_nerf(ball_capture, steps=150, device="cpu")
