"""The commands and their options. Each imports its work when it runs, which keeps `--help` quick."""

import functools
import io
import json
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from treecomp import choices
from treecomp.cli.tables.dialect import Dialect
from treecomp.errors import BuildError, InputError, TreecompError

if TYPE_CHECKING:
    from treecomp.ir import Forest

_Command = Callable[..., None]
_FILE = click.Path(path_type=Path, allow_dash=True, readable=False)
_EXCLUSIVE_OPTIONS = [("group", "time"), *(("validation", name) for name in ("holdout", "cv", "group", "time"))]
_as_json = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        """A user's mistake ends in one message, with no traceback."""
        with suppress(ValueError):  # only the main thread may; it lets a draft of the output be removed
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
        if sys.platform == "win32":  # where a pipe or a file would otherwise get a code page, which lacks most labels
            for stream in sys.stdout, sys.stderr:
                if isinstance(stream, io.TextIOWrapper):
                    stream.reconfigure(encoding="utf-8", errors=stream.errors)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except ModuleNotFoundError as error:
            raise click.ClickException(f"this needs the package {error.name}; install it with pip") from error
        except (TreecompError, OSError, MemoryError) as error:
            raise click.ClickException(str(error) or "there is not enough memory") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="treecomp")
def main() -> None:
    """Compile trained trees to native code that returns the source library's exact bits.

    MODEL is an XGBoost, LightGBM, CatBoost, ONNX or .treecomp file, or an archive or MLflow folder that holds one.

    ROWS is a CSV, TSV, JSON Lines, Parquet, Feather or .xlsx file, a folder of Parquet files, or - for standard input.
    """


def _with_model(command: _Command) -> _Command:
    @click.argument("model", type=_FILE)
    @click.option("--missing", type=float, help="A value that stands in for NaN in the rows.")
    @click.option(
        "--categories", type=click.File("rb"), help='A JSON file of labels in training order: {"COLUMN": [...]}.'
    )
    @functools.wraps(command)
    def with_labels(categories: IO[bytes] | None, **options: Any) -> None:
        try:
            labels = json.load(categories) if categories else None
        except (RecursionError, ValueError) as error:
            raise InputError(f"the file given for --categories is not JSON: {error}") from None
        command(categories=labels, **options)

    return with_labels


def _with_dialect(command: _Command) -> _Command:
    @click.option("--separator", help=r"Between a CSV file's cells, such as ; or \t. By default, what its header uses.")
    @click.option("--skip", type=click.IntRange(0), default=0, help="Lines before the header, such as a title.")
    @click.option("--no-header", is_flag=True, help="The first line is a row, and columns go by position.")
    @click.option("--decimal-comma", is_flag=True, help="Numbers are written as 1,5.")
    @click.option("--date-format", metavar="FORMAT", help="Of dates that do not start with the year, such as %d/%m/%Y.")
    @click.option("--encoding", default="utf-8", help="Such as utf-16 or cp1252.")
    @click.option("--sheet", metavar="NAME", help="Of a workbook that has several.")
    @click.option(
        "--case", type=click.Choice(["ignore", "match"]), help="Whether 'free', 'Free' and 'free.' are one label."
    )
    @functools.wraps(command)
    def with_dialect(separator: str | None, no_header: bool, **options: Any) -> None:
        separator = "\t" if separator in (r"\t", "tab") else separator
        options |= {"separator": separator, "has_header": not no_header}
        dialect = Dialect(**_take_fields(Dialect, options))
        command(dialect=dialect, **options)

    return with_dialect


def _take_fields(kind: type[Any], options: dict[str, Any]) -> dict[str, Any]:
    """Remove and return the options that are a dataclass's fields."""
    return {field.name: options.pop(field.name) for field in fields(kind)}


def _load(model: Path, missing: float | None, categories: Any) -> Forest:
    from treecomp.importers import load

    return load(model, missing=missing, categories=categories)


