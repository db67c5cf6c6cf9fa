"""The `solve` command."""

import time
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import typer

from mfn3d.cli.options import (
    Device,
    Json,
    Overwrite,
    Seed,
    check_positive,
    collect_paper_options,
    create_paper_option,
)
from mfn3d.cli.terminal import get_elapsed_seconds, print_summary, show_progress
from mfn3d.core.errors import InputError
from mfn3d.core.transaction import OutputTransaction
from mfn3d.io.images.reading import read_image, resize_image
from mfn3d.io.images.writing import IMAGE_FORMATS, save_image
from mfn3d.networks.names import NetworkName, check_filter
from mfn3d.pde.settings import (
    DEFAULT_DURATION,
    DEFAULT_WAVENUMBER,
    MAX_IMAGE_SIDE,
    MIN_IMAGE_SIDE,
    ImageDerivative,
    PaperEquationSettings,
    Recipe,
)

DEFAULT_IMAGE_SIDE = 512  # pixels: solved in seconds, where 1024 takes minutes


def solve_equation(
    equation: Annotated[Literal["poisson", "helmholtz", "wave"], typer.Argument(metavar="EQUATION")],
    image_path: Annotated[
        Path | None, typer.Argument(metavar="IMAGE", help="For poisson: the image to reconstruct.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="IMAGE", help="The solution.  [default: named after the task]"
        ),
    ] = None,
    supervision: Annotated[
        ImageDerivative | None,
        typer.Option("--from", help="For poisson: the derivatives to fit.  [default: gradients]"),
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(
            min=MIN_IMAGE_SIDE,
            max=MAX_IMAGE_SIDE,
            metavar="N",
            help=f"For poisson: the maximum of width and height.  [default: {DEFAULT_IMAGE_SIDE}]",
        ),
    ] = None,
    wavenumber: Annotated[
        float | None,
        typer.Option(
            metavar="K", callback=check_positive, help=f"For helmholtz.  [default: {DEFAULT_WAVENUMBER:g}]"
        ),
    ] = None,
    duration: Annotated[
        float | None,
        typer.Option(
            metavar="T", callback=check_positive, help=f"For wave.  [default: {DEFAULT_DURATION:g}]"
        ),
    ] = None,
    filter: Annotated[
        NetworkName, typer.Option(help="The network's filters, or with --recipe paper a baseline.")
    ] = "gabor",
    recipe: Annotated[
        Recipe, typer.Option(help="Solve for a layer, or train as published.")
    ] = "least-squares",
    width: Annotated[int | None, create_paper_option("units per layer", PaperEquationSettings.width)] = None,
    depth: Annotated[int | None, create_paper_option("filters", PaperEquationSettings.depth)] = None,
    steps: Annotated[int | None, create_paper_option("training steps", PaperEquationSettings.steps)] = None,
    batch: Annotated[int | None, create_paper_option("points per step", PaperEquationSettings.batch)] = None,
    lr: Annotated[float | None, typer.Option(metavar="X", help="With --recipe paper: learning rate.")] = None,
    input_scale: Annotated[
        float | None, typer.Option(metavar="X", help="With --recipe paper: scale of the frequencies.")
    ] = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Solve one of the paper's differential equations.

    poisson reconstructs an image from its derivatives. helmholtz and wave propagate a wave from a small
    source, and draw the solution above the reference. Each reports its loss and its error.
    """
    start_time = time.perf_counter()
    _check_equation_options(equation, "poisson", {"IMAGE": image_path, "--from": supervision, "--size": size})
    _check_equation_options(equation, "helmholtz", {"--wavenumber": wavenumber})
    _check_equation_options(equation, "wave", {"--duration": duration})
    if equation == "poisson" and not image_path:
        raise InputError("poisson needs an image to reconstruct, as in: mfn3d solve poisson photo.png")
    check_filter(filter, recipe)
    supervision = supervision or "gradients"
    overrides = collect_paper_options(
        recipe, width=width, depth=depth, steps=steps, batch=batch, lr=lr, input_scale=input_scale
    )
    task = supervision if equation == "poisson" else equation
    paper = PaperEquationSettings.tuned(task, filter, **overrides) if recipe == "paper" else None
    output = output or Path(f"{image_path.stem}-from-{supervision}.png" if image_path else f"{equation}.png")
    if output.suffix.lower() not in IMAGE_FORMATS:
        raise InputError(
            f"{output}: the solution is an image. End its name in one of {', '.join(IMAGE_FORMATS)}."
        )

    inputs = [image_path] if image_path else []
    with OutputTransaction([output], inputs, overwrite), show_progress() as progress:
        image = _limit_image_size(read_image(image_path), size or DEFAULT_IMAGE_SIDE) if image_path else None

        from mfn3d.pde.solve import SolverOptions, solve_helmholtz, solve_poisson, solve_wave

        method = SolverOptions(
            filter=filter, recipe=recipe, paper=paper, seed=seed, device=device, progress=progress
        )
        if image is not None:
            solution = solve_poisson(image, supervision, **method)
        elif equation == "helmholtz":
            solution = solve_helmholtz(wavenumber=wavenumber or DEFAULT_WAVENUMBER, **method)
        else:
            solution = solve_wave(duration=duration or DEFAULT_DURATION, **method)
        save_image(solution.picture, output, "white")
    image_height, image_width = solution.picture.shape[:2]
    summary = {**solution.summary, "picture": str(output), "size": f"{image_width}x{image_height}"}
    print_summary({**summary, "seconds": get_elapsed_seconds(start_time)}, as_json)


def _check_equation_options(equation: str, required_equation: str, options: dict[str, object]) -> None:
    """Raise an InputError if any of `options` is given for an equation other than `required_equation`."""
    for name, value in options.items():
        if value is not None and equation != required_equation:
            raise InputError(f"{name} applies to `solve {required_equation}`, not to {equation}. Omit it.")


def _limit_image_size(image: np.ndarray, max_side: int) -> np.ndarray:
    height, width = image.shape[:2]
    scale = min(max_side / max(height, width), 1)
    return resize_image(image, (max(round(width * scale), 1), max(round(height * scale), 1)))
