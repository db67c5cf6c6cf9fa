"""The network size and training settings for an image or a video.

The command line imports this module, so it must not import torch.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from mfn3d.core.errors import check_choice
from mfn3d.networks.names import BASELINE_SCALES, check_filter
from mfn3d.training.settings import MAX_INPUT_SCALE, PaperSettings

Recipe = Literal["fast", "paper"]
type Shape = tuple[int, int, int, int]  # frames, height, width and channels. An image has one frame

# The `kind` of a stored model.
IMAGE_KIND = "picture"
VIDEO_KIND = "video"
SIGNAL_KINDS = IMAGE_KIND, VIDEO_KIND

MAX_BATCH = 1_000_000_000  # pixels: more than any video that can be read

# The paper recipe.
FIXED_INPUT_SCALES = {name: BASELINE_SCALES[name] for name in ("siren", "ff-gaussian")}  # as published
PAPER_IMAGE_LRS = {"gabor": 1e-2, "fourier": 1e-2, "siren": 1e-4}
PAPER_VIDEO_LRS = {"siren": 1e-4}
PAPER_DEFAULT_LR = 1e-3  # for the other networks
PAPER_VIDEO_BATCH_FRACTION = 0.0038  # of all pixels

# The fast recipe. The ranges bound its run time.
DEFAULT_DEPTH = 4
QUARTER_DEPTH = 6  # a deeper network interpolates better between the fitted pixels
WEIGHTS_PER_VALUE = 3  # as for the paper's cameraman, which is enough to fit every pixel
MIN_FAST_WIDTH, MAX_FAST_WIDTH = 32, 256
WIDTH_MULTIPLE = 16  # fills SIMD registers
MIN_FAST_BATCH, MAX_FAST_BATCH = 1024, 4096
MIN_FAST_STEPS, MAX_FAST_STEPS = 600, 3000
EPOCH_COUNT = 40  # within the range of steps
LR_TIMES_WIDTH = 1.5  # a unit sums `width` inputs, and Adam updates all their weights at once
INPUT_SCALE_PER_PIXEL = 1.2  # higher converges sooner, but causes ringing between the pixels
MIN_EMPHASIS, MAX_EMPHASIS = 1.5, 4.0  # with fewer weights per value, less capacity is left for fine detail


@dataclass(frozen=True)
class SignalSettings(PaperSettings):
    """A network and its training, with no value left to a default."""

    lr: float = 1e-2
    input_scale: float = 256.0
    batch: int = MAX_FAST_BATCH  # pixels per step
    emphasis: float = 0.0  # of the loss on high frequencies: see `patches.build_weighted_dct`
    anneal: bool = False  # whether the learning rate decays to zero. The paper's is constant

    def __post_init__(self) -> None:
        super().__post_init__()
        self._validate_field("batch", int, MAX_BATCH)


def validate_options(filter: str, recipe: Recipe, overrides: dict[str, Any]) -> dict[str, Any]:
    """Validate the options of a fit, and return the `overrides` that are not None."""
    check_choice("recipe", recipe, get_args(Recipe))
    check_filter(filter, recipe)
    overrides = {name: value for name, value in overrides.items() if value is not None}
    SignalSettings(**overrides)  # raises on an invalid value
    return overrides


def choose_settings(
    shape: Shape, filter: str, recipe: Recipe, quarter: bool, **overrides: Any
) -> SignalSettings:
    """The settings for fitting pixels of this `shape`. `overrides` replace the recipe's choices."""
    overrides = validate_options(filter, recipe, overrides)
    if recipe == "paper":
        return replace(_choose_paper_settings(shape, filter, quarter), **overrides)
    return replace(_choose_fast_settings(shape, quarter, overrides), **overrides)


def _choose_paper_settings(shape: Shape, filter: str, quarter: bool) -> SignalSettings:
    pixel_count = math.prod(shape[:3])
    longest_side = min(max(shape[:3]), MAX_INPUT_SCALE)
    if shape[0] > 1:
        return SignalSettings(
            width=1024,
            depth=4,
            steps=10_000,
            lr=PAPER_VIDEO_LRS.get(filter, PAPER_DEFAULT_LR),
            input_scale=FIXED_INPUT_SCALES.get(filter, longest_side / 2),
            batch=math.ceil(PAPER_VIDEO_BATCH_FRACTION * pixel_count),
        )
    return SignalSettings(
        width=256,
        depth=4,
        steps=2000 if quarter else 10_000,
        lr=PAPER_IMAGE_LRS.get(filter, PAPER_DEFAULT_LR),
        input_scale=FIXED_INPUT_SCALES.get(filter, longest_side),
        batch=pixel_count,
    )


def _choose_fast_settings(shape: Shape, quarter: bool, overrides: dict[str, Any]) -> SignalSettings:
    pixel_count = math.prod(shape[:3])
    value_count = math.prod(shape)
    axis_count = 3 if shape[0] > 1 else 2
    depth = overrides.get("depth", QUARTER_DEPTH if quarter else DEFAULT_DEPTH)
    matrix_count = max(depth - 1, 1)
    ideal_width = math.sqrt(WEIGHTS_PER_VALUE * value_count / matrix_count)
    rounded_width = WIDTH_MULTIPLE * round(ideal_width / WIDTH_MULTIPLE)
    width = overrides.get("width", _clamp(rounded_width, MIN_FAST_WIDTH, MAX_FAST_WIDTH))
    batch = overrides.get("batch", _clamp(pixel_count // 8, MIN_FAST_BATCH, MAX_FAST_BATCH))

    # A network with fewer weights than pixels does best at the resolution that it can represent.
    weight_count = matrix_count * width**2
    resolution = max(shape[:3]) * min(1, weight_count / pixel_count) ** (1 / axis_count)
    capacity = min(1, weight_count / value_count / WEIGHTS_PER_VALUE)
    return SignalSettings(
        width=width,
        depth=depth,
        steps=_clamp(EPOCH_COUNT * pixel_count // batch, MIN_FAST_STEPS, MAX_FAST_STEPS),
        lr=LR_TIMES_WIDTH / max(width, MIN_FAST_WIDTH),
        input_scale=min(INPUT_SCALE_PER_PIXEL * resolution, MAX_INPUT_SCALE),
        batch=batch,
        emphasis=0 if quarter else MIN_EMPHASIS + (MAX_EMPHASIS - MIN_EMPHASIS) * capacity,
        anneal=True,
    )


def _clamp(value: int, minimum: int, maximum: int) -> int:
    return min(max(value, minimum), maximum)
