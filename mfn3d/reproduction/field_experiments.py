"""The `views` and `room` tables: view synthesis, and the signed distance field of a scan."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from mfn3d.core.progress import Progress
from mfn3d.data.capture import Capture
from mfn3d.data.scan import Scan
from mfn3d.io.captures import describe_capture, read_capture
from mfn3d.io.scans import read_scene
from mfn3d.metrics.surface import compare_surfaces
from mfn3d.networks.baselines import count_parameters
from mfn3d.networks.names import NetworkName
from mfn3d.radiance.evaluation import evaluate_views
from mfn3d.radiance.fit import fit_nerf
from mfn3d.radiance.settings import PaperNerfSettings
from mfn3d.rendering import framing
from mfn3d.rendering.shading import render_surface
from mfn3d.reproduction.plan import (
    Hyperparameters,
    Measurement,
    NetworkSize,
    Run,
    Setup,
    get_published_scores,
)
from mfn3d.sdf.fit import fit_sdf
from mfn3d.training.settings import PaperSettings

HOLDOUT_INTERVAL = 8  # every eighth photograph is a test view, if the capture defines none
FULL_VIEW_WIDTH, REDUCED_VIEW_WIDTH = 400, 60  # pixels, approximately
REDUCED_POINT_COUNT = 30_000  # of the room. Both scales are scored on this many samples

# For the reduced scale, from a short search.
VIEW_HYPERPARAMETERS: Hyperparameters = {
    "ff-basic": (3e-2, None),
    "ff-positional": (1e-2, 32),
    "ff-gaussian": (1e-2, 4),
    "fourier": (2e-2, 32),
    "gabor": (5e-2, 32),
}
ROOM_HYPERPARAMETERS: Hyperparameters = {
    "relu": (2e-3, None),
    "siren": (5e-4, 15),
    "fourier": (2e-2, 56),
    "gabor": (2e-2, 56),
}


def plan_view_runs(setup: Setup) -> Iterator[Run]:
    """Radiance fields, scored on held-out photographs."""
    target_width = FULL_VIEW_WIDTH if setup.full else REDUCED_VIEW_WIDTH
    downscale = max(1, describe_capture(setup.capture)["width"] // target_width)
    training_views = read_capture(setup.capture, downscale)
    test_path = setup.capture / "transforms_test.json"
    if test_path.exists():
        test_views = read_capture(test_path, downscale)
    else:
        training_views, test_views = training_views.split(HOLDOUT_INTERVAL)
    figure_index = len(test_views) // 3  # of the view that the figure shows
    photograph = test_views.photographs[figure_index]
    reference_image = photograph.pixels
    if photograph.alpha is not None:
        reference_image = np.dstack([photograph.pixels, photograph.alpha])
    for name in get_published_scores("Views, dB"):
        train = partial(_train_on_views, setup, name, training_views, test_views, figure_index)
        yield Run("views", name, train, reference_image)


def _train_on_views(
    setup: Setup,
    name: NetworkName,
    training_views: Capture,
    test_views: Capture,
    figure_index: int,
    progress: Progress,
) -> tuple[Measurement, np.ndarray]:
    if setup.full:
        settings = PaperNerfSettings()
    else:
        lr, input_scale = VIEW_HYPERPARAMETERS[name]
        settings = PaperNerfSettings(width=48, depth=4, steps=600, lr=lr, input_scale=input_scale, rays=64)
    field = fit_nerf(
        training_views,
        filter=name,
        recipe="paper",
        paper=settings,
        seed=setup.seed,
        device=setup.device,
        progress=progress,
    )
    scores = {"Views, dB": evaluate_views(field, test_views, progress).psnr}
    size = NetworkSize(settings.width, settings.depth, count_parameters(field.model))
    measurement = Measurement(scores, size, asdict(settings.suited_to(name)))
    return measurement, field.render(test_views.cameras[figure_index])


def plan_room_runs(setup: Setup) -> Iterator[Run]:
    """Distance fields. The paper compares them visually; here they are also measured against the scan."""
    scan = replace(read_scene(setup.scan, setup.seed), colors=None)  # colors would hide geometric artifacts
    for name in ROOM_HYPERPARAMETERS:
        yield Run("room", name, partial(_train_on_room, setup, name, scan))


def _train_on_room(
    setup: Setup, name: NetworkName, scan: Scan, progress: Progress
) -> tuple[Measurement, np.ndarray]:
    if setup.full:
        settings = PaperSettings(width=256, steps=100_000)
        training_scan = scan
    else:
        lr, input_scale = ROOM_HYPERPARAMETERS[name]
        settings = PaperSettings(width=64, depth=4, steps=1000, lr=lr, input_scale=input_scale)
        permutation = np.random.default_rng(setup.seed).permutation(len(scan))
        training_scan = scan.take(permutation[:REDUCED_POINT_COUNT])
    field = fit_sdf(
        training_scan,
        filter=name,
        recipe="paper",
        paper=settings,
        seed=setup.seed,
        device=setup.device,
        progress=progress,
    )
    mesh = field.extract_mesh(faces=None, progress=progress)[0]
    comparison = compare_surfaces(mesh, scan, samples=REDUCED_POINT_COUNT)
    scores = {"Room, distance to the scan in ppm": comparison.chamfer_ppm}
    if comparison.normal_error_degrees is not None:
        scores["Room, normal error in degrees"] = comparison.normal_error_degrees
    size = NetworkSize(settings.width, settings.depth, count_parameters(field.model.network))
    measurement = Measurement(scores, size, asdict(settings.suited_to(name)))

    up = framing.get_up_vector(field.placement.up)
    image_size = (1200, 800) if setup.full else (240, 160)
    camera = framing.create_orbit_cameras(field, up, image_size, 1, is_closed=field.is_closed)[0]
    return measurement, render_surface(field, camera, up)
