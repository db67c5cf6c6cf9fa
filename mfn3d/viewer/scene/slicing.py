"""A planar slice through a distance field, as a textured quad with contour lines."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from mfn3d.viewer.protocol import Layer
from mfn3d.viewer.scene.items import SceneItem
from mfn3d.viewer.scene.legend import ColorScale, round_up_to_nice_number
from mfn3d.viewer.scene.view_transform import ViewTransform


class SliceResolution(NamedTuple):
    """Counts along the longer side of the slice."""

    sample_count: int
    texel_count: int


PREVIEW_RESOLUTION = SliceResolution(80, 600)
FINAL_RESOLUTION = SliceResolution(360, 1200)
SLICE_MARGIN = 0.08  # of the scene's radius, so that contours close around a solid
MAX_CONTOURS_PER_RADIUS = 40  # keeps adjacent lines several pixels apart in a framed view
COLOR_RANGE_CONTOURS = 8  # the contour intervals that the palette spans on each side of zero
# Blue inside and orange outside. The discontinuity at zero shows the sign even of a thin wall.
PALETTE = np.vstack(
    [np.linspace([40, 95, 190], [140, 190, 245], 100), np.linspace([253, 243, 222], [225, 115, 55], 100)]
)
LINE_COLOR = np.array([25, 25, 30])
CONTOUR_OPACITY = 0.45
CONTOUR_HALF_WIDTH, ZERO_CONTOUR_HALF_WIDTH = 1.2, 2.2  # in texels
MAX_GRADIENT_NORM = 1.5  # a distance has unit gradient, so more is the sign change beyond an open boundary
UNOBSERVED_COLOR = np.array([120, 122, 128])
UNOBSERVED_OPACITY = 0.75  # where the nearest surface point is on the scan's open boundary
QUAD_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
QUAD_FACES = np.array([[0, 1, 2], [0, 2, 3]], np.int32)


def create_distance_scale(transform: ViewTransform) -> ColorScale:
    interval = round_up_to_nice_number(transform.radius / MAX_CONTOURS_PER_RADIUS)
    limit = COLOR_RANGE_CONTOURS * interval
    note = f"A line every {interval:g}. Gray: beyond the scan"
    return ColorScale(f"Signed distance ({transform.unit_name})", PALETTE, -limit, limit, note)


def build_slice_layer(
    item: SceneItem, transform: ViewTransform, axis: int, fraction: float, resolution: SliceResolution
) -> Layer:
    """The slice of the distance field of `item`, normal to a scene `axis` at `fraction` of the bounds."""
    assert item.distance_field
    extents = np.ptp(transform.bounds, axis=0) + 2 * SLICE_MARGIN * transform.radius
    edges = np.delete(np.diag(extents), axis, axis=0)  # the quad's u and v vectors [2, 3]
    center = transform.interpolate_bounds(np.where(np.arange(3) == axis, fraction, 0.5))
    origin = center - edges.sum(0) / 2
    lengths = edges.sum(1)
    grid_size = np.ceil(resolution.sample_count * lengths / lengths.max()).astype(int).clip(2)
    texture_size = np.ceil(resolution.texel_count * lengths / lengths.max()).astype(int).clip(2)

    u, v = ((np.arange(count) + 0.5) / count for count in grid_size)
    points = origin + np.stack(np.meshgrid(u, v), axis=-1) @ edges
    distances, is_observed = item.distance_field.query(item.to_file_coordinates(points))
    texture = _render_contours(
        _resize_bilinear(distances * item.scale, texture_size),
        _resize_bilinear(is_observed, texture_size),
        create_distance_scale(transform),
        texel_size=lengths.max() / texture_size.max(),
    )
    return Layer(
        points=transform.to_view(origin + QUAD_CORNERS @ edges).astype(np.float32),
        colors=np.ones((4, 3), np.float32),
        indices=QUAD_FACES,
        uv=QUAD_CORNERS,
        texture=np.ascontiguousarray(texture[::-1]),
    )


def _resize_bilinear(values: np.ndarray, size: np.ndarray) -> np.ndarray:
    image = Image.fromarray(values.astype(np.float32))
    return np.asarray(image.resize(size.tolist(), Image.Resampling.BILINEAR))


def _render_contours(
    distances: np.ndarray, observed_fractions: np.ndarray, scale: ColorScale, texel_size: float
) -> np.ndarray:
    """The image uint8 [height, width, 3] of `distances` [height, width], with anti-aliased contours."""
    interval = scale.high / COLOR_RANGE_CONTOURS
    row_gradients, column_gradients = np.gradient(distances)
    slopes = np.hypot(row_gradients, column_gradients).clip(texel_size / 10)  # per texel
    texels_to_contour = abs(distances - interval * np.rint(distances / interval)) / slopes
    texels_to_surface = abs(distances) / slopes
    line_opacity = np.maximum(
        CONTOUR_OPACITY * (CONTOUR_HALF_WIDTH - texels_to_contour).clip(0, 1),
        (ZERO_CONTOUR_HALF_WIDTH - texels_to_surface).clip(0, 1),
    )
    line_opacity *= slopes < MAX_GRADIENT_NORM * texel_size

    colors = scale.map_values(distances)
    colors += line_opacity[..., None] * (LINE_COLOR - colors)
    colors += UNOBSERVED_OPACITY * (1 - observed_fractions)[..., None] * (UNOBSERVED_COLOR - colors)
    return colors.astype(np.uint8)
