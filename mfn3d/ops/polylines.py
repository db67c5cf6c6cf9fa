"""Arc-length parameterization of batches of polylines."""

import torch
from torch import Tensor

MIN_SEGMENT_LENGTH = 1e-12  # keeps the division by a degenerate segment's length finite


def compute_arc_lengths(vertices: Tensor) -> Tensor:
    """The distance [N, K] of each of the `vertices` [N, K, 3] along its polyline."""
    return vertices.diff(dim=1, prepend=vertices[:, :1]).norm(dim=2).cumsum(1)


def interpolate_polylines(vertices: Tensor, distances: Tensor) -> Tensor:
    """The points [N, S, 3] at `distances` [N, S] along the polylines with `vertices` [N, K, 3]."""
    arc_lengths = compute_arc_lengths(vertices)
    end_indices = torch.searchsorted(arc_lengths, distances.contiguous(), right=True)
    end_indices = end_indices.clamp(1, arc_lengths.shape[1] - 1)
    start_distances = arc_lengths.gather(1, end_indices - 1)
    lengths = (arc_lengths.gather(1, end_indices) - start_distances).clamp(min=MIN_SEGMENT_LENGTH)
    starts = vertices.take_along_dim(end_indices[..., None] - 1, 1)
    ends = vertices.take_along_dim(end_indices[..., None], 1)
    return starts.lerp(ends, ((distances - start_distances) / lengths)[..., None])
