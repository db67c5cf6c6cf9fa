"""Options that several commands share, and the parsers of their values."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer

from mfn3d.core.errors import InputError
from mfn3d.data.camera import MAX_IMAGE_SIDE
from mfn3d.data.mesh import MAX_TEXTURE_SIZE, MIN_TEXTURE_SIZE
from mfn3d.io.model_file import MODEL_SUFFIX, is_model_path
from mfn3d.networks.names import NetworkName

COUNT_MULTIPLIERS = {"k": 1e3, "m": 1e6}
BYTE_MULTIPLIERS = {"m": 1e6, "g": 1e9, "t": 1e12}


def check_positive(value: float | None) -> float | None:
    """A Typer callback that accepts only finite values above zero."""
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter(f"{value:g} is not a finite number above zero.")
    return value


def check_model_suffix(output: Path, hint: str) -> None:
    """Raise an InputError that ends with `hint` unless `output` is the name of a model."""
    if not is_model_path(output):
        raise InputError(f"{output}: a model's name must end in {MODEL_SUFFIX}. {hint}")


def parse_face_count(text: str) -> int | None:
    """Parse a count such as 200000, 200,000, 200k or 1.5M. `all` gives None."""
    if text.lower() == "all":
        return None
    count = 0
    abbreviated = re.fullmatch(r"(\d{1,6}(?:\.\d{1,3})?)([km])", text.lower())
    if abbreviated:
        count = round(float(abbreviated[1]) * COUNT_MULTIPLIERS[abbreviated[2]])
    elif re.fullmatch(r"\d{1,12}|\d{1,3}(?:[,_]\d{3}){1,3}", text):
        count = int(text.replace(",", ""))
    if count < 1:
        raise typer.BadParameter(
            f"{text!r} is not a count such as 200000 or 200k, nor 'all'.", param_hint="--faces"
        )
    return count


def parse_box(text: str | None) -> np.ndarray | None:
    """Parse two opposite corners of a box into its lower and upper corner [2, 3]."""
    if text is None:
        return None
    try:
        numbers = [float(word) for word in re.findall(r"[^\s,;()\[\]]+", text)]
    except ValueError:
        numbers = []
    intervals = list(zip(numbers[:3], numbers[3:], strict=False))
    if len(numbers) != 6 or not all(0 < abs(end - start) < math.inf for start, end in intervals):
        raise typer.BadParameter(
            f"{text!r} is not a box. Give two opposite corners as X0,Y0,Z0,X1,Y1,Z1.", param_hint="--crop"
        )
    return np.sort(intervals).T


def parse_memory_size(text: str | None) -> float | None:
    """Parse a size such as 8GB, 8G or 1500MB into bytes. A number without a unit is in gigabytes."""
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)\s*(?:([mgt])i?b?)?", text.strip().lower())
    if not match:
        raise typer.BadParameter(f"{text!r} is not a size such as 8GB or 1500MB.", param_hint="--memory")
    return float(match[1]) * BYTE_MULTIPLIERS[match[2] or "g"]


def parse_image_size(text: str) -> tuple[int, int]:
    """Parse a size such as 1200x800, or one number for a square, into width and height."""
    match = re.fullmatch(r"(\d{1,6})(?:\s*[x×,]\s*(\d{1,6}))?", text.lower())
    size = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if min(size) < 1 or max(size) > MAX_IMAGE_SIDE:
        raise typer.BadParameter(
            f"{text!r} is not a size such as 1200x800, with at most {MAX_IMAGE_SIDE} pixels per side.",
            param_hint="--size",
        )
    return size


def create_paper_option(description: str, default: float | None) -> Any:
    """A Typer option that applies only to `--recipe paper`."""
    metavar = "N" if isinstance(default, int) else "X"
    default_text = f"{default:g}" if default else "depends on the filter"
    return typer.Option(
        metavar=metavar, help=f"With --recipe paper: {description}.  [default: {default_text}]"
    )


def collect_paper_options(recipe: str, **options: float | None) -> dict[str, Any]:
    """The `options` that are not None. Any of them is an error unless `recipe` is "paper"."""
    given_options = {name: value for name, value in options.items() if value is not None}
    if given_options and recipe != "paper":
        option_name = next(iter(given_options)).replace("_", "-")
        raise InputError(f"--{option_name} requires --recipe paper. Add that, or omit the option.")
    return given_options


Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A .mfn3d file.")]
Voxel = Annotated[
    float | None,
    typer.Option(
        metavar="SIZE",
        callback=check_positive,
        help="The meshing cell size, in the scan's units. By default it follows the scan's spacing.",
    ),
]
Faces = Annotated[str, typer.Option(metavar="N|all", help="The maximum face count.")]
Crop = Annotated[
    str | None, typer.Option(metavar="BOX", help="Keep only X0,Y0,Z0,X1,Y1,Z1, in the scan's coordinates.")
]
TextureSize = Annotated[
    int | None,
    typer.Option(
        min=MIN_TEXTURE_SIZE,
        max=MAX_TEXTURE_SIZE,
        metavar="SIZE",
        help="Bake the colors to a texture of SIZE x SIZE, in a .glb or beside an .obj.",
    ),
]
Memory = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE",
        help="The memory limit, such as 8GB. A larger scan is split into regions.  [default: 25% of RAM]",
    ),
]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers process the regions.")
]
Up = Annotated[Literal["auto", "x", "y", "z", "-x", "-y", "-z"], typer.Option(help="The input's up axis.")]
Units = Annotated[
    Literal["mm", "cm", "m", "km", "in", "ft"] | None,
    typer.Option(help="The input's unit, so a .glb is in metres."),
]
Columns = Annotated[
    str | None,
    typer.Option(metavar="NAMES", help="The columns of a table, such as -,y,x,z,r,g,b, where - skips one."),
]
Filter = Annotated[
    NetworkName, typer.Option(help="The network. All after fourier are baselines, for --recipe paper.")
]
Seed = Annotated[
    int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same result.")
]
Device = Annotated[
    Literal["auto", "cpu", "cuda", "mps"], typer.Option(help="auto selects CUDA if it is available.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing outputs.")]
Json = Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")]
