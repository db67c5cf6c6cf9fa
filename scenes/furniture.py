"""Furniture in meters. Each piece stands on the origin and faces −Y. A wall piece has its back at Y = 0.

Parts are at least about 4 cm thick, so that the sample scan resolves both of their faces.
"""

from itertools import product

import numpy as np

from scenes import textures
from scenes.scene import Part, Texture, transform_parts
from scenes.shapes import (
    create_box,
    create_rod,
    create_rounded_box,
    create_superellipsoid,
    cylindrical_to_cartesian,
    divide_circle,
    revolve_profile,
)
from scenes.textures import create_band_texture, create_wood_texture

BOOK_COLORS = [
    textures.NAVY,
    textures.TERRACOTTA,
    textures.CHALK,
    textures.TEAL,
    textures.OCHRE,
    textures.SAGE,
    textures.BLUSH,
]


def create_sofa(seat_count: int, color: str) -> list[Part]:
    """Each seat is 62 cm wide. `seat_count=1` gives an armchair."""
    half_width = 0.31 * seat_count
    upholstery = [create_rounded_box((-half_width - 0.1, -0.86, 0.13), (half_width + 0.1, 0, 0.31), 0.035)]
    upholstery.append(create_rounded_box((-half_width - 0.1, -0.2, 0.13), (half_width + 0.1, 0, 0.76), 0.06))
    for x in (-half_width - 0.17, half_width):
        upholstery.append(create_rounded_box((x, -0.88, 0.13), (x + 0.17, 0, 0.61), 0.07))
    parts = [Part(mesh, color) for mesh in upholstery]
    seat_cushion = Part(create_superellipsoid((0.64, 0.76, 0.2), (9, 9, 3)), color)
    back_cushion = Part(create_superellipsoid((0.64, 0.23, 0.5), (7, 2.6, 6)), color)
    for x in np.linspace(0.31 - half_width, half_width - 0.31, seat_count):
        parts += transform_parts([seat_cushion], (x, -0.53, 0.37))
        parts += transform_parts([back_cushion], (x, -0.24, 0.65), pitch=-12)
    for x, y in product((-half_width - 0.06, half_width + 0.06), (-0.78, -0.1)):
        parts.append(Part(create_rod((x, y, 0), (x, y, 0.16), 0.024, 0.036), textures.WALNUT))
    return parts


def create_cushion(texture: Texture) -> list[Part]:
    """A square cushion on edge, centered on the origin."""
    return [Part(create_superellipsoid((0.4, 0.16, 0.4), (5, 1.7, 5)), texture)]


def create_round_table(radius: float, height: float) -> list[Part]:
    """A table on three splayed legs."""
    top = revolve_profile([(radius - 0.02, height - 0.05), (radius, height - 0.03), (radius, height)])
    leg_bottoms = cylindrical_to_cartesian(0.85 * radius, divide_circle(3), -0.01)
    leg_tops = cylindrical_to_cartesian(0.6 * radius, divide_circle(3), height - 0.03)
    legs = [create_rod(start, end, 0.022, 0.033) for start, end in zip(leg_bottoms, leg_tops, strict=True)]
    return [Part(mesh, create_wood_texture(textures.WALNUT)) for mesh in [top, *legs]]


def create_ottoman(color: str) -> list[Part]:
    profile = [(0.17, 0), (0.245, 0.07), (0.265, 0.17), (0.24, 0.28), (0.15, 0.34), (0.01, 0.35)]
    return [Part(revolve_profile(profile, smooth=True), color)]


