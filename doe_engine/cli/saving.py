"""The command that takes the model out of a campaign."""

from __future__ import annotations

from pathlib import Path

import click

from doe_engine.cli.common import PATH, open_model, store_argument


@click.command()
@store_argument
@click.option("--output", "-o", type=PATH, required=True, help="The file to write: .npz, .onnx or .c.")
@click.option(
    "--only", metavar="OUTPUT", multiple=True, help="Export this output, and not all. May be repeated."
)
def save(store: Path, output: Path, only: tuple[str, ...]) -> None:
    """Write the model to one file, for Python, ONNX or C.

    A .npz file is the model itself. A .onnx or .c file needs no Python, and is a copy whose difference from
    the model is measured and printed. STORE may be a saved model.
    """
    from doe_engine.export.files import is_export

    if output.suffix.lower() != ".npz" and not is_export(output):
        raise click.BadParameter(
            f"Give a name that ends in .npz, .onnx or .c, not {output}.", param_hint="--output"
        )
    differences = open_model(store).save(output, only or None)
    click.echo(f"Wrote {output}.")
    for name, difference in differences.items():
        click.echo(f"{name} {difference}.")
