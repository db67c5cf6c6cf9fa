"""Walls with doorways and windows. A wall runs along X from the origin, with its face at Y = 0 toward −Y."""

from collections.abc import Sequence
from typing import NamedTuple

from scenes.scene import Part, Texture
from scenes.shapes import create_box


class Opening(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float


def create_wall(
    length: float, height: float, thickness: float, texture: Texture, openings: Sequence[Opening] = ()
) -> list[Part]:
    """Return the blocks around `openings`, which must be ordered from left to right."""
    blocks = []  # each is (left, right, bottom, top)
    start = 0.0
    for left, right, bottom, top in openings:
        blocks += [(start, left, 0, height), (left, right, 0, bottom), (left, right, top, height)]
        start = right
    blocks.append((start, length, 0, height))
    return [
        Part(create_box((x0, 0, z0), (x1, thickness, z1)), texture) for x0, x1, z0, z1 in blocks if z1 > z0
    ]
