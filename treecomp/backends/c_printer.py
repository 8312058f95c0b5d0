"""Prints a `Kernel` as one C file. `templates/` holds the file's shape, and `runtime/` the C that it includes."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from treecomp.backends.c_values import ValuePrinter, spell_comment
from treecomp.backends.templates import render
from treecomp.kernel import program as p
from treecomp.kernel.types import Pointer
from treecomp.kernel.values import Name

_INDENT = "    "
_SUMMARY_WIDTH = 114  # which leaves room for the marks of a comment


@dataclass(frozen=True)
class PrintedFunction:
    summary: str
    signature: str
    body: str
    is_entry: bool
    uses_vectors: bool


@dataclass(frozen=True)
class _Declared:
    """Where a name is marked as used, if it turns out that nothing reads it, so that no compiler warns."""

    name: Name
    indent: str


def print_c(kernel: p.Kernel, template: str, prefix: str, values: ValuePrinter | None = None, **context: object) -> str:
    """Render a template, with the kernel's functions and tables. Every name in the file starts with `prefix`."""
    values = values or ValuePrinter(prefix)
    printed = kernel.entries if context.get("only_entries") else kernel.functions
    functions = [_function(values, function, function in kernel.entries) for function in printed]
    return render(
        template,
        kernel=kernel,
        prefix=prefix,
        functions=functions,
        tables=list(values.tables),
        table_bytes=sum(table.data.nbytes for table in values.tables),
        vector_types=list(values.vector_types),
        lookups=values.lookups,
        **context,
    )


def _function(values: ValuePrinter, function: p.Function, is_entry: bool) -> PrintedFunction:
    earlier_vector_uses = values.vector_uses
    body = _body(values, function)
    returns = values.type(function.returns) if function.returns else "void"
    parameters = ", ".join(values.declare(name) for name in function.parameters) or "void"
    summary = " ".join(function.summary.split())
    return PrintedFunction(
        summary=textwrap.fill(summary, _SUMMARY_WIDTH, subsequent_indent=" * "),
        signature=f"{returns} {values.prefix}{function.name}({parameters})".replace("* ", "*"),
        body=body,
        is_entry=is_entry,
        uses_vectors=values.vector_uses > earlier_vector_uses,
    )


def _body(values: ValuePrinter, function: p.Function) -> str:
    parts: list[str | _Declared] = [_Declared(name, _INDENT) for name in function.parameters]
    parts += _block(values, function.body, _INDENT)
    # Only now is it known which names are read.
    lines = []
    for part in parts:
        if isinstance(part, str):
            lines.append(part)
        elif part.name not in values.read_names:
            lines.append(f"{part.indent}(void){values.local(part.name)};")
    return "\n".join(lines)


def _block(values: ValuePrinter, block: p.Block, indent: str) -> Iterator[str | _Declared]:
    inner = indent + _INDENT
    for statement in block:
        match statement:
            case p.If():
                note = f" /* {spell_comment(statement.note)} */" if statement.note else ""
                yield f"{indent}if ({values.spell(statement.condition)}) {{{note}"
                yield from _block(values, statement.then, inner)
                if statement.otherwise:
                    yield f"{indent}}} else {{"
                    yield from _block(values, statement.otherwise, inner)
                yield f"{indent}}}"
            case p.For():
                yield f"{indent}for ({_loop_header(values, statement)}) {{"
                yield from _block(values, statement.body, inner)
                yield f"{indent}}}"
            case _:
                yield f"{indent}{_simple(values, statement)};"
                if isinstance(statement, p.Let):
                    yield _Declared(statement.name, indent)


def _loop_header(values: ValuePrinter, loop: p.For) -> str:
    counter = values.local(loop.counter)
    start = f"{values.declare(loop.counter)} = {values.spell(loop.start)}"
    condition = f"{counter} < {values.spell(loop.stop)}"
    step = f"{counter}++" if loop.step == 1 else f"{counter} += {loop.step}"
    return f"{start}; {condition}; {step}"


def _simple(values: ValuePrinter, statement: p.Statement) -> str:
    match statement:
        case p.Return():
            return f"return {values.spell(statement.value)}"
        case p.Let(name=name):
            const = "" if statement.variable or isinstance(name.type, Pointer) else "const "
            return f"{const}{values.declare(name)} = {values.spell(statement.value)}"
        case p.LocalArray(name=name):
            size = f"[{statement.length}]" if statement.length else "[1] = {0}"  # C has no empty arrays
            alignment = " TREECOMP_ALIGNED" if statement.for_vectors else ""
            return f"{values.type(name.element)} {values.local(name)}{size}{alignment}"
        case p.Assign():
            return f"{values.local(statement.variable)} = {values.spell(statement.value)}"
        case p.Store():
            destination = values.memory_at(statement.pointer, statement.value.number)
            return f"{destination} = {values.spell(statement.value)}"
        case p.Prefetch():
            return f"TREECOMP_PREFETCH({values.spell(statement.pointer)})"
        case p.Break():
            return "break"
        case p.Run():
            return values.call(statement.function, statement.arguments)
    raise AssertionError(statement)
