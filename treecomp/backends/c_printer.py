"""Prints a `Kernel` as one C file. `templates/` holds the file's shape, and `runtime/` the C that it includes."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from treecomp.backends.c_values import ValuePrinter, spell_comment
from treecomp.backends.templates import render
from treecomp.kernel import program as p
from treecomp.kernel.types import Pointer
from treecomp.kernel.values import Name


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
    declared = {"tables": list(values.tables), "vector_types": list(values.vector_types), "lookups": values.lookups}
    size = sum(table.data.nbytes for table in values.tables)
    return render(template, kernel=kernel, prefix=prefix, functions=functions, table_bytes=size, **declared, **context)


def _function(values: ValuePrinter, function: p.Function, is_entry: bool) -> PrintedFunction:
    vector_uses = values.vector_uses
    parts = [*(_Declared(name, "    ") for name in function.parameters), *_block(values, function.body, "    ")]
    lines = [
        part if isinstance(part, str) else f"{part.indent}(void){values.local(part.name)};"
        for part in parts
        if isinstance(part, str) or part.name not in values.names
    ]
    returns = values.type(function.returns) if function.returns else "void"
    parameters = ", ".join(values.declare(name) for name in function.parameters) or "void"
    return PrintedFunction(
        summary=textwrap.fill(" ".join(function.summary.split()), 114, subsequent_indent=" * "),
        signature=f"{returns} {values.prefix}{function.name}({parameters})",
        body="\n".join(lines),
        is_entry=is_entry,
        uses_vectors=values.vector_uses > vector_uses,
    )


def _block(values: ValuePrinter, block: p.Block, indent: str) -> Iterator[str | _Declared]:
    for statement in block:
        match statement:
            case p.If():
                note = f" /* {spell_comment(statement.note)} */" if statement.note else ""
                yield f"{indent}if ({values.spell(statement.condition)}) {{{note}"
                yield from _block(values, statement.then, indent + "    ")
                if statement.otherwise:
                    yield f"{indent}}} else {{"
                    yield from _block(values, statement.otherwise, indent + "    ")
                yield f"{indent}}}"
            case p.For(counter=counter):
                i, start, stop = values.local(counter), values.spell(statement.start), values.spell(statement.stop)
                step = f"{i}++" if statement.step == 1 else f"{i} += {statement.step}"
                yield f"{indent}for ({values.declare(counter)} = {start}; {i} < {stop}; {step}) {{"
                yield from _block(values, statement.body, indent + "    ")
                yield f"{indent}}}"
            case _:
                yield f"{indent}{_simple(values, statement)};"
                if isinstance(statement, p.Let):
                    yield _Declared(statement.name, indent)


def _simple(values: ValuePrinter, statement: p.Statement) -> str:
    match statement:
        case p.Return():
            return f"return {values.spell(statement.value)}"
        case p.Let(name=name):
            const = "" if statement.variable or isinstance(name.type, Pointer) else "const "
            return f"{const}{values.declare(name)} = {values.spell(statement.value)}"
        case p.LocalArray(name=name):
            size = f"[{statement.length}]" if statement.length else "[1] = {0}"  # C has no empty arrays
            return (
                f"{values.type(name.element)} {values.local(name)}{size}{' TREECOMP_ALIGNED' * statement.for_vectors}"
            )
        case p.Assign():
            return f"{values.local(statement.variable)} = {values.spell(statement.value)}"
        case p.Store():
            return f"{values.place(statement.pointer, statement.value.number)} = {values.spell(statement.value)}"
        case p.Prefetch():
            return f"TREECOMP_PREFETCH({values.spell(statement.pointer)})"
        case p.Break():
            return "break"
        case p.Run():
            return values.call(statement.function, statement.arguments)
    raise AssertionError(statement)