@main.command("compile", epilog="Example: treecomp compile model.json -o churn.h --name churn")
@_with_model
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(),
    help="A .h, .c, .ll, .o, .so, .dll, .dylib, .wasm or .whl file, or a folder for a wheel.",
)
@click.option("--name", help="Starts every symbol, as in NAME_predict, or names the package. By default, model.")
@click.option("--package-version", metavar="VERSION", help="Of a wheel. By default, 1.0.")
@click.option("--strategy", type=click.Choice(choices.STRATEGIES), default="auto", help="All give the same bits.")
@click.option("--input", type=click.Choice(choices.INPUTS), help="Of a row's values; by default, what MODEL compares.")
@click.option("--explain", is_flag=True, help="Add NAME_explain_batch, which gives SHAP values.")
@click.option(
    "--optimize", type=click.Choice(choices.OPTIMIZATIONS), help="For embedded code. A header's default is size."
)
@click.option("--precision", type=click.Choice(choices.PRECISIONS), default="exact", help="Of leaves and sums.")
@click.option("--max-flash", type=int, metavar="BYTES", help="Fail if the model needs more.")
@click.option("--self-test", is_flag=True, help="Add NAME_self_test, which checks some rows on the device.")
@click.option(
    "--target", type=click.Choice(choices.TARGETS), help="The machine that a .o file, library or wheel is for."
)
@_as_json
def compile_command(
    model: Path, output: str, name: str | None, package_version: str | None, as_json: bool, **options: Any
) -> None:
    """Write MODEL as a header, source code, a library, WebAssembly or a wheel."""
    from treecomp.cli.reports import show
    from treecomp.exporters import export

    path = Path(output)
    is_folder = path.is_dir() or output.endswith(("/", os.sep))
    if is_folder or path.suffix == ".whl":
        folder, stem = (path, "model") if is_folder else (path.parent, path.stem)
        wheel = _package(model, folder, name or stem, package_version or "1.0", options)
        show({"wheel": str(wheel)}, as_json)
        return
    if package_version:
        raise click.UsageError("--package-version is for a wheel; write to a folder or a .whl file")
    if path.exists() and model.exists() and path.samefile(model):
        raise BuildError(f"{path} is the model itself; write to another file")
    report = export(model, path, name="model" if name is None else name, **options)
    if as_json or report.flash_bytes:
        show(vars(report), as_json)


def _package(model: Path, folder: Path, name: str, version: str, options: dict[str, Any]) -> Path:
    from treecomp.exporters.wheels import package

    taken = {option: options.pop(option) for option in ("target", "strategy", "missing", "categories")}
    context = click.get_current_context()
    for option in options:
        if context.get_parameter_source(option) is not click.ParameterSource.DEFAULT:
            raise click.UsageError(f"a wheel takes no --{option.replace('_', '-')}")
    return package(model, folder, name=name, version=version, **taken)


@main.command(epilog="Example: treecomp predict model.json customers.csv --proba --keep id -o scores.csv")
@_with_model
@click.argument("rows", type=_FILE)
@click.option(
    "-o", "--output", type=_FILE, help="Such as .csv, .csv.gz, .jsonl or .parquet. By default, CSV is printed."
)
@click.option("--raw", is_flag=True, help="Give the margins.")
@click.option("--proba", is_flag=True, help="Give each class's probability.")
@click.option("--explain", is_flag=True, help="Add each column's SHAP value, and the bias.")
@click.option("--top", type=click.IntRange(1), metavar="K", help="Explain by each row's K main reasons instead.")
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy this column to the output. May be repeated.")
@_with_dialect
def predict(
    rows: Path,
    output: Path | None,
    raw: bool,
    proba: bool,
    explain: bool,
    top: int | None,
    keep: tuple[str, ...],
    dialect: Dialect,
    **source: Any,
) -> None:
    """Score ROWS, with one line of output for each, in order."""
    from treecomp.cli.predicting import Wanted, score_file

    if raw and proba:
        raise click.UsageError("choose one of --raw and --proba")
    _refuse_overwriting(output, rows, source["model"])
    method = "predict_raw" if raw else "predict_proba" if proba else "predict"
    wanted = Wanted(method=method, keep=keep, explains=explain or top is not None, top=top)
    score_file(_load(**source), rows, dialect, wanted, output)


