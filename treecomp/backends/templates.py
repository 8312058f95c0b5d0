"""Renders the files of `templates/`, which may quote those of `runtime/`."""

import functools
from collections.abc import Callable
from importlib.resources import files

import jinja2

from treecomp.backends.c_values import spell_comment, spell_entries, spell_scalar_type
from treecomp.kernel.types import number_of


def render(template: str, **context: object) -> str:
    return _environment().get_template(template).render(context)


def _reader(package: str) -> Callable[[str], str]:
    return lambda name: files(package).joinpath(name).read_text("utf-8")


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_reader("treecomp.templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        c_type=spell_scalar_type,
        comment=spell_comment,
        entries=spell_entries,
        number=number_of,
        runtime=_reader("treecomp.runtime"),
    )
    return environment
