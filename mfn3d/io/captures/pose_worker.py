"""Structure from motion with pycolmap. `pose_estimation` runs this file as a script.

Importing pycolmap installs a SIGTERM handler and loads its own OpenMP runtime, so it has its own process.
The first line of standard input is a JSON object with the arguments of `reconstruct`. Progress goes to
standard output as JSON lines.
"""

import json
import os
import sys
import threading
from itertools import count
from pathlib import Path

import numpy as np
import pycolmap

RANDOM_SEED = 0
MAX_FEATURE_IMAGE_SIDE = 1024  # pixels: the size at which photographs are usually fitted
MAX_FEATURE_COUNT = 2048  # in each photograph: matching is most of the cost, and grows with this
MAX_THREAD_COUNT = 6  # each holds about 300 MB during feature extraction
MAX_EXHAUSTIVE_MATCHING_IMAGES = 100  # past 5,000 pairs, an image is matched only with its neighbors by name


def reconstruct(
    image_directory: str,
    original_names: dict[str, str],
    work_directory: str,
    has_single_camera: bool,
    min_image_count: int,
) -> None:
    """Write the largest model to `work_directory`/model, if it has `min_image_count` images.

    `original_names` maps each file in `image_directory` to the name that it gets in the model.
    """
    pycolmap.logging.minloglevel = int(pycolmap.logging.FATAL)
    database_path, names = Path(work_directory, "database.db"), list(original_names)
    _extract_features(database_path, image_directory, names, has_single_camera)
    _match_features(database_path, len(names))
    models = _map_incrementally(database_path, image_directory, len(names))
    model = max(models, key=lambda model: model.num_reg_images(), default=None)
    if model is None or model.num_reg_images() < min_image_count:
        return
    if has_single_camera:
        _refine_lens(model)
    for image in model.images.values():
        image.name = original_names[image.name]
    Path(work_directory, "model").mkdir()
    model.write(Path(work_directory, "model"))


def _report_progress(stage: str, fraction: float) -> None:
    print(json.dumps({"stage": stage, "fraction": fraction}), flush=True)


def _extract_features(
    database_path: Path, image_directory: str, names: list[str], has_single_camera: bool
) -> None:
    _report_progress("Finding features", 0)
    options = pycolmap.FeatureExtractionOptions()
    options.max_image_size = MAX_FEATURE_IMAGE_SIDE
    options.sift.max_num_features = MAX_FEATURE_COUNT
    options.num_threads = min(MAX_THREAD_COUNT, os.cpu_count() or 1)
    mode = pycolmap.CameraMode.SINGLE if has_single_camera else pycolmap.CameraMode.AUTO
    pycolmap.Database.open(database_path).close()
    pycolmap.import_images(database_path, image_directory, mode, names)  # or threads would assign random IDs
    pycolmap.extract_features(database_path, image_directory, names, mode, extraction_options=options)


def _match_features(database_path: Path, image_count: int) -> None:
    _report_progress("Matching photographs", 0)
    options = pycolmap.TwoViewGeometryOptions()
    options.ransac.random_seed = RANDOM_SEED
    if image_count <= MAX_EXHAUSTIVE_MATCHING_IMAGES:
        pycolmap.match_exhaustive(database_path, verification_options=options)
    else:
        pycolmap.match_sequential(database_path, verification_options=options)


def _map_incrementally(
    database_path: Path, image_directory: str, image_count: int
) -> list[pycolmap.Reconstruction]:
    _report_progress("Finding poses", 0)
    registered_counts = count(1)

    def report_registered_image() -> None:
        _report_progress("Finding poses", min(next(registered_counts) / image_count, 1))

    options = pycolmap.IncrementalPipelineOptions(random_seed=RANDOM_SEED, extract_colors=False)
    models = pycolmap.incremental_mapping(
        database_path,
        image_directory,
        database_path.parent,
        options,
        next_image_callback=report_registered_image,
    )
    return list(models.values())


def _refine_lens(model: pycolmap.Reconstruction) -> None:
    """Give a shared lens all of OpenCV's coefficients. Mapping can diverge if they are free earlier."""
    for camera in model.cameras.values():
        focal_length, cx, cy, k1 = camera.params
        camera.model = pycolmap.CameraModelId.OPENCV
        camera.params = np.array([focal_length, focal_length, cx, cy, k1, 0, 0, 0])
    # The simpler `pycolmap.bundle_adjustment` would enable logging again.
    config = pycolmap.BundleAdjustmentConfig()
    config.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    for image_id in model.reg_image_ids():
        config.add_image(image_id)
    pycolmap.create_default_bundle_adjuster(pycolmap.BundleAdjustmentOptions(), config, model).solve()


def _exit_with_parent() -> None:
    """Standard input closes when the parent ends, even if it is killed."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    request = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    reconstruct(**request)
