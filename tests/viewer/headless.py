"""Test inputs, and a session that records its messages instead of opening a window."""

import math
from dataclasses import replace

import numpy as np

from mfn3d.io.ply import write_ply
from mfn3d.viewer.protocol import SaveRequest
from mfn3d.viewer.scene.loading import read_item
from mfn3d.viewer.scene.scene import Scene
from mfn3d.viewer.session.session import Session

SURVEY_OFFSET = np.array([500_000.0, 5_400_000.0, 120.0])
RADIUS = 2.0
RED = (220, 30, 30)


def write_cloud(path, cloud, color=None, with_normals=True):
    columns = dict(zip("xyz", cloud.points.T, strict=True))
    if with_normals:
        columns |= zip(["nx", "ny", "nz"], cloud.normals.T, strict=True)
    if color:
        colors = np.tile(np.uint8(color), (len(cloud.points), 1))
        columns |= zip(["red", "green", "blue"], colors.T, strict=True)
    with path.open("wb") as file:
        write_ply(file, columns)
    return path


class HeadlessSession:
    """`latest` holds the last message of each name, and `history` all messages since the last `send`."""

    def __init__(self, *files, state=None):
        self.latest = {}
        self.history = []
        scene = Scene([read_item(file, "cpu") for file in files], state.settings.up_axis if state else None)
        self.session = Session(scene, self.record_message, state)
        self.run_until_idle()

    @property
    def transform(self):
        return self.session.scene.transform

    def record_message(self, name, value):
        self.latest[name] = value
        self.history.append((name, value))

    def run_until_idle(self):
        while self.session.next_step_time < math.inf:
            self.session.run_next_step()

    def send(self, name, value):
        self.history.clear()
        self.session.handle_message(name, value)
        self.run_until_idle()

    def change_settings(self, **changes):
        self.send("settings", replace(self.session.settings, **changes))

    def save_file(self, kind, path, **options):
        """Returns the session's notice."""
        self.send("save", SaveRequest(kind, path, **options))
        return self.latest["notice"]

    def get_visible_vertices(self, group="geometry", eye=None):
        """The positions, and colors in [0, 255], that are visible from `eye`, in scene coordinates."""
        eye = self.session.camera.eye if eye is None else self.transform.to_view(np.array(eye))
        layers = [layer for layer in self.latest[group] if layer.is_visible_from(eye)]
        points = np.vstack([layer.points for layer in layers])
        return self.transform.to_scene(points), 255 * np.vstack([layer.colors for layer in layers])