@main.command(epilog="Example: treecomp train customers.csv --target left --ignore id -o churn.treecomp")
@click.argument("rows", type=_FILE)
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@click.option("-o", "--output", required=True, type=_FILE, help="The .treecomp file to write.")
@click.option(
    "--estimator", type=click.Choice(["boosting", "forest", "bagging", "adaboost", "tree"]), default="boosting"
)
@click.option(
    "--task",
    type=click.Choice(["classification", "regression"]),
    help="By default, text or up to 20 whole numbers are classes.",
)
@click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="A parameter, such as max_depth=4. May be repeated."
)
@click.option("--categorical", multiple=True, metavar="COLUMN", help="Read this column as labels. May be repeated.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="Leave this column out. May be repeated.")
@click.option("--weight", metavar="COLUMN", help="Each row's weight, in training and in the metrics.")
@click.option("--group", metavar="COLUMN", help="Hold out whole groups, such as customers.")
@click.option("--time", metavar="COLUMN", help="Hold out the latest rows by this column.")
@click.option("--validation", type=_FILE, metavar="FILE", help="Measure on these rows, and stop boosting by them.")
@click.option(
    "--holdout", type=click.FloatRange(0, 1, max_open=True), default=0.2, help="The share of rows to measure on."
)
@click.option("--cv", type=click.IntRange(2), metavar="FOLDS", help="Measure by cross-validation instead.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0)
@_with_dialect
@_as_json
def train(rows: Path, output: Path, as_json: bool, **options: Any) -> None:
    """Measure a model on held-out ROWS, then fit it to all of them."""
    from treecomp.cli.reports import show
    from treecomp.cli.training import Roles, train_on_file

    source_of = click.get_current_context().get_parameter_source
    for pair in _EXCLUSIVE_OPTIONS:
        if all(source_of(name) is ParameterSource.COMMANDLINE for name in pair):
            raise click.UsageError(f"choose one of --{pair[0]} and --{pair[1]}")
    _refuse_overwriting(output, rows, options["validation"] or rows)
    roles = Roles(**_take_fields(Roles, options))
    show(train_on_file(rows, output, roles, **options), as_json)


@main.command(epilog="Example: treecomp inspect model.json --tree 0 --format svg > tree.svg")
@_with_model
@click.option("--tree", type=int, metavar="NUMBER", help="Draw this tree instead, counting from 0.")
@click.option("--format", type=click.Choice(["text", "dot", "tikz", "svg"]), help="Of the drawing. By default, text.")
@click.option("--max-depth", type=click.IntRange(0), help="The levels to draw.")
@_as_json
def inspect(tree: int | None, format: str | None, max_depth: int | None, as_json: bool, **source: Any) -> None:
    """Describe MODEL, or draw one of its trees."""
    from treecomp import drawing
    from treecomp.cli.inspecting import describe
    from treecomp.cli.reports import show

    if tree is None and format is None and max_depth is None:
        show(describe(_load(**source)), as_json)
    else:
        draw = getattr(drawing, f"to_{format or 'text'}")
        click.echo(draw(_load(**source), tree or 0, max_depth=max_depth), nl=False)


@main.command(epilog="Example: treecomp check model.json")
@_with_model
@click.argument("rows", type=_FILE, required=False)
@_with_dialect
@_as_json
def check(rows: Path | None, dialect: Dialect, as_json: bool, **source: Any) -> None:
    """Compare compiled margins with the source library's, bit for bit.

    Without ROWS, it makes rows from the model's own thresholds. The exit status is 1 if any margin differs.
    """
    from treecomp.cli.checking import compare
    from treecomp.cli.reports import show

    report = compare(source["model"], _load(**source), rows, dialect)
    show(report, as_json)
    sys.exit(int(report["rows_that_differ"] > 0))


@main.command(epilog="Example: treecomp bench model.json")
@_with_model
@click.argument("rows", type=_FILE, required=False)
@click.option(
    "--cpu", type=click.Choice(choices.CPUS), help="Time the code that such a CPU gets; by default, this one's."
)
@_with_dialect
@_as_json
def bench(rows: Path | None, cpu: choices.CpuName | None, dialect: Dialect, as_json: bool, **source: Any) -> None:
    """Time the compiled model beside its source library, on one thread."""
    from treecomp.cli.checking import time_both
    from treecomp.cli.reports import show

    show(time_both(source["model"], _load(**source), rows, dialect, cpu), as_json)


def _refuse_overwriting(output: Path | None, *inputs: Path) -> None:
    if output and output.is_file() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is also an input, which would be lost; write to another file")
