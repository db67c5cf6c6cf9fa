"""The palette and the procedural textures. No detail is finer than 3 cm, twice the sample scan's spacing."""

import numpy as np

from scenes.scene import ProceduralTexture, parse_hex_color

CHALK = "#f6f2e9"
PLASTER = "#eadfcc"
LINEN = "#e4d5b8"
SAGE = "#9db3a0"
LEAF = "#4f8a52"
PINE = "#35684a"
TEAL = "#2f6f7a"
NAVY = "#2d405c"
OCHRE = "#e0a63c"
TERRACOTTA = "#c4603f"
BLUSH = "#e2a88c"
OAK = "#cf9f68"
WALNUT = "#7d5236"
CHARCOAL = "#3b3835"


def create_wood_texture(color: str) -> ProceduralTexture:
    """A faint grain along X."""

    def compute_colors(points: np.ndarray) -> np.ndarray:
        x, y, z = points.T
        return (
            parse_hex_color(color) * (1 + 0.035 * np.sin(90 * (y + z) + 2 * np.sin(4 * x + 9 * y)))[:, None]
        )

    return compute_colors


def create_plank_texture(color: str, width: float = 0.18, length: float = 1.5) -> ProceduralTexture:
    """Staggered boards along X, each with its own brightness."""

    def compute_colors(points: np.ndarray) -> np.ndarray:
        row_index = np.floor(points[:, 1] / width)
        board_index = np.floor(points[:, 0] / length + 0.382 * row_index)
        brightness = 0.86 + 0.22 * ((0.618 * row_index + 0.414 * board_index) % 1)
        return create_wood_texture(color)(points + board_index[:, None]) * brightness[:, None]

    return compute_colors


def create_band_texture(axis: int, edges: list[float], colors: list[str]) -> ProceduralTexture:
    """Bands along `axis` that change color at each of `edges`. `colors` has one more item than `edges`."""
    palette = np.array([parse_hex_color(color) for color in colors])
    return lambda points: palette[np.searchsorted(edges, points[:, axis])]


def create_rug_texture(half_length: float, half_width: float) -> ProceduralTexture:
    """A rug centered on the origin: a striped border around a field of diamonds."""
    field_colors = np.array(
        [parse_hex_color(color) for color in (NAVY, CHALK, TERRACOTTA, BLUSH, CHALK, CHALK)]
    )
    border_colors = np.array([parse_hex_color(color) for color in (CHALK, TERRACOTTA, TERRACOTTA, OCHRE)])

    def compute_colors(points: np.ndarray) -> np.ndarray:
        x, y = np.abs(points[:, :2]).T
        stripe_index = (np.minimum(half_length - x, half_width - y) / 0.05).astype(int)
        diamond_distance = np.abs((x / 0.7 + 0.5) % 1 - 0.5) + np.abs((y / 0.7 + 0.5) % 1 - 0.5)
        inside = field_colors[np.minimum(diamond_distance * 11, len(field_colors) - 1).astype(int)]
        return np.where(
            stripe_index[:, None] < len(border_colors),
            border_colors[stripe_index.clip(0, len(border_colors) - 1)],
            inside,
        )

    return compute_colors


def create_landscape_texture(sky: str, sun: str, hills: list[str], phase: float) -> ProceduralTexture:
    """A picture in the XZ plane, centered on the origin: a sun behind ranges of hills."""

    def compute_colors(points: np.ndarray) -> np.ndarray:
        x, _, z = points.T
        colors = np.where(
            np.hypot(x - 0.1 * np.cos(phase), z - 0.12)[:, None] < 0.1,
            parse_hex_color(sun),
            parse_hex_color(sky),
        )
        for index, hill in enumerate(hills):
            colors[z < 0.02 - 0.11 * index + 0.045 * np.sin(8 * x + phase + 2.4 * index)] = parse_hex_color(
                hill
            )
        return colors

    return compute_colors
