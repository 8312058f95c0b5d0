"""Statements, functions and tables, and the `Kernel` that holds them."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

from numpy.typing import NDArray

from treecomp.kernel.target import Target
from treecomp.kernel.types import Type
from treecomp.kernel.values import Maths, Name, Value, expression


@expression
class Table(Value):
    """A pointer to constant data."""

    name: str
    data: NDArray[Any]


@dataclass(frozen=True, slots=True)
class Let:
    name: Name
    value: Value
    variable: bool  # whether `Assign` may change it


@dataclass(frozen=True, slots=True)
class LocalArray:
    name: Name
    length: int
    for_vectors: bool  # if so, it starts on a cache line


@dataclass(frozen=True, slots=True)
class Assign:
    variable: Name
    value: Value


@dataclass(frozen=True, slots=True)
class Store:
    pointer: Value
    value: Value


@dataclass(frozen=True, slots=True)
class Prefetch:
    """Advice that this memory will be read soon. The pointer may be out of bounds."""

    pointer: Value


@dataclass(frozen=True, slots=True)
class For:
    """Counts from `start`, for as long as the counter is below `stop`."""

    counter: Name
    start: Value
    stop: Value
    step: int
    body: Block


@dataclass(frozen=True, slots=True)
class If:
    condition: Value
    then: Block
    otherwise: Block = ()
    note: str = ""  # for readers of the code; any text


@dataclass(frozen=True, slots=True)
class Break:
    pass


@dataclass(frozen=True, slots=True)
class Return:
    value: Value


@dataclass(frozen=True, slots=True)
class Run:
    """A call to a function that returns nothing."""

    function: Function
    arguments: tuple[Value, ...]


Statement = Let | LocalArray | Assign | Store | Prefetch | For | If | Break | Return | Run
type Block = tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    parameters: tuple[Name, ...]
    returns: Type | None
    body: Block
    callees: tuple[Function, ...]
    summary: str
    target: Target


@dataclass(frozen=True, eq=False)
class Kernel:
    target: Target
    entries: tuple[Function, ...]  # what the outside calls
    scratch_bytes: int
    worth_optimizing: bool = True  # false for code so large and plain that optimising it only takes time

    @property
    def functions(self) -> list[Function]:
        """The entries and all that they call, each after its callees."""
        found: dict[Function, None] = {}

        def visit(function: Function) -> None:
            if function not in found:
                for callee in function.callees:
                    visit(callee)
                found[function] = None

        for entry in self.entries:
            visit(entry)
        return list(found)

    @property
    def maths_symbols(self) -> dict[str, str]:
        """Each function of the C library that it calls, with that function's name for doubles."""
        parts = (part for function in self.functions for part in parts_of(function))
        return dict(sorted((part.symbol, part.function) for part in parts if isinstance(part, Maths)))


def parts_of(function: Function) -> Iterator[Value | Statement]:
    """Every statement and expression in it."""
    pending = list[object](function.body)
    while pending:
        part = pending.pop()
        if isinstance(part, tuple):
            pending += part
        elif isinstance(part, Value | Statement):
            yield part
            pending += [getattr(part, field.name) for field in fields(part)]


def assigned_variables(block: Block) -> set[Name]:
    found: set[Name] = set()
    for statement in block:
        match statement:
            case Assign():
                found.add(statement.variable)
            case For():
                found |= assigned_variables(statement.body)
            case If():
                found |= assigned_variables(statement.then + statement.otherwise)
    return found
