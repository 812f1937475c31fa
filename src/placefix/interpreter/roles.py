"""What a file is for, which decides how closely its code is followed."""

from __future__ import annotations

import ast
import sys
from dataclasses import dataclass
from functools import cached_property

from placefix.model.changes import FunctionNode
from placefix.semantic.definitions import attributes_used, names_bound
from placefix.semantic.imports import statements_in
from placefix.semantic.modules import SourceModule
from placefix.semantic.nodes import attribute_name, method_of, receiver_of, root_of
from placefix.semantic.scopes import identifier
from placefix.torchapi.layers import OTHER_PRECISIONS

_COMMANDS = ("main", "automain", "command")  # of Sacred, Click and Typer


@dataclass(frozen=True)
class FileRole:
    source: SourceModule
    is_in_package: bool

    @cached_property
    def uses_torch(self) -> bool:
        source = self.source
        return (
            "torch" in source.packages
            or any(imported.member == "Tensor" for imported in source.imports)
            or self.moves_things
            or ("tensorflow" not in source.packages and source.uses_member("numpy"))
            or (bool(source.star_imports) and source.uses_name("torch", "nn"))
        )

    @cached_property
    def uses_numpy(self) -> bool:
        is_imported = not self.source.packages.isdisjoint(("numpy", "pandas"))
        return is_imported or self.source.uses_member("numpy")

    @cached_property
    def uses_sparse_matrices(self) -> bool:
        source = self.source
        is_imported = any(one.qualified_name.startswith("scipy.sparse") for one in source.imports)
        return is_imported or ("scipy" in source.packages and source.uses_member("sparse"))

    @cached_property
    def uses_dgl(self) -> bool:
        """Before DGL 0.5 a graph's `.to()` works in place, and at first it returns None."""
        return "dgl" in self.source.packages

    @cached_property
    def moves_things(self) -> bool:
        return self.source.uses_member("to", "cuda")

    @cached_property
    def casts(self) -> bool:
        return self.source.uses_member(*OTHER_PRECISIONS)

    @cached_property
    def may_build_elsewhere(self) -> bool:
        """Whether a call of one of its functions or classes may choose a device for the result."""
        functions = self.source.functions_using("to", "cuda", "cpu", "numpy")
        return any(not name.endswith(".forward") for name in functions)

    @cached_property
    def has_self_placing_model(self) -> bool:
        return any(name.endswith(".__init__") for name in self.source.functions_using("cuda"))

    @cached_property
    def computes_on_host(self) -> bool:
        """Whether one of its functions, which may be a loss, takes or makes host tensors."""
        fetching = self.source.functions_using("cpu")
        reading = self.source.functions_using("numpy") - fetching - {""}
        return bool(reading) or any(name.endswith((".forward", ".__call__")) for name in fetching)

    @cached_property
    def may_be_scripted(self) -> bool:
        """TorchScript compiles only a subset of Python, which an edit then has to stay within."""
        return self.source.uses_member("script", "script_method")

    @cached_property
    def trains(self) -> bool:
        return self.source.calls("backward", "DataLoader")

    @cached_property
    def is_program(self) -> bool:
        """Whether its top level may start a run on a device, rather than only define things."""
        return not self.is_in_package or self.trains or self.is_started

    @cached_property
    def is_started(self) -> bool:
        """Whether it is meant for the command line, rather than for import."""
        values = (one.value for one in self.source.tree.body if isinstance(one, ast.Assign))
        parses_options = any(method_of(value) == "parse_args" for value in values)
        return self.source.has_main_guard or parses_options or self._only_runs

    @property
    def _only_runs(self) -> bool:
        """Whether it defines nothing, and ends by calling something, as in `train(agent)`."""
        body = self.source.tree.body
        last = body[-1].value if body and isinstance(body[-1], ast.Expr | ast.Assign) else None
        defines = any(isinstance(one, FunctionNode | ast.ClassDef) for one in body)
        if not isinstance(last, ast.Call) or defines or self.source.file.path.stem == "__init__":
            return False
        imported = self.source.globals.get(identifier(root_of(last.func)) or "")
        return not (imported and imported.package in sys.stdlib_module_names)  # `warnings.warn`

    def is_entry_point(self, function: FunctionNode | ast.Lambda, *, is_method: bool) -> bool:
        """Whether it may start a run too. A trainer that is built by a computed name does."""
        if isinstance(function, ast.Lambda):
            return False
        if not is_method and self._is_launched(function):
            return True
        if not self.trains:
            return False
        if not is_method:
            return not function.name.startswith("_")
        is_for_others = function.name.endswith("__") or function.name == "forward"
        body = () if is_for_others else statements_in(function.body, into_definitions=False)
        loops = [statement for statement in body if isinstance(statement, ast.For)]
        return any(map(_moves_its_items, loops)) or (bool(loops) and _trains_on_a_device(function))

    def _is_launched(self, function: FunctionNode) -> bool:
        """Whether a library calls it for the script: `app.run(main)`, `@experiment.main`."""
        own = self.source.globals
        decorators = (
            one.func if isinstance(one, ast.Call) else one for one in function.decorator_list
        )
        owners = (
            identifier(root_of(one)) for one in decorators if attribute_name(one) in _COMMANDS
        )
        is_a_command = any(owner in own and own[owner] is None for owner in filter(None, owners))
        last = self.source.tree.body[-1]
        is_script = self.is_started or (not self.is_in_package and isinstance(last, ast.Expr))
        return is_a_command or (is_script and self.source.hands_on(function.name))

    @cached_property
    def is_test(self) -> bool:
        path = self.source.file.path
        has_runner = not self.source.packages.isdisjoint(("unittest", "pytest"))
        if path.stem.endswith("_test"):  # as many a script for the test set is
            return has_runner
        return path.name.startswith("test_") and (
            has_runner or path.parent.name in ("test", "tests")
        )


def _trains_on_a_device(method: FunctionNode) -> bool:
    used = attributes_used(method)
    return "backward" in used and not used.isdisjoint(("to", "cuda"))


def _moves_its_items(loop: ast.For) -> bool:
    moved = filter(None, (receiver_of(node, "to", "cuda") for node in ast.walk(loop)))
    return not names_bound(loop.target).isdisjoint(map(identifier, moved))
