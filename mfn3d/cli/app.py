"""The Typer application and its commands."""

from typing import Annotated

import typer

from mfn3d.cli import (
    evaluate,
    fit_nerf,
    fit_sdf,
    fit_signal,
    info,
    mesh,
    query,
    render,
    reproduce,
    solve,
    view,
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command("fit-sdf")(fit_sdf.fit_sdf)
app.command("fit-nerf")(fit_nerf.fit_nerf)
app.command("fit-image")(fit_signal.fit_image)
app.command("fit-video")(fit_signal.fit_video)
app.command("solve")(solve.solve_equation)
app.command("mesh")(mesh.extract_mesh)
app.command("render")(render.render_model)
app.command("view")(view.view_files)
app.command("query")(query.query_distances)
app.command("eval")(evaluate.evaluate_model)
app.command("info")(info.describe_file)
app.command("reproduce")(reproduce.reproduce_paper)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"mfn3d {version('mfn3d')}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Meshes and renders from scans and photographs, with multiplicative filter networks.

    Start with: mfn3d fit-sdf SCAN, or mfn3d fit-nerf CAPTURE
    """
