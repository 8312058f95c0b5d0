"""Prints a `Kernel` as LLVM IR.

The kernel's control flow is structured, so variables go straight into SSA form: where paths join, each variable that
differs between them gets a phi. The text then needs no IR passes, which are slow, and which leak memory in llvmlite.
"""

import functools
from dataclasses import dataclass
from enum import Enum, auto

from treecomp.backends.llvm_values import ValuePrinter, spell_constant, spell_type
from treecomp.kernel import program as p
from treecomp.kernel.builder import CACHE_LINE
from treecomp.kernel.target import NEON, Target
from treecomp.kernel.types import Number
from treecomp.kernel.values import Name


class Tables(Enum):
    AS_NUMBERS = auto()  # for people to read
    AS_BYTES = auto()  # which LLVM reads many times as fast; little-endian, as all the platforms are
    BY_ADDRESS = auto()  # the module holds no data, and is valid only in this process


def print_llvm(kernel: p.Kernel, prefix: str = "", form: Tables = Tables.AS_NUMBERS) -> str:
    """The whole module."""
    by_content: dict[tuple[Number, bytes], p.Table] = {}  # the code for several targets has many tables in common
    declarations: set[str] = set()

    @functools.cache
    def address_of(table: p.Table) -> str:
        if form is Tables.BY_ADDRESS:
            return f"inttoptr (i64 {table.data.ctypes.data} to ptr)"
        return f"@{prefix}{by_content.setdefault((table.element, table.data.tobytes()), table).name}"

    targets = list(dict.fromkeys(function.target for function in kernel.functions))
    functions = [
        _FunctionPrinter(ValuePrinter(prefix, function.target is NEON, address_of, declarations)).print(
            function, prefix, "" if function in kernel.entries else "internal ", targets.index(function.target)
        )
        for function in kernel.functions
    ]
    tables = [
        _table(table, prefix, form, CACHE_LINE if kernel.target.vector_bytes else table.element.size)
        for table in by_content.values()
    ]
    attributes = [
        f"attributes #{number} = {{ noinline nounwind {_attributes(own)}}}" for number, own in enumerate(targets)
    ]
    return "\n\n".join([*tables, *functions, *sorted(declarations), *attributes]) + "\n"


def _attributes(target: Target) -> str:
    features = ",".join(f"+{feature}" for feature in target.cpu_features)
    return f'"target-features"="{features}" "min-legal-vector-width"="{8 * target.vector_bytes}" ' if features else ""


def _table(table: p.Table, prefix: str, form: Tables, alignment: int) -> str:
    if form is Tables.AS_BYTES:
        content = f'[{table.data.nbytes} x i8] c"\\{table.data.tobytes().hex(chr(92))}"'
    else:
        type = spell_type(table.element)
        entries = ", ".join(f"{type} {spell_constant(table.element, entry)}" for entry in table.data.tolist())
        content = f"[{len(table.data)} x {type}] [{entries}]"
    return f"@{prefix}{table.name} = internal constant {content}, align {alignment}"


@dataclass(frozen=True)
class _Edge:
    """A jump: the block that it leaves, and what each variable holds there."""

    label: str
    variables: dict[Name, str]


