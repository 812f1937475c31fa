"""Abstract values for the project's own modules, functions and classes."""

from __future__ import annotations

import ast
import sys
from dataclasses import dataclass, field
from pathlib import Path

from placefix.interpreter.roles import FileRole
from placefix.interpreter.summaries import ClassSummary, FunctionSummary
from placefix.interpreter.values import External, Unknown, Value
from placefix.model.changes import FunctionNode
from placefix.semantic.definitions import attributes_used, receivers_in
from placefix.semantic.flow import returned
from placefix.semantic.imports import ImportedName
from placefix.semantic.modules import Address, SourceModule
from placefix.semantic.scopes import identifier
from placefix.semantic.signatures import positional_parameters
from placefix.source.file import SourceFile

Variables = dict[str, Value]

KERNEL_LAUNCH = "triton.JITFunction.run"  # what `kernel[grid]` stands for
AUTOGRAD_CONTEXT = "torch.autograd.function.FunctionCtx"  # the `ctx` of `forward`
_NO_STATEMENT = ast.Pass(lineno=1, col_offset=0, end_lineno=1, end_col_offset=0)


class Environment:
    """The variables of a call or of a file's top level, as a nested function sees them."""

    __slots__ = ("enclosing", "statement", "variables")

    def __init__(self, enclosing: Environment | None = None) -> None:
        self.enclosing = enclosing
        self.variables: Variables = {}
        self.statement: ast.stmt = _NO_STATEMENT


@dataclass(eq=False, slots=True)
class Namespace(Value):
    """One of the project's files, as the module that importing it gives."""

    source: SourceModule
    role: FileRole
    top_level: Environment = field(default_factory=Environment)
    functions: list[Function] = field(default_factory=list)  # methods too, but no closures
    _data_names: tuple[int, list[str]] = (0, [])

    @property
    def file(self) -> SourceFile:
        return self.source.file

    @property
    def path(self) -> Path:
        return self.source.file.path

    @property
    def variables(self) -> Variables:
        return self.top_level.variables

    def data(self) -> Variables:
        """A copy of the globals other than functions, of which there may be thousands."""
        variables = self.variables
        if self._data_names[0] != len(variables):
            names = [name for name, value in variables.items() if not isinstance(value, Function)]
            self._data_names = len(variables), names
        return {name: variables[name] for name in self._data_names[1] if name in variables}


@dataclass(eq=False, slots=True, kw_only=True)
class Member(Unknown):
    """One of a file's globals, picked by a computed name."""

    module: Namespace


@dataclass(eq=False, slots=True)
class Import(Value):
    """An imported name, which is resolved on first use so that import cycles stay harmless."""

    importer: Namespace
    name: ImportedName
    resolved: Value | None = None


@dataclass(eq=False, slots=True)
class Function(Value):
    node: FunctionNode | ast.Lambda
    module: Namespace
    closure: Environment | None = None
    owner: Class | None = None
    decorators: frozenset[str] = frozenset()  # the last parts of their qualified names
    wrappers: tuple[Function, ...] = ()  # those decorators that the project defines
    defaults: dict[ast.arg, Value] | None = None  # those that are not literals
    summary: FunctionSummary | None = None
    setter: Function | None = None  # of a property
    is_kernel: bool = False  # of Triton, and so called as `kernel[grid](...)`
    was_followed: bool = False
    stores: frozenset[str] = frozenset()  # the attributes that a method assigns

    @property
    def name(self) -> str:
        return "<lambda>" if isinstance(self.node, ast.Lambda) else self.node.name

    @property
    def takes_a_receiver(self) -> bool:
        return self.owner is not None and "staticmethod" not in self.decorators

    @property
    def is_public(self) -> bool:
        return not self.name.startswith("_")

    @property
    def is_entry_point(self) -> bool:
        return self.module.role.is_entry_point(self.node, is_method=self.owner is not None)

    @property
    def address(self) -> Address:
        return self.module.source.address(self.node.lineno)

    @property
    def returns_a_value(self) -> bool:
        return any(returned(self.module.source.model, self.node))

    @property
    def moves_things(self) -> bool:
        return not attributes_used(self.node).isdisjoint(("to", "cuda", "cpu"))

    @property
    def moves_its_receiver(self) -> bool:
        """As `self.to(x.device)` does."""
        own = positional_parameters(self.node.args)[:1]
        return any(
            identifier(moved) == one.arg for one in own for moved in receivers_in(self.node, "to")
        )


@dataclass(frozen=True, slots=True)
class ClassKind:
    """What its bases from libraries make of a class."""

    is_model: bool = False
    is_dataset: bool = False
    is_autograd_function: bool = False
    is_optimizer: bool = False
    has_layers: bool = False  # a whole network, as one from a zoo is
    has_only_layers: bool = False  # so all its parts take tensors, as a tokenizer does not
    takes_lists: bool = False  # of pictures, as a detector does
    methods_of: str = ""  # the library's class whose overlay answers for its inherited methods
    manages_buffers: bool = False  # loading it builds and casts its buffers anew
    steps: frozenset[str] = frozenset()  # the methods that a library calls with a moved batch

    @property
    def follows_its_tensors(self) -> bool:
        """Whether it works on whichever device they are, so that no global can say which."""
        return self.is_model or self.is_optimizer or self.is_autograd_function


@dataclass(eq=False, slots=True)
class Class(Value):
    node: ast.ClassDef
    module: Namespace
    members: Variables
    ancestors: list[Value]  # near enough to Python's resolution order
    kind: ClassKind = ClassKind()
    summary: ClassSummary | None = None
    subclasses: tuple[Class, ...] = ()  # in its file

    @property
    def lineage(self) -> list[Class]:
        """Itself, and those of its ancestors that the project defines."""
        return [self, *[base for base in self.ancestors if isinstance(base, Class)]]

    @property
    def library_bases(self) -> list[str]:
        return [base.name for base in self.ancestors if isinstance(base, External)]

    @property
    def may_be_a_model(self) -> bool:
        """Whether it extends a class from out of sight, which may extend `nn.Module`."""
        foreign = (base for base in self.ancestors if not isinstance(base, Class))
        packages = (one.name.partition(".")[0] if type(one) is External else "" for one in foreign)
        return any(one != "torch" and one not in sys.stdlib_module_names for one in packages)

    @property
    def built(self) -> ClassSummary:
        """What its `__init__`, which may be inherited, builds; nothing until it is summarised."""
        initialiser = self.method("__init__")
        return (initialiser and initialiser.owner and initialiser.owner.summary) or ClassSummary()

    def member(self, name: str, after: Class | None = None) -> Value | None:
        if after is None and name in self.members:
            return self.members[name]
        line = self.lineage
        for cls in line[line.index(after) + 1 :] if after in line else line:
            if name in cls.members:
                return cls.members[name]
        return None

    def method(self, name: str) -> Function | None:
        found = self.member(name)
        return found if isinstance(found, Function) else None

    def overrides(self, name: str) -> list[Function]:
        members = (cls.members.get(name) for cls in self.subclasses)
        return [one for one in members if isinstance(one, Function)]


@dataclass(eq=False, slots=True)
class Method(Value):
    """A method of `receiver`: one of the project's `function`s, or else a library's by `name`."""

    receiver: Value
    name: str
    function: Function | None = None


@dataclass(eq=False, slots=True)
class Super(Value):
    receiver: Value
    after: Class
