"""The commands and their options."""

import json
from pathlib import Path
from typing import Any, BinaryIO

import click

from treecomp.backends.platforms import PLATFORMS
from treecomp.errors import InputError, TreecompError
from treecomp.exporters import export
from treecomp.strategies.embedded import INPUTS, OPTIMIZATIONS, PRECISIONS
from treecomp.strategies.planner import STRATEGIES


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        """A user's mistake ends in one message, with no traceback."""
        try:
            return super().invoke(ctx)
        except TreecompError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="treecomp")
def main() -> None:
    """Compile trained trees to native code that returns the source library's exact bits."""


@main.command("compile", epilog="Example: treecomp compile model.json -o churn.h --name churn")
@click.argument("model", type=click.Path(path_type=Path))
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path), help="A .h, .c, .ll, .o or .so file.")
@click.option("--name", default="model", help="Starts every symbol, as in NAME_predict.")
@click.option("--strategy", type=click.Choice(STRATEGIES), default="auto", help="All give the same bits.")
@click.option("--input", type=click.Choice(INPUTS), default="float32")
@click.option("--optimize", type=click.Choice(OPTIMIZATIONS))
@click.option("--precision", type=click.Choice(PRECISIONS), default="exact")
@click.option("--max-flash", type=int)
@click.option("--self-test", is_flag=True)
@click.option("--target", type=click.Choice(list(PLATFORMS)))
@click.option("--missing", type=float, help="A value that stands in for NaN in the rows.")
@click.option("--categories", type=click.File("rb"), help='A JSON file of labels in training order: {"COLUMN": [...]}.')
def compile_command(model: Path, output: Path, categories: BinaryIO | None, **options: Any) -> None:
    """Write MODEL, an XGBoost, LightGBM or CatBoost file, as source code."""
    export(model, output, categories=_json(categories) if categories else None, **options)


def _json(file: BinaryIO) -> Any:
    try:
        return json.load(file)
    except (RecursionError, ValueError) as error:
        raise InputError(f"{file.name}: this is not JSON: {error}") from None
