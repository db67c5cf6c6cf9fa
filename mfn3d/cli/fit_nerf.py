"""The `fit-nerf` command."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

import typer

from mfn3d.cli.options import (
    Device,
    Filter,
    Json,
    Overwrite,
    Seed,
    Units,
    Up,
    check_model_suffix,
    check_positive,
    collect_paper_options,
    create_paper_option,
)
from mfn3d.cli.preloading import preload_torch
from mfn3d.cli.terminal import get_elapsed_seconds, print_message, print_summary, show_progress
from mfn3d.cli.view import View, open_live_view
from mfn3d.core.errors import InputError
from mfn3d.core.transaction import OutputTransaction
from mfn3d.io.captures import read_capture
from mfn3d.io.model_file import describe_model, get_checkpoint_path
from mfn3d.networks.names import check_filter
from mfn3d.radiance.settings import DEFAULT_MINUTES, KIND, PaperNerfSettings

if TYPE_CHECKING:
    from mfn3d.radiance.field import RadianceField

STARTUP_SECONDS = 1.0  # interpreter startup and argument parsing, which --minutes includes


def fit_nerf(
    capture: Annotated[
        Path, typer.Argument(metavar="CAPTURE", help="A directory of photographs, or its transforms.json.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="MODEL", help="A .mfn3d file.  [default: CAPTURE-nerf.mfn3d]"),
    ] = None,
    minutes: Annotated[
        float | None,
        typer.Option(
            metavar="M",
            callback=check_positive,
            help=f"The time limit for the entire command.  [default: {DEFAULT_MINUTES:g}]",
        ),
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help=f"Stop after N steps, reproducibly.  [default with paper: {PaperNerfSettings.steps}]",
        ),
    ] = None,
    downscale: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Divide the image size by N.  [default: at most a megapixel]"),
    ] = None,
    holdout: Annotated[
        int | None, typer.Option(min=2, metavar="N", help="Hold out every Nth photograph, for `mfn3d eval`.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Train the existing MODEL further.")] = False,
    up: Up = "auto",
    units: Units = None,
    filter: Filter = "gabor",
    recipe: Annotated[
        Literal["tiled", "paper"], typer.Option(help="A sparse lattice, or one global network as published.")
    ] = "tiled",
    width: Annotated[int | None, create_paper_option("units per layer", PaperNerfSettings.width)] = None,
    depth: Annotated[int | None, create_paper_option("filters", PaperNerfSettings.depth)] = None,
    lr: Annotated[float | None, create_paper_option("learning rate", PaperNerfSettings.lr)] = None,
    input_scale: Annotated[
        float | None, create_paper_option("scale of the frequencies", PaperNerfSettings.input_scale)
    ] = None,
    view: View = False,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Fit a radiance field to photographs.

    The model is saved every minute and on Ctrl-C, beside MODEL if that exists.
    Pass it to `mfn3d render` or `mfn3d mesh`.
    """
    start_time = time.perf_counter()
    check_filter(filter, "paper" if resume else recipe)
    network_options = collect_paper_options(recipe, width=width, depth=depth, lr=lr, input_scale=input_scale)
    paper = (
        PaperNerfSettings(**network_options, steps=steps or PaperNerfSettings.steps)
        if recipe == "paper"
        else None
    )
    directory = capture.resolve().parent if capture.is_file() else capture.resolve()
    output = output or Path(f"{directory.name}-nerf.mfn3d")
    check_model_suffix(output, "`mfn3d mesh` makes a mesh from it.")
    checkpoint = get_checkpoint_path(output)
    transaction = OutputTransaction([output, checkpoint], [capture], overwrite or resume, autocommit=True)
    resumed_model = _find_model_to_resume(output, checkpoint) if resume else None
    live_view = open_live_view(output) if view else None

    with transaction, show_progress() as terminal_progress:
        progress = live_view.wrap_progress(terminal_progress) if live_view else terminal_progress
        preload_torch()
        resumed_field = None
        if resumed_model:
            from mfn3d.models import load

            resumed_field = cast("RadianceField", load(resumed_model, device))
            downscale = downscale or resumed_field.report.downscale
        photographs = read_capture(capture, downscale, progress)

        from mfn3d.radiance import fit

        is_tiled = (resumed_field.model.recipe if resumed_field else recipe) == "tiled"
        elapsed_minutes = (time.perf_counter() - start_time + STARTUP_SECONDS) / 60
        if minutes is None and steps is None and is_tiled:
            # Pose estimation alone may exceed the default.
            minutes = max(DEFAULT_MINUTES, elapsed_minutes + DEFAULT_MINUTES / 2)
        if minutes and elapsed_minutes >= minutes:
            raise InputError(
                f"Reading {capture} took {60 * elapsed_minutes:.0f} s, which exceeds --minutes {minutes:g}. "
                "Raise it. Estimated poses are cached."
            )
        try:
            field = fit.fit_nerf(
                photographs,
                minutes=minutes and minutes - elapsed_minutes,
                steps=steps,
                holdout=holdout,
                filter=filter,
                recipe="paper" if paper else "tiled",
                paper=paper,
                up=up,
                units=units,
                resume=resumed_field,
                checkpoint=output,
                seed=seed,
                device=device,
                progress=progress,
                watch=live_view.watch if live_view else None,
            )
        except KeyboardInterrupt:
            if transaction.published:
                print_message(f"The checkpoint is in {transaction.published[-1]}. Add --resume to continue.")
            raise
    is_saved = output in transaction.published
    if not is_saved:
        print_message(f"Training did not improve {output}, which is unchanged. Raise --minutes or --steps.")
    summary = {
        **field.summary,
        "improved": is_saved if resume else None,
        "up": field.placement.up,
        "model": str(output),
        "bytes": output.stat().st_size,
    }
    print_summary({**summary, "seconds": get_elapsed_seconds(start_time)}, as_json)
    if live_view:
        live_view.finish(field)


def _find_model_to_resume(output: Path, checkpoint: Path) -> Path:
    """`checkpoint` if an interrupted fit wrote it after `output`, and otherwise `output`."""
    model = output
    if checkpoint.exists() and (not output.exists() or checkpoint.stat().st_mtime >= output.stat().st_mtime):
        model = checkpoint
        print_message(f"Resuming the interrupted fit in {checkpoint}.")
    kind = describe_model(model)["kind"]
    if kind != KIND:
        raise InputError(f"{model} is a {kind}. --resume needs a model from fit-nerf.")
    return model
