"""Fitting a solid that the crop box cuts through.

The points in the box do not say whether they bound a solid, or where its interior lies. So a solid is fitted
with a subsample of the points outside the box, and its field is capped at the box afterward.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from mfn3d.core.errors import InputError
from mfn3d.core.progress import Progress, ignore_progress
from mfn3d.data.box import compute_box_distances
from mfn3d.data.scan import Scan
from mfn3d.sdf.enclosure import is_solid
from mfn3d.sdf.options import FitOptions
from mfn3d.sdf.preparation import PreparedScan, create_samples, prepare_scan

CONTEXT_POINT_COUNT = 30_000  # enough to recognize a solid, and to give its coarse shape
MARGIN_POINT_FACTOR = 30  # n points in the box keep this times √n of the nearest others: about 7 spacings


def prepare_cropped_solid(scan: Scan, options: FitOptions, progress: Progress) -> PreparedScan | None:
    """The scan prepared with its context, or None unless the crop cuts through a solid to be closed."""
    if options.box is None or options.surface == "open":
        return None
    finite_scan = scan.take(np.isfinite(scan.points).all(1))
    distances = compute_box_distances(finite_scan.points, options.box)
    outside_count = int(np.count_nonzero(distances))
    inside_count = len(distances) - outside_count
    if not inside_count or not outside_count:
        return None

    uncropped_options = replace(options, crop=None)
    random_values = np.random.default_rng(options.seed).random(len(distances))
    is_context = random_values < CONTEXT_POINT_COUNT / len(distances)
    if not _is_solid_scan(finite_scan.take(is_context), uncropped_options):
        return None
    dense_fraction = (inside_count + MARGIN_POINT_FACTOR * np.sqrt(inside_count)) / len(distances)
    is_dense = distances <= np.quantile(distances, min(dense_fraction, 1))
    prepared = prepare_scan(finite_scan.take(is_context | is_dense), uncropped_options, progress)

    omitted_counts = {"not finite": len(scan) - len(finite_scan), "outside the crop": outside_count}
    dropped_counts = {reason: count for reason, count in omitted_counts.items() if count}
    context_count = np.count_nonzero(compute_box_distances(prepared.scan.points, options.box))
    return prepared._replace(
        dropped_counts=dropped_counts | prepared.dropped_counts, context_count=int(context_count)
    )


def _is_solid_scan(scan: Scan, options: FitOptions) -> bool:
    with suppress(InputError):  # only the points in the box have to define a surface
        samples, _ = create_samples(prepare_scan(scan, options, ignore_progress), options)
        return is_solid(samples)
    return False
