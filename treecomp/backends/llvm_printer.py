"""Prints a `Kernel` as LLVM IR.

The kernel's control flow is structured, so variables go straight into SSA form: where paths join, each variable that
differs between them gets a phi. The text then needs no IR passes, which are slow, and which leak memory in llvmlite.
"""

from dataclasses import dataclass, field
from enum import Enum, auto

from treecomp.backends.llvm_values import Argument, ValuePrinter, spell_constant, spell_type
from treecomp.kernel import program as p
from treecomp.kernel.builder import CACHE_LINE
from treecomp.kernel.target import Target
from treecomp.kernel.types import Number
from treecomp.kernel.values import Name

# The arguments of llvm.prefetch: for reading, with moderate locality, into the data cache.
_PREFETCH_FLAGS = [Argument("i32", "0"), Argument("i32", "2"), Argument("i32", "1")]


class TableForm(Enum):
    AS_NUMBERS = auto()  # for people to read
    AS_BYTES = auto()  # which LLVM reads many times as fast; little-endian, as all the platforms are
    BY_ADDRESS = auto()  # the module holds no data, and is valid only in this process


def print_llvm(kernel: p.Kernel, prefix: str = "", form: TableForm = TableForm.AS_NUMBERS) -> str:
    """The whole module."""
    tables = _TablePrinter(prefix, form)
    declarations: set[str] = set()
    targets = list(dict.fromkeys(function.target for function in kernel.functions))
    functions = []
    for function in kernel.functions:
        values = ValuePrinter(prefix, function.target, tables.address_of, declarations)
        linkage = "" if function in kernel.entries else "internal "
        attribute_group = targets.index(function.target)
        functions.append(_FunctionPrinter(values).print(function, prefix, linkage, attribute_group))
    attributes = [_attribute_group(number, target) for number, target in enumerate(targets)]
    definitions = tables.definitions(for_vectors=kernel.target.vector_bytes > 0)
    return "\n\n".join([*definitions, *functions, *sorted(declarations), *attributes]) + "\n"


def _attribute_group(number: int, target: Target) -> str:
    attributes = ["noinline", "nounwind"]
    if target.cpu_features:
        features = ",".join(f"+{feature}" for feature in target.cpu_features)
        attributes.append(f'"target-features"="{features}"')
        attributes.append(f'"min-legal-vector-width"="{8 * target.vector_bytes}"')
    return f"attributes #{number} = {{ {' '.join(attributes)} }}"


class _TablePrinter:
    """Defines the tables that are used, and those with the same content once: several targets have many in common."""

    def __init__(self, prefix: str, form: TableForm) -> None:
        self._prefix = prefix
        self._form = form
        self._by_content: dict[tuple[Number, bytes], p.Table] = {}
        self._first_alike: dict[p.Table, p.Table] = {}

    def address_of(self, table: p.Table) -> str:
        if self._form is TableForm.BY_ADDRESS:
            return f"inttoptr (i64 {table.data.ctypes.data} to ptr)"
        if table not in self._first_alike:
            content = table.element, table.data.tobytes()
            self._first_alike[table] = self._by_content.setdefault(content, table)
        return f"@{self._prefix}{self._first_alike[table].name}"

    def definitions(self, for_vectors: bool) -> list[str]:
        definitions = []
        for table in self._by_content.values():
            alignment = CACHE_LINE if for_vectors else table.element.size
            constant = self._constant(table)
            definitions.append(f"{self.address_of(table)} = internal constant {constant}, align {alignment}")
        return definitions

    def _constant(self, table: p.Table) -> str:
        if self._form is TableForm.AS_BYTES:
            escaped_bytes = "\\" + table.data.tobytes().hex(sep="\\")
            return f'[{table.data.nbytes} x i8] c"{escaped_bytes}"'
        type = spell_type(table.element)
        entries = ", ".join(f"{type} {spell_constant(table.element, entry)}" for entry in table.data.tolist())
        return f"[{len(table.data)} x {type}] [{entries}]"


@dataclass(frozen=True)
class _Edge:
    """A jump: the block that it leaves, and what each variable holds there."""

    label: str
    variables: dict[Name, str]


@dataclass(frozen=True)
class _OpenLoop:
    exit: str
    breaks: list[_Edge] = field(default_factory=list)


