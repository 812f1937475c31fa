"""Runs the files of a project, and keeps what each run showed until one of them changes."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from placefix.interpreter.contents import leaves
from placefix.interpreter.contexts import Context, Run
from placefix.interpreter.definitions import Class, Function, Import, Namespace
from placefix.interpreter.dependencies import Dependencies
from placefix.interpreter.frames import Frame, Libraries, RunState
from placefix.interpreter.links import Links, Matters, links_of
from placefix.interpreter.objects import place_of
from placefix.interpreter.observations import Calls, Observations
from placefix.interpreter.places import Place, may_be_on_host
from placefix.interpreter.python import bodies, budget, calls, expressions, statements
from placefix.interpreter.python.summarising import summarise
from placefix.interpreter.results import Interpretation
from placefix.interpreter.roles import FileRole
from placefix.interpreter.summaries import ClassSummary, FunctionSummary
from placefix.interpreter.trace import Trace
from placefix.interpreter.values import Unknown, Value, external
from placefix.model.blind_spot import BlindSpot, Obstacle
from placefix.semantic.imports import ImportedName
from placefix.semantic.modules import Address
from placefix.semantic.project import LibraryName, Project, ProjectName, Target
from placefix.source.file import Span
from placefix.source.problem import FileProblem
from placefix.source.syntax import TOO_DEEP

_DEEPEST_CHAIN = 40  # of summaries that wait for each other; beyond it a call is unknown
_MANY_HOLDERS = 4
_MOST_MODULES = 40
_RECURSION_LIMIT = 8000  # following one call takes some twenty of the interpreter's own


@dataclass(eq=False, slots=True)
class _Loaded:
    module: Namespace
    observations: Observations
    frame: Frame | None = None  # of its top level
    is_summarised: bool = False


@contextmanager
def _deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


class _Frame(Frame):
    __slots__ = ()

    evaluate = expressions.evaluate
    execute = statements.execute
    call = calls.call


class Interpreter:
    def __init__(
        self,
        project: Project,
        libraries: Libraries,
        *,
        is_exhaustive: bool = False,
        new_trace: Callable[[], Trace] | None = None,
    ) -> None:
        self.project, self.libraries = project, libraries
        self.is_exhaustive, self._new_trace = is_exhaustive, new_trace
        self.problems: dict[Path, FileProblem] = {}
        self.blind_spots: dict[Path, set[BlindSpot]] = {}  # of each file's latest runs
        self._loaded: dict[Path, _Loaded] = {}
        self._irrelevant: set[Path] = set()
        self.dependencies = Dependencies()
        self._holders: dict[Path, set[Path]] = defaultdict(set)  # to forget along with each file
        self._summaries_under_way = 0

    def interpret(self, paths: Iterable[Path]) -> Interpretation:
        """Run these files, and whatever they need of others."""
        with _deep_recursion():
            wanted = [one for path in sorted(paths) if (one := self._summarised(path))]
        return self._interpretation(wanted)

    def repeat(self, entries: Collection[Address], sets_globals: Container[Path]) -> Interpretation:
        """Make only the runs that start at these functions."""
        wanted = []
        with _deep_recursion():
            for path in sorted({entry.path for entry in entries}):
                if loaded := self._started(path):
                    # What one function leaves in a global, the next may read.
                    is_tied = loaded.module.role.is_program and path in sets_globals
                    only = None if is_tied else entries
                    self._guarded(path, partial(self._summarise_all, loaded, only))
                    wanted.append(loaded)
        return self._interpretation(wanted)

    def entries_to(self, functions: Set[Address]) -> set[Address]:
        """The runs that enter these functions, and those whose calls of them are out of sight."""
        paths = {function.path for function in functions}
        self.interpret(self.dependencies.affected_by(paths) & self.project.files.keys())

        def calls(kind: Callable[[Observations], Calls]) -> Iterator[tuple[Address, Address]]:
            for path, loaded in self._loaded.items():
                for entry, callee in kind(loaded.observations):
                    if callee.module.path in paths and callee.address in functions:
                        yield entry.address if entry else Address(path), callee.address

        entering = list(calls(lambda seen: seen.entered))
        entered = {callee for _, callee in entering}
        vague = (
            entry for entry, callee in calls(lambda seen: seen.summarised) if callee in entered
        )
        return {*functions, *vague, *(entry for entry, _ in entering)}

    def _interpretation(self, wanted: list[_Loaded]) -> Interpretation:
        return Interpretation(
            {
                one.module: one.observations
                for one in wanted
                if one.module.path not in self.problems
            },
            {one.module: one.observations for one in self._loaded.values()},
            {one.module for one in wanted if one.frame and one.frame.state.default_place},
        )

    def forget(self, path: Path) -> None:
        """Drop what is known of a file, and of those that hold its functions and classes."""
        self._irrelevant.discard(path)
        stale = [path]
        for one in stale:
            self.problems.pop(one, None)
            loaded = self._loaded.pop(one, None)
            for trace in loaded.observations.traces.values() if loaded else ():
                trace.clear()
            stale += self._holders.pop(one, ())

    def forget_all(self) -> None:
        for path in list(self._loaded):
            self.forget(path)

    def widely_used(self, most_lines: int) -> set[Path]:
        """As many as fit of the files that most others hold, each with all that it holds."""
        held, shared = self.project.trees_held, set[Path]()
        for path in sorted(self._holders, key=lambda one: (-len(self._holders[one]), one)):
            if len(self._holders[path]) >= _MANY_HOLDERS and path not in shared:
                more = shared | self.dependencies.held_by([path])
                shared = more if sum(held.get(one, 0) for one in more) <= most_lines else shared
        return shared

    def links(self, path: Path, matters: Matters) -> Links:
        with _deep_recursion():
            loaded = self._summarised(path)
        seen = loaded.observations if loaded else Observations()
        return links_of(path, seen, self.dependencies, matters)

    def note_dependence(self, user: Namespace, used: Namespace) -> None:
        self.dependencies.add_source(user.path, used.path)

    def note_global_write(self, writer: Namespace, owner: Namespace | Import) -> None:
        resolve = self.project.resolve
        match resolve(owner.importer.path, owner.name) if isinstance(owner, Import) else owner:
            case Namespace(path=path) | ProjectName(path):
                self.dependencies.writes[writer.path].add(path)

    def observations_of(self, module: Namespace) -> Observations:
        return self._loaded[module.path].observations

    def function_summary(self, function: Function) -> FunctionSummary | None:
        is_in_reach = function.closure is None and function.module.role.uses_torch
        if is_in_reach and self._summaries_under_way < _DEEPEST_CHAIN:
            self._summarise(function)
        return function.summary

    def class_summary(self, cls: Class) -> ClassSummary:
        initialiser = cls.method("__init__")
        if initialiser and initialiser.module.role.uses_torch:
            self._summarise(initialiser)
        return cls.built

    def resolve(self, name: Import) -> Value:
        if name.resolved is None:
            name.resolved = Unknown()  # the answer while a cycle of re-exports is being followed
            importer = name.importer
            if package := self.project.locate(importer.path, name.name):
                self._holders[package].add(importer.path)
            target = self.project.resolve(importer.path, name.name)
            name.resolved = self._value_of(importer, target) or Unknown()
        return name.resolved

    def member(self, importer: Namespace, module: Namespace, name: str) -> Value | None:
        """A global that `module` has by any means, a star import included."""
        value = module.variables.get(name)
        if value is None or isinstance(value, Import):
            find = (
                self.project.resolve_global if importer is module else self.project.resolve_member
            )
            return self._value_of(importer, find(module.path, name))
        return value

    def member_names(self, importer: Namespace, module: Namespace) -> tuple[str, ...]:
        names = tuple(self.project.names_at(module.path))
        self._note_lookups(importer)
        return names

    def members(self, importer: Namespace, module: Namespace) -> list[Value]:
        names = self.member_names(importer, module)
        return list(filter(None, (self.member(importer, module, name) for name in names)))

    def namesakes(self, importer: Namespace, prefix: str, name: str) -> list[Value]:
        """What has this name in the modules whose own names start with `prefix`."""
        paths = self.project.modules_like(importer.path, prefix)
        few = paths if len(paths) <= _MOST_MODULES else []  # more would load a whole library
        targets = (self.project.resolve_global(path, name) for path in few)
        return list(filter(None, (self._value_of(importer, target) for target in targets)))

    def starred(self, module: Namespace, stars: list[ImportedName], name: str) -> Value | None:
        """What these star imports have left in a name, whatever the file binds to it later."""
        sources = [self.project.locate(module.path, star) for star in reversed(stars)]
        return self._value_of(module, self.project.resolve_among(sources, name))

    def default_place_of(self, name: Import) -> Place | None:
        """The default device that importing a module sets."""
        path = self.project.locate(name.importer.path, name.name)
        if path is None:
            return None
        self.dependencies.lookups[name.importer.path].add(path)
        if not self.project.uses_member(path, "set_default_device", "set_default_tensor_type"):
            return None
        self.dependencies.imports[name.importer.path].add(path)
        started = self._started(path)
        return started.frame.state.default_place if started and started.frame else None

    def _note_lookups(self, importer: Namespace) -> None:
        self.dependencies.lookups[importer.path] |= self.project.take_lookups()

    def _value_of(self, importer: Namespace, target: Target | None) -> Value | None:
        self._note_lookups(importer)
        match target:
            case LibraryName(qualified_name):
                return external(qualified_name)
            case ProjectName(path, name) if started := self._started(path):
                self._holders[path].add(importer.path)
                self.dependencies.imports[importer.path].add(path)
                value = started.module.variables.get(name) if name else started.module
                if value and any(may_be_on_host(place_of(leaf)) for leaf in leaves(value)):
                    self.note_dependence(importer, started.module)
                    self.note_global_write(
                        importer, started.module
                    )  # of what it does with the value
                return self.resolve(value) if isinstance(value, Import) else value
        return None

    def _started(self, path: Path) -> _Loaded | None:
        """A file whose top level has run, or is running."""
        if path not in self._loaded and (source := self.project.module(path)):
            role = FileRole(source, is_in_package=self.project.layout.is_package(path.parent))
            module = Namespace(source, role)
            loaded = self._loaded[path] = _Loaded(module, Observations())
            self.blind_spots[path] = loaded.observations.blind_spots
            if role.is_test and role.uses_torch:
                self.blind_spots[path].add(BlindSpot(Span(source.file, 0, 0), Obstacle.TEST))
            run = Run(module, None, role.is_program)
            module.top_level = loaded.frame = frame = self._begin(Context(run, module))
            self._guarded(path, lambda: frame.execute(source.tree.body))
        return self._loaded.get(path)

    def _summarised(self, path: Path) -> _Loaded | None:
        """A file all of whose functions have run too; None if it cannot matter."""
        if path not in self._loaded and not self._new_trace and not self.may_matter(path):
            return None
        loaded = self._started(path)
        if loaded and not loaded.is_summarised:
            loaded.is_summarised, module = True, loaded.module
            if module.role.uses_torch or self.is_exhaustive:
                self._guarded(path, partial(self._summarise_all, loaded))
            elif entries := {one.address for one in module.functions if one.is_entry_point}:
                self._guarded(path, partial(self._summarise_all, loaded, entries))
        return loaded

    def may_matter(self, path: Path) -> bool:
        """A library's file with no trace of PyTorch is checked for syntax, and its tree let go."""
        if path in self._irrelevant or not (source := self.project.module(path)):
            return False
        role = FileRole(source, is_in_package=self.project.layout.is_package(path.parent))
        if not role.uses_torch and not role.is_program:
            self._irrelevant.add(path)
            self.project.unload(path)
        return path not in self._irrelevant

    def _begin(self, context: Context) -> Frame:
        """The first frame of a run."""
        run = context.run
        seen = self.observations_of(run.module)
        trace = seen.traces.setdefault(run.entry, self._new_trace()) if self._new_trace else None
        return _Frame(RunState(self, seen, trace), context)

    def _summarise_all(self, loaded: _Loaded, only: Container[Address] | None = None) -> None:
        if loaded.frame:
            bodies.visit_closures(loaded.frame)
        for function in loaded.module.functions:
            if only is None or function.address in only:
                self._summarise(function)

    def _summarise(self, function: Function) -> None:
        if function.summary is None:
            self._summaries_under_way += 1
            try:
                summarise(function, self._begin)
            finally:
                self._summaries_under_way -= 1

    def _guarded(self, path: Path, work: Callable[[], object]) -> None:
        try:
            work()
        except RecursionError:
            self.problems[path] = FileProblem(path, TOO_DEEP)
        except budget.OverBudget:
            cause = f"not analysed: it takes more than {budget.MOST_STEPS:,} steps to follow"
            self.problems[path] = FileProblem(path, cause)
        except Exception as error:  # one file's surprise must not cost the user all the others
            cause = f"not analysed, because of a bug in placefix ({error!r}); please report it"
            self.problems[path] = FileProblem(path, cause)