class _FunctionPrinter:
    def __init__(self, values: ValuePrinter) -> None:
        self._values, self._lines = values, values.lines
        self._variables: list[Name] = []  # those in scope
        self._label: str | None = "entry"  # None after a jump or a return
        self._loops: list[tuple[str, list[_Edge]]] = []  # each open loop's exit, and the jumps to it

    def print(self, function: p.Function, prefix: str, linkage: str, attributes: int) -> str:
        self._values.operands.update({name: f"%{name.name}" for name in function.parameters})
        parameters = ", ".join(self._values.typed(name) for name in function.parameters)
        self._block(function.body)
        if self._label:
            self._lines.append("  unreachable" if function.returns else "  ret void")
        head = f"define {linkage}{spell_type(function.returns)} @{prefix}{function.name}({parameters}) #{attributes} {{"
        return "\n".join([head, "entry:", *self._lines, "}"])

    def _block(self, block: p.Block) -> None:
        in_scope = len(self._variables)
        for statement in block:
            self._statement(statement)
        del self._variables[in_scope:]

    def _statement(self, statement: p.Statement) -> None:
        values = self._values
        match statement:
            case p.If():
                self._if(statement)
            case p.Return():
                self._lines.append(f"  ret {values.typed(statement.value)}")
                self._label = None
            case p.Let(name=name):
                values.operands[name] = values.operand(statement.value, name.name)
                if statement.variable:
                    self._variables.append(name)
            case p.Assign(variable=name):
                values.operands[name] = values.operand(statement.value, name.name)
            case p.Store(pointer=pointer):
                operands = f"{values.typed(statement.value)}, {values.typed(pointer)}"
                self._lines.append(f"  store {operands}, align {pointer.element.size}")
            case p.LocalArray(name=name):
                size = f"i64 {statement.length}, align {CACHE_LINE if statement.for_vectors else name.element.size}"
                values.operands[name] = values.emit(f"alloca {spell_type(name.element)}, {size}")
            case p.Prefetch():
                arguments = [("ptr", values.operand(statement.pointer)), *(("i32", flag) for flag in "021")]
                self._lines.append(f"  {values.external('llvm.prefetch.p0', 'void', arguments)}")
            case p.For():
                self._for(statement)
            case p.Break():
                exit, edges = self._loops[-1]
                edges.append(self._jump(f"br label %{exit}"))
            case p.Run():
                self._lines.append(f"  {values.call(statement.function, statement.arguments)}")

    def _if(self, branch: p.If) -> None:
        then, end = self._values.fresh("then"), self._values.fresh("end")
        otherwise = self._values.fresh("else") if branch.otherwise else end
        fork = self._jump(f"br {self._values.typed(branch.condition)}, label %{then}, label %{otherwise}")
        edges = [] if branch.otherwise else [fork]
        for label, block in ((then, branch.then), (otherwise, branch.otherwise)):
            if label != end:
                self._join(label, [fork])
                self._block(block)
                if self._label:
                    edges.append(self._jump(f"br label %{end}"))
        if edges:
            self._join(end, edges)

    def _for(self, loop: p.For) -> None:
        values, counter, type = self._values, loop.counter, spell_type(loop.counter.type)
        body, exit = values.fresh("loop"), values.fresh("done")
        start, stop = values.operand(loop.start), values.operand(loop.stop)

        def repeat_if_below(count: str) -> _Edge:
            values.operands[counter] = count
            below = values.emit(f"icmp slt {type} {count}, {stop}")
            return self._jump(f"br i1 {below}, label %{body}, label %{exit}")

        self._variables.append(counter)
        entry = repeat_if_below(start)
        self._join(body, [entry])
        assigned = _assigned(loop.body) | {counter}
        phis = {name: "%" + values.fresh(name.name) for name in self._variables if name in assigned}
        values.operands.update(phis)
        top = len(self._lines)
        self._loops.append((exit, []))
        self._block(loop.body)
        again = repeat_if_below(values.emit(f"add nsw {type} {phis[counter]}, {loop.step}"))
        self._lines[top:top] = [f"  {result} = {_phi(name, [entry, again])}" for name, result in phis.items()]
        self._variables.pop()
        self._join(exit, [entry, again, *self._loops.pop()[1]])

    def _jump(self, instruction: str) -> _Edge:
        assert self._label
        self._lines.append(f"  {instruction}")
        edge = _Edge(self._label, {name: self._values.operands[name] for name in self._variables})
        self._label = None
        return edge

    def _join(self, label: str, edges: list[_Edge]) -> None:
        self._lines.append(f"{label}:")
        self._label = label
        for name in self._variables:
            held = {edge.variables[name] for edge in edges}
            self._values.operands[name] = held.pop() if len(held) == 1 else self._values.emit(_phi(name, edges))


def _phi(name: Name, edges: list[_Edge]) -> str:
    return f"phi {spell_type(name.type)} " + ", ".join(f"[{edge.variables[name]}, %{edge.label}]" for edge in edges)


def _assigned(block: p.Block) -> set[Name]:
    found: set[Name] = set()
    for statement in block:
        match statement:
            case p.Assign():
                found.add(statement.variable)
            case p.For():
                found |= _assigned(statement.body)
            case p.If():
                found |= _assigned(statement.then) | _assigned(statement.otherwise)
    return found
