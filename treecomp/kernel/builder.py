"""Writes a `Kernel` from Python that reads like the code it makes.

@k.function(x=Pointer(F32), n=INDEX, returns=F32)
def total(x: Value, n: Value) -> None:
    result = k.variable("result", 0.0, F32)
    for i in k.loop("i", n):        # a loop in the kernel; `for i in range(8)` would unroll
        k.assign(result, result + x[i])
    k.give(result)
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.kernel.program import (
    Assign,
    Block,
    Break,
    For,
    Function,
    If,
    Kernel,
    Let,
    LocalArray,
    Prefetch,
    Return,
    Run,
    Statement,
    Store,
    Table,
    assigned_variables,
)
from treecomp.kernel.target import Target
from treecomp.kernel.types import BOOL, INDEX, Number, Pointer, Type, number_of, round_up
from treecomp.kernel.values import Address, Call, Constant, Name, Operand, Value, coerce

CACHE_LINE = 64


@dataclass(frozen=True)
class Region:
    """A part of the scratch area that a caller lends to the kernel."""

    element: Number
    offset: int

    def within(self, scratch: Value) -> Value:
        return (scratch + self.offset).view(Pointer(self.element, writable=True))


@dataclass
class _Draft:
    """A function that is being written."""

    returns: Type | None
    blocks: list[list[Statement]] = field(default_factory=lambda: [[]])  # the body, then each block that is open in it
    callees: dict[Function, None] = field(default_factory=dict)  # a set that keeps its order
    names: Counter[str] = field(default_factory=Counter)


class Builder:
    def __init__(self, target: Target) -> None:
        self.target = target
        self._scratch_bytes = 0
        self._drafts: list[_Draft] = []
        self._global_names: Counter[str] = Counter()

    def kernel(self, *entries: Function, worth_optimizing: bool = True) -> Kernel:
        return Kernel(self.target, entries, self._scratch_bytes, worth_optimizing)

    @contextmanager
    def alternative(self, target: Target) -> Iterator[None]:
        """Write code for another target. Only one alternative runs, so all of them share the scratch area."""
        outer_target = self.target
        bytes_of_others = self._scratch_bytes
        self.target = target
        self._scratch_bytes = 0
        yield
        self.target = outer_target
        self._scratch_bytes = max(bytes_of_others, self._scratch_bytes)

    def table(self, name: str, data: NDArray[Any]) -> Table:
        """Constant data that starts on a cache line. It is never empty, which C forbids."""
        size = max(data.nbytes, data.itemsize)
        memory = np.zeros(size + CACHE_LINE, np.uint8)
        address = memory.ctypes.data
        start = round_up(address, CACHE_LINE) - address
        aligned = memory[start : start + size].view(data.dtype)
        aligned[: data.size] = data.ravel()
        type = Pointer(number_of(data.dtype), to_table=True)
        return Table(type, _fresh(self._global_names, name), aligned)

    def indices(self, name: str, data: NDArray[Any]) -> Table:
        """A table of natural numbers in the narrowest type that holds them. Read it with `Value.index`."""
        assert data.min(initial=0) >= 0
        narrowest = np.min_scalar_type(data.max(initial=0))
        return self.table(name, data.astype(narrowest))

    def reserve(self, element: Number, length: int) -> Region:
        region = Region(element, self._scratch_bytes)
        self._scratch_bytes += round_up(length * element.size, CACHE_LINE)
        return region

    def aligned(self, buffer: Value) -> Value:
        """The first cache line that starts within a buffer."""
        into_line = Address(INDEX, buffer) & (CACHE_LINE - 1)
        return buffer + (Constant(INDEX, CACHE_LINE) - into_line)

    def function(
        self, name: str = "", /, *, returns: Type | None = None, **parameters: Type
    ) -> Callable[[Callable[..., None]], Function]:
        """Decorate a Python function to run it at once and record what it writes."""

        def record(write: Callable[..., None]) -> Function:
            target = self.target
            draft = _Draft(returns)
            self._drafts.append(draft)
            names = {key: self._name(key, type) for key, type in parameters.items()}
            write(**names)
            self._drafts.pop()
            return Function(
                name=_fresh(self._global_names, name or write.__name__),
                parameters=tuple(names.values()),
                returns=returns,
                body=tuple(draft.blocks[0]),
                callees=tuple(draft.callees),
                summary=write.__doc__ or "",
                target=target,
            )

        return record

    def let(self, name: str, value: Value) -> Value:
        """Work a value out here, once, and name it."""
        if isinstance(value, Constant):
            return value
        is_vector_condition = isinstance(value.type, Number) and value.type.kind == "b" and value.type != BOOL
        assert not is_vector_condition, "C has no type for it"
        named = self._name(name, value.type)
        self._add(Let(named, value, variable=False))
        return named

    def variable(self, name: str, initial: Operand, type: Type | None = None) -> Name:
        if type is None:
            type = initial.type if isinstance(initial, Value) else INDEX
        variable = self._name(name, type)
        self._add(Let(variable, coerce(initial, type), variable=True))
        return variable

    def array(self, name: str, element: Number, length: int) -> Value:
        """An array of `length` numbers or vectors on the stack. It is declared outside any open block."""
        array = self._name(name, Pointer(element.element, writable=True))
        body = self._drafts[-1].blocks[0]
        body.append(LocalArray(array, length * element.lanes, for_vectors=element.lanes > 1))
        return array

    def assign(self, variable: Name, value: Operand) -> None:
        if value is not variable:
            self._add(Assign(variable, coerce(value, variable.type)))

    def store(self, pointer: Value, value: Operand) -> None:
        """Write a scalar of the pointer's type, or a vector of any type."""
        assert pointer.type == Pointer(pointer.element, writable=True)
        if not isinstance(value, Value) or value.number.lanes == 1:
            value = coerce(value, pointer.element)
        self._add(Store(pointer, value))

    def prefetch(self, pointer: Value) -> None:
        self._add(Prefetch(pointer))

    def loop(self, name: str, stop: Operand, *, start: Operand = 0, step: int = 1) -> Iterator[Value]:
        """Use with `for`. The Python body runs once, to write the kernel's. `stop` is read once, before the loop."""
        if isinstance(start, int) and isinstance(stop, int) and start < stop <= start + step:
            yield from self._single_trip(name, start)
            return
        counter = self._name(name, INDEX)
        end = coerce(stop, INDEX)
        if not isinstance(end, Name):
            end = self.let(f"{name}_end", end)
        with self._block() as body:
            yield counter
        if end in assigned_variables(tuple(body)):  # C would see the change, at every trip
            end = self.let(f"{name}_end", end)
        if body:
            self._add(For(counter, coerce(start, INDEX), end, step, tuple(body)))

    @contextmanager
    def when(self, condition: Value, note: str = "") -> Iterator[None]:
        with self._block() as body:
            yield
        self._add(If(condition, tuple(body), (), note))

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """The else branch of the `when` just before."""
        branch = self._drafts[-1].blocks[-1].pop()
        assert isinstance(branch, If)
        with self._block() as body:
            yield
        self._add(replace(branch, otherwise=tuple(body)))

    def leave_loop_if(self, condition: Value) -> None:
        self._add(If(condition, (Break(),)))

    def give(self, value: Operand) -> None:
        """Return from the function."""
        returns = self._drafts[-1].returns
        assert returns
        self._add(Return(coerce(value, returns)))

    def call(self, function: Function, *arguments: Operand) -> Value:
        """A function's result. If the function has effects, use the result just once."""
        assert function.returns
        return Call(function.returns, function, self._arguments(function, arguments))

    def run(self, function: Function, *arguments: Operand) -> None:
        self._add(Run(function, self._arguments(function, arguments)))

    def _arguments(self, function: Function, arguments: tuple[Operand, ...]) -> tuple[Value, ...]:
        self._drafts[-1].callees[function] = None
        return tuple(coerce(given, wanted.type) for given, wanted in zip(arguments, function.parameters, strict=True))

    def _single_trip(self, name: str, index: int) -> Iterator[Value]:
        """The body is written in line, with a constant counter. It needs a loop around it only if it leaves one."""
        block = self._drafts[-1].blocks[-1]
        first = len(block)
        yield Constant(INDEX, index)
        body = tuple(block[first:])
        if _leaves_loop(body):
            counter = self._name(name, INDEX)
            block[first:] = [For(counter, Constant(INDEX, index), Constant(INDEX, index + 1), 1, body)]

    @contextmanager
    def _block(self) -> Iterator[list[Statement]]:
        blocks = self._drafts[-1].blocks
        blocks.append([])
        yield blocks[-1]
        blocks.pop()

    def _add(self, statement: Statement) -> None:
        self._drafts[-1].blocks[-1].append(statement)

    def _name(self, name: str, type: Type) -> Name:
        return Name(type, _fresh(self._drafts[-1].names, name))


def _leaves_loop(body: Block) -> bool:
    """Whether it has a `Break`, other than in the loops within it."""
    for statement in body:
        if isinstance(statement, Break):
            return True
        if isinstance(statement, If) and _leaves_loop(statement.then + statement.otherwise):
            return True
    return False


def _fresh(taken: Counter[str], name: str) -> str:
    """The name itself the first time, and then `name_2`, `name_3` and so on."""
    taken[name] += 1
    return name if taken[name] == 1 else _fresh(taken, f"{name}_{taken[name]}")