class _FunctionPrinter:
    def __init__(self, values: ValuePrinter) -> None:
        self._values = values
        self._lines = values.lines
        self._variables: list[Name] = []  # those in scope
        self._label: str | None = "entry"  # of the block being written; None after a jump or a return
        self._loops: list[_OpenLoop] = []

    def print(self, function: p.Function, prefix: str, linkage: str, attribute_group: int) -> str:
        self._values.operands.update({name: f"%{name.name}" for name in function.parameters})
        parameters = ", ".join(self._values.typed(name) for name in function.parameters)
        self._block(function.body)
        if self._label:
            self._lines.append("  unreachable" if function.returns else "  ret void")
        signature = f"{spell_type(function.returns)} @{prefix}{function.name}({parameters})"
        return "\n".join([f"define {linkage}{signature} #{attribute_group} {{", "entry:", *self._lines, "}"])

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
                alignment = CACHE_LINE if statement.for_vectors else name.element.size
                element = spell_type(name.element)
                values.operands[name] = values.emit(f"alloca {element}, i64 {statement.length}, align {alignment}")
            case p.Prefetch():
                arguments = [values.argument(statement.pointer), *_PREFETCH_FLAGS]
                self._lines.append(f"  {values.external('llvm.prefetch.p0', 'void', arguments)}")
            case p.For():
                self._for(statement)
            case p.Break():
                innermost = self._loops[-1]
                innermost.breaks.append(self._jump(f"br label %{innermost.exit}"))
            case p.Run():
                self._lines.append(f"  {values.call(statement.function, statement.arguments)}")

    def _if(self, branch: p.If) -> None:
        then = self._values.fresh("then")
        end = self._values.fresh("end")
        otherwise = self._values.fresh("else") if branch.otherwise else end
        fork = self._jump(f"br {self._values.typed(branch.condition)}, label %{then}, label %{otherwise}")
        edges_to_end = self._arm(then, branch.then, fork, end)
        if branch.otherwise:
            edges_to_end += self._arm(otherwise, branch.otherwise, fork, end)
        else:
            edges_to_end.insert(0, fork)
        if edges_to_end:
            self._join(end, edges_to_end)

    def _arm(self, label: str, block: p.Block, fork: _Edge, end: str) -> list[_Edge]:
        """Gives its jump to the end of the branch, or none if it returns or breaks."""
        self._join(label, [fork])
        self._block(block)
        return [self._jump(f"br label %{end}")] if self._label else []

    def _for(self, loop: p.For) -> None:
        """The counter is tested once before the loop, and then at the bottom of the body."""
        values = self._values
        counter = loop.counter
        type = spell_type(counter.type)
        body = values.fresh("loop")
        exit = values.fresh("done")
        start = values.operand(loop.start)
        stop = values.operand(loop.stop)

        def repeat_if_below(count: str) -> _Edge:
            values.operands[counter] = count
            is_below = values.emit(f"icmp slt {type} {count}, {stop}")
            return self._jump(f"br i1 {is_below}, label %{body}, label %{exit}")

        self._variables.append(counter)
        entry_edge = repeat_if_below(start)
        self._join(body, [entry_edge])

        # What changes in the body gets a phi at its top, which can be written only once the back edge is known.
        changing = p.assigned_variables(loop.body) | {counter}
        phis = {name: "%" + values.fresh(name.name) for name in self._variables if name in changing}
        values.operands.update(phis)
        top = len(self._lines)
        self._loops.append(_OpenLoop(exit))
        self._block(loop.body)
        breaks = self._loops.pop().breaks
        next_count = values.emit(f"add nsw {type} {phis[counter]}, {loop.step}")
        back_edge = repeat_if_below(next_count)
        self._lines[top:top] = [f"  {result} = {_phi(name, [entry_edge, back_edge])}" for name, result in phis.items()]

        self._variables.pop()
        self._join(exit, [entry_edge, back_edge, *breaks])

    def _jump(self, instruction: str) -> _Edge:
        assert self._label
        self._lines.append(f"  {instruction}")
        edge = _Edge(self._label, {name: self._values.operands[name] for name in self._variables})
        self._label = None
        return edge

    def _join(self, label: str, edges: list[_Edge]) -> None:
        """Start the block that these jumps lead to."""
        self._lines.append(f"{label}:")
        self._label = label
        for name in self._variables:
            incoming = {edge.variables[name] for edge in edges}
            if len(incoming) == 1:
                self._values.operands[name] = incoming.pop()
            else:
                self._values.operands[name] = self._values.emit(_phi(name, edges))


def _phi(name: Name, edges: list[_Edge]) -> str:
    incoming = ", ".join(f"[{edge.variables[name]}, %{edge.label}]" for edge in edges)
    return f"phi {spell_type(name.type)} {incoming}"