def create_sideboard(width: float) -> list[Part]:
    """A cabinet 70 cm high, with three doors."""
    half_width = width / 2
    cabinet = create_rounded_box((-half_width, -0.4, 0.16), (half_width, 0, 0.7), 0.015)
    parts = [Part(cabinet, create_wood_texture(textures.WALNUT))]
    knob = Part(create_superellipsoid((0.055, 0.055, 0.055)), textures.WALNUT)
    door_width = (width - 0.04) / 3
    for index, color in enumerate([textures.CHALK, textures.OCHRE, textures.CHALK]):
        x = 0.02 - half_width + index * door_width
        parts.append(Part(create_box((x + 0.02, -0.428, 0.2), (x + door_width - 0.02, -0.3, 0.66)), color))
        parts += transform_parts([knob], (x + door_width / 2, -0.44, 0.56))
    for x, y in product((0.1 - half_width, half_width - 0.1), (-0.32, -0.08)):
        parts.append(Part(create_rod((x, y, 0), (x, y, 0.18), 0.022, 0.032), textures.WALNUT))
    return parts


def create_bookcase(rng: np.random.Generator) -> list[Part]:
    """Five shelves, 96 cm wide, with books from alternate ends and an ornament beside them."""
    half_width = 0.48
    depth = 0.28
    thickness = 0.04
    shelf_spacing = 0.37
    shelf_heights = 0.1 + shelf_spacing * np.arange(6)
    inner_x = half_width - thickness
    boards = [
        create_box((x, -depth, 0), (x + thickness, 0, shelf_heights[-1])) for x in (-half_width, inner_x)
    ]
    boards += [create_box((-inner_x, -depth, z - thickness), (inner_x, 0, z)) for z in shelf_heights]
    back_panel = create_box((-inner_x, -0.03, 0), (inner_x, 0, shelf_heights[-1] - thickness))
    plinth = create_box((-inner_x, -depth, 0), (inner_x, 0, shelf_heights[0] - thickness))
    boards += [back_panel, plinth]
    parts = [Part(mesh, create_wood_texture(textures.OAK)) for mesh in boards]
    ornaments = [
        [],
        create_vase(0.22, textures.CHALK),
        create_book_pile(rng),
        create_vase(0.24, textures.TERRACOTTA),
        create_jar(textures.TEAL),
    ]
    for shelf, (z, ornament) in enumerate(zip(shelf_heights[:-1], ornaments, strict=True)):
        length = 0.54 if ornament else 2 * inner_x
        starts_at_left = shelf % 2 == 0
        row_start = -inner_x if starts_at_left else inner_x - length
        parts += transform_parts(create_book_row(length, rng), (row_start, 0, z))
        parts += transform_parts(ornament, (0.28 if starts_at_left else -0.28, -0.16, z))
    return parts


def create_book_row(length: float, rng: np.random.Generator) -> list[Part]:
    """A row that fills X from 0 to `length`."""
    widths = rng.uniform(0.045, 0.075, round(length / 0.06))
    edges = np.append(0, widths.cumsum()) * length / widths.sum()
    color_steps = rng.integers(1, len(BOOK_COLORS), len(widths))  # nonzero, so adjacent books differ
    color_indices = color_steps.cumsum() % len(BOOK_COLORS)
    parts = []
    for left, right, color_index in zip(edges[:-1], edges[1:], color_indices, strict=True):
        depth, height = rng.uniform(0.21, 0.25), rng.uniform(0.19, 0.27)
        parts.append(Part(create_box((left, -depth, 0), (right, 0, height)), BOOK_COLORS[color_index]))
    return parts


def create_book_pile(rng: np.random.Generator) -> list[Part]:
    parts = []
    for level, color in enumerate(rng.choice(BOOK_COLORS, 2, replace=False)):
        book = Part(create_box((-0.12, -0.085, 0), (0.12, 0.085, 0.045)), color)
        parts += transform_parts([book], (0, 0, 0.045 * level), yaw=rng.uniform(-14, 14))
    return parts


def create_vase(height: float, texture: Texture) -> list[Part]:
    profile = [(0.16, 0), (0.29, 0.2), (0.31, 0.38), (0.2, 0.64), (0.125, 0.8), (0.16, 0.98), (0.12, 1)]
    return [Part(revolve_profile(np.multiply(profile, height), smooth=True), texture)]


