"""One source file: its top-level names, each worked out when it is first needed."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from lanewise.base import limits
from lanewise.base.errors import Code, CompileError, Diagnostic, error, suggestion
from lanewise.base.source import Source, Span
from lanewise.frontend.check import advice, annotations, builtins, classes, constants
from lanewise.frontend.check.context import Context, TypeBindings
from lanewise.frontend.check.instances import Instance, Instances
from lanewise.frontend.syntax import tree as s
from lanewise.frontend.syntax.parser import parse
from lanewise.frontend.values import places
from lanewise.frontend.values.declarations import Declaration
from lanewise.frontend.values.kinds import Abandoned, FunctionRef, Literal, Typed, Value
from lanewise.ir.builder import Builder
from lanewise.ir.host import Host
from lanewise.ir.nodes import Space
from lanewise.ir.records import new_buffer
from lanewise.ir.types import I32


class Unit:
    """One source file, with the values of its top-level names."""

    def __init__(
        self,
        source: Source,
        instances: Instances,
        prelude: Callable[[str], Value | None] | None = None,
        statements: list[s.Node] | None = None,
    ) -> None:
        """For a file of the prelude, `prelude` looks up the names that its other files define."""
        self.source = source
        self.instances = instances
        self.is_prelude = prelude is not None
        self.imports: list[s.Import] = []
        self.modules: Mapping[str, Unit | None] = {}
        self.aliases: dict[str, str] = {}
        """Other names for built-ins, such as `np.float32`."""
        self._prelude = prelude
        self._definitions: dict[str, s.Node] = {}
        self._values: dict[str, Value | None] = {}
        self._resolving: list[str] = []
        statements, self.errors = parse(source) if statements is None else (statements, [])
        for statement in statements:
            self._collect(statement)

    def span(self, node: s.Node) -> Span:
        return Span(self.source, node.start, node.end)

    def _collect(self, statement: s.Node) -> None:
        match statement:
            case s.Import(module=s.Name(id="__future__" | "dataclasses")):
                return
            case s.Import():
                self.imports.append(statement)
                names = [alias for _, alias in statement.names]
            case s.Class(name=name):
                names = [name]
                for method in classes.methods_of(statement):
                    self._definitions.setdefault(method.name.id, method)
            case s.Def(name=name) | s.Unparsed(name=name):
                names = [name]
            case s.Assignment(targets=[s.Name() as name]) | s.Annotated(target=s.Name() as name):
                names = [name]
            case _:
                if not s.is_docstring(statement):
                    message = (
                        "only functions, classes, constants and imports can stand at the top level"
                    )
                    fix = "move it into a function; write each constant as `NAME = value`"
                    self.errors.append(
                        Diagnostic(Code.MISPLACED, message, self.span(statement), fix)
                    )
                for name in s.targets_of(statement):
                    self._definitions.setdefault(name.id, s.Unparsed(0, 0, name))
                return
        for name in names:
            first = self._definitions.setdefault(name.id, statement)
            if first is not statement and not isinstance(statement, s.Unparsed):
                message, note = f"`{name.id}` is defined twice", ("first here", self.span(first))
                found = Diagnostic(Code.REDEFINED, message, self.span(name), "rename one", (note,))
                self.errors.append(found)

    def adopt(self, declaration: Declaration) -> None:
        """Defines a kernel or function that needs no checking."""
        self.adopt_value(declaration.name, FunctionRef(declaration), declaration.node)

    def adopt_value(self, name: str, value: Value, node: s.Node | None = None) -> None:
        self._definitions[name], self._values[name] = node or s.Name(0, 0, name), value

    @property
    def names(self) -> list[str]:
        return [name for name in self._definitions if "." not in name]  # the others are methods

    @property
    def declarations(self) -> list[Declaration]:
        """The functions and kernels defined in this file whose signatures have no errors."""
        own = (
            self._values.get(n) for n, node in self._definitions.items() if isinstance(node, s.Def)
        )
        return [value.declaration for value in own if isinstance(value, FunctionRef)]

    @property
    def definitions(self) -> Mapping[str, s.Node]:
        return self._definitions

    def with_imported(self) -> list["Unit"]:
        """Itself, then every unit that it imports, directly or not."""
        units = [self]
        for unit in units:
            units += [m for m in dict.fromkeys(unit.modules.values()) if m and m not in units]
        return units

    def defines(self, name: str) -> bool:
        return name in self._definitions

    def built_in(self, name: str) -> str | None:
        """Which built-in `name` stands for, unless a definition hides it."""
        meant = self.aliases.get(name, name)
        return meant if meant in builtins.NAMES and name not in self._definitions else None

    def knows(self, name: str) -> bool:
        return self.is_prelude or name in self._definitions or bool(self.built_in(name))

    def defines_number(self, name: str) -> bool:
        node = self._definitions.get(name)
        return not isinstance(node, s.Def | s.Class | None) and isinstance(
            self.value(name), Literal | Typed
        )

    def link(self, modules: Mapping[str, "Unit | None"]) -> None:
        """Resolves the imports. A module is None if its own error has been reported."""
        self.modules = modules
        for statement in self.imports:
            module = modules[statement.module.id]
            for name, alias in statement.names:
                self._values[alias.id] = None
                if module and module.defines(name.id):
                    self._values[alias.id] = module._values[name.id]
                elif module:
                    message = f"`{statement.module.id}` does not define `{name.id}`"
                    fix = suggestion(name.id, module.names) or f"it has {', '.join(module.names)}"
                    self.errors.append(Diagnostic(Code.IMPORT, message, self.span(name), fix))

    def lookup(self, node: s.Name, local_names: Iterable[str] = ()) -> Value:
        name = node.id
        if name in self._resolving:
            cycle = " -> ".join([*self._resolving[self._resolving.index(name) :], name])
            message = f"`{name}` is defined in terms of itself: {cycle}"
            raise error(Code.CYCLE, message, self.span(node), "write one of the values out")
        if name in self._definitions:
            return self.value(name)
        found = builtins.NAMES.get(self.aliases.get(name, name))
        if found is None and self._prelude:
            found = builtins.PRELUDE_NAMES.get(name) or self._prelude(name)
        if found is not None:
            return found
        known = [*local_names, *self.names, *builtins.NAMES]
        fix = advice.FOR_NAMES.get(name) or suggestion(name, known) or "define it, or import it"
        raise error(Code.UNKNOWN_NAME, f"`{name}` is not defined", self.span(node), fix)

    def value(self, name: str) -> Value:
        if name not in self._values:
            self._resolving.append(name)
            try:
                self._values[name] = self._resolve(name, self._definitions[name])
            except CompileError as problem:
                self.errors += problem.diagnostics
            except Abandoned:
                pass
            finally:
                self._resolving.pop()
        value = self._values.setdefault(name, None)
        if value is None:
            raise Abandoned
        return value

    def _resolve(self, name: str, node: s.Node) -> Value | None:
        cx = Context(self)
        try:
            if isinstance(node, s.Def):
                return FunctionRef(annotations.declare(cx, node))
            if isinstance(node, s.Class):
                return classes.define(cx, node)
            if isinstance(node, s.Assignment | s.Annotated):
                return constants.define(cx, name, node)
        except RecursionError:
            if len(self._resolving) > 1:
                raise
            fix = "define each constant before its use"
            cx.fail(Code.LIMIT, "this definition is nested too deeply", node, fix)
        return None

    def check(self) -> None:
        """Checks every definition, and the body of each that is not generic."""
        for name in self._definitions:
            if len(self.errors) >= limits.ERRORS:
                self._values.setdefault(name, None)
            with suppress(Abandoned):
                self.value(name)
        roots = [self.alone(found, {}, {}) for found in self.declarations if not found.is_generic]
        self.errors += self.instances.complete(roots)

    def alone(
        self, declaration: Declaration, types: TypeBindings, constants: dict[str, Value]
    ) -> Instance:
        """Gives an instance without a caller. A function's arrays are stand-ins of unknown size."""
        statics = dict(constants)
        host = Host(Builder([]))
        for p in () if declaration.is_kernel else declaration.parameters:
            if p.is_array:
                shape = [host.argument(p.name, p.name, I32, is_size=True) for _ in p.shape]
                element = p.concrete(types)
                buffer = new_buffer(p.name, element, shape, Space.STORAGE, p.is_written, p.span)
                statics[p.name] = places.in_storage(buffer, element)
        return self.instances.get(declaration, types, statics)
