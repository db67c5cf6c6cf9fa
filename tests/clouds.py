"""Small clouds whose true normals are known."""

from typing import NamedTuple

import numpy as np


class Cloud(NamedTuple):
    points: np.ndarray
    normals: np.ndarray

    def select(self, mask):
        return Cloud(self.points[mask], self.normals[mask])

    def add_noise(self, deviation):
        return Cloud(
            self.points + np.random.default_rng(1).normal(0, deviation, self.points.shape), self.normals
        )

    def transform(self, scale=1.0, offset=0.0, rotation=None):
        rotation = np.eye(3) if rotation is None else rotation
        return Cloud(self.points @ rotation.T * scale + offset, self.normals @ rotation.T)

    def flip(self):
        return Cloud(self.points, -self.normals)


def concatenate_clouds(*clouds):
    return Cloud(*(np.vstack(column) for column in zip(*clouds, strict=True)))


def normalize(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def sample_sphere(count=6000, seed=0):
    points = normalize(np.random.default_rng(seed).normal(size=(count, 3)))
    return Cloud(points, points.copy())


def sample_box(lower, upper, count=8000):
    rng = np.random.default_rng(0)
    corners = np.array([lower, upper], float)
    areas = 1 / (corners[1] - corners[0])
    axes, sides = rng.choice(3, count, p=areas / areas.sum()), rng.integers(2, size=count)
    points = rng.uniform(*corners, (count, 3))
    points[np.arange(count), axes] = corners[sides, axes]
    return Cloud(points, np.eye(3)[axes] * (2 * sides[:, None] - 1))


def sample_terrain(count=8000):
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, count))
    slopes = 0.5 * np.cos(5 * x) * np.cos(4 * y), -0.4 * np.sin(5 * x) * np.sin(4 * y)
    points = np.column_stack([x, y, 0.1 * np.sin(5 * x) * np.cos(4 * y)])
    return Cloud(points, normalize(np.column_stack([-slopes[0], -slopes[1], np.ones(count)])))


def sample_furnished_room():
    """In meters, with Z up, sampled evenly."""
    shell = sample_box((0, 0, 0), (5, 4, 2.5), 12_000).flip()
    return concatenate_clouds(
        shell, sample_box((1, 1, 0.5), (2.5, 2, 0.8), 650), sample_box((3, 2.4, 0.3), (4.4, 3.4, 0.7), 650)
    )


def simulate_room_scan(station, directions, noise=0.001):
    """A bare 5 x 4 x 2.5 m room, scanned along unit directions with noise in range."""
    with np.errstate(divide="ignore"):
        ranges = abs((np.where(directions > 0, (5, 4, 2.5), 0) - station) / directions)
    normals = -np.eye(3)[ranges.argmin(1)] * np.sign(directions)
    ranges = ranges.min(1) + np.random.default_rng(0).normal(0, noise, len(ranges))
    return Cloud(station + directions * ranges[:, None], normals)


def sample_plane(lower, upper, count):
    """A horizontal rectangle that faces +Z."""
    return Cloud(np.random.default_rng(2).uniform(lower, upper, (count, 3)), np.tile([0.0, 0, 1], (count, 1)))


def sample_cylinder(radius, length, count):
    """An open cylinder that starts at the origin and runs along +X."""
    angles, x = np.random.default_rng(3).uniform(0, (2 * np.pi, length), (count, 2)).T
    normals = np.column_stack([np.zeros(count), np.cos(angles), np.sin(angles)])
    return Cloud(radius * normals + np.outer(x, (1, 0, 0)), normals)