def create_jar(texture: Texture) -> list[Part]:
    profile = [(0.045, 0), (0.085, 0.04), (0.09, 0.09), (0.05, 0.15), (0.04, 0.18)]
    return [Part(revolve_profile(profile, smooth=True), texture)]


def create_fruit_bowl() -> list[Part]:
    profile = [(0.06, 0), (0.13, 0.035), (0.16, 0.085), (0.14, 0.1), (0.11, 0.065), (0.01, 0.04)]
    parts = [Part(revolve_profile(profile, smooth=True), textures.CHALK)]
    centers = cylindrical_to_cartesian(0.055, divide_circle(3), 0.095)
    for center, color in zip(centers, [textures.OCHRE, textures.TERRACOTTA, textures.LEAF], strict=True):
        parts += transform_parts([Part(create_superellipsoid((0.095, 0.095, 0.09)), color)], center)
    return parts


def create_floor_lamp() -> list[Part]:
    stand = [
        revolve_profile([(0.15, 0), (0.15, 0.03), (0.03, 0.06)]),
        create_rod((0, 0, 0), (0, 0, 1.4), 0.025, 0.025),
    ]
    lampshade = revolve_profile([(0.22, 1.32), (0.14, 1.62)])
    return [*(Part(mesh, textures.CHARCOAL) for mesh in stand), Part(lampshade, "#fff0c8")]


def create_plant(height: float, leaf_count: int, pot_color: str) -> list[Part]:
    """A rosette of fleshy leaves in a pot, the outer ones shorter and leaning further."""
    pot_height = 0.3 * height
    profile = np.multiply([(0.4, 0), (0.58, 0.85), (0.58, 1), (0.46, 1), (0.45, 0.88)], pot_height)
    parts = [Part(revolve_profile(profile), pot_color)]
    soil = revolve_profile(np.multiply([(0.4, 0.5), (0.46, 0.92)], pot_height))
    parts.append(Part(soil, textures.CHARCOAL))
    for index, tilt_fraction in enumerate(np.linspace(0.1, 1, leaf_count)):
        length = (height - pot_height) * (1.1 - 0.45 * tilt_fraction)
        leaf = create_superellipsoid((0.06 + 0.08 * length, 0.05, length), (2, 2, 2.4))
        leaf.apply_translation((0, 0, length / 2))
        leaf.vertices[:, 1] -= (0.2 * pot_height + 0.4 * leaf.vertices[:, 2] ** 2 / length) * tilt_fraction
        texture = textures.LEAF if index % 2 else textures.PINE
        parts += transform_parts(
            [Part(leaf, texture)], (0, 0, 0.75 * pot_height), yaw=137.5 * index, pitch=16 * tilt_fraction
        )
    return parts


def create_picture(width: float, height: float, texture: Texture) -> list[Part]:
    """A framed picture centered on the origin."""
    x, z = width / 2, height / 2
    return [
        Part(create_box((-x, -0.025, -z), (x, 0, z)), texture),
        *create_frame(-x, x, -z, z, 0.05, 0.055, textures.WALNUT),
    ]


def create_frame(
    left: float, right: float, bottom: float, top: float, bar_width: float, depth: float, texture: Texture
) -> list[Part]:
    """Four bars around the outside of a rectangle on the wall."""
    bars = [create_box((x, -depth, bottom), (x + bar_width, 0, top)) for x in (left - bar_width, right)]
    bars += [
        create_box((left - bar_width, -depth, z), (right + bar_width, 0, z + bar_width))
        for z in (bottom - bar_width, top)
    ]
    return [Part(mesh, texture) for mesh in bars]


def create_striped_texture(base: str, stripe: str) -> Texture:
    """Two stripes around a cushion."""
    return create_band_texture(2, [-0.09, -0.035, 0.035, 0.09], [base, stripe, base, stripe, base])
